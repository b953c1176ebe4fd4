#include "ir/tiles.h"

#include <string.h>

#include "ir/rules/rules.h"

sp_type sp_tile_type(const sp_type *whole, const sp_tiles *tiles) {
  sp_type tile = *whole;
  for (int axis = 0; axis < tile.rank; axis++)
    tile.dims[axis] = sp_ceil_div(tile.dims[axis], sp_tiles_along(tiles, axis));
  return tile;
}

sp_status *sp_check_tiles(const sp_tiles *tiles, int rank) {
  int64_t count = 1;
  for (int axis = 0; axis < SP_MAX_RANK; axis++) {
    int parts = sp_tiles_along(tiles, axis);
    REQUIRE(parts == 1 || (parts > 1 && axis < rank),
            "a tensor of rank %d cannot have %d tiles along axis %d", rank, parts, axis);
    count = sp_saturating_mul(count, parts);
  }
  if (count == 1 && !tiles->holders.count) return NULL;
  REQUIRE(tiles->holders.count == count, "there are %" PRId64 " tiles, but holders for %d", count,
          tiles->holders.count);
  return sp_check_holders(&tiles->holders);
}

sp_tiles sp_tiles_of(const sp_instr *instr) {
  sp_tiles tiles = {.holders = instr->attrs.groups, .open = instr->attrs.axes};
  memcpy(tiles.parts, instr->attrs.map, sizeof tiles.parts);
  return tiles;
}

static sp_value emit(sp_builder *b, sp_opcode op, sp_value x, const sp_tiles *tiles, sp_type type) {
  sp_instr instr = {.op = op, .type = type, .operands = &x, .operand_count = 1};
  sp_fail_with(b, sp_check_tiles(tiles, x->type.rank));
  for (int axis = 0; axis < x->type.rank; axis++)
    instr.attrs.map[axis] = sp_tiles_along(tiles, axis);
  if (tiles->holders.count > 1) instr.attrs.groups = tiles->holders;
  if (op == SP_OP_SHARD) instr.attrs.axes = tiles->open & ((1U << x->type.rank) - 1);
  return sp_emit(b, &instr);
}

sp_value sp_shard(sp_builder *b, sp_value x, const sp_tiles *tiles) {
  return emit(b, SP_OP_SHARD, x, tiles, x->type);
}

sp_value sp_enter_manual(sp_builder *b, sp_value x, const sp_tiles *tiles) {
  return emit(b, SP_OP_ENTER_MANUAL, x, tiles, sp_tile_type(&x->type, tiles));
}

sp_value sp_leave_manual(sp_builder *b, sp_value tile, const sp_tiles *tiles,
                         const sp_type *shape) {
  return emit(b, SP_OP_LEAVE_MANUAL, tile, tiles, sp_retyped(shape, tile->type.dtype));
}
