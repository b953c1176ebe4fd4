// Writing any bytes where they must stay text.
#pragma once

#include "base/text.h"

// For between the quotes of a Prometheus label, which must be UTF-8. Any other byte is shown as
// \xNN.
void sv_escape_label(sp_bytes bytes, sp_text *out);

// At most `most` of the bytes, as printable ASCII. With `is_quoted`, quotes and backslashes are
// escaped too; a status has escapes of its own.
void sv_escape_for_log(sp_bytes bytes, size_t most, bool is_quoted, sp_text *out);
