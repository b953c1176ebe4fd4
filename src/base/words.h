// Small questions about names, and small words for messages.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/status.h"

static inline bool sp_starts_with(const char *text, const char *prefix) {
  return !strncmp(text, prefix, strlen(prefix));
}
bool sp_ends_with(const char *text, const char *suffix);

// Negative, zero or positive, as strcmp gives.
int sp_bytes_order(sp_bytes a, sp_bytes b);

// The words of `list` are separated by single spaces, and one that ends in * is a prefix.
bool sp_is_among(sp_bytes word, const char *list);

static inline const char *sp_plural(int64_t count) { return count == 1 ? "" : "s"; }

// "512 B" or "1.5 MiB", returned by value: sp_error(..., "needs %s", sp_size_text(bytes).text).
typedef struct sp_size_label {
  char text[32];
} sp_size_label;

sp_size_label sp_size_text(int64_t bytes);
