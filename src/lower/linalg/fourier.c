// Fourier transforms. A length is split into small factors, each one a product with a small matrix;
// a large prime length becomes a convolution of a power of two (Bluestein's method).
#include <inttypes.h>
#include <math.h>

#include "lower/linalg/matrix.h"
#include "lower/linalg/tables.h"
#include "lower/tiles.h"

enum { BEST_RADIX = 16, LARGEST_DIRECT = 64, LONGEST = 1 << 30 };

// A row's variant is its number of axes, plus this for an inverse.
enum { INVERSE = 4 };

// exp(-2 pi i t / period), where t is row * column, or else the square of the position.
static sp_value roots_of_unity(sp_builder *b, int64_t rows, int64_t columns, int64_t period,
                               bool squares) {
  sp_tensor *roots = NULL;
  if (!sp_failed(b)) sp_fail_with(b, sp_tensor_create(&SP_TYPE(SP_C64, rows, columns), &roots));
  for (int64_t i = 0; roots && i < rows * columns; i++) {
    int64_t turns = (squares ? i * i : i / columns * (i % columns)) % period;
    double angle = -2 * M_PI * (double)turns / (double)period;
    ((float *)roots->data)[2 * i] = (float)cos(angle);
    ((float *)roots->data)[2 * i + 1] = (float)sin(angle);
  }
  sp_value constant = sp_constant(b, roots);
  sp_tensor_release(roots);
  return constant;
}

// The largest factor up to BEST_RADIX, else the smallest; 1 for a prime.
static int64_t choose_radix(int64_t length) {
  for (int64_t radix = BEST_RADIX; radix > 1; radix--)
    if (length % radix == 0) return radix;
  for (int64_t radix = BEST_RADIX + 1; radix * radix <= length; radix++)
    if (length % radix == 0) return radix;
  return 1;
}

static sp_value transform_rows(sp_builder *b, sp_value x);

static sp_value invert_rows(sp_builder *b, sp_value x) {
  return sp_over(b, sp_conjugate(b, transform_rows(b, sp_conjugate(b, x))),
                 (double)x->type.dims[1]);
}

static sp_value transform_by_convolution(sp_builder *b, sp_value x) {
  int64_t length = x->type.dims[1], padded = 1;
  while (padded < 2 * length - 1) padded *= 2;
  sp_value chirp = roots_of_unity(b, 1, length, 2 * length, true), ahead = sp_conjugate(b, chirp);
  sp_value behind = sp_reverse(b, sp_slice_axis(b, ahead, 1, 1, length - 1), sp_axis_bit(1));
  sp_value halves[] = {sp_resize_at_end(b, ahead, &SP_TYPE(0, 1, padded - length + 1)), behind};
  sp_value signal = sp_resize_at_end(b, sp_mul(b, x, chirp), &SP_TYPE(0, x->type.dims[0], padded));
  sp_value product =
      sp_mul(b, transform_rows(b, signal), transform_rows(b, sp_concat(b, halves, 2, 1)));
  return sp_mul(b, sp_slice_axis(b, invert_rows(b, product), 1, 0, length), chirp);
}

// Transforms along the ROWS of a stack, and leaves them as its last axis.
static sp_value transform_and_swap(sp_builder *b, sp_value stack) {
  sp_value swapped = sp_transpose(b, stack, (int[]){0, COLUMNS, ROWS});
  sp_value rows = sp_reshape(
      b, swapped, &SP_TYPE(0, swapped->type.dims[0] * sp_rows(swapped), sp_columns(swapped)));
  return sp_reshape(b, transform_rows(b, rows), &swapped->type);
}

// x is complex64[count, length].
static sp_value transform_rows(sp_builder *b, sp_value x) {
  int64_t count = x->type.dims[0], length = x->type.dims[1];
  if (sp_failed(b) || length <= 1) return x;
  int64_t radix = length <= BEST_RADIX ? 1 : choose_radix(length);
  if (radix == 1 && length > LARGEST_DIRECT) return transform_by_convolution(b, x);
  if (radix == 1)
    return sp_dot(b, x, roots_of_unity(b, length, length, length, false), false, false);

  int64_t rest = length / radix;
  sp_value first = transform_and_swap(b, sp_reshape(b, x, &SP_TYPE(0, count, radix, rest)));
  sp_value second =
      transform_and_swap(b, sp_mul(b, first, roots_of_unity(b, rest, radix, length, false)));
  return sp_reshape(b, sp_transpose(b, second, (int[]){0, COLUMNS, ROWS}), &x->type);
}

static sp_value transform_axis(sp_builder *b, sp_value x, int axis, bool inverse) {
  const sp_type *type = &x->type;
  if (!sp_require(b, type->dims[axis] <= LONGEST, "a transform has at most %d points", LONGEST) ||
      !sp_type_elements(type))
    return x;
  sp_type stack = SP_TYPE(0, sp_type_span(type, 0, axis), type->dims[axis],
                          sp_type_span(type, axis + 1, type->rank));
  sp_value done = transform_and_swap(b, sp_reshape(b, inverse ? sp_conjugate(b, x) : x, &stack));
  done = sp_reshape(b, sp_transpose(b, done, (int[]){0, COLUMNS, ROWS}), type);
  return inverse ? sp_over(b, sp_conjugate(b, done), (double)type->dims[axis]) : done;
}

// The first of the transformed axes, which are the last ones.
static int first_axis(const sp_call *call, sp_value x) {
  int axes = sp_variant(call) % INVERSE;
  bool fits =
      sp_require(call->builder, x->type.rank >= axes, "the input must have rank %d or more", axes);
  return fits ? x->type.rank - axes : x->type.rank;
}

static void lower_complex(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  for (int axis = first_axis(call, x); axis < x->type.rank; axis++)
    x = transform_axis(b, x, axis, sp_variant(call) > INVERSE);
  sp_set_output(call, 0, x);
}

// The shape of the real signal, from fft_length.
static bool read_signal_shape(const sp_call *call, int first, sp_type *out) {
  sp_builder *b = call->builder;
  sp_ints lengths = sp_ints_input(call, 1);
  *out = sp_input(call, 0)->type;
  if (!sp_require(b, lengths.count == out->rank - first, "fft_length must have %d entries",
                  out->rank - first))
    return false;
  for (int i = 0; i < lengths.count; i++) out->dims[first + i] = lengths.at[i];
  sp_fail_with(b, sp_type_check(out));
  return !sp_failed(b);
}

static sp_type spectrum_shape(sp_type signal) {
  int64_t *last = &signal.dims[signal.rank - 1];
  if (*last) *last = *last / 2 + 1;
  return signal;
}

// Longer axes are cut. tf.signal pads shorter ones itself, unless they are empty.
static sp_value crop(sp_builder *b, sp_value x, const sp_type *shape) {
  for (int axis = 0; axis < x->type.rank; axis++)
    sp_require(b, x->type.dims[axis] >= shape->dims[axis] || !x->type.dims[axis],
               "axis %d has %" PRId64 " elements, but fft_length needs %" PRId64, axis,
               x->type.dims[axis], shape->dims[axis]);
  return sp_resize_at_end(b, x, shape);
}

static void lower_real(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int first = first_axis(call, x), last = x->type.rank - 1;
  sp_type signal;
  if (!read_signal_shape(call, first, &signal)) return;
  x = transform_axis(b, sp_convert(b, crop(b, x, &signal), SP_C64), last, false);
  x = sp_slice_axis(b, x, last, 0, spectrum_shape(signal).dims[last]);
  for (int axis = first; axis < last; axis++) x = transform_axis(b, x, axis, false);
  sp_set_output(call, 0, x);
}

static void lower_inverse_real(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int first = first_axis(call, x), last = x->type.rank - 1;
  sp_type signal;
  if (!read_signal_shape(call, first, &signal)) return;
  sp_type spectrum = spectrum_shape(signal);
  x = crop(b, x, &spectrum);
  for (int axis = first; axis < last; axis++) x = transform_axis(b, x, axis, true);
  int64_t mirrored = signal.dims[last] - spectrum.dims[last];
  if (mirrored) {
    sp_value upper =
        sp_conjugate(b, sp_reverse(b, sp_slice_axis(b, x, last, 1, mirrored), sp_axis_bit(last)));
    x = sp_concat(b, (sp_value[]){x, upper}, 2, last);
  }
  sp_set_narrowed_output(b, call, 0, sp_real_part(b, transform_axis(b, x, last, true)));
}

const sp_op sp_fourier_ops[] = {
    {"FFT", lower_complex, 1},
    {"FFT2D", lower_complex, 2},
    {"FFT3D", lower_complex, 3},
    {"IFFT", lower_complex, INVERSE + 1},
    {"IFFT2D", lower_complex, INVERSE + 2},
    {"IFFT3D", lower_complex, INVERSE + 3},
    {"RFFT", lower_real, 1},
    {"RFFT2D", lower_real, 2},
    {"RFFT3D", lower_real, 3},
    {"IRFFT", lower_inverse_real, 1},
    {"IRFFT2D", lower_inverse_real, 2},
    {"IRFFT3D", lower_inverse_real, 3},
    {0},
};
