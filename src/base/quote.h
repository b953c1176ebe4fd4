// Users' text inside JSON strings, and on its way to a terminal.
#pragma once

#include "base/text.h"

// The size of the first character of `bytes`, which is not empty; 0 if it is malformed.
size_t sp_utf8_size(sp_bytes bytes);
bool sp_is_utf8(sp_bytes bytes);
// Writes up to 4 bytes, and returns their end.
char *sp_put_utf8(char *out, uint32_t code_point);

// The size of the first character of `bytes`, which is not empty, if it is safe to show. It is 0
// for one that is not UTF-8, a control character, and one that turns text round or breaks its line.
size_t sp_harmless_size(sp_bytes bytes);
// Both let newlines and tabs pass. Each byte of another harmful character becomes \r or \x1b.
bool sp_is_harmless(sp_bytes bytes);
void sp_text_append_harmless(sp_text *text, sp_bytes bytes);
// For a report. It also escapes each newline that is neither before an indented line nor at the
// end, so that a name cannot pose as another entry.
SP_PRINTF(2, 3) void sp_text_format_harmless(sp_text *text, const char *format, ...);

// Appends the inside of a JSON string. A byte that is not UTF-8 becomes the replacement character,
// and other harmful characters are escaped.
void sp_text_escape_json(sp_text *text, sp_bytes bytes);
