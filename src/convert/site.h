// The place of one node, at which a pass builds what replaces it. New nodes are named after it, and
// lie in its TensorFlow 1 loop, if it is in one.
#pragma once

#include "edit/build.h"
#include "graph/tiling.h"

typedef struct sp_site {
  sp_editor *editor;
  sp_vertex *vertex;
  sp_vertex *anchor; // What holds a node without inputs in the loop, or NULL.
} sp_site;

bool sp_body_has_frames(const sp_body *body);
// `in_frames` is what sp_body_has_frames says.
sp_site sp_site_at(sp_vertex *vertex, bool in_frames);

// Notes an error about the node unless `holds`. True if the editor is still free of errors.
SP_PRINTF(4, 5)
bool sp_site_require(const sp_site *site, bool holds, sp_code code, const char *format, ...);
// The same for a status, which it consumes.
bool sp_site_note(const sp_site *site, sp_status *status);
bool sp_site_has_inputs(const sp_site *site, int least);
// An input that must be a constant of integers, or else NULL after an error.
const sp_tensor *sp_site_integers(const sp_site *site, int input, const char *what);
// Makes the node hand on these values.
void sp_site_finish(const sp_site *site, const sp_outlet *values, int count);

// A node without inputs.
sp_vertex *sp_site_add(const sp_site *site, const char *op);
sp_outlet sp_site_apply(const sp_site *site, const char *op, const sp_outlet *inputs, int count);
// SP_AT(site, "AddV2", x, y)
#define SP_AT(site, op, ...)                                                                       \
  sp_site_apply(site, op, (const sp_outlet[]){__VA_ARGS__},                                        \
                (int)(sizeof((const sp_outlet[]){__VA_ARGS__}) / sizeof(sp_outlet)))
// Makes a new node wait for all that the site's node waits for.
sp_outlet sp_site_in_turn(const sp_site *site, sp_outlet value);

sp_outlet sp_site_number(const sp_site *site, Sp__DataType type, double value);
sp_outlet sp_site_string(const sp_site *site, const char *text);
// These three are int32.
sp_outlet sp_site_int(const sp_site *site, int64_t value);
sp_outlet sp_site_ints(const sp_site *site, const int64_t *values, int count);
sp_outlet sp_site_shape(const sp_site *site, sp_outlet x);
sp_outlet sp_site_cast(const sp_site *site, sp_outlet x, Sp__DataType type);
// 0, 1, ... up to `end`.
sp_outlet sp_site_range(const sp_site *site, sp_outlet end);

sp_outlet sp_site_pack(const sp_site *site, const sp_outlet *values, int count, int64_t axis);
sp_outlet sp_site_concat(const sp_site *site, const sp_outlet *values, int count, int64_t axis);
// Output i of the result is part i.
sp_vertex *sp_site_split(const sp_site *site, sp_outlet x, sp_outlet axis, int count);
sp_outlet sp_site_transpose(const sp_site *site, sp_outlet x, const int64_t *order, int rank);
// Zeros, by two vectors of amounts.
sp_outlet sp_site_pad(const sp_site *site, sp_outlet x, sp_outlet low, sp_outlet high);
// The first `size` elements along an axis.
sp_outlet sp_site_truncate(const sp_site *site, sp_outlet x, sp_outlet axis, sp_outlet size);
// `combine` is "Add", "Mul", "Min" or "Max".
sp_outlet sp_site_reduce(const sp_site *site, const char *combine, const sp_outlet *values,
                         int count);

// Pieces are in row-major order, and the tiling has no more axes than the tensor.
sp_outlet sp_site_join_tiles(const sp_site *site, const sp_outlet *pieces, const sp_tiling *tiling);
// NULL on failure.
sp_outlet *sp_site_cut_tiles(const sp_site *site, sp_outlet whole, const sp_tiling *tiling);

// Whether the op is among `names`, which end with NULL.
bool sp_vertex_is_any(const sp_vertex *vertex, const char *const *names);
#define SP_IS_ANY(vertex, ...) sp_vertex_is_any(vertex, (const char *const[]){__VA_ARGS__, NULL})
