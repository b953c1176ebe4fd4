// Regular expressions in RE2's syntax, matched in time linear in the text.
#pragma once

#include "base/arena.h"

typedef struct sp_regex sp_regex;

// It lives in the arena. Literals, ".", classes, \d \s \w, groups, "|", "*", "+", "?", "^" and "$"
// are known; the rest of the syntax is UNIMPLEMENTED.
SP_MUST_USE sp_status *sp_regex_compile(sp_bytes pattern, sp_arena *arena, sp_regex **out);

// Whether all of the UTF-8 text matches. One thread at a time may use a regex.
bool sp_regex_matches(sp_regex *regex, sp_bytes text);

// Finds the match that Perl would: the leftmost that begins at byte `from` or later. *out is in
// `text`, whose ends are what "^" and "$" mean.
bool sp_regex_find(sp_regex *regex, sp_bytes text, size_t from, sp_bytes *out);
// The bytes of the first character of text that is not empty.
size_t sp_first_character_size(sp_bytes text);
