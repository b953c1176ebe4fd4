#include "support/recurrence.h"

#include <stdlib.h>

#include "ir/builder.h"

enum { BATCH = 2, WIDTH = 6, MOST_CARRIED = 8 };

static const sp_type ROW = {SP_F32, 2, {BATCH, WIDTH}}, SUM = {SP_F32, 2, {WIDTH, WIDTH}};

typedef struct {
  sp_builder b;
  test_random random;
  bool is_plain;
  int64_t trips;
  sp_block *blocks, *outer;
  sp_value initial[MOST_CARRIED], carried[MOST_CARRIED];
  int count;
} maker;

static bool deviates(maker *m) { return !m->is_plain && !random_between(&m->random, 0, 4); }

static sp_value number(maker *m, int64_t value) { return sp_int_scalar(&m->b, SP_I32, value); }

static sp_value input_or_zeros(maker *m, const sp_type *type) {
  return deviates(m) ? sp_parameter(&m->b, type) : sp_full(&m->b, type, 0);
}

// The first carried value counts up to `limit`.
static void enter_body(maker *m, sp_value limit, const sp_value *initial, int count) {
  sp_builder *b = &m->b;
  m->blocks = SP_SCRATCH(b, sp_block, 2);
  m->count = count;
  for (int block = 0; block < 2; block++) {
    m->outer = sp_enter_block(b, &m->blocks[block]);
    for (int i = 0; i < count; i++)
      m->carried[i] = sp_parameter(b, &(m->initial[i] = initial[i])->type);
    if (block) return;
    sp_yield(b, sp_less(b, m->carried[0], limit));
    sp_leave_block(b, m->outer);
  }
}

static sp_value leave_body(maker *m, const sp_value *next) {
  for (int i = 0; i < m->count; i++) sp_yield(&m->b, next[i]);
  sp_leave_block(&m->b, m->outer);
  return sp_while(&m->b, m->initial, m->count, m->blocks);
}

static sp_value starts_of(maker *m, sp_value row) {
  if (deviates(m)) row = sp_add(&m->b, row, number(m, random_between(&m->random, -1, 1)));
  return sp_pad(&m->b, sp_reshape(&m->b, row, &SP_TYPE(SP_I32, 1)), number(m, 0), (int64_t[]){0},
                (int64_t[]){2}, NULL);
}

static sp_value read_row(maker *m, sp_value list, sp_value row) {
  sp_value slice = sp_dynamic_slice(&m->b, list, starts_of(m, row), (int64_t[]){1, BATCH, WIDTH});
  return sp_reshape(&m->b, slice, &ROW);
}

static sp_value write_row(maker *m, sp_value list, sp_value row, sp_value x) {
  x = sp_reshape(&m->b, x, &SP_TYPE(SP_F32, 1, BATCH, WIDTH));
  return sp_dynamic_update_slice(&m->b, list, x, starts_of(m, row));
}

static sp_value forward(maker *m, sp_value inputs) {
  sp_builder *b = &m->b;
  sp_value initial[] = {number(m, 0), number(m, deviates(m)), input_or_zeros(m, &ROW),
                        input_or_zeros(m, &inputs->type)};
  enter_body(m, number(m, m->trips), initial, 4);
  const sp_value *c = m->carried;
  sp_value x = read_row(m, inputs, c[0]), state = sp_sub(b, x, c[2]);
  sp_value old = deviates(m) ? read_row(m, c[3], number(m, m->trips / 2)) : NULL;
  sp_value list = write_row(m, c[3], c[1], deviates(m) ? c[2] : state);
  if (deviates(m)) state = sp_add(b, state, read_row(m, list, c[1]));
  if (old) state = sp_add(b, state, old);
  return leave_body(m, (sp_value[]){sp_add(b, c[0], number(m, 1)),
                                    sp_add(b, c[1], number(m, 1 + deviates(m))),
                                    deviates(m) ? x : state, list});
}

static sp_value backward(maker *m, sp_value inputs, sp_value first) {
  sp_builder *b = &m->b;
  sp_value list = sp_result(b, first, 3), fixed = sp_result(b, first, 2);
  sp_value initial[] = {number(m, 0), number(m, m->trips), fixed, input_or_zeros(m, &SUM),
                        input_or_zeros(m, &SUM)};
  enter_body(m, sp_result(b, first, deviates(m)), initial, 5);
  const sp_value *c = m->carried;
  sp_value row = sp_add(b, c[1], number(m, -1));
  sp_value state = read_row(m, list, deviates(m) ? c[0] : row);
  sp_value x = deviates(m) ? fixed : read_row(m, inputs, deviates(m) ? c[0] : row);
  sp_value dy = sp_unary(b, SP_FN_SIGN, sp_add(b, c[2], state));
  sp_value product = sp_dot(b, state, deviates(m) ? c[2] : dy, true, false);
  sp_value sums[] = {sp_add(b, c[3], product),
                     sp_add(b, deviates(m) ? product : sp_dot(b, x, dy, true, false), c[4])};
  if (deviates(m)) dy = sp_add(b, dy, sp_slice_axis(b, deviates(m) ? c[3] : sums[1], 0, 0, BATCH));
  return leave_body(m, (sp_value[]){sp_add(b, c[0], number(m, 1)), row, dy, sums[0], sums[1]});
}

test_program random_recurrence(uint64_t seed) {
  maker m = {.random = {seed}, .is_plain = !seed};
  sp_builder *b = &m.b;
  m.trips = deviates(&m) ? random_between(&m.random, 0, 3) : 5;
  assert_ok(sp_program_create(deviates(&m) ? 1 : 2, &b->program));
  int replicas = b->program->replica_count;
  int64_t rows = m.trips + (!m.trips || deviates(&m));
  sp_value inputs = sp_parameter(b, &SP_TYPE(SP_F32, rows, BATCH, WIDTH));
  sp_value first = forward(&m, inputs), second = backward(&m, inputs, first);
  sp_groups everyone = {1, replicas, (int32_t[]){0, 1}};
  for (int i = 3; i < 5; i++)
    sp_yield(b, sp_all_reduce(b, SP_FN_ADD, sp_result(b, second, i), everyone));
  if (deviates(&m)) sp_yield(b, sp_result(b, first, 3));
  if (deviates(&m)) sp_yield(b, sp_result(b, second, 1));
  assert_ok(b->status);

  const sp_block *body = &b->program->body;
  int each = body->parameters.count;
  test_program test = {seed, b->program, NULL, replicas * each, replicas * body->results.count};
  test.arguments = calloc((size_t)test.argument_count, sizeof(sp_tensor *));
  assert_non_null(test.arguments);
  for (int i = 0; i < test.argument_count; i++)
    test.arguments[i] = i >= each && deviates(&m)
                            ? sp_tensor_retain(test.arguments[i - each])
                            : random_tensor(&m.random, &body->parameters.items[i % each]->type, 2);
  return test;
}
