#include "scheduling/keys.h"

#include "base/words.h"
#include "tensor/tensor.h"

size_t sv_find_key(sv_keys keys, sp_bytes name) {
  for (size_t low = 0, high = keys.count; low < high;) {
    size_t middle = low + (high - low) / 2;
    int order = sp_bytes_order(sp_bytes_of(keys.names[middle]), name);
    if (!order) return middle;
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return keys.count;
}

bool sv_has_key(sv_keys keys, const char *name) {
  return sv_find_key(keys, sp_bytes_of(name)) < keys.count;
}

void sv_print_keys(sv_keys keys, sp_text *out) {
  sp_text_format(out, "{");
  for (size_t i = 0; i < keys.count; i++) sp_text_format(out, "%s%s", i ? "," : "", keys.names[i]);
  sp_text_format(out, "}");
}

void sv_print_name(sp_bytes name, sp_text *out) {
  enum { LONGEST = 200 };
  size_t size = name.size < LONGEST ? name.size : LONGEST;
  while (size && size < name.size && (name.data[size] & 0xc0) == 0x80) size--; // Within UTF-8.
  for (size_t i = 0; i < size; i++) sp_text_append(out, name.data[i] ? &name.data[i] : "?", 1);
  if (size < name.size) sp_text_format(out, "...");
}
