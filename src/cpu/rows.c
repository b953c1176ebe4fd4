#include "cpu/rows.h"

#include "base/numbers.h"

// If the rows span the buffer, each keeps to its part, or the first or last would leave the buffer.
static sp_row_access access_to(const sp_place *place, const sp_rows *rows, int64_t stride) {
  bool in_own_lane = place->buffer->varying == (rows->lanes > 1);
  return (sp_row_access){stride,
                         in_own_lane && stride * rows->count == sp_lane_bytes(place->buffer)};
}

// ---- Loops. Their first axis is the lanes. ----

static bool reduces(const sp_loop_spec *spec, int axis) { return spec->reduced_axes >> axis & 1; }

static bool continues(const sp_loop_spec *spec, int outer, int inner) {
  for (int i = 0; i < spec->value_count; i++) {
    const int64_t *strides = spec->values[i].strides;
    if (strides[outer] != strides[inner] * spec->dims[inner]) return false;
  }
  return reduces(spec, outer) == reduces(spec, inner);
}

static void find_leading_axes(const sp_loop_spec *spec, sp_rows *rows) {
  rows->count = 1;
  for (int axis = 1; axis < spec->rank; axis++) {
    if (spec->dims[axis] == 1) continue;
    if (rows->count != 1 && !continues(spec, rows->inner_axis - 1, axis)) return;
    rows->count *= spec->dims[axis];
    rows->inner_axis = axis + 1;
  }
}

static bool find_loop_rows(const sp_cpu_step *step, sp_rows *rows) {
  const sp_loop_spec *spec = step->spec;
  for (int axis = 0; axis < spec->rank; axis++)
    if (!spec->dims[axis]) return false;
  rows->lanes = (int)spec->dims[0];
  find_leading_axes(spec, rows);
  if (rows->count == 1) return false;

  int index = 0;
  for (int i = 0; i < spec->value_count; i++) {
    const sp_loop_value *load = &spec->values[i];
    if (load->kind != SP_LOOP_LOAD) continue;
    int64_t stride = load->strides[rows->inner_axis - 1] * (int64_t)sp_dtype_size(load->dtype);
    rows->places[index] = access_to(&step->places[index], rows, stride);
    index++;
  }
  for (int i = 0; i < spec->output_count; i++, index++) {
    const sp_place *place = &step->places[index];
    bool partial = spec->outputs[i].combine != SP_FN_REPLACE && reduces(spec, rows->inner_axis - 1);
    sp_dtype dtype = place->buffer->type.dtype;
    if (partial && (dtype == SP_F16 || dtype == SP_BF16)) return false; // It would round twice.
    rows->places[index] = partial
                              ? (sp_row_access){.partial = true}
                              : access_to(place, rows, sp_lane_bytes(place->buffer) / rows->count);
  }
  return true;
}

static sp_status *plan_loop(const sp_loop_spec *whole, const sp_rows *rows, int64_t count,
                            sp_arena *arena, const sp_loop **out) {
  sp_loop_spec spec = *whole;
  for (int axis = 0; axis < rows->inner_axis; axis++) spec.dims[axis] = 1;
  spec.dims[rows->inner_axis - 1] = count;
  return sp_loop_plan(&spec, arena, out);
}

// ---- Pooling. The lanes are stacked on its batch axis. ----

static const sp_type *type_at(const sp_instr *instr, int place) {
  return place < instr->operand_count ? &instr->operands[place]->type : &instr->type;
}

// How many windows the first spatial axis is made of, if they neither overlap nor leave gaps.
// Otherwise 1.
static int64_t windows_down(const sp_instr *pooling) {
  const sp_window *window = &pooling->attrs.window;
  const sp_type *x = &pooling->operands[0]->type, *y = &pooling->type;
  int64_t in = (pooling->op == SP_OP_POOL ? x : y)->dims[1];
  int64_t out = (pooling->op == SP_OP_POOL ? y : x)->dims[1];
  bool tiles = window->size[0] == window->stride[0] && window->dilation[0] == 1 &&
               !window->pad[0] && sp_saturating_mul(out, window->size[0]) == in;
  return tiles ? out : 1;
}

static bool find_pooling_rows(const sp_executable *executable, const sp_cpu_step *step,
                              sp_rows *rows) {
  const sp_instr *instr = step->instr;
  rows->lanes = step->places[step->input_count].buffer->varying ? executable->lanes : 1;
  rows->count = instr->type.dims[0] / rows->lanes * windows_down(instr);
  if (step->lanes != 1 || rows->count <= 1) return false;
  for (int i = 0; i <= step->input_count; i++) {
    int64_t lane_bytes = (int64_t)sp_type_bytes(type_at(instr, i)) / rows->lanes;
    rows->places[i] = access_to(&step->places[i], rows, lane_bytes / rows->count);
  }
  return true;
}

static sp_status *plan_pooling(const sp_instr *whole, int64_t count, sp_arena *arena,
                               const sp_instr **out) {
  sp_instr *copies = SP_NEW(arena, sp_instr, whole->operand_count + 1);
  sp_instr **operands = SP_NEW(arena, sp_instr *, whole->operand_count);
  if (!copies || !operands) return sp_out_of_memory();
  for (int i = 0; i <= whole->operand_count; i++) {
    copies[i] = i ? *whole->operands[i - 1] : *whole;
    copies[i].type.dims[0] = count;
    copies[i].type.dims[1] /= windows_down(whole);
    if (i) operands[i - 1] = &copies[i];
  }
  copies->operands = operands;
  *out = copies;
  return NULL;
}

// ---- Either ----

bool sp_find_rows(const sp_executable *executable, const sp_cpu_step *step, sp_rows *out) {
  if (step->kind == SP_STEP_LOOP) return find_loop_rows(step, out);
  return step->kind == SP_STEP_EVALUATE &&
         (step->instr->op == SP_OP_POOL || step->instr->op == SP_OP_POOL_GRAD) &&
         find_pooling_rows(executable, step, out);
}

sp_status *sp_plan_rows(const sp_cpu_step *step, const sp_rows *rows, int64_t count,
                        sp_arena *arena, const sp_loop **loop, const sp_instr **instr) {
  return step->kind == SP_STEP_LOOP ? plan_loop(step->spec, rows, count, arena, loop)
                                    : plan_pooling(step->instr, count, arena, instr);
}
