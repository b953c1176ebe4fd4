// The tokens of the IR's text, and the types and constants that they spell.
#pragma once

#include "tensor/tensor.h"

typedef enum {
  SP_TOKEN_END,
  SP_TOKEN_WORD,   // A keyword, a name or a number.
  SP_TOKEN_VALUE,  // %name
  SP_TOKEN_STRING, // With its quotes, of which the last may be missing.
  SP_TOKEN_SYMBOL, // Any other byte.
} sp_token_kind;

typedef struct sp_token {
  sp_token_kind kind;
  sp_bytes text;
} sp_token;

typedef struct sp_scanner {
  sp_bytes source;
  sp_token token; // The next one.
} sp_scanner;

sp_scanner sp_scanner_of(sp_bytes source);
// Returns the next token and moves past it.
sp_token sp_take_token(sp_scanner *s);
bool sp_token_is(sp_token token, const char *text);
// Takes the next token if it is `text`.
bool sp_accept_token(sp_scanner *s, const char *text);

// Consumes `status`, which may be NULL, and adds the token's line and column.
SP_MUST_USE sp_status *sp_at_token(const sp_scanner *s, sp_token token, sp_status *status);
// The complaint and then the token, at its place.
SP_FAILURE sp_status *sp_token_error(const sp_scanner *s, sp_token token, const char *complaint);
// "expected WHAT, but found ...", at the next token.
SP_FAILURE sp_status *sp_unexpected_token(const sp_scanner *s, const char *what);

SP_MUST_USE sp_status *sp_expect_token(sp_scanner *s, const char *text);
// For a list whose opening is taken and of which `count` items are read: takes the comma before
// another item, or else `closing`.
SP_MUST_USE sp_status *sp_continue_list(sp_scanner *s, int64_t count, const char *closing,
                                        bool *more);

// A real number or a bool.
SP_MUST_USE sp_status *sp_read_number(sp_scanner *s, sp_dtype dtype, void *out);
// [1,2,3], of at most SP_MAX_RANK numbers.
SP_MUST_USE sp_status *sp_read_integers(sp_scanner *s, int64_t out[SP_MAX_RANK], int *count);
// The bytes, followed by a terminator, live in `arena`.
SP_MUST_USE sp_status *sp_read_quoted(sp_scanner *s, sp_arena *arena, sp_bytes *out);
SP_MUST_USE sp_status *sp_read_type(sp_scanner *s, sp_type *out);
// `arena` holds the one reference.
SP_MUST_USE sp_status *sp_read_constant(sp_scanner *s, const sp_type *type, sp_arena *arena,
                                        sp_tensor **out);
