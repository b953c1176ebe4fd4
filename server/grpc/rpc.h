// The methods: from a request's message to a reply's, with no knowledge of HTTP/2.
//
//   sv_rpc_begin, then until there is a reply or a failure: run rpc->call, sv_rpc_continue
#pragma once

#include "server/grpc/grpc.h"

typedef struct sv_rpc sv_rpc;

typedef struct sv_rpc_method {
  const char *path;
  const ProtobufCMessageDescriptor *request;
  sv_method kind; // For the metrics.
  // Each either sets the reply or prepares the call. `collect` follows a call that succeeded.
  sp_status *(*begin)(sv_rpc *rpc), *(*collect)(sv_rpc *rpc);
} sv_rpc_method;

struct sv_rpc {
  // The owner sets these and call's deadline, on_done and context, and leaves the rest zero.
  sv_service *service;
  const sv_grpc_options *options;
  const sv_rpc_method *method;

  sv_call call;
  sp_bytes model;      // The name that the client gave, once it is known.
  size_t held_bytes;   // By the decoded request and its tensors.
  const void *reply;   // A message, which lives until sv_rpc_clear.
  const void *request; // Of the method's type.
  void *partial_reply; // Of a method that makes several calls.
  sp_arena arena;
};

// UNIMPLEMENTED lists the methods that there are.
SP_MUST_USE sp_status *sv_rpc_find_method(sp_bytes path, const sv_rpc_method **out);

// Does not refer to `message` afterwards.
SP_MUST_USE sp_status *sv_rpc_begin(sv_rpc *rpc, sp_bytes message);
// After the call has ended.
SP_MUST_USE sp_status *sv_rpc_continue(sv_rpc *rpc);
// Frees all that the rpc holds, and may be repeated. Not while its call is running.
void sv_rpc_clear(sv_rpc *rpc);
