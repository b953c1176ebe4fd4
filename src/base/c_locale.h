// An embedder's locale may have a decimal comma, or other letters. Nothing that softpod reads or
// writes may follow it.
#pragma once

#include <locale.h>

// For strtod_l and its kin, or for uselocale. The C library has it ready, so this cannot fail, and
// it needs no freeing.
static inline locale_t sp_c_locale(void) { return newlocale(LC_ALL_MASK, "C", (locale_t)0); }
