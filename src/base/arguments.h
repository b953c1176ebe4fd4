// Checks on what an application hands to the public functions.
#pragma once

#include "base/status.h"

// Returns INVALID_ARGUMENT from the public function unless its pointers are `present`.
#define SP_REQUIRE_POINTERS(present)                                                               \
  do {                                                                                             \
    if (!(present)) return sp_error(SP_INVALID_ARGUMENT, "%s was given NULL", __func__);           \
  } while (0)

// Copies the caller's version of an options struct, called `name`. What an older one lacks is zero,
// and what a newer one adds must be. NULL is all defaults.
SP_MUST_USE sp_status *sp_read_options(const void *given, void *out, size_t size, const char *name);

// INVALID_ARGUMENT if the list, or one of its strings, is NULL. `what` is a plural.
SP_MUST_USE sp_status *sp_require_strings(const char *const *strings, size_t count,
                                          const char *what);
