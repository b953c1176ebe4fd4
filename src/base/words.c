#include "base/words.h"

bool sp_ends_with(const char *text, const char *suffix) {
  size_t size = strlen(text), suffix_size = strlen(suffix);
  return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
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
