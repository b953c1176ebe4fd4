#include "kernels/winograd.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "support/sums.h"

enum { TAPS = 9, PASSES = 3 };

typedef struct {
  sp_sliding shape;
  int tile;
  int64_t counts[PASSES]; // Of each pass's result: y, dx and dfilter.
  test_operand x, filter, dy;
} layer;

typedef struct {
  const layer *layer;
  sp_conv_pass pass;
  const float *prepared;
  const sp_epilogue *epilogue;
} call;

static sp_winograd conv_of(const call *c) {
  return (sp_winograd){&c->layer->shape, c->pass, c->layer->tile};
}

static sp_status *run(const void *context, void *result, sp_pool *pool) {
  const call *c = context;
  const layer *l = c->layer;
  if (c->pass == SP_CONV_FILTER_GRAD)
    return sp_run_winograd_filter_grad(conv_of(c), l->x.data, l->dy.data, result, pool);
  const float *source = c->pass == SP_CONV_FORWARD ? l->x.data : l->dy.data;
  return sp_run_winograd(conv_of(c), source, c->prepared ? NULL : l->filter.data, c->prepared,
                         c->epilogue, result, pool);
}

static size_t result_bytes(const call *c) {
  return (size_t)c->layer->counts[c->pass] * sizeof(float);
}

static float *nans(size_t bytes) {
  float *memory = malloc(bytes);
  if (!memory) abort();
  return memset(memory, 0xff, bytes);
}

static float *result_of(call c, sp_pool *pool) {
  float *result = nans(result_bytes(&c));
  assert_ok(run(&c, result, pool));
  return result;
}

static void assert_same_and_free(float *got, float *want, size_t bytes) {
  assert_int_equal(memcmp((void *)got, (void *)want, bytes), 0);
  free(got);
  free(want);
}

static sp_sliding same_shape(int64_t batch, int64_t side, int64_t in, int64_t out) {
  sp_sliding shape = square_sliding(batch, side, 3, 1);
  shape.in_channels = in;
  shape.out_channels = out;
  return shape;
}

static sp_sliding random_shape(test_random *random) {
  sp_sliding shape = same_shape(random_between(random, 1, 3), 1, random_between(random, 1, 36),
                                random_between(random, 1, 36));
  shape.in[0] = shape.out[0] = random_between(random, 0, 7) ? 1 : 2;
  for (int i = 1; i < SP_MAX_SPATIAL; i++) {
    shape.in[i] = random_between(random, 1, 11);
    shape.window.pad[i] = random_between(random, -2, 4);
    shape.out[i] = sp_max_i64(shape.in[i] + shape.window.pad[i] + random_between(random, -4, 2), 1);
  }
  return shape;
}

static layer random_layer(test_random *random, sp_sliding shape, int tile) {
  layer l = {shape, tile};
  l.counts[SP_CONV_FORWARD] = shape.batch * spatial_volume(shape.out) * shape.out_channels;
  l.counts[SP_CONV_INPUT_GRAD] = shape.batch * spatial_volume(shape.in) * shape.in_channels;
  l.counts[SP_CONV_FILTER_GRAD] = TAPS * shape.in_channels * shape.out_channels;
  l.dy = random_operand(random, SP_F32, l.counts[SP_CONV_FORWARD]);
  l.x = random_operand(random, SP_F32, l.counts[SP_CONV_INPUT_GRAD]);
  l.filter = random_operand(random, SP_F32, l.counts[SP_CONV_FILTER_GRAD]);
  return l;
}

static void free_layer(layer l) {
  free_operand(l.x);
  free_operand(l.filter);
  free_operand(l.dy);
}

static void sum_plainly(const layer *l, test_sum *y, test_sum *dx, test_sum *dfilter) {
  int64_t in = l->shape.in_channels, out = l->shape.out_channels;
  for (int64_t pair = 0; pair < l->counts[SP_CONV_FORWARD] / out * TAPS; pair++) {
    int64_t point = pair / TAPS, tap = pair % TAPS, source = point_under_tap(&l->shape, point, tap);
    for (int64_t i = 0; source >= 0 && i < in; i++) {
      for (int64_t o = 0; o < out; o++) {
        int64_t x_at = source * in + i, y_at = point * out + o, at = (tap * in + i) * out + o;
        add_term(&y[y_at], l->x.values[x_at] * l->filter.values[at]);
        add_term(&dx[x_at], l->dy.values[y_at] * l->filter.values[at]);
        add_term(&dfilter[at], l->x.values[x_at] * l->dy.values[y_at]);
      }
    }
  }
}

// A result shares the rounding errors of its tile, even where it has no terms of its own.
static void share_magnitudes(test_sum *sums, int64_t count) {
  double largest = 1;
  for (int64_t i = 0; i < count; i++) largest = fmax(largest, sums[i].magnitude);
  for (int64_t i = 0; i < count; i++) sums[i].magnitude = 4 * largest;
}

static void check_passes(test_random *random, sp_sliding shape, int tile) {
  layer l = random_layer(random, shape, tile);
  test_sum *want[PASSES];
  for (int pass = 0; pass < PASSES; pass++) want[pass] = zero_sums(l.counts[pass]);
  sum_plainly(&l, want[0], want[1], want[2]);
  for (int pass = 0; pass < PASSES; pass++) {
    share_magnitudes(want[pass], l.counts[pass]);
    check_sums(run, &(call){&l, pass}, SP_F32, want[pass], l.counts[pass]);
  }
  free_layer(l);
}

TEST(any_extents_padding_and_channels_are_right) {
  test_random random = {1};
  for (int i = 0; i < 100; i++) check_passes(&random, random_shape(&random), i % 2 ? 2 : 4);
}

TEST(layers_larger_than_a_block_are_right) {
  test_random random = {2};
  check_passes(&random, same_shape(5, 19, 9, 17), 4);
  check_passes(&random, same_shape(3, 90, 2, 3), 2);
  check_passes(&random, same_shape(1, 5, 275, 70), 4);
  check_passes(&random, same_shape(2, 3, 67, 290), 2);
}

TEST(vast_padding_gives_zeros) {
  test_random random = {3};
  sp_sliding shape = same_shape(2, 5, 9, 7);
  shape.window.pad[1] = INT32_MAX;
  shape.window.pad[2] = -INT32_MAX;
  check_passes(&random, shape, 4);
}

TEST(a_deep_layer_errs_by_less_than_two_millionths) {
  test_random random = {4};
  layer l = random_layer(&random, same_shape(1, 8, 128, 96), 4);
  test_sum *want[PASSES];
  for (int pass = 0; pass < PASSES; pass++) want[pass] = zero_sums(l.counts[pass]);
  sum_plainly(&l, want[0], want[1], want[2]);
  for (int pass = 0; pass < PASSES; pass++) {
    float *got = result_of((call){&l, pass}, NULL);
    double error = 0, norm = 0;
    for (int64_t i = 0; i < l.counts[pass]; i++) {
      error = hypot(error, got[i] - want[pass][i].value);
      norm = hypot(norm, want[pass][i].value);
    }
    assert_near(error / norm, 0, 2e-6);
    free(got);
    free(want[pass]);
  }
  free_layer(l);
}

TEST(many_threads_give_the_bits_of_one) {
  test_random random = {5};
  const sp_sliding shapes[] = {same_shape(4, 13, 40, 70), same_shape(1, 7, 130, 150)};
  for (int threads = 3; threads <= 64; threads = threads * 4 + 4) {
    sp_pool *pool;
    assert_ok(sp_pool_create(threads, &pool));
    for (int i = 0; i < SP_LENGTH(shapes); i++) {
      layer l = random_layer(&random, shapes[i], 4 - 2 * i);
      for (call c = {&l}; c.pass <= SP_CONV_FILTER_GRAD; c.pass++)
        assert_same_and_free(result_of(c, pool), result_of(c, NULL), result_bytes(&c));
      free_layer(l);
    }
    sp_pool_free(pool);
  }
}

TEST(a_filter_prepared_for_other_images_gives_the_same_bits) {
  test_random random = {6};
  for (int i = 0; i < 24; i++) {
    layer l = random_layer(&random, random_shape(&random), i % 2 ? 2 : 4);
    call plain = {&l, i / 2 % 2}, ready = plain;
    sp_sliding other = same_shape(7, 2, l.shape.in_channels, l.shape.out_channels);
    sp_winograd conv = {&other, plain.pass, l.tile};
    float *prepared = nans((size_t)sp_winograd_prepared_bytes(conv));
    sp_prepare_winograd(conv, l.filter.data, prepared, NULL);
    ready.prepared = prepared;
    assert_same_and_free(result_of(ready, NULL), result_of(plain, NULL), result_bytes(&plain));
    free(prepared);
    free_layer(l);
  }
}

static float finished(const sp_epilogue *e, float sum, int64_t index, int64_t column) {
  volatile float x = sum; // Each stage rounds.
  if (e->scale) x *= e->scale[e->one_scale ? 0 : column];
  if (e->bias) x += e->bias[column];
  if (e->addend) x += e->addend[index];
  if (e->has_floor && x <= e->floor) x = e->floor;
  if (e->has_ceiling && x >= e->ceiling) x = e->ceiling;
  return !e->gate || e->gate[index] > 0 ? x : 0;
}

static void check_epilogue(test_random *random, call c, bool in_place) {
  const sp_sliding *shape = &c.layer->shape;
  int64_t count = c.layer->counts[c.pass];
  int64_t columns = c.pass == SP_CONV_FORWARD ? shape->out_channels : shape->in_channels;
  test_operand operands[4];
  const float *used[SP_LENGTH(operands)];
  for (int i = 0; i < SP_LENGTH(operands); i++) {
    operands[i] = random_operand(random, SP_F32, i < 2 ? columns : count);
    used[i] = random_between(random, 0, 1) ? operands[i].data : NULL;
  }
  uint64_t flags = random_bits(random);
  sp_epilogue e = {used[0], flags & 1, used[1], used[2], flags & 2, flags & 4, -0.5f, 1, used[3]};
  float *want = result_of(c, NULL), *got = nans(result_bytes(&c));
  for (int64_t i = 0; i < count; i++) want[i] = finished(&e, want[i], i, i % columns);
  if (in_place && e.addend) e.addend = memcpy(got, e.addend, result_bytes(&c));
  c.epilogue = &e;
  assert_ok(run(&c, got, NULL));
  assert_same_and_free(got, want, result_bytes(&c));
  for (int i = 0; i < SP_LENGTH(operands); i++) free_operand(operands[i]);
}

TEST(an_epilogue_rounds_as_its_separate_stages_do) {
  test_random random = {7};
  for (int i = 0; i < 64; i++) {
    sp_sliding shape = i % 9 ? random_shape(&random) : same_shape(1, 5, 75, 83);
    layer l = random_layer(&random, shape, i % 2 ? 2 : 4);
    check_epilogue(&random, (call){&l, i / 2 % 2}, i / 4 % 2);
    free_layer(l);
  }
}

TEST(an_image_of_nans_changes_no_other_image) {
  test_random random = {8};
  for (int i = 0; i < 4; i++) {
    layer l = random_layer(&random, same_shape(3, 5, 11, 11), i % 2 ? 2 : 4);
    call c = {&l, i / 2};
    int64_t image = l.counts[c.pass] / 3;
    float *want = result_of(c, NULL);
    for (int64_t j = 0; j < 3 * image; j++)
      if (j / image != 1) ((float *)l.x.data)[j] = ((float *)l.dy.data)[j] = NAN;
    float *got = result_of(c, NULL);
    for (int64_t j = 0; j < 3 * image; j++) assert_near(got[j], j / image == 1 ? want[j] : NAN, 0);
    free(got);
    free(want);
    free_layer(l);
  }
}

static float *convolve(const layer *l, sp_conv_pass pass, sp_product_options options,
                       bool prepares) {
  sp_convolution conv = {pass,
                         l->shape,
                         1,
                         pass == SP_CONV_INPUT_GRAD ? l->dy.data : l->x.data,
                         pass == SP_CONV_FILTER_GRAD ? l->dy.data : l->filter.data,
                         nans(result_bytes(&(call){l, pass})),
                         options};
  void *prepared = prepares ? sp_buffer_alloc((size_t)sp_conv_prepared_bytes(&conv)) : NULL;
  if (prepares) assert_ok(sp_prepare_conv(&conv, prepared, NULL));
  conv.options.prepared = prepared;
  assert_ok(sp_run_conv(&conv, NULL));
  sp_buffer_free(prepared);
  return conv.result;
}

TEST(a_wide_convolution_uses_winograd_unless_it_is_switched_off) {
  test_random random = {9};
  layer l = random_layer(&random, same_shape(4, 16, 32, 40), 4);
  const sp_product_options steady = {.steady = true}, off = {.settings.disabled = SP_OPT_WINOGRAD};
  for (call c = {&l}; c.pass <= SP_CONV_FILTER_GRAD; c.pass++) {
    float *got = convolve(&l, c.pass, steady, c.pass != SP_CONV_FILTER_GRAD);
    float *direct = convolve(&l, c.pass, off, false);
    assert_int_not_equal(memcmp((void *)got, (void *)direct, result_bytes(&c)), 0);
    assert_same_and_free(got, result_of(c, NULL), result_bytes(&c));
    free(direct);
  }
  free_layer(l);
}

static int tile_for(sp_sliding shape, bool steady) {
  return sp_choose_winograd_tile(&shape, SP_CONV_FORWARD, steady);
}

TEST(small_thin_and_mostly_padded_layers_stay_direct) {
  assert_int_equal(tile_for(same_shape(2, 8, 16, 16), true), 0);
  assert_int_equal(tile_for(same_shape(64, 64, 3, 64), true), 0);
  assert_int_equal(tile_for(same_shape(64, 64, 64, 3), true), 0);
  assert_int_equal(tile_for(same_shape(512, 1, 256, 256), true), 0);
  assert_int_equal(tile_for(same_shape(0, 32, 256, 256), true), 0);
}

TEST(only_plain_float32_3x3_windows_qualify) {
  sp_sliding plain = same_shape(8, 32, 64, 64), others[] = {plain, plain, plain, plain, plain};
  assert_int_equal(tile_for(plain, false), 4);
  others[0].dtype = SP_F64;
  others[1].window.size[2] = 5;
  others[2].window.stride[1] = 2;
  others[3].window.dilation[2] = 2;
  others[4].window.size[0] = 3;
  for (int i = 0; i < SP_LENGTH(others); i++) assert_int_equal(tile_for(others[i], false), 0);
}

TEST(a_large_filter_over_few_pixels_takes_a_small_tile_or_none) {
  assert_int_equal(tile_for(same_shape(16, 8, 512, 512), true), 4);
  assert_int_equal(tile_for(same_shape(1, 8, 512, 512), true), 2);
  assert_int_equal(tile_for(same_shape(1, 4, 512, 512), false), 0);
  assert_int_equal(tile_for(same_shape(64, 64, 4096, 4096), false), 0);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_extents_padding_and_channels_are_right),
      cmocka_unit_test(layers_larger_than_a_block_are_right),
      cmocka_unit_test(vast_padding_gives_zeros),
      cmocka_unit_test(a_deep_layer_errs_by_less_than_two_millionths),
      cmocka_unit_test(many_threads_give_the_bits_of_one),
      cmocka_unit_test(a_filter_prepared_for_other_images_gives_the_same_bits),
      cmocka_unit_test(an_epilogue_rounds_as_its_separate_stages_do),
      cmocka_unit_test(an_image_of_nans_changes_no_other_image),
      cmocka_unit_test(a_wide_convolution_uses_winograd_unless_it_is_switched_off),
      cmocka_unit_test(small_thin_and_mostly_padded_layers_stay_direct),
      cmocka_unit_test(only_plain_float32_3x3_windows_qualify),
      cmocka_unit_test(a_large_filter_over_few_pixels_takes_a_small_tile_or_none),
  };
  return cmocka_run_group_tests(tests, start_test_pools, stop_test_pools);
}
