// Checking kernels that add up many terms against plain loops in double.
#pragma once

#include "base/pool.h"
#include "kernels/sliding.h"
#include "support/testing.h"

// Random real numbers, in a heap buffer of exactly their size, and the same as doubles.
typedef struct {
  void *data;
  double *values;
} test_operand;

test_operand random_operand(test_random *random, sp_dtype dtype, int64_t count);
void free_operand(test_operand operand);

// An expected element, and the sum of its terms' magnitudes, which bounds its rounding error.
typedef struct {
  double value, magnitude;
} test_sum;

test_sum *zero_sums(int64_t count);
void add_term(test_sum *sum, double term);

typedef sp_status *test_kernel(const void *context, void *result, sp_pool *pool);

// The kernel gives the expected sums, wrapped or rounded once, with the same bits on 1, 2 and 5
// threads. Frees `want`.
void check_sums(test_kernel *kernel, const void *context, sp_dtype dtype, test_sum *want,
                int64_t count);

// A group's setup and teardown, for the pools that check_sums uses.
int start_test_pools(void **state);
int stop_test_pools(void **state);

sp_dtype random_real_dtype(test_random *random);
// One to three axes, with any stride, dilation and padding. The caller sets the channels.
sp_sliding random_sliding(test_random *random, sp_dtype dtype, int64_t longest);
// A square window over square images, padded as TensorFlow's SAME does.
sp_sliding square_sliding(int64_t batch, int64_t side, int64_t size, int64_t stride);
int64_t spatial_volume(const int64_t dims[SP_MAX_SPATIAL]);
// The point of x that a point of y meets at a tap, or -1 for padding. All are flat indices, and the
// points' include the batch.
int64_t point_under_tap(const sp_sliding *shape, int64_t out_point, int64_t tap);
