// Single numbers and strings as text. Callers put the thread in the C locale.
#pragma once

#include "base/text.h"
#include "tensor/type.h"

// One element may stand for a constant of at most this many, so that short text needs little
// memory.
enum { SP_MAX_SPLAT = 1 << 20 };

// The dtype is a real number or bool. A float gets the fewest digits that give back its bits, and
// an unusual NaN shows them in hexadecimal.
void sp_print_number(sp_dtype dtype, const void *element, sp_text *text);
// False unless all of `word` is a value of that type.
bool sp_parse_number(sp_dtype dtype, sp_bytes word, void *element);

// In quotes, with \", \\ and, for anything but printable ASCII, \xNN.
void sp_print_quoted(sp_bytes bytes, sp_text *text);
// Undoes that for what is between the quotes. `out` has room for as many bytes as `escaped`.
bool sp_unescape(sp_bytes escaped, char *out, size_t *size);
