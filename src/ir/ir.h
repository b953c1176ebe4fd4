// The IR: one replica's program, with static shapes. docs/internals/ir.md defines each instruction.
#pragma once

#include "tensor/arithmetic.h"
#include "tensor/tensor.h"
#include "tensor/window.h"

// Blocks nest at most this deep.
enum { SP_MAX_BLOCK_DEPTH = 64 };

// What kind of thing an instruction is.
enum {
  SP_IS_PURE = 1,        // A function of its operands and attributes.
  SP_IS_VIEW = 2,        // Its operand's elements under other strides.
  SP_IS_ELEMENTWISE = 4, // Each element depends on the same element of each operand.
  SP_IS_COLLECTIVE = 8,  // Every member of a group must reach it.
};

// Rows are (NAME, name, traits). The comments give operands and the attributes used.
#define SP_OPCODES(X)                                                                              \
  X(PARAMETER, parameter, 0)                      /* index */                                      \
  X(CONSTANT, constant, SP_IS_PURE)               /* value */                                      \
  X(IOTA, iota, SP_IS_PURE)                       /* axis */                                       \
  X(APPLY, apply, SP_IS_PURE | SP_IS_ELEMENTWISE) /* (x...) function */                            \
  X(CONVERT, convert, SP_IS_PURE | SP_IS_ELEMENTWISE)                                              \
  X(BITCAST, bitcast, SP_IS_PURE) /* (x) of the same size in bytes */                              \
  X(RESHAPE, reshape, SP_IS_PURE)                                                                  \
  X(BROADCAST, broadcast, SP_IS_PURE | SP_IS_VIEW)          /* (x) map */                          \
  X(TRANSPOSE, transpose, SP_IS_PURE | SP_IS_VIEW)          /* (x) map */                          \
  X(SLICE, slice, SP_IS_PURE | SP_IS_VIEW)                  /* (x) lattice */                      \
  X(REVERSE, reverse, SP_IS_PURE | SP_IS_VIEW)              /* (x) axes */                         \
  X(CONCAT, concat, SP_IS_PURE)                             /* (x...) axis */                      \
  X(PAD, pad, SP_IS_PURE)                                   /* (x, fill) lattice */                \
  X(DYNAMIC_SLICE, dynamic_slice, SP_IS_PURE)               /* (x, starts) */                      \
  X(DYNAMIC_UPDATE_SLICE, dynamic_update_slice, SP_IS_PURE) /* (x, update, starts) */              \
  X(GATHER, gather, SP_IS_PURE)                             /* (x, indices) axis, batch_rank */    \
  X(SCATTER, scatter, SP_IS_PURE)                           /* (x, indices, updates) function */   \
  X(REDUCE, reduce, SP_IS_PURE)                             /* (x) function, axes */               \
  X(ARGREDUCE, argreduce, SP_IS_PURE)                       /* (x) function, axis */               \
  X(SCAN, scan, SP_IS_PURE)                                 /* (x) function, axis, backwards */    \
  X(ARGSORT, argsort, SP_IS_PURE)                           /* (x) backwards */                    \
  X(PHILOX, philox, SP_IS_PURE)                             /* (key, counter) */                   \
  X(DOT, dot, SP_IS_PURE)                                   /* (a, b) transpose_a, transpose_b */  \
  X(CONV, conv, SP_IS_PURE)                         /* (x, filter) window, feature_groups */       \
  X(CONV_INPUT_GRAD, conv_input_grad, SP_IS_PURE)   /* (dy, filter) the same */                    \
  X(CONV_FILTER_GRAD, conv_filter_grad, SP_IS_PURE) /* (x, dy) the same */                         \
  X(POOL, pool, SP_IS_PURE)                         /* (x) function, window */                     \
  X(POOL_GRAD, pool_grad, SP_IS_PURE)               /* (dy) for add, (dy, x) for max; the same */  \
  X(WHILE, while, 0)                                /* (initial...) blocks: condition, body */     \
  X(CASE, case, 0)                                  /* (index) blocks: the branches */             \
  X(RESULT, result, 0)                              /* (while or case) index */                    \
  X(HOST_CALL, host_call, 0)                        /* (x...) index, has_effect */                 \
  X(SHARD, shard, SP_IS_PURE)      /* (x) map: parts, groups: holders, axes: open; see tiles.h */  \
  X(ENTER_MANUAL, enter_manual, 0) /* (x) map, groups */                                           \
  X(LEAVE_MANUAL, leave_manual, 0) /* (tile) map, groups */                                        \
  X(REPLICA_ID, replica_id, 0)                                                                     \
  X(ALL_REDUCE, all_reduce, SP_IS_COLLECTIVE)         /* (x) function, groups */                   \
  X(ALL_GATHER, all_gather, SP_IS_COLLECTIVE)         /* (x) axis, groups */                       \
  X(REDUCE_SCATTER, reduce_scatter, SP_IS_COLLECTIVE) /* (x) function, axis, groups */             \
  X(ALL_TO_ALL, all_to_all, SP_IS_COLLECTIVE)         /* (x) axis, concat_axis, groups */          \
  X(PERMUTE, permute, SP_IS_COLLECTIVE)               /* (x) groups, as [source, target] pairs */

typedef enum sp_opcode {
#define X(NAME, name, traits) SP_OP_##NAME,
  SP_OPCODES(X)
#undef X
      SP_OPCODE_COUNT
} sp_opcode;

// Bit i stands for axis i.
typedef unsigned sp_axes;

// members[count][size], each a replica id.
typedef struct sp_groups {
  int count, size;
  const int32_t *members;
} sp_groups;

// Attributes that an instruction does not use are zero.
typedef struct sp_attributes {
  sp_function function;
  int index, axis, concat_axis, batch_rank;
  sp_axes axes;
  bool backwards, transpose_a, transpose_b, has_effect;
  bool rounds; // A dot or convolution rounds its float32 operands to bfloat16.
  // Before partitioning: a collective's groups name replica * cores + logical core.
  bool of_cores;
  int64_t feature_groups;
  sp_groups groups;
  union {
    // broadcast: operand axis i becomes result axis map[i]; the map rises, and a size of 1 may
    // grow. transpose: result axis i is operand axis map[i].
    int map[SP_MAX_RANK];
    // Element i of the smaller tensor is element start + i * step of the larger, with step >= 1.
    // pad drops the elements that land outside its result, so its start may be negative.
    struct {
      int64_t start[SP_MAX_RANK], step[SP_MAX_RANK];
    } lattice;
    // Entry i is for spatial axis i; entries beyond the tensor's spatial axes are zero.
    sp_window window;
  };
} sp_attributes;

// How early a value can be known.
typedef enum sp_stage {
  SP_STAGE_CONSTANT,  // It follows from constants.
  SP_STAGE_ARGUMENTS, // It follows from constants and the program's parameters.
  SP_STAGE_RUNNING,
} sp_stage;

typedef struct sp_instr sp_instr;
typedef SP_VECTOR(sp_instr *) sp_instrs;

// A block may use any earlier value of the blocks around it.
typedef struct sp_block {
  sp_instrs parameters; // Not listed in `instrs`.
  sp_instrs instrs;
  sp_instrs results;
} sp_block;

struct sp_instr {
  sp_opcode op;
  int id;       // Unique in its program, and below its id_limit.
  sp_type type; // SP_NO_DTYPE for while and case, whose values `result` picks.
  int operand_count, block_count;
  sp_instr **operands;
  sp_block *blocks;
  const char *origin, *origin_op; // The name and op of the node that it came from, or NULL.
  // A constant's value. The builder also keeps here what it has worked out for other instructions.
  sp_tensor *value;
  sp_stage stage;
  sp_attributes attrs;
};

typedef struct sp_program {
  sp_arena arena; // Holds the instructions and a reference to each value.
  int replica_count;
  int id_limit;
  // By parameter: whether it is expected to be the same tensor in many launches. May be NULL.
  const bool *steady_parameters;
  sp_block body;
} sp_program;

SP_MUST_USE sp_status *sp_program_create(int replica_count, sp_program **out);
void sp_program_free(sp_program *program);
// The copy has the same ids. It shares constants, names and groups, so the program must outlive it.
SP_MUST_USE sp_status *sp_program_copy(const sp_program *program, sp_program **out);

// Allocates a copy of `model` and of its operand list and groups, with a new id and in no block.
// NULL without memory.
sp_instr *sp_instr_create(sp_program *program, const sp_instr *model);

const char *sp_opcode_name(sp_opcode op);
// Whether the opcode has any of these traits.
bool sp_opcode_is(sp_opcode op, unsigned traits);
// The function's name for apply, else the opcode's.
const char *sp_instr_name(const sp_instr *instr);
bool sp_same_attributes(const sp_instr *a, const sp_instr *b);

// The values that a while or case yields; the types of its `result`s are theirs.
const sp_instrs *sp_yields_of(const sp_instr *control);
bool sp_is_parameter_of(const sp_block *block, const sp_instr *x);

static inline bool sp_applies(const sp_instr *x, sp_function function) {
  return x->op == SP_OP_APPLY && x->attrs.function == function;
}

// By id, how often each value is an operand or a result of a block. NULL without memory.
int *sp_count_uses(const sp_program *program, sp_arena *arena);
