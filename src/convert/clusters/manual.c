// The two edges of a manual region, between which each of a replica's cores has its own copy of a
// node, and sees one tile.
#include "convert/clusters/region.h"

typedef struct manual_layout {
  sp_sharding sharding;
  sp_tiling converted;                // The axes that the node cuts or joins.
  int64_t piece_strides[SP_MAX_RANK]; // From a piece to its neighbour along each axis.
} manual_layout;

static bool read_layout(const sp_region *region, const sp_spot *spot, manual_layout *out) {
  *out = (manual_layout){.converted = sp_untiled};
  if (!sp_spot_has_inputs(spot, 1) ||
      !sp_spot_note(spot, sp_parse_sharding(sp_vertex_bytes(spot->vertex, "manual_sharding"),
                                            region->replication->cores, &region->editor->arena,
                                            &out->sharding)))
    return false;
  const sp_tiling *tiling = &out->sharding.tiling;
  int64_t only = sp_vertex_int(spot->vertex, "dim"), stride = tiling->piece_count;
  for (int axis = 0; axis < tiling->least_rank; axis++) {
    out->piece_strides[axis] = stride /= tiling->parts[axis];
    out->converted.parts[axis] = only < 0 || only == axis ? tiling->parts[axis] : 1;
    out->converted.piece_count *= out->converted.parts[axis];
    out->converted.axis_count++;
  }
  return true;
}

bool sp_stays_manual(const sp_region *region, sp_vertex *vertex) {
  sp_spot spot = sp_spot_in(region, vertex);
  manual_layout layout;
  return read_layout(region, &spot, &layout) && layout.sharding.has_manual_subgroup;
}

// Which of the converted tiles a piece holds.
static int64_t tile_of_piece(const manual_layout *layout, int64_t piece) {
  int64_t tile = 0;
  for (int axis = 0; axis < layout->converted.axis_count; axis++) {
    int64_t parts = layout->converted.parts[axis];
    tile = tile * parts + piece / layout->piece_strides[axis] % parts;
  }
  return tile;
}

// How far the piece that holds a tile lies from the one that holds the first tile of that tensor.
static int64_t offset_of_tile(const manual_layout *layout, int64_t tile) {
  int64_t offset = 0;
  for (int64_t axis = layout->converted.axis_count - 1; axis >= 0; axis--) {
    offset += tile % layout->converted.parts[axis] * layout->piece_strides[axis];
    tile /= layout->converted.parts[axis];
  }
  return offset;
}

static sp_vertex *copy_for(const sp_member *member, const manual_layout *layout, int lane,
                           int64_t piece) {
  return sp_copy_of(member, lane, sp_core_of_piece(&layout->sharding, (int)piece));
}

static sp_outlet *cut(const sp_spot *spot, sp_outlet whole, const sp_tiling *tiling) {
  if (tiling->piece_count > 1) {
    sp_outlet parts = sp_spot_ints(spot, tiling->parts, (int)tiling->axis_count);
    sp_outlet missing =
        SP_AT(spot, "FloorMod", SP_AT(spot, "Neg", sp_spot_shape(spot, whole)), parts);
    whole = sp_spot_pad(spot, whole, SP_AT(spot, "ZerosLike", missing), missing);
  }
  return sp_spot_cut_tiles(spot, whole, tiling);
}

static void enter_region(const sp_member *member, const manual_layout *layout, int lane) {
  sp_map tiles_of = {0};
  for (int piece = 0; piece < member->width; piece++) {
    sp_spot spot = sp_spot_in(member->region, copy_for(member, layout, lane, piece));
    sp_outlet whole = spot.vertex->inputs.items[0];
    sp_outlet *tiles = sp_outlet_map_get(&tiles_of, whole);
    if (!tiles) tiles = cut(&spot, whole, &layout->converted);
    if (!tiles) return;
    sp_outlet_map_put(&tiles_of, whole, tiles);
    sp_spot_finish(&spot, &tiles[tile_of_piece(layout, piece)], 1);
  }
}

static sp_outlet without_padding(const sp_spot *spot, sp_outlet x) {
  const Sp__AttrValue *attr = sp_vertex_attr(spot->vertex, "full_shape");
  bool has_shape = attr && attr->value_case == SP__ATTR_VALUE__VALUE_SHAPE;
  size_t rank = has_shape ? attr->shape->n_dim : 0;
  if (!rank || rank > SP_MAX_RANK) return x;
  int64_t origin[SP_MAX_RANK] = {0}, sizes[SP_MAX_RANK];
  for (size_t axis = 0; axis < rank; axis++) sizes[axis] = attr->shape->dim[axis]->size;
  sp_outlet begin = sp_spot_ints(spot, origin, (int)rank);
  return SP_AT(spot, "Slice", x, begin, sp_spot_ints(spot, sizes, (int)rank));
}

static void leave_region(const sp_member *member, const manual_layout *layout, int lane) {
  sp_editor *editor = member->region->editor;
  int64_t count = layout->converted.piece_count, pieces = layout->sharding.tiling.piece_count;
  sp_outlet *tiles = SP_EDIT_NEW(editor, sp_outlet, count);
  sp_outlet *wholes = SP_EDIT_NEW(editor, sp_outlet, pieces); // At each tensor's first piece.
  if (!tiles || !wholes) return;
  for (int piece = 0; piece < (member->is_sharded ? pieces : 1); piece++) {
    if (tile_of_piece(layout, piece)) continue;
    sp_spot spot = sp_spot_in(member->region, copy_for(member, layout, lane, piece));
    for (int i = 0; i < count; i++)
      tiles[i] = copy_for(member, layout, lane, piece + offset_of_tile(layout, i))->inputs.items[0];
    wholes[piece] = without_padding(&spot, sp_spot_join_tiles(&spot, tiles, &layout->converted));
  }
  for (int piece = 0; piece < member->width && !editor->status; piece++) {
    int64_t first = piece - offset_of_tile(layout, tile_of_piece(layout, piece));
    sp_vertex_forward(copy_for(member, layout, lane, piece),
                      &wholes[member->is_sharded ? first : 0], 1);
  }
}

void sp_replicate_manual_edge(const sp_member *member) {
  sp_spot spot = sp_spot_in(member->region, member->copies[0]);
  bool enters = sp_vertex_is(spot.vertex, "XlaSpmdFullToShardShape");
  manual_layout layout;
  if (!read_layout(member->region, &spot, &layout)) return;
  for (int lane = 0; lane < member->region->lanes; lane++)
    if (enters) enter_region(member, &layout, lane);
    else leave_region(member, &layout, lane);
}
