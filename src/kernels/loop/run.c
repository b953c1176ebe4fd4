// Running a planned loop: walking its tiles, and joining the partial results of its reductions.
#include <stdalign.h>
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "kernels/loop/plan.h"

enum { TASKS_PER_THREAD = 8, WIDEST_SUM = 8 };

typedef struct {
  const sp_loop *loop;
  const void *const *inputs;
  void *const *outputs;
  char *partials; // By reduction and then chunk, if there are several chunks.
  int64_t tasks;
} loop_run;

// What one task knows.
typedef struct {
  const loop_run *run;
  const sp_loop *loop;
  int64_t position[SP_LOOP_MAX_RANK]; // Of the tile's first element.
  char *slots[SP_LOOP_MAX_SLOTS];
  struct {
    const char *source;
    int64_t extent;
  } held[SP_LOOP_MAX_VALUES]; // What each gathered load's register holds.
  alignas(64) char scratch[SP_LOOP_SCRATCH_BYTES];
} walker;

// Moves to the tile numbered `index` among those that differ in the kept axes, or the reduced.
static void seek(walker *w, bool reduced, int64_t index) {
  const sp_loop *loop = w->loop;
  for (int axis = loop->cut_axis; axis >= 0; axis--) {
    if (sp_loop_reduces_axis(loop, axis) != reduced) continue;
    w->position[axis] = 0;
    if (!index) continue;
    int64_t step = axis == loop->cut_axis ? loop->piece : 1;
    int64_t count = sp_ceil_div(loop->dims[axis], step);
    w->position[axis] = index % count * step;
    index /= count;
  }
}

static void advance(walker *w, bool reduced) {
  const sp_loop *loop = w->loop;
  for (int axis = loop->cut_axis; axis >= 0; axis--) {
    if (sp_loop_reduces_axis(loop, axis) != reduced) continue;
    w->position[axis] += axis == loop->cut_axis ? loop->piece : 1;
    if (w->position[axis] < loop->dims[axis]) return;
    w->position[axis] = 0;
  }
}

// How much of the cut axis the tile has.
static int64_t tile_extent(const walker *w) {
  int axis = w->loop->cut_axis;
  return sp_min_i64(w->loop->piece, w->loop->dims[axis] - w->position[axis]);
}

// Where the tile starts in a dense array that lacks the `absent` axes.
static int64_t dense_offset(const walker *w, unsigned absent) {
  const sp_loop *loop = w->loop;
  int64_t offset = 0;
  for (int axis = 0; axis < loop->rank; axis++)
    if (!(absent >> axis & 1)) offset = offset * loop->dims[axis] + w->position[axis];
  return offset;
}

static void load_tile(walker *w, int64_t extent) {
  const sp_loop *loop = w->loop;
  for (int i = 0; i < loop->load_count; i++) {
    const sp_loop_load *load = &loop->loads[i];
    const char *source = w->run->inputs[i];
    for (int axis = 0; axis <= loop->cut_axis; axis++)
      source += w->position[axis] * load->strides[axis];
    int64_t wanted = sp_min_i64(extent, load->gathered);
    if (!wanted) {
      w->slots[load->slot] = (char *)source;
    } else if (w->held[i].extent < wanted || w->held[i].source != source) {
      sp_box box;
      sp_loop_describe_gather(loop, load, wanted, &box);
      loop->copy_box(&box, w->slots[load->slot], source);
      w->held[i].source = source;
      w->held[i].extent = wanted;
    }
  }
}

static char *rest_of(const walker *w, int index, int64_t done) {
  const sp_loop_slot *slot = &w->loop->slots[index];
  return w->slots[index] + (slot->confined ? 0 : done * slot->size);
}

// Runs steps on what a chain left of the tile.
static void finish_chain(const walker *w, int first, int end, int64_t done, int64_t count) {
  for (const sp_loop_step *step = &w->loop->steps[first]; step < &w->loop->steps[end]; step++) {
    const int16_t *operands = step->operands;
    step->kernel(count - done, rest_of(w, step->out, done), rest_of(w, operands[0], done),
                 rest_of(w, operands[1], done), rest_of(w, operands[2], done));
  }
}

static void run_steps(const walker *w, int64_t count) {
  const sp_loop *loop = w->loop;
  char *const *slots = w->slots;
  for (int i = 0; i < loop->step_count;) {
    const sp_loop_step *step = &loop->steps[i];
    if (step->chain.code) {
      int64_t strips = count >> __builtin_ctz((unsigned)loop->machine->strip);
      int64_t done = strips * loop->machine->strip;
      if (strips) loop->machine->run(&step->chain, slots, strips);
      if (done < count) finish_chain(w, i, step->chain_end, done, count);
      i = step->chain_end;
    } else {
      const int16_t *operands = step->operands;
      step->kernel(count, slots[step->out], slots[operands[0]], slots[operands[1]],
                   slots[operands[2]]);
      i++;
    }
  }
}

static void run_tile(walker *w) {
  const sp_loop *loop = w->loop;
  char **slots = w->slots;
  int64_t extent = tile_extent(w), count = extent * loop->inner, offset = dense_offset(w, 0);
  load_tile(w, extent);
  for (int i = 0; i < loop->store_count; i++) {
    sp_loop_store store = loop->stores[i];
    slots[store.slot] =
        (char *)w->run->outputs[store.output] + offset * loop->slots[store.slot].size;
  }
  run_steps(w, count);
}

static char *partial_result(const loop_run *run, int reduction, int64_t chunk) {
  const sp_loop *loop = run->loop;
  return run->partials + (reduction * loop->chunks + chunk) * loop->kept_elements * WIDEST_SUM;
}

static bool narrows(const sp_loop *loop, const sp_loop_reduction *reduction) {
  return reduction->dtype != loop->slots[reduction->slot].dtype;
}

// Writes finished sums, which have the type of the reduction's slot, to its output.
static void deliver(const loop_run *run, const sp_loop_reduction *reduction, int64_t offset,
                    int64_t count, const char *sums) {
  int64_t size = (int64_t)sp_dtype_size(reduction->dtype);
  char *out = (char *)run->outputs[reduction->output] + offset * size;
  if (narrows(run->loop, reduction))
    sp_convert_kernel(SP_F32, reduction->dtype)(count, out, sums, NULL, NULL);
  else memcpy(out, sums, (size_t)(count * size));
}

static void finish_reductions(walker *w, int64_t extent, int64_t chunk) {
  const sp_loop *loop = w->loop;
  int64_t offset = dense_offset(w, loop->reduced_axes);
  char *spare = w->slots[loop->spare_slot];
  for (int i = 0; i < loop->reduction_count; i++) {
    const sp_loop_reduction *reduction = &loop->reductions[i];
    const char *tile = w->slots[reduction->slot];
    if (loop->chunks == 1 && narrows(loop, reduction)) {
      int64_t count = sp_loop_fold(loop, reduction, extent, tile, spare, spare);
      deliver(w->run, reduction, offset, count, spare);
      continue;
    }
    char *sums =
        loop->chunks > 1 ? partial_result(w->run, i, chunk) : w->run->outputs[reduction->output];
    sp_loop_fold(loop, reduction, extent, tile, spare,
                 sums + offset * loop->slots[reduction->slot].size);
  }
}

// Runs one chunk of the tiles that reduce to the walker's kept position.
static void run_chunk(walker *w, int64_t chunk) {
  const sp_loop *loop = w->loop;
  int64_t first = 0, end = loop->reduced_tiles;
  if (loop->chunks > 1) {
    first = loop->reduced_tiles * chunk / loop->chunks;
    end = loop->reduced_tiles * (chunk + 1) / loop->chunks;
  }
  seek(w, true, first);
  int64_t extent = sp_loop_reduces_axis(loop, loop->cut_axis) ? loop->piece : tile_extent(w);
  for (int i = 0; sp_loop_accumulates(loop) && i < loop->reduction_count; i++)
    sp_loop_fill_identity(loop, &loop->reductions[i], extent * loop->inner,
                          w->slots[loop->reductions[i].slot]);
  for (int64_t tile = first; tile < end; tile++) {
    run_tile(w);
    advance(w, true);
  }
  if (loop->reduction_count) finish_reductions(w, extent, chunk);
}

// It is not zeroed, because it is large.
static void start_walker(walker *w, const loop_run *run) {
  const sp_loop *loop = run->loop;
  w->run = run;
  w->loop = loop;
  memset(w->position, 0, sizeof w->position);
  // A slot without a register gets its address later.
  const sp_loop_slot *slots = loop->slots;
  for (int64_t i = 0, count = loop->slot_count; i < count; i++)
    if (slots[i].home != SP_NO_REGISTER) w->slots[i] = w->scratch + slots[i].start;
}

// Runs a share of the (kept tile, chunk) pairs. They are numbered in the order of memory, so that
// a thread meets the same data as in a neighbouring loop that reduces other axes.
static void run_task(void *context, int64_t task) {
  const loop_run *run = context;
  const sp_loop *loop = run->loop;
  walker w;
  start_walker(&w, run);
  memset(w.held, 0, (size_t)loop->load_count * sizeof *w.held);

  int64_t first = 0, end = loop->kept_tiles * loop->chunks;
  if (run->tasks > 1) {
    first = end * task / run->tasks;
    end = end * (task + 1) / run->tasks;
  }
  if (loop->chunks == 1) {
    seek(&w, false, first);
    for (int64_t i = first; i < end; i++, advance(&w, false)) run_chunk(&w, 0);
    return;
  }
  bool chunks_lead = sp_loop_reduces_axis(loop, 0);
  for (int64_t i = first; i < end; i++) {
    seek(&w, false, chunks_lead ? i % loop->kept_tiles : i / loop->chunks);
    run_chunk(&w, chunks_lead ? i / loop->kept_tiles : i % loop->chunks);
  }
}

// A loop of one tile has nothing to walk, which is most of the cost of a small one.
static void run_only_tile(const loop_run *run) {
  const sp_loop *loop = run->loop;
  walker w;
  start_walker(&w, run);
  for (int i = 0; i < loop->load_count; i++) {
    const sp_loop_load *load = &loop->loads[i];
    if (load->gathered) loop->copy_box(load->box, w.slots[load->slot], run->inputs[i]);
    else w.slots[load->slot] = (char *)run->inputs[i];
  }
  for (int i = 0; i < loop->store_count; i++)
    w.slots[loop->stores[i].slot] = run->outputs[loop->stores[i].output];
  run_steps(&w, loop->elements);
  if (loop->reduction_count) finish_reductions(&w, loop->piece, 0);
}

static void join_chunks(const loop_run *run) {
  const sp_loop *loop = run->loop;
  for (int i = 0; i < loop->reduction_count; i++) {
    const sp_loop_reduction *reduction = &loop->reductions[i];
    char *sums = partial_result(run, i, 0);
    for (int64_t chunk = 1; chunk < loop->chunks; chunk++)
      reduction->kernel(loop->kept_elements, sums, sums, partial_result(run, i, chunk), NULL);
    deliver(run, reduction, 0, loop->kept_elements, sums);
  }
}

static void reduce_nothing(const sp_loop *loop, void *const *outputs) {
  for (int i = 0; i < loop->reduction_count; i++) {
    const sp_loop_reduction *reduction = &loop->reductions[i];
    char *out = outputs[reduction->output];
    size_t size = sp_dtype_size(reduction->dtype);
    for (int64_t j = 0; j < loop->kept_elements; j++, out += size)
      sp_store_identity(reduction->function, reduction->dtype, out);
  }
}

sp_status *sp_loop_run(const sp_loop *loop, const void *const *inputs, void *const *outputs,
                       sp_pool *pool) {
  if (!loop->elements) {
    reduce_nothing(loop, outputs);
    return NULL;
  }
  loop_run run = {loop, inputs, outputs, NULL, 1};
  if (sp_loop_is_one_tile(loop)) {
    run_only_tile(&run);
    return NULL;
  }
  if (loop->chunks > 1) {
    run.partials = sp_buffer_alloc(
        (size_t)(loop->reduction_count * loop->chunks * loop->kept_elements * WIDEST_SUM));
    if (!run.partials) return sp_out_of_memory();
  }
  int64_t threads = loop->tasks > 1 ? sp_pool_threads(pool) : 1;
  if (threads == 1) {
    run_task(&run, 0);
  } else {
    run.tasks = sp_min_i64(loop->tasks, threads * TASKS_PER_THREAD);
    run.tasks = sp_min_i64(run.tasks, loop->kept_tiles * loop->chunks);
    sp_parallel_for(pool, run.tasks, run_task, &run);
  }
  if (run.partials) {
    join_chunks(&run);
    sp_buffer_free(run.partials);
  }
  return NULL;
}
