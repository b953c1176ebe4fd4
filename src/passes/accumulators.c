// Sums of products that a loop accumulates, as one product after it.
//
// The gradient of a recurrent weight is the sum over the trips of transpose(a) times b, where a and
// b have few rows. Stacking those rows costs less than a pass over the sum on every trip, and the
// one long product can absorb the all-reduce that follows.
#include "passes/counted.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

// The new stacks of one loop, over all replicas.
enum { MOST_STACKED_BYTES = 256 << 20 };

// All the trips' values of one operand: an outer list, or else the one that is carried at `index`.
typedef struct {
  sp_value list;
  int index;
} stack;

typedef struct {
  bool moved, rounds;
  stack operands[2];
} moved_sum;

typedef struct {
  const sp_block *block; // The one that defines it.
  int stack_index;       // Plus one, once the loop that it is in stacks it.
  int64_t trips;         // For a while.
  moved_sum *sums;       // For a while: by carried value, or NULL.
} facts;

typedef struct {
  sp_arena scratch;
  int *uses; // These two go by id, and cover the program as it came.
  facts *of;
  int id_limit;
} accumulator_pass;

// A loop that is being changed.
typedef struct {
  sp_builder *builder;
  accumulator_pass *pass;
  sp_instr *loop;
  int64_t trips, spare_bytes;
  int direction;     // In which the stacks are filled.
  sp_value row;      // The one to fill on this trip, once there is a stack.
  sp_instrs initial; // Of the carried values, old and new.
} loop_draft;

static sp_block *body_of(const loop_draft *d) { return &d->loop->blocks[1]; }

static bool is_defined_in_body(const loop_draft *d, sp_value x) {
  return x->id < d->pass->id_limit && d->pass->of[x->id].block == body_of(d);
}

static bool is_private_to_body(const loop_draft *d, sp_value x) {
  return is_defined_in_body(d, x) && d->pass->uses[x->id] == 1;
}

// ---- Finding the sums ----

// The product that is added to a carried value which nothing else in the loop reads, or NULL.
static sp_value accumulated_product(const loop_draft *d, int index) {
  sp_value sum = body_of(d)->parameters.items[index], next = body_of(d)->results.items[index];
  if (!sp_applies(next, SP_FN_ADD) || (next->operands[0] != sum && next->operands[1] != sum))
    return NULL;
  sp_value product = next->operands[next->operands[0] == sum];
  bool is_unread = is_private_to_body(d, sum) && is_private_to_body(d, next) &&
                   !d->pass->uses[d->loop->blocks[0].parameters.items[index]->id];
  if (!is_unread || product->op != SP_OP_DOT || !is_private_to_body(d, product)) return NULL;
  bool sums_rows = product->type.rank == 2 && product->attrs.transpose_a &&
                   !product->attrs.transpose_b && sp_type_elements(&product->type);
  return sums_rows ? product : NULL;
}

// The dynamic_slice that `x` is, if it walks through all the rows of a list from outside the loop.
static sp_value row_of_outer_list(const loop_draft *d, sp_value x, int *direction) {
  if (x->op == SP_OP_RESHAPE) x = x->operands[0];
  if (x->op != SP_OP_DYNAMIC_SLICE || x->operands[0]->id >= d->pass->id_limit ||
      is_defined_in_body(d, x->operands[0]))
    return NULL;
  *direction = sp_direction_through_rows(d->loop, d->trips, x);
  return *direction ? x : NULL;
}

// The list that already holds `x` in the order of the stacks. The first one sets that order.
static sp_value existing_list(loop_draft *d, sp_value x) {
  int direction;
  sp_value read = row_of_outer_list(d, x, &direction);
  if (read && !d->direction) d->direction = direction;
  return read && direction == d->direction ? read->operands[0] : NULL;
}

// Takes the product's new stacks out of the budget, if they cost less than its sum does.
static bool can_afford(loop_draft *d, sp_value product) {
  int64_t bytes = 0;
  for (int i = 0; i < 2; i++) {
    sp_value x = product->operands[i];
    if (!is_defined_in_body(d, x)) return false;
    if (!existing_list(d, x) && !d->pass->of[x->id].stack_index)
      bytes += (int64_t)sp_type_bytes(&x->type);
  }
  if (bytes > 2 * (int64_t)sp_type_bytes(&product->type) || bytes > d->spare_bytes / d->trips)
    return false;
  d->spare_bytes -= bytes * d->trips;
  return true;
}

// ---- Stacking their operands ----

// Returns the body's new parameter. The caller yields its next value.
static sp_value carry(loop_draft *d, sp_value initial) {
  sp_builder *b = d->builder;
  if (!SP_PUSH(&b->program->arena, &d->initial, initial)) sp_fail_with(b, sp_out_of_memory());
  sp_block *outer = sp_enter_block(b, &d->loop->blocks[0]);
  sp_parameter(b, &initial->type);
  sp_leave_block(b, outer);
  outer = sp_enter_block(b, body_of(d));
  sp_value parameter = sp_parameter(b, &initial->type);
  sp_leave_block(b, outer);
  return parameter;
}

static void add_row_counter(loop_draft *d) {
  sp_builder *b = d->builder;
  if (!d->direction) d->direction = 1;
  sp_value counter = carry(d, sp_int_scalar(b, SP_I32, d->direction > 0 ? 0 : d->trips - 1));
  sp_block *outer = sp_enter_block(b, body_of(d));
  sp_yield(b, sp_add(b, counter, sp_int_scalar(b, SP_I32, d->direction)));
  d->row = sp_pad(b, sp_reshape(b, counter, &SP_TYPE(SP_I32, 1)), sp_int_scalar(b, SP_I32, 0),
                  (int64_t[]){0}, (int64_t[]){2}, NULL);
  sp_leave_block(b, outer);
}

static stack stack_up(loop_draft *d, sp_value x) {
  sp_builder *b = d->builder;
  sp_value list = existing_list(d, x);
  int *index = &d->pass->of[x->id].stack_index;
  if (list || *index) return (stack){list, *index - 1};
  if (!d->row) add_row_counter(d);
  sp_type type = SP_TYPE(x->type.dtype, d->trips, x->type.dims[0], x->type.dims[1]);
  list = carry(d, sp_full(b, &type, 0));
  *index = d->initial.count;
  type.dims[0] = 1;
  sp_block *outer = sp_enter_block(b, body_of(d));
  sp_yield(b, sp_dynamic_update_slice(b, list, sp_reshape(b, x, &type), d->row));
  sp_leave_block(b, outer);
  return (stack){NULL, *index - 1};
}

static void move_sums(sp_builder *b, accumulator_pass *pass, sp_instr *loop) {
  facts *known = &pass->of[loop->id];
  known->trips = sp_exact_trips(loop);
  int count = loop->operand_count;
  if (known->trips < 2 || known->trips > INT32_MAX) return;
  known->sums = SP_NEW(&pass->scratch, moved_sum, count);
  if (!known->sums) sp_fail_with(b, sp_out_of_memory());
  loop_draft d = {b,
                  pass,
                  loop,
                  known->trips,
                  MOST_STACKED_BYTES / b->program->replica_count,
                  .initial = {loop->operands, count, count}};
  for (int i = 0; i < count && !sp_failed(b); i++) {
    sp_value product = accumulated_product(&d, i);
    if (!product || !can_afford(&d, product)) continue;
    known->sums[i].moved = true;
    known->sums[i].rounds = product->attrs.rounds;
    for (int j = 0; j < 2; j++) known->sums[i].operands[j] = stack_up(&d, product->operands[j]);
    body_of(&d)->results.items[i] = body_of(&d)->parameters.items[i];
  }
  loop->operands = d.initial.items;
  loop->operand_count = d.initial.count;
}

// ---- After the loop ----

static sp_value stacked_rows(sp_builder *b, sp_value loop, stack s, int64_t columns) {
  sp_value list = s.list ? s.list : sp_result(b, loop, s.index);
  return sp_reshape(b, list, &SP_TYPE(0, sp_type_elements(&list->type) / columns, columns));
}

static sp_value sum_after(sp_builder *b, sp_value loop, int index, const moved_sum *sum) {
  sp_value initial = loop->operands[index], rows[2];
  for (int i = 0; i < 2; i++)
    rows[i] = stacked_rows(b, loop, sum->operands[i], initial->type.dims[i]);
  b->rounds_products = sum->rounds;
  sp_value product = sp_dot(b, rows[0], rows[1], true, false);
  return sp_is_all_zeros(initial) ? product : sp_add(b, initial, product);
}

// The backward loop counts up to the forward loop's last count, which must be seen to be constant.
static sp_value count_after(sp_builder *b, sp_value loop, int index, int64_t trips) {
  sp_loop_parts parts = sp_parts_of_loop(loop);
  sp_value counter = loop->blocks[1].parameters.items[index];
  sp_progression count;
  if (trips < 0 || trips > INT32_MAX || !sp_progression_in_body(&parts, counter, &count))
    return NULL;
  return sp_int_scalar(b, counter->type.dtype, count.start + count.step * trips);
}

static sp_value move_out_of_loops(sp_builder *b, sp_instr *instr, void *context) {
  accumulator_pass *pass = context;
  if (instr->op == SP_OP_WHILE) move_sums(b, pass, instr);
  if (instr->op != SP_OP_RESULT || instr->operands[0]->op != SP_OP_WHILE) return NULL;
  sp_value loop = instr->operands[0];
  const facts *known = &pass->of[loop->id];
  int index = instr->attrs.index;
  if (known->sums && known->sums[index].moved)
    return sum_after(b, loop, index, &known->sums[index]);
  return count_after(b, loop, index, known->trips);
}

static void note_blocks(facts *of, const sp_block *block) {
  for (int i = 0; i < block->parameters.count; i++)
    of[block->parameters.items[i]->id].block = block;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    of[instr->id].block = block;
    for (int j = 0; j < instr->block_count; j++) note_blocks(of, &instr->blocks[j]);
  }
}

sp_status *sp_stack_accumulated_products(sp_program *program) {
  accumulator_pass pass = {.id_limit = program->id_limit};
  pass.uses = sp_count_uses(program, &pass.scratch);
  pass.of = SP_NEW(&pass.scratch, facts, program->id_limit);
  if (pass.of) note_blocks(pass.of, &program->body);
  sp_status *status = pass.uses && pass.of ? sp_rewrite_program(program, move_out_of_loops, &pass)
                                           : sp_out_of_memory();
  sp_arena_free(&pass.scratch);
  return status;
}
