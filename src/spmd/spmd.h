// The SPMD partitioner: from a program on whole tensors to the program of one logical core.
// docs/internals/partitioner.md describes its rules.
#pragma once

#include "ir/tiles.h"

// In these records `origin` and `origin_op` name a node as an instruction's do, and may be NULL.

typedef struct sp_sharded_value {
  const char *origin, *origin_op;
  int parameter; // Its position among the program's parameters, or -1.
  sp_type type;  // Of the whole tensor.
  sp_tiles tiles;
} sp_sharded_value;

typedef struct sp_exchange {
  const char *origin, *origin_op;
  sp_opcode op;
  int group_size; // 2 for a permute.
  int64_t bytes;  // Of one core's operand or result, whichever is larger.
  bool requested; // The program had it already, between replicas or in a manual region.
  bool in_loop;
} sp_exchange;

// An instruction that cannot work on an operand's tiles along some axis, so that they are joined.
typedef struct sp_fallback {
  const char *origin, *origin_op;
  const char *instruction;
  sp_type operand;
  int axis;
} sp_fallback;

// In program order. It lives in the program's arena.
typedef struct sp_partition_report {
  // The parameters, and every value that has at least `least_bytes` as a whole, except broadcasts,
  // constants and the values of manual regions.
  SP_VECTOR(sp_sharded_value) values;
  SP_VECTOR(sp_exchange) exchanges;
  SP_VECTOR(sp_fallback) fallbacks;
} sp_partition_report;

typedef struct sp_partitioning {
  int cores; // Of each replica.
  // One for each parameter and result, or NULL to have them all whole. No axis counts as open.
  const sp_tiles *parameters, *results;
  int64_t least_bytes; // See sp_partition_report.
} sp_partitioning;

// Rewrites a verified program, in place, for replica_count * cores participants, of which number
// r * cores + c is logical core c of replica r. Parameters and results keep their positions and
// become tiles: a parameter's padding may hold anything, and a result's is zero. Every core makes
// each host call, and only logical core 0's answer counts. It leaves dead and repeated values.
//
// `report` may be NULL. INVALID_ARGUMENT if a sharding does not fit its tensor or the cores. After
// a failure the program can only be freed.
SP_MUST_USE sp_status *sp_partition(sp_program *program, const sp_partitioning *how,
                                    sp_partition_report *report);
