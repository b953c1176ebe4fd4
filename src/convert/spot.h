// The place of one node, at which a pass builds what replaces it. New nodes are named after it, and
// lie in its TensorFlow 1 loop, if it is in one.
#pragma once

#include "edit/build.h"
#include "graph/tiling.h"

typedef struct sp_spot {
  sp_editor *editor;
  sp_vertex *vertex;
  sp_vertex *anchor; // What holds a node without inputs in the loop, or NULL.
} sp_spot;

bool sp_body_has_frames(const sp_body *body);
// `in_frames` is what sp_body_has_frames says.
sp_spot sp_spot_of(sp_vertex *vertex, bool in_frames);

// Notes an error about the node unless `holds`. True if the editor is still free of errors.
SP_PRINTF(4, 5)
bool sp_spot_require(const sp_spot *spot, bool holds, sp_code code, const char *format, ...);
// The same for a status, which it consumes.
bool sp_spot_note(const sp_spot *spot, sp_status *status);
bool sp_spot_has_inputs(const sp_spot *spot, int least);
// NULL unless the input is a constant of integers.
const sp_tensor *sp_spot_known_integers(const sp_spot *spot, int input);
// The same, where NULL is an error.
const sp_tensor *sp_spot_integers(const sp_spot *spot, int input, const char *what);
// Makes the node hand on these values.
void sp_spot_finish(const sp_spot *spot, const sp_outlet *values, int count);

// A node without inputs.
sp_vertex *sp_spot_add(const sp_spot *spot, const char *op);
sp_outlet sp_spot_apply(const sp_spot *spot, const char *op, const sp_outlet *inputs, int count);
// SP_AT(spot, "AddV2", x, y)
#define SP_AT(spot, op, ...)                                                                       \
  sp_spot_apply(spot, op, (const sp_outlet[]){__VA_ARGS__},                                        \
                (int)(sizeof((const sp_outlet[]){__VA_ARGS__}) / sizeof(sp_outlet)))
// Makes a new node wait for all that the spot's node waits for.
sp_outlet sp_spot_in_turn(const sp_spot *spot, sp_outlet value);

sp_outlet sp_spot_number(const sp_spot *spot, Sp__DataType type, double value);
sp_outlet sp_spot_string(const sp_spot *spot, const char *text);
// These three are int32.
sp_outlet sp_spot_int(const sp_spot *spot, int64_t value);
sp_outlet sp_spot_ints(const sp_spot *spot, const int64_t *values, int count);
sp_outlet sp_spot_shape(const sp_spot *spot, sp_outlet x);
sp_outlet sp_spot_cast(const sp_spot *spot, sp_outlet x, Sp__DataType type);
// 0, 1, ... up to `end`.
sp_outlet sp_spot_range(const sp_spot *spot, sp_outlet end);

sp_outlet sp_spot_pack(const sp_spot *spot, const sp_outlet *values, int count, int64_t axis);
sp_outlet sp_spot_concat(const sp_spot *spot, const sp_outlet *values, int count, int64_t axis);
// In these two, output i of the result is part i.
sp_vertex *sp_spot_unpack(const sp_spot *spot, sp_outlet x, int count);
sp_vertex *sp_spot_split(const sp_spot *spot, sp_outlet x, sp_outlet axis, int count);
sp_outlet sp_spot_transpose(const sp_spot *spot, sp_outlet x, const int64_t *order, int rank);
// Zeros, by two vectors of amounts.
sp_outlet sp_spot_pad(const sp_spot *spot, sp_outlet x, sp_outlet low, sp_outlet high);
// x[index], along the first axis.
sp_outlet sp_spot_take(const sp_spot *spot, sp_outlet x, sp_outlet index);
sp_outlet sp_spot_element(const sp_spot *spot, sp_outlet x, int64_t index);
sp_outlet sp_spot_flatten(const sp_spot *spot, sp_outlet x);
// The first `size` elements along an axis.
sp_outlet sp_spot_truncate(const sp_spot *spot, sp_outlet x, sp_outlet axis, sp_outlet size);
// `combine` is "Add", "Mul", "Min" or "Max".
sp_outlet sp_spot_reduce(const sp_spot *spot, const char *combine, const sp_outlet *values,
                         int count);

// Pieces are in row-major order, and the tiling has no more axes than the tensor. If it has more
// pieces than tiles, each tile is repeated.
sp_outlet sp_spot_join_tiles(const sp_spot *spot, const sp_outlet *pieces, const sp_tiling *tiling);
// NULL on failure.
sp_outlet *sp_spot_cut_tiles(const sp_spot *spot, sp_outlet whole, const sp_tiling *tiling);
