// Where the strips of each slot lie, for the chains.
#include "base/numbers.h"
#include "kernels/loop/plan.h"

// The first patterns: SP_FIRST_STRIP, and consecutive elements, numbered by their size in bytes.
enum { WIDEST_ELEMENT = 4, SHARED_PATTERNS = WIDEST_ELEMENT + 1 };

typedef struct {
  sp_loop *loop;
  int64_t strip, strip_count;
  int64_t *offsets;
} layout;

static int64_t *offset_of(const layout *l, int64_t strip, int pattern) {
  return &l->offsets[pattern * l->strip_count + strip];
}

// The stride of the innermost elements that are evenly spaced, and in *run how many those are.
static int64_t innermost_stride(const sp_loop *loop, const sp_loop_load *load, int64_t *run) {
  int64_t stride = load->strides[loop->rank - 1];
  *run = 1;
  for (int axis = loop->rank - 1; axis >= loop->cut_axis; axis--) {
    if (load->strides[axis] != stride * *run) break;
    *run *= axis == loop->cut_axis ? loop->piece : loop->dims[axis];
  }
  return stride;
}

static void follow_source(const layout *l, const sp_loop_load *load, int pattern) {
  const sp_loop *loop = l->loop;
  for (int64_t strip = 0; strip < l->strip_count; strip++) {
    int64_t element = strip * l->strip;
    for (int axis = loop->rank - 1; element; element /= loop->dims[axis--])
      *offset_of(l, strip, pattern) += element % loop->dims[axis] * load->strides[axis];
  }
}

// A broadcast along the cut axis repeats, so whole strips of its start stand for the rest. Returns
// how much of the cut axis they take.
static int64_t follow_repeats(const layout *l, const sp_loop_load *load, int pattern) {
  const sp_loop *loop = l->loop;
  int64_t period = loop->inner * (l->strip / sp_min_i64(l->strip, loop->inner & -loop->inner));
  if (load->strides[loop->cut_axis]) period = loop->inner * loop->piece;
  for (int64_t strip = 0; strip < l->strip_count; strip++)
    *offset_of(l, strip, pattern) = strip * l->strip % period * loop->slots[load->slot].size;
  return period / loop->inner;
}

// Returns whether the strips are scalar. `whole` says that something needs all of the register.
static bool locate_load(const layout *l, sp_loop_load *load, int pattern, bool whole) {
  int64_t run, stride = innermost_stride(l->loop, load, &run);
  int size = l->loop->slots[load->slot].size;
  bool even = run % l->strip == 0 || run == l->loop->inner * l->loop->piece;
  bool scalar = even && !stride && size == sizeof(float);
  if (!whole && (scalar || (even && stride == size))) {
    follow_source(l, load, pattern);
    load->gathered = 0;
  } else {
    int64_t extent = follow_repeats(l, load, pattern);
    if (!whole) load->gathered = extent;
  }
  return scalar;
}

// Marks the slots that are read by something other than the machine.
static void find_whole_slots(const sp_loop *loop, int64_t strip, bool *whole) {
  int64_t last_piece = loop->dims[loop->cut_axis] % loop->piece;
  bool has_tails = loop->piece * loop->inner % strip || last_piece * loop->inner % strip;
  for (int slot = 0; slot < loop->slot_count; slot++) whole[slot] = has_tails;
  for (int i = 0; i < loop->step_count; i++)
    for (int j = 0; j < 3 && !loop->steps[i].chain_end; j++)
      whole[loop->steps[i].operands[j]] = true;
  for (int i = 0; i < loop->reduction_count; i++) whole[loop->reductions[i].slot] = true;
}

bool sp_loop_map_strips(sp_loop *loop, sp_arena *arena, sp_strip_map *out) {
  layout l = {loop, loop->machine->strip, loop->piece * loop->inner / loop->machine->strip};
  int patterns = SHARED_PATTERNS;
  for (int i = 0; i < loop->load_count; i++) patterns += loop->loads[i].gathered > 0;
  out->strip_count = l.strip_count;
  out->offsets = l.offsets = SP_NEW(arena, int64_t, l.strip_count * patterns);
  if (!l.offsets) return false;
  for (int size = 1; size <= WIDEST_ELEMENT; size++)
    for (int64_t strip = 0; strip < l.strip_count; strip++)
      *offset_of(&l, strip, size) = strip * l.strip * size;
  for (int slot = 0; slot < loop->slot_count; slot++) {
    out->slots[slot].pattern = loop->slots[slot].size;
    out->slots[slot].scalar = false;
  }

  bool whole[SP_LOOP_MAX_SLOTS];
  find_whole_slots(loop, l.strip, whole);
  for (int i = 0, pattern = SHARED_PATTERNS; i < loop->load_count; i++) {
    sp_loop_load *load = &loop->loads[i];
    if (!load->gathered) continue;
    out->slots[load->slot].scalar = locate_load(&l, load, pattern, whole[load->slot]);
    out->slots[load->slot].pattern = (uint16_t)pattern++;
  }
  return true;
}
