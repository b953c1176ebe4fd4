// Recognises dropout by its arithmetic, whatever its names: a mask that keeps each element with
// some probability, and a scaling that makes up for exactly that.
#include <math.h>

#include "cut/cutter.h"

enum { DEEPEST_FORMULA = 8 };

#define UNIFORM_OPS "RandomUniform StatelessRandomUniform StatelessRandomUniformV2"

bool sp_draws_random_numbers(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, UNIFORM_OPS " RandomUniformInt RandomStandardNormal Multinomial "
                                             "TruncatedNormal RandomShuffle XlaRngBitGenerator "
                                             "StatelessRandomNormal StatelessRandomNormalV2");
}

static sp_vertex *uncast(sp_outlet value) {
  sp_vertex *v = sp_origin(value).vertex;
  for (int i = 0; i < DEEPEST_FORMULA && sp_vertex_is(v, "Cast"); i++)
    v = sp_origin(sp_input_of(v, 0)).vertex;
  return v;
}

// offset + slope * u, where u is uniform in [0, 1). The offset of anything else is NaN.
typedef struct {
  double offset, slope;
} affine;

static affine evaluate(sp_outlet value, int depth) {
  const affine neither = {NAN};
  sp_vertex *v = uncast(value);
  if (sp_vertex_among(v, UNIFORM_OPS)) return (affine){0, 1};
  if (sp_vertex_is(v, "Const")) {
    sp_shape shape = sp_recorded_shape((sp_outlet){v});
    const sp_tensor *number = shape.rank ? NULL : sp_outlet_constant((sp_outlet){v});
    bool is_real = number && sp_dtype_in(number->type.dtype, SP_REALS);
    return is_real ? (affine){sp_tensor_real(number, 0)} : neither;
  }
  if (depth == DEEPEST_FORMULA || !sp_vertex_among(v, "Add AddV2 Sub Mul RealDiv")) return neither;
  affine x = evaluate(sp_input_of(v, 0), depth + 1);
  if (isnan(x.offset)) return neither;
  affine y = evaluate(sp_input_of(v, 1), depth + 1);
  if (x.slope && y.slope) return neither;
  if (sp_vertex_is(v, "Sub")) return (affine){x.offset - y.offset, x.slope - y.slope};
  if (sp_vertex_is(v, "Mul"))
    return (affine){x.offset * y.offset, x.slope * y.offset + y.slope * x.offset};
  if (sp_vertex_is(v, "RealDiv"))
    return y.slope || !y.offset ? neither : (affine){x.offset / y.offset, x.slope / y.offset};
  return (affine){x.offset + y.offset, x.slope + y.slope};
}

static double number_of(sp_outlet value) {
  affine x = evaluate(value, 0);
  return x.slope ? NAN : x.offset;
}

// The probability that an element of the mask is one, or NaN if it is no mask.
static double share_kept(sp_outlet mask) {
  const sp_vertex *v = uncast(mask);
  if (!sp_vertex_among(v, "Floor GreaterEqual Greater Less LessEqual")) return NAN;
  affine draw = evaluate(sp_input_of(v, 0), 0);
  if (draw.slope != 1) return NAN;
  if (sp_vertex_is(v, "Floor")) return draw.offset <= 1 ? draw.offset : NAN;
  double below = number_of(sp_input_of(v, 1)) - draw.offset;
  return sp_vertex_among(v, "Less LessEqual") ? below : 1 - below;
}

// Whether `scaled` is *plain times a constant, which is then *factor.
static bool is_scaled(sp_outlet scaled, sp_outlet *plain, double *factor) {
  const sp_vertex *v = sp_outlet_source(scaled).vertex;
  bool divides = sp_vertex_among(v, "RealDiv Div");
  if (!divides && !sp_vertex_is(v, "Mul")) return false;
  for (int side = 1; side >= divides; side--) {
    double number = number_of(sp_input_of(v, side));
    if (!(number > 0)) continue;
    *plain = sp_input_of(v, !side);
    *factor = divides ? 1 / number : number;
    return true;
  }
  return false;
}

// The two constants were each rounded to the tensor's type.
static bool cancel_out(sp_outlet x, double factor, double kept) {
  double tolerance = sp_dtype_size((sp_dtype)sp_outlet_type(x)) == 2 ? 0x1p-6 : 1e-5;
  return kept > 0 && kept <= 1 && fabs(factor * kept - 1) * kept < tolerance;
}

static bool makes_up_for(sp_outlet scaled, double kept, sp_outlet *plain) {
  double factor;
  return !isnan(kept) && is_scaled(scaled, plain, &factor) && cancel_out(scaled, factor, kept);
}

// x / keep * mask, or x * (mask / keep).
static bool is_masked_product(const sp_vertex *v, sp_outlet *x) {
  for (int side = 0; side < 2 && sp_vertex_is(v, "Mul"); side++) {
    sp_outlet data = sp_input_of(v, side), other = sp_input_of(v, !side), mask;
    if (makes_up_for(data, share_kept(other), x)) return true;
    double factor;
    *x = data;
    if (is_scaled(other, &mask, &factor) && cancel_out(data, factor, share_kept(mask))) return true;
  }
  return false;
}

// x * mask / keep.
static bool is_scaled_product(sp_vertex *v, sp_outlet *x) {
  sp_outlet masked;
  double factor;
  if (!sp_vertex_among(v, "Mul RealDiv Div") || !is_scaled((sp_outlet){v}, &masked, &factor))
    return false;
  for (int side = 0; side < 2 && sp_vertex_is(masked.vertex, "Mul"); side++) {
    *x = sp_input_of(masked.vertex, side);
    if (cancel_out(*x, factor, share_kept(sp_input_of(masked.vertex, !side)))) return true;
  }
  return false;
}

static bool is_zero(sp_outlet value) {
  sp_vertex *v = uncast(value);
  if (sp_vertex_is(v, "Fill")) return number_of(sp_input_of(v, 1)) == 0;
  const sp_tensor *numbers = sp_outlet_constant((sp_outlet){v});
  if (!numbers || !sp_dtype_in(numbers->type.dtype, SP_REALS)) return sp_vertex_is(v, "ZerosLike");
  for (int64_t i = 0; i < sp_type_elements(&numbers->type); i++)
    if (sp_tensor_real(numbers, i)) return false;
  return true;
}

// where(mask, x / keep, 0).
static bool is_selection(const sp_vertex *v, sp_outlet *x) {
  return sp_vertex_among(v, "Select SelectV2") &&
         makes_up_for(sp_input_of(v, 1), share_kept(sp_input_of(v, 0)), x) &&
         is_zero(sp_input_of(v, 2));
}

int sp_remove_dropout(sp_body *body) {
  int removed = 0;
  for (int i = 0; i < body->vertices.count; i++) {
    sp_vertex *v = body->vertices.items[i];
    sp_outlet x;
    if (!is_masked_product(v, &x) && !is_scaled_product(v, &x) && !is_selection(v, &x)) continue;
    sp_vertex_forward(v, &x, 1);
    removed++;
  }
  return removed;
}
