// The bodies of TensorFlow Serving's REST requests. A body names its signature anywhere in it, and
// the signature gives the types, so reading takes two steps. Every failure but a lack of memory is
// INVALID_ARGUMENT, or UNIMPLEMENTED for a type that JSON cannot hold.
#pragma once

#include "server/service.h"

// Rows are "instances" and "predictions"; columns are "inputs" and "outputs".
typedef enum { SV_JSON_ROWS, SV_JSON_COLUMNS } sv_json_form;

typedef struct sv_json_request {
  sp_bytes signature_name; // In the arena. Empty if the body has none.

  // Private: the body, and where it and the values of its members begin.
  sp_bytes body;
  const char *root, *instances, *inputs, *context, *examples;
} sv_json_request;

// Checks the syntax of `body`, which needs no terminator. *out refers to the body and the arena.
SP_MUST_USE sp_status *sv_json_open_request(sp_bytes body, sp_arena *arena, sv_json_request *out);

// On success these fill in the call, which then refers to the arena but not to the body.
//
// Gives it a tensor, which the caller releases, for each of the signature's inputs, except those
// that the body leaves to their `defaults` (see sv_defaults_of). Their shapes are not compared with
// the signature's.
SP_MUST_USE sp_status *sv_json_read_inputs(const sv_json_request *request,
                                           const sp_signature *signature,
                                           sp_tensor *const *defaults, sp_arena *arena,
                                           sv_call *call, sv_json_form *form);
// Gives it at least one example.
SP_MUST_USE sp_status *sv_json_read_examples(const sv_json_request *request, sp_arena *arena,
                                             sv_call *call);
