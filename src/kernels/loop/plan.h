// A planned loop.
//
// A tile is a piece of one axis, the cut axis, with all of the axes inside it; so it is consecutive
// in a dense array. While a tile runs, each value has a slot: a pointer to its elements, which lie
// in an input, in an output, or in a register on the stack. Steps call span kernels on slots.
#pragma once

#include "kernels/copy/box.h"
#include "kernels/elementwise.h"
#include "kernels/loop.h"
#include "kernels/loop/chain.h"

enum {
  SP_LOOP_SCRATCH_BYTES = 48 << 10, // Holds the registers.
  // An output may add a conversion, and an accumulator or a copy.
  SP_LOOP_MAX_SLOTS = 3 * SP_LOOP_MAX_VALUES + 1,
  SP_NO_REGISTER = -1,
};

typedef struct sp_loop_slot {
  uint8_t dtype, size;
  int16_t last_use; // The last step to read it, or SP_LOOP_MAX_SLOTS if it outlives the steps.
  int16_t home;     // Its register, which other slots may share.
  bool confined;    // A chain keeps it to one strip.
  int32_t start;    // Of its register, in bytes.
} sp_loop_slot;

typedef struct sp_loop_step {
  sp_span_kernel *kernel;
  int16_t out, operands[3]; // Slots. Unused operands repeat the first.
  uint8_t function;         // SP_FN_REPLACE for a copy or a conversion.
  int16_t chain_end;        // The step after the last of its chain, or 0 if it is in none.
  sp_chain chain;           // It has code only if the chain starts here.
} sp_loop_step;

typedef struct sp_loop_load {
  int slot;
  // How much of the cut axis is copied to its register; 0 if it is read where it lies.
  int64_t gathered;
  int64_t *strides; // In bytes.
  sp_box *box;      // The copy, in a loop of one tile.
} sp_loop_load;

typedef struct sp_loop_store {
  int slot, output;
} sp_loop_store;

// out[row] = the reduction of in[row * columns] up to in[(row + 1) * columns].
typedef void sp_row_folder(int64_t rows, int64_t columns, float *out, const float *in);

typedef struct sp_loop_reduction {
  int slot, output; // The slot is an accumulator if the loop accumulates, and else the value.
  sp_function function;
  sp_dtype dtype; // Of the output. The slot of a 16-bit float is float32.
  sp_span_kernel *kernel;
  sp_row_folder *fold_rows; // NULL unless the tile is rows to reduce and there is such a kernel.
  uint64_t identity;
} sp_loop_reduction;

struct sp_loop {
  // The index space, with axes merged. It has at least one axis.
  int rank;
  unsigned reduced_axes;
  int64_t dims[SP_LOOP_MAX_RANK];
  int64_t elements, kept_elements;

  int cut_axis;
  int64_t piece; // Of the cut axis, in a whole tile.
  int64_t inner; // The elements inside the cut axis.
  // Tiles that differ in their kept axes, and tiles that reduce to the same place.
  int64_t kept_tiles, reduced_tiles;
  int64_t chunks; // Runs of reduced tiles, each with a partial result.
  int64_t tasks;  // The most that are worth starting.

  int slot_count, step_count, load_count, store_count, reduction_count;
  int register_count;
  int spare_slot; // Where reductions fold a tile.
  sp_loop_slot *slots;
  sp_loop_step *steps;
  sp_loop_load *loads;
  sp_loop_store *stores;
  sp_loop_reduction *reductions;
  sp_box_copier *copy_box;
  const sp_chain_machine *machine;
};

static inline bool sp_loop_reduces_axis(const sp_loop *loop, int axis) {
  return loop->reduced_axes >> axis & 1;
}

// Whether reductions gather several tiles in an accumulator before they fold it.
static inline bool sp_loop_accumulates(const sp_loop *loop) { return loop->reduced_tiles > 1; }

static inline bool sp_loop_is_one_tile(const sp_loop *loop) {
  return loop->kept_tiles == 1 && loop->reduced_tiles == 1;
}

// The copy of `extent` of the cut axis to the load's register.
void sp_loop_describe_gather(const sp_loop *loop, const sp_loop_load *load, int64_t extent,
                             sp_box *out);

// Fills in the slots, steps, stores and reductions, and gives registers to the slots that need
// them. With `accumulate`, each reduction gets an accumulator and a step that adds to it.
void sp_loop_schedule(sp_loop *loop, const sp_loop_spec *spec, bool accumulate);

// A copy of the spec in which arithmetic on bfloat16 is done on float32, between conversions, so
// that it can join chains. `room` holds its values and outputs. The spec itself if there is none
// such, or too much.
typedef struct sp_widened_spec {
  sp_loop_spec spec;
  sp_loop_value values[SP_LOOP_MAX_VALUES];
  sp_loop_output outputs[SP_LOOP_MAX_VALUES];
} sp_widened_spec;
const sp_loop_spec *sp_loop_widen(const sp_loop_spec *spec, sp_widened_spec *room);

// Where the strips of a tile lie. Several slots may follow one pattern.
typedef struct sp_strip_map {
  int64_t strip_count;
  int64_t *offsets; // In bytes: by pattern, and then by strip.
  struct {
    uint16_t pattern;
    bool scalar; // Each strip is copies of its first element, and the rest may be missing.
  } slots[SP_LOOP_MAX_SLOTS];
} sp_strip_map;
enum { SP_FIRST_STRIP }; // The pattern in which every strip is the first.

// Needs each step's `chain_end`. Also stops gathering what the chains can do without. False when
// memory runs out.
SP_MUST_USE bool sp_loop_map_strips(sp_loop *loop, sp_arena *arena, sp_strip_map *out);

// Needs the final tiles and schedule. False when memory runs out.
SP_MUST_USE bool sp_loop_add_chains(sp_loop *loop, sp_arena *arena);

// Sizes and places the registers, once the chains are known. False if they do not fit.
bool sp_loop_place_registers(sp_loop *loop);

// Sets `count` elements of the slot's type to the reduction's identity.
void sp_loop_fill_identity(const sp_loop *loop, const sp_loop_reduction *reduction, int64_t count,
                           void *to);
// Reduces a tile that has `extent` of the cut axis, writing elements of the slot's type to `out`.
// Returns how many. `out` may be `spare`.
int64_t sp_loop_fold(const sp_loop *loop, const sp_loop_reduction *reduction, int64_t extent,
                     const char *tile, char *spare, char *out);

typedef sp_row_folder *sp_row_folder_finder(sp_function function);
SP_SIMD_DECLARE(sp_row_folder_finder, sp_find_row_folder);
