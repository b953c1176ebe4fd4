// Regular expressions in RE2's syntax, matched in time linear in the text.
#pragma once

#include "base/arena.h"

typedef struct sp_regex sp_regex;

// It lives in the arena. Literals, ".", classes, \d \s \w, groups, "|", "*", "+", "?", "^" and "$"
// are known; the rest of the syntax is UNIMPLEMENTED.
SP_MUST_USE sp_status *sp_regex_compile(sp_bytes pattern, sp_arena *arena, sp_regex **out);

// Whether all of the UTF-8 text matches. One thread at a time may use a regex.
bool sp_regex_matches(sp_regex *regex, sp_bytes text);
