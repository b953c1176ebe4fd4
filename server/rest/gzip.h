// Compresses answers for the clients that ask for it.
#pragma once

#include "base/text.h"

// zlib's number for the largest window, with gzip's wrapper.
enum { SV_GZIP_WINDOW = 15 + 16 };

// Reads the value of Accept-Encoding.
bool sv_accepts_gzip(const char *codings);
// False, with the text as it was, if that would gain nothing or memory runs out.
bool sv_gzip(sp_text *text);
