#include "kernels/conv.h"

#include <math.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "support/options.h"

// The run on most threads uses a prepared filter, and must give the same bits.
static sp_status *run(const void *context, void *result, sp_pool *pool) {
  sp_convolution conv = *(const sp_convolution *)context;
  conv.result = result;
  int64_t bytes = sp_pool_threads(pool) > 2 ? sp_conv_prepared_bytes(&conv) : 0;
  void *prepared = bytes ? sp_buffer_alloc((size_t)bytes) : NULL;
  if (prepared) {
    assert_ok(sp_prepare_conv(&conv, prepared, pool));
    conv.options.prepared = prepared;
    conv.b = NULL;
  }
  sp_status *status = sp_run_conv(&conv, pool);
  sp_buffer_free(prepared);
  return status;
}

// Frees the sums and the options. Winograd's rounding has tests of its own.
static void check_pass(sp_convolution conv, test_options *options, test_sum *want) {
  conv.options = options->options;
  conv.options.settings.disabled = SP_OPT_WINOGRAD;
  apply_epilogue(options, want);
  check_sums(run, &conv, conv.shape.dtype, want, options->count);
  free_options(options);
}

// Checks the convolution and both gradients. `in` and `out` count one group's channels.
static void check_conv(test_random *random, sp_sliding shape, int64_t groups, int64_t in,
                       int64_t out) {
  shape.in_channels = groups * in;
  shape.out_channels = groups * out;
  int64_t points = shape.batch * spatial_volume(shape.out),
          taps = spatial_volume(shape.window.size);
  int64_t x_count = shape.batch * spatial_volume(shape.in) * shape.in_channels;
  int64_t y_count = points * shape.out_channels, filter_count = taps * in * shape.out_channels;
  test_options options[3];
  draw_options(random, shape.dtype, y_count, shape.out_channels, &options[0]);
  draw_options(random, shape.dtype, x_count, shape.in_channels, &options[1]);
  draw_options(random, shape.dtype, filter_count, shape.out_channels, &options[2]);
  options[1].options.rounds = options[2].options.rounds = options[0].options.rounds;
  test_operand x = random_factor(random, shape.dtype, x_count, options);
  test_operand filter = random_factor(random, shape.dtype, filter_count, options);
  test_operand dy = random_factor(random, shape.dtype, y_count, options);

  test_sum *y = zero_sums(y_count), *dx = zero_sums(x_count), *dfilter = zero_sums(filter_count);
  for (int64_t pair = 0; pair < points * taps; pair++) {
    int64_t point = pair / taps, tap = pair % taps, source = point_under_tap(&shape, point, tap);
    for (int64_t o = 0; source >= 0 && o < shape.out_channels; o++) {
      int64_t x_at = source * shape.in_channels + o / out * in,
              y_at = point * shape.out_channels + o;
      for (int64_t i = 0; i < in; i++, x_at++) {
        int64_t filter_at = (tap * in + i) * shape.out_channels + o;
        add_term(&y[y_at], x.values[x_at] * filter.values[filter_at]);
        add_term(&dx[x_at], dy.values[y_at] * filter.values[filter_at]);
        add_term(&dfilter[filter_at], x.values[x_at] * dy.values[y_at]);
      }
    }
  }
  check_pass((sp_convolution){SP_CONV_FORWARD, shape, groups, x.data, filter.data}, &options[0], y);
  check_pass((sp_convolution){SP_CONV_INPUT_GRAD, shape, groups, dy.data, filter.data}, &options[1],
             dx);
  check_pass((sp_convolution){SP_CONV_FILTER_GRAD, shape, groups, x.data, dy.data}, &options[2],
             dfilter);
  free_operand(x);
  free_operand(filter);
  free_operand(dy);
}

static void check_random_channels(test_random *random, sp_sliding shape, int64_t most) {
  int64_t groups = random_between(random, 0, 2) ? 1 : random_between(random, 2, 3);
  int64_t in = random_between(random, 1, random_between(random, 0, 1) ? 3 : most / groups);
  check_conv(random, shape, groups, in, random_between(random, 1, most / groups));
}

TEST(any_stride_dilation_padding_and_grouping_is_right) {
  test_random random = {1};
  for (int i = 0; i < 300; i++)
    check_random_channels(&random, random_sliding(&random, SP_F32, 18), 40);
}

TEST(any_real_type_works) {
  test_random random = {2};
  for (int i = 0; i < 120; i++)
    check_random_channels(&random, random_sliding(&random, random_real_dtype(&random), 12), 20);
}

TEST(depthwise_is_right_with_any_multiplier) {
  test_random random = {3};
  for (int i = 0; i < 150; i++) {
    sp_sliding shape = random_sliding(&random, i % 3 ? SP_F32 : random_real_dtype(&random), 15);
    int64_t multiplier = i % 2 ? 1 : random_between(&random, 2, 9);
    check_conv(&random, shape, random_between(&random, 2, 70 / multiplier), 1, multiplier);
  }
  check_conv(&random, square_sliding(5, 23, 3, 1), 75, 1, 1);
  check_conv(&random, square_sliding(1, 6, 5, 2), 1100, 1, 1);
}

TEST(common_depthwise_windows_are_right_with_any_width_and_padding) {
  test_random random = {12};
  for (int i = 0; i < 240; i++) {
    sp_sliding shape = square_sliding(1 + i % 2, random_between(&random, 1, 14), 3 + i % 3 * 2,
                                      random_between(&random, 1, 2));
    shape.window.size[1] = random_between(&random, 1, 4);
    shape.window.stride[1] = random_between(&random, 1, 3);
    shape.window.dilation[1] = random_between(&random, 1, 2);
    shape.window.pad[2] += random_between(&random, -4, 4);
    shape.out[2] += random_between(&random, 0, 3);
    check_conv(&random, shape, random_between(&random, 2, 70), 1, 1);
  }
}

TEST(depthwise_padding_is_skipped_in_every_pass) {
  sp_sliding shape = square_sliding(1, 1, 3, 1);
  shape.in_channels = shape.out_channels = 2;
  float filter[18], got[18];
  for (int i = 0; i < 18; i++) filter[i] = i / 2 == 4 ? 3 : NAN;
  const float x[] = {2, INFINITY};
  for (sp_conv_pass pass = SP_CONV_FORWARD; pass <= SP_CONV_INPUT_GRAD; pass++) {
    assert_ok(sp_run_conv(&(sp_convolution){pass, shape, 2, x, filter, got}, NULL));
    assert_true(got[0] == 6 && got[1] == INFINITY);
  }
  assert_ok(sp_run_conv(&(sp_convolution){SP_CONV_FILTER_GRAD, shape, 2, x, x, got}, NULL));
  for (int i = 0; i < 18; i++) assert_true(got[i] == (i == 8 ? 4 : i == 9 ? INFINITY : 0));
}

TEST(layers_larger_than_a_block_are_right) {
  test_random random = {4};
  check_conv(&random, square_sliding(9, 28, 3, 1), 1, 1, 16);
  check_conv(&random, square_sliding(1, 70, 5, 2), 1, 3, 20);
  check_conv(&random, square_sliding(7, 13, 3, 1), 1, 14, 37);
  check_conv(&random, square_sliding(1, 5, 3, 1), 1, 70, 270);
  check_conv(&random, square_sliding(2, 4, 2, 2), 1, 400, 70);
  check_conv(&random, square_sliding(3, 9, 3, 2), 2, 33, 48);
}

TEST(few_channels_on_one_side_are_right) {
  test_random random = {8};
  for (int i = 0; i < 60; i++) {
    int64_t few = 1 + i % 9, many = random_between(&random, 16, 50);
    check_conv(&random, random_sliding(&random, SP_F32, 12), 1 + i % 2, few, many);
    check_conv(&random, random_sliding(&random, SP_F32, 12), 1, many, 1);
  }
  check_conv(&random, square_sliding(1, 12, 21, 1), 1, 2, 17);
}

TEST(pointwise_layers_are_right) {
  test_random random = {5};
  check_conv(&random, square_sliding(2, 9, 1, 1), 1, 21, 35);
  check_conv(&random, square_sliding(2, 9, 1, 2), 1, 21, 35);
  check_conv(&random, square_sliding(2, 9, 1, 1), 3, 7, 5);
}

TEST(empty_operands_give_zeros) {
  test_random random = {6};
  sp_sliding shape = square_sliding(2, 4, 3, 1), no_input = shape, no_output = shape;
  no_input.in[1] = no_output.out[2] = 0;
  check_conv(&random, square_sliding(0, 4, 3, 1), 1, 2, 3);
  check_conv(&random, shape, 1, 0, 3);
  check_conv(&random, shape, 1, 2, 0);
  check_conv(&random, no_input, 1, 2, 3);
  check_conv(&random, no_output, 1, 2, 3);
}

TEST(huge_strides_and_dilations_cost_nothing) {
  test_random random = {7};
  sp_sliding shape = square_sliding(2, 4, 3, 1);
  shape.window.dilation[1] = shape.window.pad[1] = INT32_MAX;
  shape.window.stride[2] = INT32_MAX - 1;
  check_conv(&random, shape, 1, 13, 5);
}

TEST(padding_is_skipped_and_not_multiplied) {
  sp_sliding shape = square_sliding(1, 1, 3, 1);
  shape.in_channels = shape.out_channels = 1;
  const float x = 2, filter[9] = {INFINITY, NAN, 0, 0, 3, 0, 0, 0, INFINITY};
  float y;
  assert_ok(sp_run_conv(&(sp_convolution){SP_CONV_FORWARD, shape, 1, &x, filter, &y}, NULL));
  assert_near(y, 6, 0);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_stride_dilation_padding_and_grouping_is_right),
      cmocka_unit_test(any_real_type_works),
      cmocka_unit_test(depthwise_is_right_with_any_multiplier),
      cmocka_unit_test(common_depthwise_windows_are_right_with_any_width_and_padding),
      cmocka_unit_test(depthwise_padding_is_skipped_in_every_pass),
      cmocka_unit_test(layers_larger_than_a_block_are_right),
      cmocka_unit_test(few_channels_on_one_side_are_right),
      cmocka_unit_test(pointwise_layers_are_right),
      cmocka_unit_test(empty_operands_give_zeros),
      cmocka_unit_test(huge_strides_and_dilations_cost_nothing),
      cmocka_unit_test(padding_is_skipped_and_not_multiplied),
  };
  return cmocka_run_group_tests(tests, start_test_pools, stop_test_pools);
}
