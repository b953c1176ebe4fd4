#include "graph/op_index.h"

#include <assert.h>

bool sp_index_ops(const sp_op *const *const *table_lists, sp_arena *arena, sp_map *ops) {
  for (; *table_lists; table_lists++) {
    for (const sp_op *const *table = *table_lists; *table; table++) {
      for (const sp_op *op = *table; op->name; op++) {
        assert(!sp_map_get_name(ops, op->name));
        if (!sp_map_put_name(ops, arena, op->name, (void *)op)) return false;
      }
    }
  }
  return true;
}
