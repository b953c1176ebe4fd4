#include "base/words.h"

#include <inttypes.h>
#include <stdio.h>

bool sp_ends_with(const char *text, const char *suffix) {
  size_t size = strlen(text), suffix_size = strlen(suffix);
  return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
}

int sp_bytes_order(sp_bytes a, sp_bytes b) {
  size_t common = a.size < b.size ? a.size : b.size;
  int order = common ? memcmp(a.data, b.data, common) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool sp_is_among(sp_bytes word, const char *list) {
  for (size_t size; *list; list += size + (list[size] == ' ')) {
    size = strcspn(list, " ");
    bool is_prefix = list[size - 1] == '*';
    size_t stem = size - is_prefix;
    if ((is_prefix ? word.size >= stem : word.size == stem) && !memcmp(word.data, list, stem))
      return true;
  }
  return false;
}

// Not with %f, whose point follows the locale.
sp_size_label sp_size_text(int64_t bytes) {
  sp_size_label label;
  int power = 0;
  while (power < 6 && bytes >= INT64_C(1) << 10 * (power + 1)) power++;
  if (power) {
    int tenths = (int)((double)bytes / (double)(INT64_C(1) << 10 * power) * 10 + 0.5);
    snprintf(label.text, sizeof label.text, "%d.%d %ciB", tenths / 10, tenths % 10,
             " KMGTPE"[power]);
  } else {
    snprintf(label.text, sizeof label.text, "%" PRId64 " B", bytes);
  }
  return label;
}
