// What a node does, with all that it calls, as far as it matters to copying it for each replica.
#pragma once

#include "convert/spot.h"

enum {
  SP_TRAIT_COLLECTIVE = 1,  // It needs the other replicas' values.
  SP_TRAIT_PER_REPLICA = 2, // It depends on which replica runs it.
  SP_TRAIT_CHECKS = 4,      // It makes a check that a TPU drops.
  SP_TRAIT_SHARDS = 8,      // It tells a replica's cores apart.
  SP_TRAIT_STATE = 16,      // It reads or changes state, so what follows must wait for it.
  SP_TRAIT_WRITES = 32,     // It changes a variable.
};

// What is done to the variable behind a handle.
typedef struct sp_variable_use {
  Sp__DataType type; // DT_INVALID if nothing says.
  bool is_written;
} sp_variable_use;

// The summaries of functions, each made once. Zeroed but for the editor, it is empty.
typedef struct sp_summaries {
  sp_editor *editor;
  sp_map by_function;
  int depth;
} sp_summaries;

unsigned sp_traits_of(sp_summaries *summaries, const sp_vertex *vertex);
unsigned sp_traits_of_function(sp_summaries *summaries, sp_body *function);

// `uses` maps outlets to records, and starts with the handles that come into `sorted` from outside.
// This follows each through the nodes and their functions, and fills in its record.
void sp_trace_variables(sp_summaries *summaries, sp_vertices sorted, sp_map *uses);
void sp_add_variable_use(sp_variable_use *total, const sp_variable_use *use);

bool sp_runs_on_host(const sp_vertex *vertex);
bool sp_is_collective(const sp_vertex *vertex);
bool sp_is_seeded(const sp_vertex *vertex);
bool sp_spans_cores(const sp_vertex *vertex);
bool sp_is_loop(const sp_vertex *vertex);
// Its first input chooses a function, which takes the others.
bool sp_is_branch(const sp_vertex *vertex);

// Maps whose keys are outlets.
void *sp_outlet_map_get(const sp_map *map, sp_outlet key);
void sp_outlet_map_put(sp_map *map, sp_outlet key, void *value);
