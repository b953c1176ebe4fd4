// From an instruction to the kernel that computes it.
#include "eval/eval.h"

#include <assert.h>

#include "eval/movement.h"
#include "eval/pointwise.h"
#include "eval/products.h"
#include "kernels/indexing.h"
#include "kernels/lines.h"
#include "kernels/philox.h"
#include "kernels/pooling.h"

static const sp_type *operand(const sp_instr *instr, int index) {
  return &instr->operands[index]->type;
}

// The points of a gather or a scatter, in one batch.
static sp_points points_of(const sp_instr *instr, const void *indices) {
  const sp_type *type = operand(instr, 1);
  return (sp_points){.dtype = type->dtype,
                     .indices = indices,
                     .count = sp_type_span(type, instr->attrs.batch_rank, type->rank - 1),
                     .depth = (int)type->dims[type->rank - 1],
                     .dims = operand(instr, 0)->dims + instr->attrs.axis};
}

static void gather(const sp_instr *instr, const void *const *in, void *out, sp_pool *pool) {
  const sp_type *x = operand(instr, 0);
  sp_points points = points_of(instr, in[1]);
  int axis = instr->attrs.axis, batch_rank = instr->attrs.batch_rank;
  int64_t row = sp_type_span(x, axis + points.depth, x->rank);
  sp_run_gather(&(sp_gathering){.batch = sp_type_span(x, 0, batch_rank),
                                .outer = sp_type_span(x, batch_rank, axis),
                                .row_bytes = row * (int64_t)sp_dtype_size(x->dtype),
                                .points = points,
                                .x = in[0],
                                .out = out},
                pool);
}

static void scatter(const sp_instr *instr, const void *const *in, void *out, sp_pool *pool) {
  const sp_type *x = &instr->type;
  sp_points points = points_of(instr, in[1]);
  sp_copy_dense(x, out, in[0], pool);
  sp_run_scatter(&(sp_scattering){.dtype = x->dtype,
                                  .combine = instr->attrs.function,
                                  .row = sp_type_span(x, points.depth, x->rank),
                                  .points = points,
                                  .updates = in[2],
                                  .x = out},
                 pool);
}

static sp_status *along_axis(const sp_instr *instr, const void *const *in, void *out,
                             sp_pool *pool) {
  const sp_attributes *attrs = &instr->attrs;
  const sp_type *x = instr->op == SP_OP_IOTA ? &instr->type : operand(instr, 0);
  sp_lines lines = sp_lines_along(x, instr->op == SP_OP_ARGSORT ? x->rank - 1 : attrs->axis);
  switch (instr->op) {
  case SP_OP_ARGSORT: return sp_run_argsort(&lines, attrs->backwards, in[0], out, pool);
  case SP_OP_IOTA: sp_run_iota(&lines, out, pool); break;
  case SP_OP_SCAN: sp_run_scan(&lines, attrs->function, attrs->backwards, in[0], out, pool); break;
  default:
    sp_run_argreduce(&lines, attrs->function == SP_FN_MIN, in[0], instr->type.dtype, out, pool);
  }
  return NULL;
}

static void philox(const sp_instr *instr, const void *const *in, void *out, sp_pool *pool) {
  const uint64_t *key = in[0], *counter = in[1];
  sp_run_philox(&(sp_philox_stream){*key, counter[0], counter[1], out}, instr->type.dims[0], pool);
}

static sp_status *dot(const sp_instr *instr, const void *const *in, void *out, sp_pool *pool) {
  sp_matmul product = sp_matmul_of(instr);
  product.a.data = in[0];
  product.b.data = in[1];
  product.c = out;
  return sp_run_matmul(&product, pool);
}

static sp_status *convolve(const sp_instr *instr, const void *const *in, void *out, sp_pool *pool) {
  sp_convolution conv = sp_convolution_of(instr);
  conv.a = in[0];
  conv.b = in[1];
  conv.result = out;
  return sp_run_conv(&conv, pool);
}

static sp_status *pool_windows(const sp_instr *instr, const void *const *in, void *out,
                               sp_pool *pool) {
  sp_sliding shape = sp_sliding_of(instr);
  sp_function combine = instr->attrs.function;
  if (instr->op == SP_OP_POOL) return sp_run_pooling(&shape, combine, in[0], out, pool);
  return sp_run_pooling_grad(&shape, combine, combine == SP_FN_MAX ? in[1] : NULL, in[0], out,
                             pool);
}

sp_status *sp_eval_into(const sp_instr *instr, const void *const *operands, void *result,
                        sp_pool *pool) {
  if (!sp_type_elements(&instr->type)) return NULL;
  switch (instr->op) {
  case SP_OP_APPLY:
  case SP_OP_CONVERT: sp_eval_spans(instr, operands, result, pool); break;
  case SP_OP_BITCAST:
  case SP_OP_SHARD:
  case SP_OP_RESHAPE: sp_copy_dense(operand(instr, 0), result, operands[0], pool); break;
  case SP_OP_BROADCAST:
  case SP_OP_TRANSPOSE:
  case SP_OP_SLICE:
  case SP_OP_REVERSE:
  case SP_OP_DYNAMIC_SLICE: {
    sp_view view = sp_view_of_result(instr, operands);
    sp_copy_view(&instr->type, result, operands[0], &view, pool);
    break;
  }
  case SP_OP_CONCAT: sp_eval_concat(instr, operands, result, pool); break;
  case SP_OP_PAD: sp_eval_pad(instr, operands, result, pool); break;
  case SP_OP_DYNAMIC_UPDATE_SLICE: sp_eval_update_slice(instr, operands, result, pool); break;
  case SP_OP_GATHER: gather(instr, operands, result, pool); break;
  case SP_OP_SCATTER: scatter(instr, operands, result, pool); break;
  case SP_OP_PHILOX: philox(instr, operands, result, pool); break;
  case SP_OP_REDUCE: {
    sp_view view = sp_dense_view(operand(instr, 0));
    return sp_eval_loop(instr, operands, &view, result, pool);
  }
  case SP_OP_IOTA:
  case SP_OP_ARGREDUCE:
  case SP_OP_SCAN:
  case SP_OP_ARGSORT: return along_axis(instr, operands, result, pool);
  case SP_OP_DOT: return dot(instr, operands, result, pool);
  case SP_OP_CONV:
  case SP_OP_CONV_INPUT_GRAD:
  case SP_OP_CONV_FILTER_GRAD: return convolve(instr, operands, result, pool);
  case SP_OP_POOL:
  case SP_OP_POOL_GRAD: return pool_windows(instr, operands, result, pool);
  default: assert(!"the instruction is a constant or is not pure");
  }
  return NULL;
}
