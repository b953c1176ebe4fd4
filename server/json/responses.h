// The bodies of TensorFlow Serving's REST responses. Each function appends a whole body to `out`,
// and on failure may leave part of one.
#pragma once

#include "base/text.h"
#include "server/json/requests.h"

// INVALID_ARGUMENT if rows are asked for and the outputs do not share their first dimension.
SP_MUST_USE sp_status *sp_json_write_outputs(sp_text *out, sp_json_form form, size_t count,
                                             const char *const *keys, sp_tensor *const *outputs);

// `labels` is string[examples, classes] and `scores` float32 of that shape. One may be NULL.
SP_MUST_USE sp_status *sp_json_write_classes(sp_text *out, const sp_tensor *labels,
                                             const sp_tensor *scores);
SP_MUST_USE sp_status *sp_json_write_regressions(sp_text *out, const float *values, size_t count);

// {"error": MESSAGE}. Check it with sp_text_check.
void sp_json_write_error(sp_text *out, const char *message);
