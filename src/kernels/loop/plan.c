// Planning a loop: its axes, its tiles, and how its work is divided.
#include "kernels/loop/plan.h"

#include <assert.h>

#include "base/numbers.h"

enum {
  USUAL_TILE = 1024,
  LEAST_CHAINED = 256, // Fewer elements do not repay the planning.
  GRANULE = 128, // Tiles are multiples of this where they can be, so that kernels have no tails.
  // Work is counted in cheap steps on one element. This much takes several microseconds.
  TASK_WORK = 1 << 17,
  COSTLY_STEP = 8,
  REDUCTION_TASKS = 64, // Reductions are cut into chunks until there are this many tasks.
};

static bool allocate(sp_loop *loop, const sp_loop_spec *spec, sp_arena *arena) {
  int loads = 0, reductions = 0;
  for (int i = 0; i < spec->value_count; i++) loads += spec->values[i].kind == SP_LOOP_LOAD;
  for (int i = 0; i < spec->output_count; i++)
    reductions += spec->outputs[i].combine != SP_FN_REPLACE;
  int slots = spec->value_count + spec->output_count + reductions + 1, rank = spec->rank + 1;
  loop->reduction_count = reductions;
  loop->slots = SP_NEW(arena, sp_loop_slot, slots);
  loop->steps = SP_NEW(arena, sp_loop_step, slots - loads - 1);
  loop->loads = SP_NEW(arena, sp_loop_load, loads);
  loop->stores = SP_NEW(arena, sp_loop_store, spec->output_count - reductions);
  loop->reductions = SP_NEW(arena, sp_loop_reduction, reductions);
  int64_t *strides = SP_NEW(arena, int64_t, loads * rank);
  if (!loop->slots || !loop->steps || !loop->loads || !loop->stores || !loop->reductions ||
      !strides)
    return false;
  for (int i = 0; i < spec->value_count; i++) {
    if (spec->values[i].kind != SP_LOOP_LOAD) continue;
    loop->loads[loop->load_count++] = (sp_loop_load){.slot = i, .strides = strides};
    strides += rank;
  }
  return true;
}

// Whether every load walks from the end of the spec's `axis` into the loop's last axis so far.
static bool continues_last_axis(const sp_loop *loop, const sp_loop_spec *spec, int axis) {
  for (int i = 0; i < loop->load_count; i++) {
    const sp_loop_load *load = &loop->loads[i];
    int64_t span = spec->values[load->slot].strides[axis] * spec->dims[axis];
    if (load->strides[loop->rank - 1] != span) return false;
  }
  return true;
}

// Drops axes of size 1 and merges neighbours. Strides are left in elements.
static void merge_axes(sp_loop *loop, const sp_loop_spec *spec) {
  unsigned reduced_axes = loop->reduction_count ? spec->reduced_axes : 0;
  loop->elements = loop->kept_elements = 1;
  for (int axis = 0; axis < spec->rank; axis++) {
    int64_t size = spec->dims[axis];
    bool reduced = reduced_axes >> axis & 1;
    if (size == 1) continue;
    loop->elements *= size;
    if (!reduced) loop->kept_elements *= size;
    if (!loop->rank || reduced != sp_loop_reduces_axis(loop, loop->rank - 1) ||
        !continues_last_axis(loop, spec, axis)) {
      loop->reduced_axes |= (unsigned)reduced << loop->rank;
      loop->dims[loop->rank++] = 1;
    }
    loop->dims[loop->rank - 1] *= size;
    for (int i = 0; i < loop->load_count; i++)
      loop->loads[i].strides[loop->rank - 1] = spec->values[loop->loads[i].slot].strides[axis];
  }
  if (!loop->rank) loop->dims[loop->rank++] = 1;
}

static void count_tiles(sp_loop *loop) {
  loop->kept_tiles = loop->reduced_tiles = 1;
  for (int axis = 0; axis <= loop->cut_axis; axis++) {
    int64_t count = loop->dims[axis];
    if (axis == loop->cut_axis) count = count == loop->piece ? 1 : sp_ceil_div(count, loop->piece);
    *(sp_loop_reduces_axis(loop, axis) ? &loop->reduced_tiles : &loop->kept_tiles) *= count;
  }
}

// How many runs of `inner` elements make whole granules.
static int64_t runs_in_granules(int64_t inner) {
  return GRANULE / sp_min_i64(GRANULE, inner & -inner);
}

// A tile has about `usual` elements, or up to twice that if it then is whole granules.
static void cut_tiles(sp_loop *loop, int64_t usual) {
  int axis = loop->rank - 1;
  int64_t inner = 1;
  for (; axis > 0; inner *= loop->dims[axis--]) {
    int64_t run = inner * loop->dims[axis], runs = runs_in_granules(run);
    // A piece of one element would only lengthen the tile's list of axes.
    if (2 * run > usual && (runs == 1 || runs * run > 2 * usual)) break;
  }
  int64_t piece = usual / inner, multiple = runs_in_granules(inner);
  if (multiple * inner <= 2 * usual)
    piece = sp_max_i64((piece + multiple / 2) / multiple, 1) * multiple;
  loop->cut_axis = axis;
  loop->inner = inner;
  loop->piece = sp_min_i64(piece, loop->dims[axis]);
  count_tiles(loop);
}

static int64_t size_of(const sp_loop_spec *spec, const sp_loop_load *load) {
  return (int64_t)sp_dtype_size(spec->values[load->slot].dtype);
}

static bool is_consecutive(const sp_loop *loop, const int64_t *strides, int64_t size) {
  for (int axis = loop->rank - 1; axis >= loop->cut_axis; axis--) {
    if (strides[axis] != size && loop->dims[axis] > 1) return false;
    size *= loop->dims[axis];
  }
  return true;
}

// Tries ever smaller tiles until the registers fit. The first nearly always does. False when memory
// runs out.
static bool fit_tiles(sp_loop *loop, const sp_loop_spec *spec, sp_arena *arena) {
  for (int64_t usual = USUAL_TILE;; usual /= 2) {
    assert(usual >= 4); // By then no register is more than a cache line.
    cut_tiles(loop, usual);
    for (int i = 0; i < loop->load_count; i++) {
      sp_loop_load *load = &loop->loads[i];
      load->gathered = is_consecutive(loop, load->strides, size_of(spec, load)) ? 0 : loop->piece;
    }
    sp_loop_schedule(loop, spec, sp_loop_accumulates(loop));
    if (loop->elements >= LEAST_CHAINED && !sp_loop_add_chains(loop, arena)) return false;
    if (sp_loop_place_registers(loop)) return true;
  }
}

static int step_cost(const sp_loop_step *step) {
  sp_function function = step->function;
  bool costly = (function >= SP_FN_SQRT && function <= SP_FN_LGAMMA) || function == SP_FN_REM ||
                function == SP_FN_POW || function == SP_FN_ATAN2 || function == SP_FN_LOGADDEXP;
  return costly ? COSTLY_STEP : 1;
}

static void divide_work(sp_loop *loop) {
  int cost = loop->load_count + loop->store_count + loop->reduction_count;
  for (int i = 0; i < loop->step_count; i++) cost += step_cost(&loop->steps[i]);
  loop->tasks = sp_max_i64(1, sp_saturating_mul(loop->elements, cost) / TASK_WORK);
  loop->chunks = 1;
  int64_t wanted = sp_min_i64(loop->tasks, REDUCTION_TASKS);
  if (loop->kept_tiles < wanted)
    loop->chunks = sp_min_i64(wanted / loop->kept_tiles, loop->reduced_tiles);
}

static void choose_row_folders(sp_loop *loop) {
  unsigned tile_axes = loop->reduced_axes >> loop->cut_axis;
  if (tile_axes != 1u << (loop->rank - 1 - loop->cut_axis)) return;
  for (int i = 0; i < loop->reduction_count; i++) {
    sp_loop_reduction *reduction = &loop->reductions[i];
    if (loop->slots[reduction->slot].dtype == SP_F32)
      reduction->fold_rows = SP_SIMD_PICK(sp_find_row_folder)(reduction->function);
  }
}

void sp_loop_describe_gather(const sp_loop *loop, const sp_loop_load *load, int64_t extent,
                             sp_box *out) {
  int size = loop->slots[load->slot].size;
  int64_t strides[SP_LOOP_MAX_RANK], stride = size;
  for (int axis = loop->rank - 1; axis >= loop->cut_axis; axis--) {
    strides[axis] = stride;
    stride *= loop->dims[axis];
  }
  sp_box_start(out, size);
  for (int axis = loop->cut_axis; axis < loop->rank; axis++)
    sp_box_append(out, (sp_box_axis){axis == loop->cut_axis ? extent : loop->dims[axis],
                                     strides[axis], load->strides[axis]});
}

static bool describe_gathers(sp_loop *loop, sp_arena *arena) {
  for (sp_loop_load *load = loop->loads; load < loop->loads + loop->load_count; load++) {
    if (!load->gathered) continue;
    load->box = SP_NEW(arena, sp_box, 1);
    if (!load->box) return false;
    sp_loop_describe_gather(loop, load, sp_min_i64(loop->piece, load->gathered), load->box);
  }
  return true;
}

sp_status *sp_loop_plan(const sp_loop_spec *spec, sp_arena *arena, const sp_loop **out) {
  assert(spec->rank <= SP_LOOP_MAX_RANK && spec->value_count <= SP_LOOP_MAX_VALUES &&
         spec->output_count <= SP_LOOP_MAX_VALUES);
  sp_widened_spec room;
  spec = sp_loop_widen(spec, &room);
  sp_loop *loop = SP_NEW(arena, sp_loop, 1);
  if (!loop || !allocate(loop, spec, arena)) return sp_out_of_memory();
  loop->copy_box = SP_SIMD_PICK(sp_copy_box);
  loop->machine = SP_SIMD_PICK(sp_chain_machine);
  merge_axes(loop, spec);
  *out = loop;
  if (!loop->elements) {
    sp_loop_schedule(loop, spec, false);
    return NULL;
  }
  for (int i = 0; i < loop->load_count; i++)
    for (int axis = 0; axis < loop->rank; axis++)
      loop->loads[i].strides[axis] *= size_of(spec, &loop->loads[i]);
  if (!fit_tiles(loop, spec, arena)) return sp_out_of_memory();
  choose_row_folders(loop);
  divide_work(loop);
  return !sp_loop_is_one_tile(loop) || describe_gathers(loop, arena) ? NULL : sp_out_of_memory();
}
