// Finding the runs of steps that can go band by band, and planning them.
#include <assert.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "cpu/rows.h"

enum {
  // These count the bytes of a band's widest value.
  BAND_BYTES = 64 << 10,
  MOST_BAND_BYTES = 256 << 10,
  PARTIAL_SHARE = 8, // A band's partial result is at most this fraction of them.
  WIDE_SHARE = 4,    // A step is a pass over memory if it handles this fraction of them.
  MOST_STEPS = 32,
};

// What the steps of a run do with a buffer.
typedef struct {
  int run; // The rest is stale unless this is the run's first step, plus one.
  bool written, own, counted;
  size_t scratch; // Its offset in a thread's memory, plus one.
} buffer_use;

typedef struct {
  int first, end, lanes;
  int64_t rows;
  int64_t widest, widest_partial; // In bytes of one lane.
  int64_t widths[MOST_STEPS];     // The widest of each step.
} run;

typedef struct {
  sp_executable *executable;
  bool *is_target; // By step: whether a jump lands on it.
  buffer_use *uses;
  sp_rows rows; // Of the step in hand.
} bander;

static int64_t common_divisor(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

static int place_count(const sp_cpu_step *step) { return step->input_count + step->output_count; }

// ---- Growing a run ----

// A buffer that the run writes must be read by the same rows only. A later step must also share
// some rows with an earlier one, or there is nothing to gain.
static bool suits_buffers(const bander *b, const run *r, const sp_cpu_step *step) {
  bool shares = r->end == r->first;
  for (int i = 0; i < place_count(step); i++) {
    const buffer_use *use = &b->uses[step->places[i].buffer->index];
    sp_row_access access = b->rows.places[i];
    bool writes = i >= step->input_count;
    if (writes && !access.own && !access.partial) return false;
    if (use->run != r->first + 1) continue;
    if (use->own && access.own) shares = true;
    else if (writes || use->written) return false;
  }
  return shares;
}

static void note_buffers(const bander *b, const run *r, const sp_cpu_step *step) {
  for (int i = 0; i < place_count(step); i++) {
    buffer_use *use = &b->uses[step->places[i].buffer->index];
    if (use->run != r->first + 1) *use = (buffer_use){r->first + 1, .own = true};
    use->written |= i >= step->input_count;
    use->own &= b->rows.places[i].own;
  }
}

static bool grow(bander *b, run *r) {
  int length = r->end - r->first;
  if (r->end == b->executable->steps.count || length == MOST_STEPS) return false;
  const sp_cpu_step *step = &b->executable->steps.items[r->end];
  if (!sp_find_rows(b->executable, step, &b->rows) || !suits_buffers(b, r, step)) return false;
  if (length && (b->is_target[r->end] || b->rows.lanes != r->lanes)) return false;

  int64_t width = 0, partial = r->widest_partial;
  for (int i = 0; i < place_count(step); i++) {
    int64_t bytes = sp_lane_bytes(step->places[i].buffer);
    if (b->rows.places[i].own) width = sp_max_i64(width, bytes);
    if (b->rows.places[i].partial) partial = sp_max_i64(partial, bytes);
  }
  int64_t rows = common_divisor(r->rows, b->rows.count), widest = sp_max_i64(r->widest, width);
  assert(rows > 0);
  if (widest / rows > MOST_BAND_BYTES || partial > MOST_BAND_BYTES / PARTIAL_SHARE) return false;
  note_buffers(b, r, step);
  r->lanes = b->rows.lanes;
  r->rows = rows;
  r->widest = widest;
  r->widest_partial = partial;
  r->widths[length] = width;
  r->end++;
  return true;
}

// A power of two, so that a band is likely to be whole tiles, unless it is all the rows.
static int64_t rows_in_band(const run *r) {
  int64_t row_bytes = r->widest / r->rows, height = 1;
  while (2 * height * row_bytes <= BAND_BYTES ||
         height * row_bytes < r->widest_partial * PARTIAL_SHARE)
    height *= 2;
  return sp_min_i64(height, r->rows);
}

static bool gains(const run *r) {
  int passes = 0;
  for (int i = 0; i < r->end - r->first; i++) passes += r->widths[i] >= r->widest / WIDE_SHARE;
  return passes > 1 && r->widest >= SP_LEAST_BAND_BYTES &&
         (r->lanes > 1 || rows_in_band(r) < r->rows);
}

// ---- Planning a run ----

static size_t reserve(size_t *used, int64_t bytes) {
  size_t offset = *used;
  *used += (size_t)sp_round_up(bytes, SP_CACHE_LINE);
  return offset;
}

static sp_status *plan_join(const sp_banding *banding, const sp_buffer *sums, sp_function combine,
                            sp_arena *arena, const sp_loop **out) {
  int64_t width = sp_type_elements(&sums->type);
  sp_loop_value load = {SP_LOOP_LOAD, sums->type.dtype,
                        .strides = {banding->bands * width, width, 1}};
  return sp_loop_plan(&(sp_loop_spec){3,
                                      {banding->lanes, banding->bands, width},
                                      1u << 1,
                                      1,
                                      1,
                                      &load,
                                      &(sp_loop_output){0, combine}},
                      arena, out);
}

static bool is_private(const run *r, const sp_buffer *buffer, const buffer_use *use) {
  return buffer->storage == SP_IN_ARENA && use->own && use->written &&
         buffer->first_step >= r->first && buffer->last_step < r->end;
}

// `height` counts the step's own rows.
static sp_status *plan_places(const bander *b, const run *r, const sp_cpu_step *step,
                              int64_t height, sp_banding *banding, sp_band_place *places) {
  for (int i = 0; i < place_count(step); i++) {
    const sp_buffer *buffer = step->places[i].buffer;
    buffer_use *use = &b->uses[buffer->index];
    sp_band_place *place = &places[i];
    if (!use->counted && !is_private(r, buffer, use)) banding->traffic += buffer->bytes;
    use->counted = true;
    place->stride = b->rows.places[i].stride * height;
    if (b->rows.places[i].partial) {
      place->where = SP_BAND_PARTIAL;
      place->stride = sp_lane_bytes(buffer);
      place->offset = reserve(&banding->partial_bytes, place->stride * banding->bands * r->lanes);
      SP_TRY(plan_join(banding, buffer, step->spec->outputs[i - step->input_count].combine,
                       &b->executable->arena, &place->join));
    } else if (is_private(r, buffer, use)) {
      if (!use->scratch) use->scratch = 1 + reserve(&banding->scratch_bytes, place->stride);
      place->where = SP_BAND_IN_SCRATCH;
      place->offset = use->scratch - 1 + step->places[i].offset;
    }
  }
  return NULL;
}

static sp_status *plan_step(bander *b, const run *r, int index, sp_banding *banding) {
  sp_arena *arena = &b->executable->arena;
  const sp_cpu_step *step = &b->executable->steps.items[r->first + index];
  sp_band_step *out = &banding->steps[index];
  out->places = SP_NEW(arena, sp_band_place, place_count(step));
  if (!out->places) return sp_out_of_memory();
  sp_find_rows(b->executable, step, &b->rows);
  int64_t height = rows_in_band(r) * (b->rows.count / r->rows), rest = b->rows.count % height;
  SP_TRY(sp_plan_rows(step, &b->rows, height, arena, &out->loops[0], &out->instrs[0]));
  out->loops[1] = out->loops[0];
  out->instrs[1] = out->instrs[0];
  if (rest) SP_TRY(sp_plan_rows(step, &b->rows, rest, arena, &out->loops[1], &out->instrs[1]));
  return plan_places(b, r, step, height, banding, out->places);
}

// The steps now overlap in time, so all their buffers are needed from the first.
static void adjust_lifetimes(const bander *b, const run *r) {
  for (int i = r->first; i < r->end; i++) {
    const sp_cpu_step *step = &b->executable->steps.items[i];
    for (int j = 0; j < place_count(step); j++) {
      sp_buffer *buffer = step->places[j].buffer;
      if (buffer->first_step > r->first) buffer->first_step = r->first;
      if (b->uses[buffer->index].scratch) buffer->first_step = -1;
    }
  }
}

static sp_status *plan_run(bander *b, const run *r) {
  sp_arena *arena = &b->executable->arena;
  int count = r->end - r->first;
  sp_banding *banding = SP_NEW(arena, sp_banding, 1);
  sp_band_step *steps = SP_NEW(arena, sp_band_step, count);
  if (!banding || !steps) return sp_out_of_memory();
  *banding = (sp_banding){count, r->lanes, sp_ceil_div(r->rows, rows_in_band(r)), .steps = steps};
  for (int i = 0; i < count; i++) SP_TRY(plan_step(b, r, i, banding));
  adjust_lifetimes(b, r);
  b->executable->steps.items[r->first].banding = banding;
  return NULL;
}

sp_status *sp_form_bands(sp_executable *executable, sp_arena *scratch) {
  int count = executable->steps.count;
  bander b; // Not zeroed: it is large.
  b.executable = executable;
  b.is_target = SP_NEW(scratch, bool, count + 1);
  b.uses = SP_NEW(scratch, buffer_use, executable->buffers.count);
  if (!b.is_target || !b.uses) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    for (int j = 0; j < executable->steps.items[i].target_count; j++)
      b.is_target[executable->steps.items[i].targets[j]] = true;

  for (int first = 0; first < count;) {
    run r = {first, first};
    while (grow(&b, &r)) continue;
    if (gains(&r)) SP_TRY(plan_run(&b, &r));
    first = r.end > first ? r.end : first + 1;
  }
  return NULL;
}
