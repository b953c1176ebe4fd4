// Splits protobuf's text format into tokens, and gives the values of literals.
#pragma once

#include "base/text.h"

typedef enum {
  SP_TOKEN_END,
  SP_TOKEN_NAME,
  SP_TOKEN_NUMBER,      // Without a sign, and not yet known to be well formed.
  SP_TOKEN_STRING,      // With its quotes.
  SP_TOKEN_OPEN_STRING, // Its line ends before its closing quote.
  SP_TOKEN_SYMBOL,      // Any other single byte.
} sp_token_kind;

typedef struct sp_lexer {
  sp_token_kind kind;
  sp_bytes token;
  const char *start, *end; // Of the whole text.
} sp_lexer;

// A lexer at the first token, past any UTF-8 byte order mark. It borrows the text.
sp_lexer sp_lexer_start(sp_bytes text);
void sp_lexer_advance(sp_lexer *lexer);

// Whether the token is that name or symbol.
bool sp_lexer_sees(const sp_lexer *lexer, const char *spelling);
// The same, and advances if it is.
bool sp_lexer_accept(sp_lexer *lexer, const char *spelling);

// DATA_LOSS, with the line and column of the token.
SP_FAILURE SP_PRINTF(2, 3) sp_status *sp_lexer_error(const sp_lexer *lexer, const char *format,
                                                     ...);
// The same, for "expected WHAT, but found TOKEN".
SP_FAILURE sp_status *sp_lexer_expected(const sp_lexer *lexer, const char *what);

// Each of these consumes a literal, with its sign if it has one.

// Decimal, hexadecimal or octal, from `low` to `high`. *out holds it in two's complement.
SP_MUST_USE sp_status *sp_lexer_integer(sp_lexer *lexer, int64_t low, uint64_t high, uint64_t *out);
// `scratch` is overwritten.
SP_MUST_USE sp_status *sp_lexer_real(sp_lexer *lexer, sp_text *scratch, double *out);
// Joins adjacent strings and resolves their escapes. The bytes replace the content of `out`.
SP_MUST_USE sp_status *sp_lexer_string(sp_lexer *lexer, sp_text *out);
