// What the files that write the per-core program share.
#pragma once

#include "spmd/factors.h"
#include "spmd/moves.h"
#include "spmd/propagate.h"

// A tensor as the cores have it. The padding of a tile may hold anything.
typedef struct sp_tiled {
  sp_value tile;
  sp_type whole;
  sp_holding held;
  sp_function combine; // Of partial results.
} sp_tiled;

// A block of the new program.
typedef struct sp_place {
  sp_block *block; // NULL for the body.
  bool in_loop;
  bool optional; // Some replicas may run it when others do not.
} sp_place;

// What has become of a value of the old program.
typedef struct sp_versions {
  sp_place place;
  SP_VECTOR(sp_tiled) forms; // A partial result is alone here, until it is first used.
  sp_value control;          // For a while or case.
} sp_versions;

typedef struct sp_partitioner {
  sp_builder *b;
  sp_mesh mesh;
  int replicas;
  sp_slot **slots;       // By old id.
  sp_versions *versions; // By old id.
  const int *uses;       // By old id.
  sp_place place;
  sp_map part_numbers; // By cut.
  int32_t *members;    // Room for the groups or pairs of any collective.
  sp_partition_report *report;
  int64_t least_bytes;
} sp_partitioner;

// Returns the place that it leaves.
static inline sp_place sp_go_to(sp_partitioner *p, sp_place place) {
  sp_place left = p->place;
  p->place = place;
  p->b->block = place.block;
  return left;
}

// ---- positions.c: where a core's tile lies. Numbers are int64 scalars. ----

// The core's part of the cut, times `pace`.
sp_value sp_part_times(sp_partitioner *p, const sp_cut *cut, int64_t pace);
// by_part[the core's part]
sp_value sp_look_up_part(sp_partitioner *p, const sp_cut *cut, const int64_t *by_part);
sp_value sp_slice_from(sp_builder *b, sp_value x, int axis, sp_value start, int64_t size);
// Pads with zeros or crops, so that the result starts at position `start` of x.
sp_value sp_reframe(sp_builder *b, sp_value x, int axis, int64_t start, int64_t size);
// x where `first` plus the index along the axis is from 0 up to `length`, and elsewhere `fill`.
sp_value sp_keep_inside(sp_builder *b, sp_value x, int axis, sp_value first, int64_t length,
                        sp_value fill);
// The tile with the function's identity in its padding along those axes.
sp_value sp_mask_padding(sp_partitioner *p, const sp_tiled *x, sp_axes axes, sp_function function);
sp_value sp_identity_of(sp_builder *b, sp_function function, sp_dtype dtype);
// x where `condition` holds, and elsewhere what leaves every bit alone when combined.
sp_value sp_contribute_if(sp_builder *b, sp_value condition, sp_value x, sp_function function);
// x as a partial result, to which only the first part of the cut contributes.
sp_value sp_contribute_once(sp_partitioner *p, const sp_cut *cut, sp_value x, sp_function function);

// ---- exchange.c: collectives. Each is reported. ----

// Groups, in every replica, of cores that differ in `along`, in its order, and agree in `fixed`.
// They last until the next call of a function here.
sp_groups sp_groups_along(sp_partitioner *p, const sp_cut *along, const sp_cut *fixed);
// Reports a collective that the partitioner has added, and returns it.
sp_value sp_exchanged(sp_partitioner *p, sp_value collective);
// Each core gets the x of core sources[core] of its replica, or zeros for -1.
sp_value sp_permute_cores(sp_partitioner *p, sp_value x, const int64_t *sources);
// One of the old program's collectives, whose operand and type are already tiles.
sp_value sp_copy_collective(sp_partitioner *p, sp_instr *local);

// ---- reshard.c ----

sp_tiled sp_reshard(sp_partitioner *p, sp_tiled x, const sp_spread *goal);

// ---- versions.c: each value of the old program, in the shardings that its users want. ----

// Whether it is made afresh in each sharding, and so needs no definition.
bool sp_is_remade(const sp_instr *old);
void sp_define(sp_partitioner *p, const sp_instr *old, const sp_tiled *form);
// Reshards at most once for each goal, in the block that defines the value.
sp_tiled sp_fetch(sp_partitioner *p, const sp_instr *old, const sp_spread *goal);
double sp_cost_of_fetch(sp_partitioner *p, const sp_instr *old, const sp_spread *goal);

// ---- halo.c ----

// For b > 0.
static inline int64_t sp_div_down(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// The cut axis must not be empty. Each part t gets `size` elements along it, from starts[t] on,
// with `fill` beyond the tensor's ends. `fill` broadcasts to the result; NULL allows anything.
sp_value sp_realign(sp_partitioner *p, const sp_tiled *x, int axis, const int64_t *starts,
                    int64_t size, sp_value fill);
// The same, with starts[t] = start + t * pace.
sp_value sp_realign_evenly(sp_partitioner *p, const sp_tiled *x, int axis, int64_t start,
                           int64_t pace, int64_t size, sp_value fill);

// ---- choose.c and rules/: one instruction. ----

typedef struct sp_job {
  const sp_instr *old;
  sp_factors factors;
  sp_tiled *in;   // The operands, cut alike along each factor.
  sp_tiled out;   // All but its tile. A rule may change how it is held.
  sp_instr local; // The instruction as it is when tiles need nothing of each other.
} sp_job;

// Picks the cut of each factor and fetches the operands. False if the builder has failed.
bool sp_prepare_job(sp_partitioner *p, const sp_instr *old, sp_job *job);
// Emits `local` on the tiles of `in`.
sp_value sp_emit_local(sp_partitioner *p, sp_job *job);
// Keeps an operand's padding out of the partial results.
void sp_mask_summed(sp_partitioner *p, sp_job *job, int operand);

// Each returns the result's tile.
typedef sp_value sp_tile_rule(sp_partitioner *p, sp_job *job);
sp_tile_rule sp_tile_slice, sp_tile_pad, sp_tile_reverse, sp_tile_concat;
sp_tile_rule sp_tile_sum, sp_tile_argreduce, sp_tile_scan, sp_tile_philox;
sp_tile_rule sp_tile_gather, sp_tile_scatter;
sp_tile_rule sp_tile_window, sp_tile_window_grad;

// ---- report.c. These do nothing if no report is wanted. ----

void sp_report_value(sp_partitioner *p, const sp_instr *old);
void sp_report_exchange(sp_partitioner *p, sp_value collective, bool requested);
void sp_report_fallback(sp_partitioner *p, const sp_instr *old, const sp_type *operand, int axis);
