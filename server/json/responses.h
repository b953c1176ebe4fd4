// The bodies of TensorFlow Serving's REST responses.
#pragma once

#include "server/json/requests.h"

// Appends the outcome of a call that has succeeded. `form` matters only to a prediction, which is
// INVALID_ARGUMENT if rows are asked for and the outputs do not share their first dimension.
SP_MUST_USE sp_status *sv_json_write_outcome(sp_text *out, const sv_call *call, sv_json_form form);

// Appends {"error": MESSAGE}. Check it with sp_text_check.
void sv_json_write_error(sp_text *out, const char *message);
