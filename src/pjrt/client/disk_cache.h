// Compiled programs in a folder that several processes may share. Nothing here fails: what cannot
// be read, verified or written is a miss.
#pragma once

#include "base/arena.h"

typedef struct sp_disk_cache {
  const char *folder; // NULL keeps nothing.
  int64_t most_bytes;
} sp_disk_cache;

// An entry holds its whole key, so two keys never share a value, whatever their hashes.
typedef struct sp_disk_key {
  sp_bytes context, options, module;
} sp_disk_key;

// $XDG_CACHE_HOME/softpod/pjrt, or the same under ~/.cache. NULL if there is no home.
const char *sp_disk_cache_default_folder(sp_arena *arena);

// *value lives in the arena.
bool sp_disk_cache_get(const sp_disk_cache *cache, const sp_disk_key *key, sp_arena *arena,
                       sp_bytes *value);
// Then drops the least recently used entries, until the folder is within its bounds.
void sp_disk_cache_put(const sp_disk_cache *cache, const sp_disk_key *key, sp_bytes value);
