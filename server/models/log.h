// What the server says about its models, on standard error.
#pragma once

#include "base/status.h"

// One line, however many the message has.
SP_PRINTF(2, 3) void sv_log(sp_code code, const char *format, ...);

// Stores `status`, which may be NULL, in *last, and logs it unless it is what *last held. A poll
// thus reports a lasting failure once.
void sv_log_if_new(sp_status **last, sp_status *status);
