// Checks that a text is JSON, with NaN and infinities. It builds nothing.
#pragma once

#include "base/status.h"

// Receives the first characters of a key and of its value, both of which have been checked.
typedef sp_status *sv_json_member_visitor(void *context, const char *key, const char *value);

// Visits each member if the text is an object. *root is where its value begins.
SP_MUST_USE sp_status *sv_json_check_syntax(sp_bytes text, sv_json_member_visitor *visit,
                                            void *context, const char **root);
