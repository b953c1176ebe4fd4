// The bodies of TensorFlow Serving's REST requests. A body names its signature anywhere in it, and
// the signature gives the types, so reading takes two steps. Every failure but a lack of memory is
// INVALID_ARGUMENT, or UNIMPLEMENTED for a type that JSON cannot hold.
#pragma once

#include "base/arena.h"

// Rows are "instances" and "predictions"; columns are "inputs" and "outputs".
typedef enum { SP_JSON_ROWS, SP_JSON_COLUMNS } sp_json_form;

typedef struct sp_json_request {
  const char *signature_name; // "" if the body has none.

  // Private: the body, and where it and the values of its members begin.
  sp_bytes body;
  const char *root, *instances, *inputs, *context, *examples;
} sp_json_request;

// Checks the syntax of `body`, which needs no terminator. *out refers to the body and the arena.
SP_MUST_USE sp_status *sp_json_open_request(sp_bytes body, sp_arena *arena, sp_json_request *out);

// Sets inputs[i] for each of the signature's inputs, or none on failure. The caller releases them;
// they refer to neither the body nor the arena. Shapes are not compared with the signature's.
SP_MUST_USE sp_status *sp_json_read_inputs(const sp_json_request *request,
                                           const sp_signature *signature, sp_arena *arena,
                                           sp_tensor **inputs, sp_json_form *form);

// Serialised tf.Examples.
typedef struct sp_json_examples {
  sp_bytes context; // Empty if there is none.
  const sp_bytes *items;
  size_t count; // At least 1.
} sp_json_examples;

// For classify and regress. *out lives in the arena.
SP_MUST_USE sp_status *sp_json_read_examples(const sp_json_request *request, sp_arena *arena,
                                             sp_json_examples *out);
