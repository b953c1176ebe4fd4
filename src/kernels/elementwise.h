// Scalar functions, conversions and reductions over spans of consecutive elements.
#pragma once

#include "tensor/arithmetic.h"

// out[i] = f(a[i], b[i], c[i]); unused operands are ignored. `out` may be the same span as an
// operand of its type, but may not otherwise overlap one. An element's result does not depend on
// its position or on `count`.
typedef void sp_span_kernel(int64_t count, void *out, const void *a, const void *b, const void *c);

// `operand` is the type of the last operand. Never NULL where sp_function_result allows the pair,
// SP_FN_REPLACE included.
sp_span_kernel *sp_function_kernel(sp_function function, sp_dtype operand);
// Between any two plain types, as sp_convert in ir/builder.h defines it.
sp_span_kernel *sp_convert_kernel(sp_dtype from, sp_dtype to);
