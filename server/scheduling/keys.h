// The sorted keys of a signature's inputs or outputs.
#pragma once

#include "base/text.h"

typedef struct sv_keys {
  const char *const *names;
  size_t count;
} sv_keys;

static inline sv_keys sv_inputs_of(const sp_signature *signature) {
  return (sv_keys){signature->input_keys, signature->input_count};
}

static inline sv_keys sv_outputs_of(const sp_signature *signature) {
  return (sv_keys){signature->output_keys, signature->output_count};
}

// The key's index, or keys.count.
size_t sv_find_key(sv_keys keys, sp_bytes name);
bool sv_has_key(sv_keys keys, const char *name);

// Appends "{a,b}".
void sv_print_keys(sv_keys keys, sp_text *out);
// Appends a name that a client gave, cut short if it is long, and with "?" for a zero byte.
void sv_print_name(sp_bytes name, sp_text *out);
