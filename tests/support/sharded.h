// Running test programs through the partitioner.
#pragma once

#include "spmd/spmd.h"
#include "support/programs.h"

// Any tiles that suit the rank, on the cores in any order. They live in test_arena().
sp_tiles random_tiles(test_random *random, int rank, int cores);
// From an instruction's attributes, as in "parts=[2,1] holders=[[0],[1]]".
sp_tiles parse_tiles(const char *text, int rank);

typedef struct {
  sp_tensor *const *want; // [replica][result], or NULL for the evaluator's results.
  bool on_engine;         // Also optimise the program, and check it on the CPU engine.
} sharded_check;

// What the partitioned program does.
typedef struct {
  int count[SP_OPCODE_COUNT];
  int64_t bytes[SP_OPCODE_COUNT]; // Of the collectives, as the report gives them.
  int collectives, fallbacks;
  int64_t largest_value; // In bytes.
} sharded_summary;

// Partitions `test`, checks that each core's results are its tiles of the wanted ones, and frees
// it. The arguments' padding has every bit set, which is NaN. `how` must list all the tiles.
sharded_summary check_sharded(test_program *test, const sp_partitioning *how, sharded_check check);
