// What to check in a graph when nobody has said.
#pragma once

#include "base/arena.h"
#include "proto/graph.pb-c.h"

typedef struct sp_roots {
  SP_VECTOR(const char *) clusters; // Running these nodes launches every cluster.
  // Nothing reads these, and they neither save nor initialise. If any follow from inputs, all do.
  SP_VECTOR(const char *) outputs;
} sp_roots;

SP_MUST_USE sp_status *sp_find_roots(const Sp__GraphDef *graph, sp_arena *arena, sp_roots *out);
