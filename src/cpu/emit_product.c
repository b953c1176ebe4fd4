// A product as one step over all its lanes.
#include "base/numbers.h"
#include "cpu/emitter.h"
#include "cpu/product.h"
#include "eval/products.h"

// A value with more users than this is likely a weight of an unrolled recurrence.
enum { MANY_USES = 6 };
enum { LARGE_MATRIX_WORK = 1 << 26 }; // In multiply-adds.

// Where an operand's elements lie. Strides are in elements.
typedef struct {
  sp_place place;
  sp_view view;
  int64_t lane_stride;
} operand_layout;

// ---- Operands that are views ----

static bool has_adjacent_rows_or_columns(const sp_type *type, const sp_view *view) {
  for (int axis = 0; axis < type->rank; axis++)
    if (view->strides[axis] < 0) return false;
  return view->strides[type->rank - 1] == 1 || view->strides[type->rank - 2] == 1;
}

bool sp_product_reads_view(const sp_schedule *schedule, const sp_instr *product, int index) {
  const sp_instr *operand = product->operands[index];
  const sp_value_plan *plan = &schedule->values[operand->id];
  if (product->op != SP_OP_DOT || index > 1 || !sp_opcode_is(operand->op, SP_IS_VIEW) ||
      !sp_optimises(schedule->settings, SP_OPT_EPILOGUE) ||
      !has_adjacent_rows_or_columns(&operand->type, &plan->view))
    return false;
  // The lanes must continue the rows that are summed.
  return !schedule->values[product->id].product->sums_lanes ||
         plan->view.strides[0] * operand->type.dims[0] == sp_type_elements(&plan->root->type);
}

static operand_layout layout_of(const sp_emitter *e, const sp_instr *product, int index) {
  const sp_instr *operand = product->operands[index];
  const sp_value_plan *plan = sp_plan_of(e, operand);
  size_t size = sp_dtype_size(operand->type.dtype);
  operand_layout layout = {e->places[operand->id], sp_dense_view(&operand->type)};
  if (sp_product_reads_view(&e->schedule, product, index)) {
    layout = (operand_layout){e->places[plan->root->id], plan->view};
    layout.place.offset += (size_t)plan->view.offset * size;
  }
  layout.lane_stride = (int64_t)(layout.place.lane_stride / size);
  return layout;
}

// ---- Geometry ----

// Axes are added outermost first, and merge where every stride allows.
static void add_axis(sp_product_step *step, sp_product_axis axis) {
  if (axis.count == 1) return;
  sp_product_axis *last = step->outer_rank ? &step->outer[step->outer_rank - 1] : NULL;
  if (last && last->a == axis.a * axis.count && last->b == axis.b * axis.count &&
      last->c == axis.c * axis.count) {
    axis.count *= last->count;
    *last = axis;
  } else {
    step->outer[step->outer_rank++] = axis;
  }
}

static sp_matrices matrices_in(const sp_view *view, int rank, bool transposed) {
  return (sp_matrices){NULL, 0, view->strides[rank - 2 + transposed],
                       view->strides[rank - 1 - transposed]};
}

// By the product's own axes.
static sp_view view_of_result(const sp_fused_product *fused) {
  sp_view view = sp_dense_view(&fused->product.type);
  if (fused->stage != SP_PRODUCT_TRANSPOSED) return view;
  sp_type stored = fused->product.type;
  for (int i = 0; i < stored.rank; i++) stored.dims[i] = fused->product.type.dims[fused->order[i]];
  sp_view dense = sp_dense_view(&stored);
  for (int i = 0; i < stored.rank; i++) view.strides[fused->order[i]] = dense.strides[i];
  return view;
}

// A large matrix gets a call of its own, in which the kernel may share packing and skip zeros,
// unless the whole batch is one taller matrix.
static bool runs_alone(const sp_matmul *p, sp_product_axis batch) {
  bool stacks = !batch.b && (p->m == 1 || batch.a == p->m * p->a.row_stride);
  return !stacks && sp_saturating_mul(p->m * p->n, p->k) >= LARGE_MATRIX_WORK;
}

static void plan_dot(sp_product_step *step, const sp_fused_product *fused, const sp_view *a,
                     const sp_view *b, sp_product_axis lanes) {
  const sp_instr *dot = &fused->product;
  int rank = dot->type.rank;
  sp_view c = view_of_result(fused);
  sp_matmul *p = &step->matmul;
  *p = sp_matmul_of(dot);
  p->a = matrices_in(a, rank, dot->attrs.transpose_a);
  p->b = matrices_in(b, rank, dot->attrs.transpose_b);
  if (fused->sums_lanes) p->k *= lanes.count;
  else add_axis(step, lanes);
  for (int i = 0; i < rank - 2; i++)
    add_axis(step,
             (sp_product_axis){dot->type.dims[i], a->strides[i], b->strides[i], c.strides[i]});

  sp_product_axis batch = {1};
  if (step->outer_rank && !runs_alone(p, step->outer[step->outer_rank - 1]))
    batch = step->outer[--step->outer_rank];
  p->batch = batch.count;
  p->a.batch_stride = batch.a;
  p->b.batch_stride = batch.b;
  if (fused->stage == SP_PRODUCT_TRANSPOSED) {
    p->c_batch_stride = batch.c;
    p->c_row_stride = c.strides[rank - 2];
  }
  step->flops = sp_saturating_mul(2 * p->batch * p->m * p->n, p->k);
}

static void plan_conv(sp_product_step *step, const sp_fused_product *fused, sp_product_axis lanes) {
  sp_convolution *conv = &step->conv;
  *conv = sp_convolution_of(&fused->product);
  bool stacks = conv->pass == SP_CONV_FILTER_GRAD ? fused->sums_lanes : lanes.a && !lanes.b;
  if (stacks) conv->shape.batch *= lanes.count;
  else add_axis(step, lanes);

  const sp_sliding *shape = &conv->shape;
  step->flops = 2 * shape->batch * (conv->groups ? shape->in_channels / conv->groups : 0);
  step->flops = sp_saturating_mul(step->flops, shape->out_channels);
  for (int i = 0; i < SP_MAX_SPATIAL; i++)
    step->flops =
        sp_saturating_mul(sp_saturating_mul(step->flops, shape->out[i]), shape->window.size[i]);
}

// ---- Weights ----

static bool is_steady(const sp_emitter *e, const sp_buffer *buffer) {
  const bool *steady = e->executable->program->steady_parameters;
  return buffer->storage == SP_IN_CONSTANT ||
         (buffer->storage == SP_IN_ARGUMENT && steady && steady[buffer->source->attrs.index]);
}

// Whether b is part of a tensor that will meet the same product again.
static bool is_worth_preparing(const sp_emitter *e, const sp_product_step *step,
                               const sp_buffer *buffer) {
  for (int i = 0; i < step->outer_rank; i++)
    if (step->outer[i].b) return false;
  if (!sp_optimises(e->schedule.settings, SP_OPT_PREPARE) || buffer->varying) return false;
  if (is_steady(e, buffer)) return true;
  return buffer->storage == SP_IN_ARGUMENT &&
         (e->loop_count || sp_plan_of(e, buffer->source)->use_count > MANY_USES);
}

static sp_form prepared_form(const sp_product_step *step, int64_t offset, bool rounds) {
  if (step->is_dot) {
    const sp_matmul *p = &step->matmul;
    return (sp_form){sp_matmul_prepared_bytes(p),
                     {offset, rounds, p->dtype, step->b_element_size, -1, p->k, p->n,
                      p->b.row_stride, p->b.column_stride}};
  }
  const sp_convolution *conv = &step->conv;
  const int64_t *size = conv->shape.window.size;
  return (sp_form){sp_conv_prepared_bytes(conv),
                   {offset, rounds, conv->shape.dtype, step->b_element_size, conv->pass,
                    sp_conv_prepared_layout(conv), conv->shape.in_channels,
                    conv->shape.out_channels, size[0], size[1], size[2]}};
}

// ---- The step ----

static void plan_product(const sp_emitter *e, const sp_instr *instr, const operand_layout *a,
                         const operand_layout *b, sp_product_step *step) {
  const sp_fused_product *fused = sp_plan_of(e, instr)->product;
  *step =
      (sp_product_step){instr->op == SP_OP_DOT,
                        .calls = 1,
                        .element_size = (int64_t)sp_dtype_size(instr->type.dtype),
                        .b_element_size = (int64_t)sp_dtype_size(instr->operands[1]->type.dtype),
                        .has_epilogue = fused->has_epilogue,
                        .inputs = fused->inputs};
  bool has_lanes = sp_plan_of(e, instr)->varying || fused->sums_lanes;
  sp_product_axis lanes = {has_lanes ? e->schedule.lanes : 1, a->lane_stride, b->lane_stride,
                           sp_type_elements(&instr->type)};
  if (step->is_dot) plan_dot(step, fused, &a->view, &b->view, lanes);
  else plan_conv(step, fused, lanes);
  for (int i = 0; i < step->outer_rank; i++) step->calls *= step->outer[i].count;
  step->flops = sp_saturating_mul(step->flops, step->calls);

  sp_settings settings = e->schedule.settings;
  bool prepares = is_worth_preparing(e, step, b->place.buffer);
  *(step->is_dot ? &step->matmul.options : &step->conv.options) = (sp_product_options){
      settings, .rounds = instr->attrs.rounds, .steady = prepares && is_steady(e, b->place.buffer),
      .b_is_float32 = instr->operands[1]->type.dtype != instr->type.dtype};
  if (prepares) step->prepared = prepared_form(step, (int64_t)b->place.offset, instr->attrs.rounds);
}

sp_place sp_emit_product(sp_emitter *e, const sp_instr *instr) {
  const sp_fused_product *fused = sp_plan_of(e, instr)->product;
  sp_place result = sp_new_place(e, &instr->type, sp_plan_of(e, instr)->varying);
  sp_product_step *product = sp_emitter_alloc(e, 1, sizeof *product);
  if (!product || !sp_type_elements(&instr->type)) return result;

  operand_layout a = layout_of(e, instr, 0), b = layout_of(e, instr, 1);
  plan_product(e, instr, &a, &b, product);
  int count = instr->operand_count;
  sp_place places[SP_MOST_PRODUCT_OPERANDS + 1] = {a.place, b.place};
  for (int i = 2; i < count; i++) places[i] = e->places[instr->operands[i]->id];
  places[count] = result;
  sp_add_step(e, &(sp_cpu_step){SP_STEP_PRODUCT, 1, count, 1, places, &fused->product,
                                .product = product, .members = fused->members.items,
                                .member_count = fused->members.count});
  return result;
}
