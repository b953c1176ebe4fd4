// UTF-8, and making any bytes safe to show on a terminal.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { UTF8_MAX_BYTES = 4, ESCAPED_MAX_BYTES = 4 };

// Returns the number of bytes written: 0 for a surrogate or a number beyond Unicode.
size_t utf8_encode(uint32_t code_point, char out[UTF8_MAX_BYTES]);

// Copies the first character of `text`, which is not empty, as a terminated string. A control
// character or a byte that is not UTF-8 becomes an escape such as \n or \x1b.
// Returns the number of bytes consumed.
size_t escape_character(const char *text, size_t size, char out[ESCAPED_MAX_BYTES + 1]);

void put_escaped(const char *text, size_t size, FILE *stream);
// The same, but newlines stay, and the last line gets one.
void put_escaped_lines(const char *text, FILE *stream);

bool ends_with(const char *text, const char *suffix);
