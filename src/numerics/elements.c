#include "numerics/elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"

// ---- NaNs and infinities ----

// Without its sign, a float's bits rise with its size, and a NaN's are above an infinity's.
#define DEFINE_ANY_FROM(bits)                                                                      \
  static bool any_from_##bits(const void *data, int64_t count, int64_t least) {                    \
    typedef int##bits##_t __attribute__((may_alias)) word;                                         \
    const word *words = data, limit = (word)(least - 1);                                           \
    word signs = 0;                                                                                \
    for (int64_t i = 0; i < count; i++) signs |= (word)(limit - (words[i] & INT##bits##_MAX));     \
    return signs < 0;                                                                              \
  }
DEFINE_ANY_FROM(16)
DEFINE_ANY_FROM(32)
DEFINE_ANY_FROM(64)

// Whether any number's bits are at least `beyond` past an infinity's.
static bool any_past_infinity(const sp_type *type, const void *data, int beyond) {
  int64_t count = sp_type_elements(type);
  switch (type->dtype) {
  case SP_F16: return any_from_16(data, count, 0x7c00 + beyond);
  case SP_BF16: return any_from_16(data, count, 0x7f80 + beyond);
  case SP_F32: return any_from_32(data, count, 0x7f800000 + beyond);
  case SP_C64: return any_from_32(data, 2 * count, 0x7f800000 + beyond);
  case SP_F64: return any_from_64(data, count, INT64_C(0x7ff0000000000000) + beyond);
  default: return false;
  }
}

bool sp_all_finite(const sp_type *type, const void *data) {
  return !any_past_infinity(type, data, 0);
}

bool sp_has_oddity(const sp_type *type, const void *data, sp_oddity oddity) {
  if (oddity == SP_NAN) return any_past_infinity(type, data, 1);
  return !sp_all_finite(type, data) && sp_take_census(type, data).counts[SP_INFINITY];
}

// ---- Single numbers. A complex element is two. ----

static int parts_of(sp_dtype dtype) { return dtype == SP_C64 ? 2 : 1; }

static inline double part_at(sp_dtype dtype, const void *data, int64_t index) {
  if (dtype == SP_F32 || dtype == SP_C64) return ((const float *)data)[index];
  return sp_tensor_real(&(sp_tensor){.type.dtype = dtype, .data = (void *)data}, index);
}

bool sp_is_nan_at(sp_dtype dtype, const void *data, int64_t index) {
  return any_past_infinity(&SP_SCALAR(dtype),
                           (const char *)data + (size_t)index * sp_dtype_size(dtype), 1);
}

static void print_element(sp_dtype dtype, const void *data, int64_t index, char *out, size_t size) {
  sp_tensor view = {.type.dtype = dtype, .data = (void *)data};
  locale_t previous = uselocale(sp_c_locale());
  if (dtype == SP_C64)
    snprintf(out, size, "%.9g%+.9gj", part_at(dtype, data, 2 * index),
             part_at(dtype, data, 2 * index + 1));
  else if (dtype == SP_BOOL)
    snprintf(out, size, "%s", sp_tensor_int(&view, index) ? "true" : "false");
  else if (dtype == SP_U64) snprintf(out, size, "%" PRIu64, ((const uint64_t *)data)[index]);
  else if (sp_dtype_in(dtype, SP_INTEGERS))
    snprintf(out, size, "%" PRId64, sp_tensor_int(&view, index));
  else snprintf(out, size, "%.*g", dtype == SP_F64 ? 17 : 9, part_at(dtype, data, index));
  uselocale(previous);
}

// ---- A census ----

sp_census sp_take_census(const sp_type *type, const void *data) {
  sp_census census = {.first_nan = -1, .least = INFINITY, .most = -INFINITY};
  int parts = parts_of(type->dtype);
  for (int64_t i = 0, count = parts * sp_type_elements(type); i < count; i++) {
    double x = part_at(type->dtype, data, i);
    if (isfinite(x)) {
      if (x < census.least) census.least = x;
      if (x > census.most) census.most = x;
    } else if (!census.counts[isnan(x) ? SP_NAN : SP_INFINITY]++ && isnan(x)) {
      census.first_nan = i / parts;
    }
  }
  return census;
}

void sp_describe_index(const sp_type *type, int64_t index, sp_text *out) {
  sp_text_format(out, "[");
  for (int axis = 0; axis < type->rank; axis++)
    sp_text_format(out, "%s%" PRId64, axis ? "," : "",
                   index / sp_type_span(type, axis + 1, type->rank) % type->dims[axis]);
  sp_text_format(out, "]");
}

void sp_describe_census(const sp_type *type, const sp_census *census, sp_text *out) {
  int64_t nans = census->counts[SP_NAN], infinities = census->counts[SP_INFINITY];
  sp_text_format(out, "%s", sp_type_text(type).text);
  if (census->least < census->most)
    sp_text_format(out, ", from %g to %g", census->least, census->most);
  else if (census->least == census->most)
    sp_text_format(out, ", %s%g",
                   nans || infinities           ? "every finite value "
                   : sp_type_elements(type) > 1 ? "all "
                                                : "",
                   census->least);
  if (nans) sp_text_format(out, ", %" PRId64 " NaN%s", nans, nans > 1 ? "s" : "");
  if (nans && type->rank) {
    sp_text_format(out, nans > 1 ? ", the first at " : " at ");
    sp_describe_index(type, census->first_nan, out);
  }
  if (infinities)
    sp_text_format(out, ", %" PRId64 " infinit%s", infinities, infinities > 1 ? "ies" : "y");
}

// ---- Gaps ----

typedef struct {
  sp_gap gap;
  double worst_excess, squared_errors, squares[2];
} tally;

static inline void count_difference(tally *t, int64_t index, double error, double allowed) {
  t->gap.differing++;
  t->gap.parted += error > allowed;
  t->squared_errors += error * error;
  if (error > t->gap.largest) t->gap.largest = error;
  double excess = allowed > 0 ? error / allowed : error * 0x1p512;
  if (t->gap.differing > 1 && excess <= t->worst_excess) return;
  t->worst_excess = excess;
  t->gap.worst = index;
  t->gap.error = error;
}

static inline double distance(double a, double b) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return isnan(a - b) ? INFINITY : fabs(a - b);
}

static inline void read_pair(sp_dtype dtype, const void *a, const void *b, int64_t i,
                             double sizes[2], double *error) {
  if (dtype != SP_C64) {
    double x = part_at(dtype, a, i), y = part_at(dtype, b, i);
    sizes[0] = fabs(x), sizes[1] = fabs(y), *error = distance(x, y);
    return;
  }
  const float *x = (const float *)a + 2 * i, *y = (const float *)b + 2 * i;
  sizes[0] = hypotf(x[0], x[1]), sizes[1] = hypotf(y[0], y[1]);
  *error = hypot(distance(x[0], y[0]), distance(x[1], y[1]));
}

sp_gap sp_measure_gap(const sp_type *type, const void *a, const void *b, sp_tolerance tolerance) {
  tally t = {0};
  if (a == b || !memcmp(a, b, sp_type_bytes(type))) return t.gap;
  sp_dtype dtype = type->dtype;
  bool is_exact = !sp_dtype_in(dtype, SP_FLOATS | SP_COMPLEX);
  size_t size = sp_dtype_size(dtype);
  for (int64_t i = 0, count = sp_type_elements(type); i < count; i++) {
    double sizes[2], error;
    read_pair(dtype, a, b, i, sizes, &error);
    // Large integers may be one double.
    if (is_exact && error == 0)
      error =
          memcmp((const char *)a + (size_t)i * size, (const char *)b + (size_t)i * size, size) != 0;
    bool finite = isfinite(sizes[0]) && isfinite(sizes[1]);
    for (int way = 0; finite && way < 2; way++) t.squares[way] += sizes[way] * sizes[way];
    if (error == 0) continue;
    double allowed =
        tolerance.absolute + tolerance.relative * (sizes[0] > sizes[1] ? sizes[0] : sizes[1]);
    count_difference(&t, i, error, is_exact || !finite ? 0 : allowed);
  }
  if (!t.gap.differing) return t.gap;
  t.gap.relative = sqrt(t.squared_errors / fmax(t.squares[0], t.squares[1]));
  if (isnan(t.gap.relative)) t.gap.relative = INFINITY;
  for (int way = 0; way < 2; way++)
    print_element(dtype, way ? b : a, t.gap.worst, t.gap.values[way], sizeof t.gap.values[way]);
  return t.gap;
}
