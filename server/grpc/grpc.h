// TensorFlow Serving's gRPC API, over cleartext HTTP/2.
#pragma once

#include "server/service.h"

typedef struct sv_grpc sv_grpc;

// A zero limit means its default in default_limits.h.
typedef struct sv_grpc_options {
  const char *address;      // IPv4 or IPv6.
  int port;                 // 0 picks a free one.
  bool uses_tensor_content; // For the tensors of replies, in place of lists such as float_val.
  int64_t client_timeout_ms;
  int64_t max_connections, max_body_bytes, max_buffered_bytes;
} sv_grpc_options;

// Listens, and serves on a thread of its own. `service` must outlive the result.
SP_MUST_USE sp_status *sv_grpc_start(const sv_grpc_options *options, sv_service *service,
                                     sv_grpc **out);
int sv_grpc_port(const sv_grpc *grpc);

// Stops accepting, tells clients to go elsewhere, and closes each connection once its calls have
// been answered. It does not wait for that.
void sv_grpc_drain(sv_grpc *grpc);
// Drains until `deadline`, by sp_now(), then cancels the calls that remain, waits for them to end
// and frees `grpc`, which may be NULL.
void sv_grpc_stop(sv_grpc *grpc, int64_t deadline);
