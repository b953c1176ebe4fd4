// The sorted table, in LevelDB's format, that a checkpoint's index is stored in.
#pragma once

#include "base/arena.h"
#include "base/text.h"

enum { SP_TABLE_FOOTER_BYTES = 48 };
#define SP_TABLE_MAGIC UINT64_C(0xdb4775248b80fb57)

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

// Sorts the entries, whose keys are distinct, and fills an empty text with their file.
void sp_table_format(sp_table *table, sp_text *file);
