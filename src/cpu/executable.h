// A compiled program: a flat list of steps over buffers whose offsets are planned beforehand.
#pragma once

#include "base/settings.h"
#include "cpu/hosts/itinerary.h"
#include "engine/engine.h"
#include "ir/view.h"
#include "kernels/loop.h"

typedef enum sp_storage {
  SP_IN_ARENA,
  SP_IN_CONSTANT,
  SP_IN_ARGUMENT, // Lanes that are not already side by side are copied to `offset` in the arena.
  SP_IN_RESULT,   // A new tensor at each launch.
} sp_storage;

typedef struct sp_buffer {
  int index; // In the executable's list.
  sp_storage storage;
  sp_type type; // Of one lane.
  bool varying;
  size_t bytes;               // Of all lanes.
  size_t offset;              // In the arena.
  const sp_instr *source;     // The constant or parameter.
  int first_step, last_step;  // Its lifetime; first_step is -1 if no step uses it.
  const sp_block *carried_by; // While compiling: the body of the loop that carries it.
} sp_buffer;

// Lane i starts at `offset + i * lane_stride` bytes into the buffer.
typedef struct sp_place {
  sp_buffer *buffer;
  size_t offset, lane_stride;
} sp_place;

typedef enum sp_step_kind {
  SP_STEP_LOOP,     // A fused loop over all lanes.
  SP_STEP_PRODUCT,  // A dot or a convolution over all lanes.
  SP_STEP_EVALUATE, // One instruction, for each of `lanes`.
  SP_STEP_COPY,     // A strided copy, for each of `lanes`.
  SP_STEP_REPLICA_ID,
  SP_STEP_HOST_CALL,
  SP_STEP_COLLECTIVE,
  SP_STEP_JUMP,   // To targets[0].
  SP_STEP_BRANCH, // To the target that a bool or int32 picks; the last if it is out of range.
} sp_step_kind;

typedef struct sp_cpu_step {
  sp_step_kind kind;
  int lanes;
  int input_count, output_count;
  sp_place *places; // Inputs, then outputs.
  const sp_instr *instr;
  const sp_loop *loop;
  const struct sp_product_step *product;
  const sp_loop_spec *spec;         // The loop's, while compiling.
  const struct sp_banding *banding; // If this step is the first of several that run band by band.
  const int64_t *strides;           // Of a copy's source; its box is instr's type.
  int *targets;
  int target_count;
  sp_instr *const *members; // All that it computes, if that is more than `instr`.
  int member_count;
} sp_cpu_step;

// A result is a parameter, a constant, or all of a buffer in SP_IN_RESULT.
typedef struct sp_cpu_result {
  const sp_instr *value;
  const sp_buffer *buffer;
} sp_cpu_result;

struct sp_executable {
  sp_arena arena;
  sp_program *program; // The engine's own copy.
  int64_t serial;      // Counts the engine's executables, from 1.
  int lanes;           // The program's replica count, or 1 if each replica runs alone.
  // Set if `program` is one host's share. Then a replica's number in it is a lane of the host.
  const sp_itinerary *itinerary;
  SP_VECTOR(sp_cpu_step) steps;
  SP_VECTOR(sp_buffer *) buffers;
  SP_VECTOR(sp_buffer *) bound; // The results, and the arguments that a step reads.
  sp_cpu_result *results;
  size_t arena_bytes;
  size_t most_pointers; // The places of any one step, for all its lanes.
};

SP_MUST_USE sp_status *sp_cpu_compile(const sp_program *program, const bool *shared_parameters,
                                      const sp_host_map *spread, sp_settings settings,
                                      sp_executable **out);
void sp_cpu_executable_free(sp_executable *executable);

// Gives each buffer that needs arena space an offset, reusing space after a buffer's last step,
// and lists those that each launch binds.
SP_MUST_USE sp_status *sp_plan_memory(sp_executable *executable);
