// What an engine's name says: "cuda" or "pjrt:PLUGIN.so", then any ",KEY=VALUE".
#pragma once

#include "base/arena.h"
#include "pjrt/client/abi.h"

typedef SP_VECTOR(sp_pjrt_named_value) sp_pjrt_options;

typedef struct sp_pjrt_name {
  const char *path;         // It has a slash. NULL for "cuda".
  int device_count;         // 0 unless given.
  const char *cache_folder; // NULL unless given.
  bool is_cache_off;
  int64_t cache_bytes;
  sp_pjrt_options options;  // The plugin's own. Their names and strings are terminated.
  const char *options_text; // The same, as they were written.
} sp_pjrt_name;

SP_MUST_USE sp_status *sp_pjrt_parse_name(const char *engine, sp_arena *arena, sp_pjrt_name *out);

// Gives the option the type that its text suggests: a bool, an integer, integers between colons, a
// float, or else a string. Both strings must last as long as the arena.
SP_MUST_USE sp_status *sp_pjrt_add_option(sp_pjrt_options *options, const char *key,
                                          const char *text, sp_arena *arena);
