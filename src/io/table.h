// The sorted table, in LevelDB's format, that a checkpoint's index is stored in.
#pragma once

#include "base/arena.h"

typedef struct sp_table_entry {
  sp_bytes key, value;
} sp_table_entry;

// Sorted by key.
typedef SP_VECTOR(sp_table_entry) sp_table;

// Whether the bytes end as a table does.
bool sp_is_table(sp_bytes file);

// Verifies and unpacks every block. The entries point into `file` and the arena.
SP_MUST_USE sp_status *sp_table_parse(sp_bytes file, sp_arena *arena, sp_table *out);

// The key's value, or NULL.
const sp_bytes *sp_table_find(const sp_table *table, sp_bytes key);
