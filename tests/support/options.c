#include "support/options.h"

#include <math.h>

static bool sometimes(test_random *random) { return random_between(random, 0, 2) == 0; }

static const float *maybe(test_random *random, int64_t count, test_operand *out) {
  if (sometimes(random)) *out = random_operand(random, SP_F32, count);
  return out->data;
}

void draw_options(test_random *random, sp_dtype dtype, int64_t count, int64_t columns,
                  test_options *out) {
  *out = (test_options){.count = count, .columns = columns};
  if (dtype != SP_F32 || random_between(random, 0, 1)) return;
  out->options.rounds = sometimes(random);
  sp_epilogue *e = &out->epilogue;
  out->options.epilogue = e;
  e->one_scale = sometimes(random);
  e->scale = maybe(random, e->one_scale ? 1 : columns, &out->scale);
  e->bias = maybe(random, columns, &out->bias);
  e->addend = maybe(random, count, &out->addend);
  e->gate = maybe(random, count, &out->gate);
  e->has_floor = sometimes(random);
  e->has_ceiling = sometimes(random);
  e->floor = -0.25f;
  e->ceiling = 0.5f;
}

void free_options(test_options *options) {
  free_operand(options->scale);
  free_operand(options->bias);
  free_operand(options->addend);
  free_operand(options->gate);
}

// To the 8 significant bits of a bfloat16, with ties to even.
static double round_to_bfloat16(double value) {
  int exponent;
  double fraction = frexp(value, &exponent);
  return ldexp(rint(fraction * 256), exponent - 8);
}

test_operand random_factor(test_random *random, sp_dtype dtype, int64_t count,
                           const test_options *options) {
  test_operand operand = random_operand(random, dtype, count);
  for (int64_t i = 0; options->options.rounds && i < count; i++)
    operand.values[i] = round_to_bfloat16(operand.values[i]);
  return operand;
}

void apply_epilogue(const test_options *o, test_sum *sums) {
  const sp_epilogue *e = &o->epilogue;
  for (int64_t i = 0; i < o->count; i++) {
    test_sum *sum = &sums[i];
    if (e->scale) sum->value *= e->scale[e->one_scale ? 0 : i % o->columns];
    if (e->bias) add_term(sum, e->bias[i % o->columns]);
    if (e->addend) add_term(sum, e->addend[i]);
    if (e->has_floor) sum->value = fmax(sum->value, e->floor);
    if (e->has_ceiling) sum->value = fmin(sum->value, e->ceiling);
    if (e->gate && e->gate[i] <= 0) *sum = (test_sum){0};
  }
}
