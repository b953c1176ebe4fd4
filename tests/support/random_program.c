#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ir/verify.h"
#include "support/generator.h"

enum { FRESH_BOUND = 3, CARRIED_BOUND = 40, MOST_YIELDS = 5, DEEPEST = 3 };

// ---- Types ----

double exact_limit(sp_dtype dtype) {
  return dtype == SP_I8 ? 127 : dtype == SP_BF16 ? 256 : dtype == SP_F16 ? 2048 : 1 << 24;
}

sp_dtype random_dtype(generator *g) {
  if (!one_in(g, 3)) return SP_F32;
  return ONE_OF(g, sp_dtype, SP_I32, SP_I32, SP_BF16, SP_BF16, SP_F16, SP_F64, SP_I64, SP_I8);
}

static sp_type random_type(generator *g) {
  sp_type type = SP_SCALAR(random_dtype(g));
  for (int rank = ONE_OF(g, int, 0, 1, 1, 2, 2, 2, 2, 3, 3, 4); type.rank < rank;) {
    int64_t size =
        one_in(g, 40) ? 0 : ONE_OF(g, int, 1, 2, 3, 4, 4, 6, 8, 16, 17, 24, 64, 100, 900);
    if (size * sp_max_i64(sp_type_elements(&type), 1) <= MOST_ELEMENTS / 2 || size == 1)
      type.dims[type.rank++] = size;
  }
  return type;
}

sp_groups groups_for(const generator *g, company who) {
  int size = who == EVERYONE ? g->replicas : g->team_size;
  return (sp_groups){g->replicas / size, size, g->roster};
}

// ---- Terms ----

term keep(generator *g, sp_value value, double bound) {
  assert_ok(sp_status_copy(g->b->status));
  term kept = {value, value->type.dtype == SP_BOOL ? 1 : fmax(bound, 1)};
  assert_true(SP_PUSH(&g->arena, &g->terms, kept));
  return kept;
}

term pick(generator *g) {
  int64_t reach = one_in(g, 3) ? g->terms.count : one_in(g, 2) ? 3 : 1;
  return g->terms.items[g->terms.count - between(g, 1, sp_min_i64(reach, g->terms.count))];
}

term pick_number(generator *g) {
  term x = pick(g);
  return x.value->type.dtype == SP_BOOL ? converted(g, x, random_dtype(g)) : x;
}

term within(generator *g, term x, double bound) {
  bound = floor(bound);
  if (x.bound <= bound) return x;
  sp_builder *b = g->b;
  double small = fmin(bound, (double)between(g, 4, 30));
  sp_dtype dtype = x.value->type.dtype;
  if (isfinite(x.bound) && one_in(g, 2))
    return (term){sp_binary(b, SP_FN_REM, x.value, sp_scalar(b, dtype, small + 1)), small};
  sp_value above = sp_max(b, x.value, sp_scalar(b, dtype, -small));
  return (term){sp_min(b, above, sp_scalar(b, dtype, small)), small};
}

term converted(generator *g, term x, sp_dtype dtype) {
  if (x.value->type.dtype == dtype) return x;
  x = within(g, x, exact_limit(dtype));
  return (term){sp_convert(g->b, x.value, dtype), dtype == SP_BOOL ? 1 : x.bound};
}

static term parameter(generator *g, const sp_type *type, bool shared) {
  sp_tensor *tensor = NULL;
  for (int replica = 0; replica < g->replicas; replica++) {
    tensor =
        shared && tensor ? sp_tensor_retain(tensor) : random_tensor(&g->random, type, FRESH_BOUND);
    assert_true(SP_PUSH(&g->arena, &g->arguments, tensor));
  }
  sp_block *inner = sp_enter_block(g->b, NULL);
  sp_value value = sp_parameter(g->b, type);
  sp_leave_block(g->b, inner);
  return (term){value, type->dtype == SP_BOOL ? 1 : FRESH_BOUND};
}

term fresh(generator *g, const sp_type *type) {
  if (!one_in(g, 4)) return parameter(g, type, one_in(g, 2));
  sp_tensor *tensor = random_tensor(&g->random, type, FRESH_BOUND);
  sp_value value = sp_constant(g->b, tensor);
  sp_tensor_release(tensor);
  return (term){value, type->dtype == SP_BOOL ? 1 : FRESH_BOUND};
}

// Cuts or repeats the elements of x, which has some, to fill the type.
static term refit(generator *g, term x, const sp_type *type) {
  sp_builder *b = g->b;
  x = converted(g, x, type->dtype);
  int64_t have = sp_type_elements(&x.value->type), need = sp_type_elements(type);
  int64_t copies = sp_max_i64(sp_ceil_div(need, have), 1);
  sp_value flat = sp_reshape(b, x.value, &SP_TYPE(0, have));
  flat = sp_reshape(b, sp_broadcast_to(b, flat, &SP_TYPE(0, copies, have)),
                    &SP_TYPE(0, copies * have));
  flat = sp_slice_axis(b, flat, 0, between(g, 0, copies * have - need), need);
  return (term){sp_reshape(b, flat, type), x.bound};
}

term obtain(generator *g, const sp_type *type) {
  for (int attempt = 0; attempt < 8; attempt++) {
    term x = pick(g);
    if (sp_same_dims(&x.value->type, type)) return converted(g, x, type->dtype);
  }
  term x = pick(g);
  return sp_type_elements(&x.value->type) && one_in(g, 2) ? refit(g, x, type) : fresh(g, type);
}

// ---- Control flow ----

// An int32 scalar on which `who` agree.
static sp_value agreed_number(generator *g, company who) {
  sp_builder *b = g->b;
  sp_type scalar = SP_SCALAR(SP_I32);
  if (who == ALONE) {
    sp_value own = one_in(g, 2) ? sp_replica_id(b) : within(g, obtain(g, &scalar), 100).value;
    return sp_binary(b, SP_FN_REM, own, sp_int_scalar(b, SP_I32, 4));
  }
  if (g->together >= who && one_in(g, 2))
    return sp_all_reduce(b, SP_FN_MAX, agreed_number(g, ALONE), groups_for(g, who));
  if (who == EVERYONE && one_in(g, 2)) return sp_int_scalar(b, SP_I32, between(g, 0, 3));
  if (who == EVERYONE) return sp_unary(b, SP_FN_ABS, parameter(g, &scalar, true).value);
  int64_t by_replica[MOST_REPLICAS];
  for (int i = 0; i < g->replicas; i++) by_replica[g->roster[i]] = (i / g->team_size + 1) % 4;
  return sp_gather(b, sp_int_vector(b, SP_I32, g->replicas, by_replica),
                   sp_reshape(b, sp_replica_id(b), &SP_TYPE(0, 1)), 0, 0);
}

typedef struct {
  sp_block *outer;
  int terms;
  company together;
} scope;

static scope enter(generator *g, sp_block *block, company who) {
  scope saved = {sp_enter_block(g->b, block), g->terms.count, g->together};
  if (who < g->together) g->together = who;
  return saved;
}

static void leave(generator *g, scope saved) {
  sp_leave_block(g->b, saved.outer);
  g->terms.count = saved.terms;
  g->together = saved.together;
}

static void add_steps(generator *g, int64_t count);

static company random_company(generator *g) {
  return ONE_OF(g, company, ALONE, TEAM, EVERYONE, EVERYONE);
}

static void add_case(generator *g) {
  sp_builder *b = g->b;
  company who = random_company(g);
  sp_value index = agreed_number(g, who);
  int branch_count = (int)between(g, 1, 3), count = (int)between(g, 1, 3);
  sp_type types[MOST_YIELDS];
  double bounds[MOST_YIELDS] = {0};
  for (int i = 0; i < count; i++) types[i] = pick(g).value->type;
  sp_block *branches = SP_SCRATCH(b, sp_block, branch_count);
  for (int branch = 0; branch < branch_count; branch++) {
    scope saved = enter(g, &branches[branch], who);
    add_steps(g, between(g, 0, 4));
    for (int i = 0; i < count; i++) {
      term yielded = obtain(g, &types[i]);
      bounds[i] = fmax(bounds[i], yielded.bound);
      sp_yield(b, yielded.value);
    }
    leave(g, saved);
  }
  sp_value control = sp_case(b, index, branches, branch_count);
  for (int i = 0; i < count; i++) keep(g, sp_result(b, control, i), bounds[i]);
}

// Writes the row of `buffer` that the counter names, as a loop does with a TensorList.
static sp_value write_row(generator *g, sp_value buffer, sp_value counter) {
  sp_builder *b = g->b;
  sp_type row = buffer->type;
  row.dims[0] = sp_min_i64(row.dims[0], 1);
  sp_value starts = sp_pad(b, sp_reshape(b, counter, &SP_TYPE(0, 1)), sp_int_scalar(b, SP_I32, 0),
                           (int64_t[]){0}, (int64_t[]){row.rank - 1}, NULL);
  return sp_dynamic_update_slice(b, buffer, within(g, obtain(g, &row), CARRIED_BOUND).value,
                                 starts);
}

// carried[0] is the counter.
static sp_value next_value(generator *g, const sp_value *carried, int count, int index) {
  const sp_type *type = &carried[index]->type;
  if (one_in(g, 6)) return carried[index];
  for (int other = 1; other < count; other++)
    if (other != index && sp_same_type(&carried[other]->type, type) && one_in(g, 2))
      return carried[other];
  if (type->rank && one_in(g, 3)) return write_row(g, carried[index], carried[0]);
  return within(g, obtain(g, type), CARRIED_BOUND).value;
}

static void take_carried(generator *g, const sp_value *initial, int count, sp_value *carried) {
  for (int i = 0; i < count; i++)
    carried[i] = keep(g, sp_parameter(g->b, &initial[i]->type), CARRIED_BOUND).value;
}

static void add_while(generator *g) {
  sp_builder *b = g->b;
  company who = random_company(g);
  int count = (int)between(g, 2, MOST_YIELDS);
  sp_value initial[MOST_YIELDS] = {sp_int_scalar(b, SP_I32, 0)}, carried[MOST_YIELDS] = {0};
  for (int i = 1; i < count; i++) {
    term x = i > 1 && one_in(g, 2) ? obtain(g, &initial[i - 1]->type) : pick(g);
    initial[i] = within(g, x, CARRIED_BOUND).value;
  }
  sp_value trips = one_in(g, 3) ? NULL : agreed_number(g, who);
  sp_block *blocks = SP_SCRATCH(b, sp_block, 2);

  scope saved = enter(g, &blocks[0], who);
  take_carried(g, initial, count, carried);
  sp_yield(b, sp_less(b, carried[0], trips ? trips : agreed_number(g, who)));
  leave(g, saved);

  saved = enter(g, &blocks[1], who);
  take_carried(g, initial, count, carried);
  add_steps(g, between(g, 0, 6));
  sp_yield(b, sp_add(b, carried[0], sp_int_scalar(b, SP_I32, 1)));
  for (int i = 1; i < count; i++) sp_yield(b, next_value(g, carried, count, i));
  leave(g, saved);

  sp_value control = sp_while(b, initial, count, blocks);
  for (int i = one_in(g, 4) ? 0 : 1; i < count; i++)
    keep(g, sp_result(b, control, i), CARRIED_BOUND);
}

static void add_steps(generator *g, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (g->b->depth == DEEPEST || !one_in(g, 12)) add_step(g);
    else if (one_in(g, 2)) add_while(g);
    else add_case(g);
  }
}

// ---- The program ----

static void mark_used(const sp_block *block, bool *used) {
  for (int i = 0; i < block->results.count; i++) used[block->results.items[i]->id] = true;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->operand_count; j++) used[instr->operands[j]->id] = true;
    for (int j = 0; j < instr->block_count; j++) mark_used(&instr->blocks[j], used);
  }
}

// Most of what would otherwise be dead, and a few values that an engine cannot simply hand over.
static void add_results(generator *g) {
  sp_builder *b = g->b;
  bool *used = SP_NEW(&g->arena, bool, b->program->id_limit);
  assert_non_null(used);
  mark_used(&b->program->body, used);
  for (int i = 0; i < g->terms.count; i++) {
    sp_value value = g->terms.items[i].value;
    if (used[value->id] ? one_in(g, 12) : !one_in(g, 10)) sp_yield(b, value);
  }
  sp_value last = pick(g).value;
  sp_yield(b, last);
  if (one_in(g, 4)) sp_yield(b, last);
  if (one_in(g, 3)) sp_yield(b, fresh(g, &g->palette[0]).value);
}

static void choose_replicas(generator *g) {
  g->replicas = ONE_OF(g, int, 1, 2, 2, 3, 4, 4, 4, 6, MOST_REPLICAS);
  do g->team_size = (int)between(g, 1, sp_max_i64(g->replicas - 1, 1));
  while (g->replicas % g->team_size || (g->team_size == 1 && g->replicas > 3));
  bool shuffled = one_in(g, 2);
  for (int i = 0; i < g->replicas; i++) {
    int64_t place = shuffled ? between(g, 0, i) : i;
    g->roster[i] = g->roster[place];
    g->roster[place] = i;
  }
}

test_program random_program(uint64_t seed) {
  sp_builder b = {0};
  generator g = {.random = {seed}, .b = &b, .together = EVERYONE};
  choose_replicas(&g);
  assert_ok(sp_program_create(g.replicas, &b.program));
  for (int i = 0; i < PALETTE_SIZE; i++) {
    g.palette[i] = random_type(&g);
    keep(&g, parameter(&g, &g.palette[i], one_in(&g, 3)).value, FRESH_BOUND);
  }
  add_steps(&g, between(&g, 3, 30));
  add_results(&g);
  assert_ok(b.status);
  assert_ok(sp_verify(b.program));

  const sp_block *body = &b.program->body;
  test_program test = {seed, b.program, calloc((size_t)g.arguments.count, sizeof(sp_tensor *)),
                       g.arguments.count, g.replicas * body->results.count};
  assert_non_null(test.arguments);
  for (int i = 0; i < g.arguments.count; i++)
    test.arguments[i % g.replicas * body->parameters.count + i / g.replicas] = g.arguments.items[i];
  sp_arena_free(&g.arena);
  return test;
}
