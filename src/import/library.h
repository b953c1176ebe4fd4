// Turning a model's GraphDef into graphs: one for each step, and one for each function in use.
// Only what is reachable is read, so the rest of a file may hold anything.
#pragma once

#include "base/map.h"
#include "graph/graph.h"
#include "proto/graph.pb-c.h"

// Functions may call functions this deep. They may not recurse.
enum { SP_MAX_CALL_DEPTH = 64 };

// A node's op may have this many inputs or outputs.
enum { SP_MAX_ARITY = 1 << 20 };

// One thread at a time may use a library.
typedef struct sp_library sp_library;

// Rewrites each step and function in place, once it is imported. `arena` is the graph's own.
typedef sp_status *sp_graph_pass(sp_graph *graph, const sp_map *ops, sp_arena *arena);

// The library, its functions and all constants live in `arena`. `definition` and `ops`, a map from
// names to sp_op rows, must outlive it. `pass` may be NULL.
SP_MUST_USE sp_status *sp_library_create(const Sp__GraphDef *definition, const sp_map *ops,
                                         sp_graph_pass *pass, sp_arena *arena, sp_library **out);

// For graphs that will not run. From now on a node that gives a type which softpod cannot hold has
// no op, and a constant of such a type is NULL.
void sp_library_tolerate_types(sp_library *library);

// The graph whose parameters are the feeds and whose results are the fetches, in `arena`. A
// parameter that stands for a placeholder has its "shape" attribute. Nodes with unsupported ops are
// kept, so that all of them can be reported at once.
SP_MUST_USE sp_status *sp_import_step(sp_library *library, const sp_step_spec *spec,
                                      sp_arena *arena, sp_graph **out);
