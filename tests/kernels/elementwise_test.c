// Every kernel against plain C in a wider type: 128-bit integers and long double.
#include "kernels/elementwise.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "support/testing.h"
#include "tensor/half.h"

typedef __int128 wide;
typedef long double real;

static const real special[] = {
    0,       -0.0,     1,       -1,      0.5,      -0.5,      1.5,     2.5,       -2.5,   2,
    -3,      7,        8,       31,      32,       63,        64,      127.5,     -128.5, 255.5,
    65504,   65536,    88.7,    89.2,    -89.2,    -100,      -104,    0.9999999, 1e-5,   1e-20,
    1e-40,   -1e-45,   0x1p31,  -0x1p31, 0x1p32,   0x1p63,    -0x1p63, 0x1p64,    1e20,   8388609,
    FLT_MAX, -FLT_MAX, FLT_MIN, 1e300,   INFINITY, -INFINITY, NAN};

// Operands hold every pair of special values, and then random ones.
enum { SPECIALS = SP_LENGTH(special), COUNT = SPECIALS * SPECIALS + 1500 };

static int width(sp_dtype dtype) { return 8 * (int)sp_dtype_size(dtype); }
static wide lowest(sp_dtype dtype) {
  return sp_dtype_in(dtype, SP_SIGNED) ? -((wide)1 << (width(dtype) - 1)) : 0;
}
static wide highest(sp_dtype dtype) {
  return dtype == SP_BOOL ? 1 : lowest(dtype) + ((wide)1 << width(dtype)) - 1;
}

static wide wrap(sp_dtype dtype, wide x) {
  if (dtype == SP_BOOL) return x != 0;
  x &= highest(dtype) - lowest(dtype);
  return x > highest(dtype) ? x - ((wide)1 << width(dtype)) : x;
}

static wide saturate(sp_dtype dtype, real x) {
  if (dtype == SP_BOOL) return x != 0;
  return isnan(x) ? 0 : (wide)fminl(fmaxl(x, (real)lowest(dtype)), (real)highest(dtype));
}

static void *at(sp_dtype dtype, const void *data, int index) {
  return (char *)data + (size_t)index * sp_dtype_size(dtype);
}

static wide get_integer(sp_dtype dtype, const void *data, int index) {
  uint64_t bits = 0;
  memcpy(&bits, at(dtype, data, index), sp_dtype_size(dtype));
  return dtype == SP_BOOL ? bits : wrap(dtype, bits);
}

// Of a complex number, the real part.
static real get(sp_dtype dtype, const void *data, int index) {
  const void *element = at(dtype, data, index);
  switch (dtype) {
  case SP_F16: return sp_f16_to_f32(*(const uint16_t *)element);
  case SP_BF16: return sp_bf16_to_f32(*(const uint16_t *)element);
  case SP_C64:
  case SP_F32: return *(const float *)element;
  case SP_F64: return *(const double *)element;
  default: return (real)get_integer(dtype, data, index);
  }
}

static void set(sp_dtype dtype, void *data, int index, real x) {
  void *element = at(dtype, data, index);
  switch (dtype) {
  case SP_F16: *(uint16_t *)element = sp_f32_to_f16((float)x); break;
  case SP_BF16: *(uint16_t *)element = sp_f32_to_bf16((float)x); break;
  case SP_F32: *(float *)element = (float)x; break;
  case SP_F64: *(double *)element = (double)x; break;
  case SP_C64: memcpy(element, (float[]){(float)x, 0}, sizeof(float[2])); break;
  default: memcpy(element, &(uint64_t){(uint64_t)saturate(dtype, x)}, sp_dtype_size(dtype));
  }
}

static real rounded(sp_dtype dtype, real x) {
  switch (dtype) {
  case SP_F16: return sp_f16_to_f32(sp_f32_to_f16((float)x));
  case SP_BF16: return sp_bf16_to_f32(sp_f32_to_bf16((float)x));
  case SP_C64:
  case SP_F32: return (float)x;
  case SP_F64: return (double)x;
  default: return (real)saturate(dtype, x);
  }
}

static void *new_span(sp_dtype dtype, int count) {
  void *span = malloc((size_t)count * sp_dtype_size(dtype));
  assert_non_null(span);
  return span;
}

static void *new_operand(sp_dtype dtype, int position) {
  test_random random = {(uint64_t)position + 1};
  void *span = new_span(dtype, COUNT);
  for (int i = 0; i < COUNT; i++) {
    uint64_t bits = random_bits(&random);
    real x = ldexpl((real)(int64_t)bits, (int)random_between(&random, -65, -57));
    if (i < SPECIALS * SPECIALS) x = special[position % 2 ? i / SPECIALS : i % SPECIALS];
    set(dtype, span, i, dtype == SP_BOOL ? bits & 1 : x);
    if (i < SPECIALS * SPECIALS || dtype == SP_BOOL) continue;
    if (dtype == SP_C64) ((float *)span)[2 * i + 1] = 3 * random_float(&random);
    else if (i % 3 == 0) memcpy(at(dtype, span, i), &bits, sp_dtype_size(dtype));
  }
  return span;
}

// ---- What the functions mean ----

static wide integer_power(sp_dtype dtype, wide x, wide y) {
  if (y < 0) return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
  uint64_t power = 1;
  for (int bit = 63; bit >= 0; bit--) power *= power * (y >> bit & 1 ? (uint64_t)x : 1);
  return wrap(dtype, power);
}

static wide integer_answer(sp_function function, sp_dtype dtype, wide x, wide y) {
  bool shifts_out = y < 0 || y >= width(dtype);
  switch (function) {
  case SP_FN_NEG: return -x;
  case SP_FN_ABS: return x < 0 ? -x : x;
  case SP_FN_SIGN: return x < 0 ? -1 : x > 0;
  case SP_FN_NOT: return dtype == SP_BOOL ? !x : -1 - x;
  case SP_FN_POPCOUNT: return __builtin_popcountll((uint64_t)x << (64 - width(dtype)));
  case SP_FN_ADD: return x + y;
  case SP_FN_SUB: return x - y;
  case SP_FN_MUL: return (wide)((unsigned __int128)x * (unsigned __int128)y);
  case SP_FN_DIV: return y ? x / y : -1;
  case SP_FN_REM: return y ? x % y : x;
  case SP_FN_POW: return integer_power(dtype, x, y);
  case SP_FN_MIN: return x < y ? x : y;
  case SP_FN_MAX: return x < y ? y : x;
  case SP_FN_AND: return x & y;
  case SP_FN_OR: return x | y;
  case SP_FN_XOR: return x ^ y;
  case SP_FN_SHL: return shifts_out ? 0 : x * ((wide)1 << y);
  case SP_FN_SHR: return shifts_out ? -(x < 0) : x >> y;
  case SP_FN_EQ: return x == y;
  case SP_FN_NE: return x != y;
  case SP_FN_LT: return x < y;
  default: return x <= y;
  }
}

static real bisect_erf(real x) {
  real p = fabsl(x), low = p / 2, high = p < 0.5 ? p : 8;
  if (!(p < 1)) return p == 1 ? x * INFINITY : NAN;
  for (int i = 0; i < 62; i++) {
    real middle = (low + high) / 2;
    if (p < 0.5 ? erfl(middle) < p : erfcl(middle) > 1 - p) low = middle;
    else high = middle;
  }
  return copysignl(low, x);
}

static real real_answer(sp_function function, real x, real y) {
  static real (*const library[SP_FUNCTION_COUNT])(real) = {
      [SP_FN_ABS] = fabsl,        [SP_FN_FLOOR] = floorl, [SP_FN_CEIL] = ceill,
      [SP_FN_ROUND] = rintl,      [SP_FN_SQRT] = sqrtl,   [SP_FN_EXP] = expl,
      [SP_FN_EXPM1] = expm1l,     [SP_FN_LOG] = logl,     [SP_FN_LOG1P] = log1pl,
      [SP_FN_SIN] = sinl,         [SP_FN_COS] = cosl,     [SP_FN_TAN] = tanl,
      [SP_FN_ASIN] = asinl,       [SP_FN_ACOS] = acosl,   [SP_FN_ATAN] = atanl,
      [SP_FN_SINH] = sinhl,       [SP_FN_COSH] = coshl,   [SP_FN_TANH] = tanhl,
      [SP_FN_ASINH] = asinhl,     [SP_FN_ACOSH] = acoshl, [SP_FN_ATANH] = atanhl,
      [SP_FN_ERF] = erfl,         [SP_FN_ERFC] = erfcl,   [SP_FN_LGAMMA] = lgammal,
      [SP_FN_ERFINV] = bisect_erf};
  if (library[function]) return library[function](x);
  bool unordered = isnan(x) || isnan(y);
  switch (function) {
  case SP_FN_NEG: return -x;
  case SP_FN_SIGN: return x < 0 ? -1 : x > 0 ? 1 : x;
  case SP_FN_RSQRT: return 1 / sqrtl(x);
  case SP_FN_LOGISTIC: return 1 / (1 + expl(-x));
  case SP_FN_ADD: return x + y;
  case SP_FN_SUB: return x - y;
  case SP_FN_MUL: return x * y;
  case SP_FN_DIV: return x / y;
  case SP_FN_REM: return fmodl(x, y);
  case SP_FN_POW:
    return isinf(x) ? pow((double)x, (double)y) : powl(x, y); // x87 takes 2^63 as odd.
  case SP_FN_MIN: return unordered ? NAN : x < y ? x : y;
  case SP_FN_MAX: return unordered ? NAN : x > y ? x : y;
  case SP_FN_ATAN2: return atan2l(x, y);
  case SP_FN_LOGADDEXP:
    if (unordered || isinf(fmaxl(x, y))) return unordered ? NAN : fmaxl(x, y);
    return fmaxl(x, y) + log1pl(expl(fminl(x, y) - fmaxl(x, y)));
  case SP_FN_EQ: return x == y;
  case SP_FN_NE: return x != y;
  case SP_FN_LT: return x < y;
  default: return x <= y;
  }
}

static long double complex complex_answer(sp_function function, long double complex x,
                                          long double complex y) {
  static long double complex (*const library[SP_FUNCTION_COUNT])(long double complex) = {
      [SP_FN_SQRT] = csqrtl,   [SP_FN_EXP] = cexpl,     [SP_FN_LOG] = clogl,
      [SP_FN_SIN] = csinl,     [SP_FN_COS] = ccosl,     [SP_FN_TAN] = ctanl,
      [SP_FN_ASIN] = casinl,   [SP_FN_ACOS] = cacosl,   [SP_FN_ATAN] = catanl,
      [SP_FN_SINH] = csinhl,   [SP_FN_COSH] = ccoshl,   [SP_FN_TANH] = ctanhl,
      [SP_FN_ASINH] = casinhl, [SP_FN_ACOSH] = cacoshl, [SP_FN_ATANH] = catanhl};
  if (library[function]) return library[function](x);
  switch (function) {
  case SP_FN_NEG: return -x;
  case SP_FN_ABS: return cabsl(x);
  case SP_FN_SIGN: return x / cabsl(x);
  case SP_FN_RSQRT: return 1 / csqrtl(x);
  case SP_FN_EXPM1: return cexpl(x) - 1;
  case SP_FN_LOG1P: return clogl(1 + x);
  case SP_FN_LOGISTIC: return 1 / (1 + cexpl(-x));
  case SP_FN_REAL: return creall(x);
  case SP_FN_IMAG: return cimagl(x);
  case SP_FN_ADD: return x + y;
  case SP_FN_SUB: return x - y;
  case SP_FN_MUL: return x * y;
  case SP_FN_DIV: return x / y;
  case SP_FN_POW: return cpowl(x, y);
  case SP_FN_EQ: return x == y;
  default: return x != y;
  }
}

// In units in the last place.
static double allowed_error(sp_function function, sp_dtype dtype) {
  bool transcendental = (function >= SP_FN_RSQRT && function <= SP_FN_LGAMMA) ||
                        function == SP_FN_POW || function == SP_FN_ATAN2 ||
                        function == SP_FN_LOGADDEXP;
  if (!transcendental || width(dtype) == 16) return 0.501;
  return dtype == SP_F64 ? 8 : function == SP_FN_ERFC ? 4 : 2;
}

static bool is_within(double ulps, sp_dtype dtype, real got, real want, real scale) {
  real nearest = rounded(dtype, want);
  if (isnan(want) || isnan(got)) return isnan(want) && isnan(got);
  if (got == nearest) return want != 0 || !signbit(got) == !signbit(want);
  int fraction = dtype == SP_F16 ? 10 : dtype == SP_BF16 ? 7 : dtype == SP_F32 ? 23 : 52;
  int least = dtype == SP_F16 ? -14 : dtype == SP_F64 ? -1022 : -126;
  if (dtype == SP_BOOL || isinf(want)) return false;
  return fabsl(got - want) <= ldexpl(ulps, (int)sp_max_i64(ilogbl(scale), least) - fraction);
}

// ---- Tests ----

typedef struct {
  sp_function function;
  sp_dtype dtype, result;
  sp_span_kernel *kernel;
  void *x, *y, *out;
} trial;

static void expect(bool right, const trial *t, int i) {
  if (!right)
    fail_msg("%s of %s (%.12Lg, %.12Lg) is not %.12Lg", sp_function_name(t->function),
             sp_dtype_name(t->dtype), get(t->dtype, t->x, i), get(t->dtype, t->y, i),
             get(t->result, t->out, i));
}

static void for_each_kernel(unsigned dtypes, void (*check)(const trial *)) {
  for (sp_dtype dtype = 0; dtype < (sp_dtype)SP_DTYPE_LIMIT; dtype++) {
    if (!sp_dtype_in(dtype, dtypes)) continue;
    trial t = {.dtype = dtype, .x = new_operand(dtype, 0), .y = new_operand(dtype, 1)};
    for (; t.function < SP_FUNCTION_COUNT; t.function++) {
      t.result = sp_function_result(t.function, dtype);
      if (!t.result || t.function == SP_FN_SELECT) continue;
      t.kernel = sp_function_kernel(t.function, dtype);
      t.out = new_span(t.result, COUNT);
      t.kernel(COUNT, t.out, t.x, sp_function_arity(t.function) == 2 ? t.y : NULL, NULL);
      check(&t);
      free(t.out);
    }
    free(t.x);
    free(t.y);
  }
}

static void check_integers(const trial *t) {
  for (int i = 0; i < COUNT; i++) {
    wide want = integer_answer(t->function, t->dtype, get_integer(t->dtype, t->x, i),
                               get_integer(t->dtype, t->y, i));
    expect(get_integer(t->result, t->out, i) == wrap(t->result, want), t, i);
  }
}

TEST(integer_functions_are_total_and_wrap) {
  for_each_kernel(SP_INTEGERS | SP_BOOLS, check_integers);
}

static void check_floats(const trial *t) {
  for (int i = 0; i < COUNT; i++) {
    real x = get(t->dtype, t->x, i), y = get(t->dtype, t->y, i);
    if (t->function == SP_FN_COMPLEX) {
      assert_memory_equal(at(SP_C64, t->out, i), at(SP_F32, t->x, i), sizeof(float));
      assert_memory_equal(at(SP_F32, t->out, 2 * i + 1), at(SP_F32, t->y, i), sizeof(float));
      continue;
    }
    real want = real_answer(t->function, x, y);
    real scale = t->function == SP_FN_LOGADDEXP ? fmaxl(fabsl(want), 1) : want; // It can cancel.
    expect(is_within(allowed_error(t->function, t->dtype), t->result, get(t->result, t->out, i),
                     want, scale),
           t, i);
  }
}

TEST(float_functions_are_accurate_over_their_whole_range) {
  for_each_kernel(SP_FLOATS, check_floats);
}

static void check_complex(const trial *t) {
  const float complex *x = t->x, *y = t->y;
  for (int i = SPECIALS * SPECIALS; i < COUNT; i++) {
    long double complex want = complex_answer(t->function, x[i], y[i]);
    long double complex got =
        t->result == SP_C64 ? ((float complex *)t->out)[i] : get(t->result, t->out, i);
    expect(cabsl(want) > FLT_MAX || cabsl(got - want) <= FLT_EPSILON * cabsl(want) + FLT_MIN, t, i);
  }
}

TEST(complex_functions_are_accurate) { for_each_kernel(SP_COMPLEX, check_complex); }

TEST(complex_zero_has_a_sign_and_powers) {
  float complex zeros[3] = {0}, exponents[] = {0, 2, 0.5f + I}, got[3];
  sp_function_kernel(SP_FN_SIGN, SP_C64)(1, got, zeros, NULL, NULL);
  assert_true(got[0] == 0);
  sp_function_kernel(SP_FN_POW, SP_C64)(3, got, zeros, exponents, NULL);
  assert_true(got[0] == 1 && got[1] == 0 && got[2] == 0);
}

TEST(adams_bias_correction_is_rounded_correctly) {
  for (int step = 1; step <= 16; step++) {
    float beta = 0.999f, exponent = (float)step, got;
    sp_function_kernel(SP_FN_POW, SP_F32)(1, &got, &beta, &exponent, NULL);
    assert_true(got == (float)powl(beta, step));
  }
}

static void *copy_span(sp_dtype dtype, const void *span, int first, int count) {
  return memcpy(new_span(dtype, count), at(dtype, span, first),
                (size_t)count * sp_dtype_size(dtype));
}

static void check_pieces(const trial *t) {
  for (int first = 0, count = 1; first + count <= COUNT; first += count++) {
    void *x = copy_span(t->dtype, t->x, first, count), *y = copy_span(t->dtype, t->y, first, count);
    void *separate = new_span(t->result, count), *out = t->result == t->dtype ? x : separate;
    t->kernel(count, out, x, y, NULL);
    for (int i = 0; i < count; i++) {
      bool same = !memcmp(at(t->result, out, i), at(t->result, t->out, first + i),
                          sp_dtype_size(t->result));
      expect(same || (isnan(get(t->result, out, i)) && isnan(get(t->result, t->out, first + i))), t,
             first + i);
    }
    free(x);
    free(y);
    free(separate);
  }
}

TEST(short_spans_in_place_give_the_same_bits) { for_each_kernel(SP_PLAIN, check_pieces); }

TEST(select_and_replace_move_elements_unchanged) {
  uint8_t *condition = new_operand(SP_BOOL, 2);
  for (sp_dtype dtype = 0; dtype < (sp_dtype)SP_DTYPE_LIMIT; dtype++) {
    if (!sp_dtype_in(dtype, SP_PLAIN)) continue;
    void *yes = new_operand(dtype, 0), *no = new_operand(dtype, 1), *out = new_span(dtype, COUNT);
    sp_function_kernel(SP_FN_SELECT, dtype)(COUNT, out, condition, yes, no);
    for (int i = 0; i < COUNT; i++)
      assert_memory_equal(at(dtype, out, i), at(dtype, condition[i] ? yes : no, i),
                          sp_dtype_size(dtype));
    sp_function_kernel(SP_FN_REPLACE, dtype)(COUNT, out, yes, no, NULL);
    assert_memory_equal(out, no, COUNT * sp_dtype_size(dtype));
    free(yes);
    free(no);
    free(out);
  }
  free(condition);
}

TEST(strings_compare_by_content) {
  const sp_bytes x[] = {{"a\0b", 3}, {"a\0b", 3}, {"ab", 1}, {NULL, 0}, {"ab", 2}};
  const sp_bytes y[] = {{"a\0bc", 3}, {"a\0c", 3}, {"ab", 2}, {"", 0}, {NULL, 0}};
  uint8_t got[5];
  sp_function_kernel(SP_FN_EQ, SP_STRING)(5, got, x, y, NULL);
  assert_memory_equal(got, ((uint8_t[]){1, 0, 0, 1, 0}), sizeof got);
  sp_function_kernel(SP_FN_NE, SP_STRING)(5, got, x, y, NULL);
  assert_memory_equal(got, ((uint8_t[]){0, 1, 1, 0, 1}), sizeof got);
}

static void check_conversion(sp_dtype from, const void *x, sp_dtype to, const void *out, int i) {
  float imaginary = from == SP_C64 ? ((const float *)x)[2 * i + 1] : 0;
  real got = get(to, out, i), want = rounded(to, get(from, x, i));
  if (sp_dtype_in(from, SP_INTEGERS) && sp_dtype_in(to, SP_INTEGERS))
    want = (real)wrap(to, get_integer(from, x, i));
  if (to == SP_BOOL && imaginary != 0) want = 1;
  if (to == SP_C64) assert_true(((const float *)out)[2 * i + 1] == imaginary);
  if (isnan(want) ? !isnan(got) : got != want || !signbit(got) != !signbit(want))
    fail_msg("%s %.12Lg became %s %.12Lg", sp_dtype_name(from), get(from, x, i), sp_dtype_name(to),
             got);
}

TEST(conversions_saturate_floats_and_wrap_integers) {
  for (sp_dtype from = 0; from < (sp_dtype)SP_DTYPE_LIMIT; from++) {
    if (!sp_dtype_in(from, SP_PLAIN)) continue;
    void *x = new_operand(from, 0);
    for (sp_dtype to = 0; to < (sp_dtype)SP_DTYPE_LIMIT; to++) {
      if (!sp_dtype_in(to, SP_PLAIN)) continue;
      void *out = new_span(to, COUNT);
      sp_convert_kernel(from, to)(COUNT, out, x, NULL, NULL);
      for (int i = (SPECIALS - 1) * SPECIALS; i < COUNT; i++) check_conversion(from, x, to, out, i);
      free(out);
    }
    free(x);
  }
}

// These have softpod's own approximations, so they get a far denser sample.
TEST(activations_are_accurate_in_every_binade) {
  enum { SAMPLES = 1 << 18, STRIDE = (1 << 14) - 3 };
  static const sp_function functions[] = {SP_FN_EXP, SP_FN_TANH, SP_FN_LOGISTIC, SP_FN_ERF,
                                          SP_FN_ERFC};
  float *x = new_span(SP_F32, SAMPLES), *out = new_span(SP_F32, SAMPLES);
  for (uint32_t i = 0; i < SAMPLES; i++) x[i] = sp_f32_from_bits(i * STRIDE);
  for (int f = 0; f < SP_LENGTH(functions); f++) {
    trial t = {functions[f], SP_F32, SP_F32, NULL, x, x, out};
    sp_function_kernel(t.function, SP_F32)(SAMPLES, out, x, NULL, NULL);
    for (int i = 0; i < SAMPLES; i++) {
      real want = real_answer(t.function, x[i], 0);
      expect(is_within(allowed_error(t.function, SP_F32), SP_F32, out[i], want, want), &t, i);
    }
  }
  free(x);
  free(out);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(integer_functions_are_total_and_wrap),
      cmocka_unit_test(float_functions_are_accurate_over_their_whole_range),
      cmocka_unit_test(activations_are_accurate_in_every_binade),
      cmocka_unit_test(complex_functions_are_accurate),
      cmocka_unit_test(complex_zero_has_a_sign_and_powers),
      cmocka_unit_test(adams_bias_correction_is_rounded_correctly),
      cmocka_unit_test(short_spans_in_place_give_the_same_bits),
      cmocka_unit_test(select_and_replace_move_elements_unchanged),
      cmocka_unit_test(strings_compare_by_content),
      cmocka_unit_test(conversions_saturate_floats_and_wrap_integers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
