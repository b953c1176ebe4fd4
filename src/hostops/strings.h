// What the kernels that work on strings share.
#pragma once

#include "base/text.h"
#include "runtime/host.h"

#define SP_SPACES " \t\n\v\f\r"

static inline sp_bytes sp_string_at(const sp_tensor *tensor, int64_t index) {
  return ((const sp_bytes *)tensor->data)[index];
}

// Runs `kernel` in the C locale, whatever the application's is, with an empty text to work in.
SP_MUST_USE sp_status *sp_in_c_locale(sp_host_call *call,
                                      sp_status *(*kernel)(sp_host_call *call, sp_text *scratch));

// Sets element `index` of output 0. `scratch` is empty.
typedef sp_status *sp_element_maker(sp_host_call *call, const void *options, int64_t index,
                                    sp_text *scratch);

// Makes output 0 with the sizes of `type`. It too runs in the C locale.
SP_MUST_USE sp_status *sp_make_each(sp_host_call *call, sp_type type, sp_element_maker *make,
                                    const void *options);
// Sets element `index` of output 0.
SP_MUST_USE sp_status *sp_store_text(sp_host_call *call, int64_t index, const sp_text *text);

// Reads all of `text`, but for spaces around it, as one element of a real dtype. Call it in the C
// locale.
SP_MUST_USE sp_status *sp_text_to_number(const sp_text *text, sp_dtype dtype, void *element);
