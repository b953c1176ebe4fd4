// Chooses the form in which a matrix product reads its operands.
#include "kernels/matmul.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/product/matrices.h"
#include "kernels/product/plan.h"
#include "kernels/product/recode.h"
#include "kernels/product/tiny.h"

typedef struct {
  const sp_block_kernels *kernels;
  sp_matmul product; // Of the recoded operands.
  sp_recoded_call call;
} plan;

// Describes the distinct elements of `x` in the order in which they lie, and rewrites its strides
// for a recoded copy in that order.
static sp_operand densify(sp_matrices *x, sp_coding coding, int64_t batch, int64_t rows,
                          int64_t columns, bool sums_rows) {
  bool by_column = llabs(x->row_stride) < llabs(x->column_stride);
  int64_t *strides[3] = {&x->batch_stride, by_column ? &x->column_stride : &x->row_stride,
                         by_column ? &x->row_stride : &x->column_stride};
  sp_operand operand = {x->data,
                        {batch, by_column ? columns : rows, by_column ? rows : columns},
                        .summed_axis = sums_rows == by_column ? 2 : 1};
  int64_t dense = 1;
  for (int axis = 2; axis >= 0; axis--) {
    operand.strides[axis] = *strides[axis];
    if (*strides[axis] == 0 && axis != operand.summed_axis) operand.dims[axis] = 1;
    else *strides[axis] = dense;
    dense *= sp_recoded_size(&operand, coding, axis);
  }
  return operand;
}

static void make_plan(const sp_matmul *given, plan *out) {
  sp_coding coding = sp_choose_coding(given->dtype, given->options.rounds, true);
  *out = (plan){sp_kernels_for_coding(given->dtype, coding),
                *given,
                {given->dtype, coding, {given->a.data}, {given->b.data}, .context = out}};
  if (coding == SP_AS_GIVEN) return;
  sp_matmul *p = &out->product;
  out->call.a = densify(&p->a, coding, p->batch, p->m, p->k, false);
  out->call.b = densify(&p->b, coding, p->batch, p->k, p->n, true);
  out->call.b.is_float32 = p->options.b_is_float32;
  p->k = sp_recoded_size(&out->call.a, coding, out->call.a.summed_axis);
}

static sp_status *multiply(const void *context, const void *a, const void *b, void *c,
                           sp_pool *pool) {
  const plan *plan = context;
  sp_matmul product = plan->product;
  product.a.data = a;
  product.b.data = b;
  product.c = c;
  return sp_multiply_matrices(plan->kernels, &product, pool);
}

sp_status *sp_run_matmul(const sp_matmul *product, sp_pool *pool) {
  if (!product->batch || !product->m || !product->n) return NULL;
  int64_t rows = product->batch * product->m;
  if (!product->k) {
    memset(product->c, 0, (size_t)(rows * product->n) * sp_dtype_size(product->dtype));
    sp_finish_in_place(product->options.epilogue, rows, product->n, product->c, pool);
    return NULL;
  }
  if (sp_multiply_if_tiny(product)) return NULL;
  plan plan;
  make_plan(product, &plan);
  if (product->options.prepared) plan.call.b = (sp_operand){0};
  plan.call.result = product->c;
  plan.call.count = rows * product->n;
  plan.call.kernel = multiply;
  return sp_run_recoded(&plan.call, pool);
}

int64_t sp_matmul_prepared_bytes(const sp_matmul *product) {
  if (!product->batch || !product->m || !product->n || !product->k) return 0;
  if (product->batch > 1 && product->b.batch_stride) return 0;
  plan plan;
  make_plan(product, &plan);
  if (!sp_packs_matrix(plan.kernels, &plan.product)) return 0;
  return sp_whole_packed_bytes(plan.kernels, plan.product.k, plan.product.n);
}

static sp_status *pack(const void *context, const void *a, const void *b, void *prepared,
                       sp_pool *pool) {
  (void)a;
  const plan *plan = context;
  const sp_matmul *p = &plan->product;
  sp_pack_whole(plan->kernels,
                (sp_packing){b, p->k, p->n, p->b.row_stride, p->b.column_stride, prepared}, pool);
  return NULL;
}

sp_status *sp_prepare_matmul(const sp_matmul *product, void *prepared, sp_pool *pool) {
  plan plan;
  make_plan(product, &plan);
  plan.call.a = (sp_operand){0};
  plan.call.result = prepared;
  plan.call.kernel = pack;
  return sp_run_recoded(&plan.call, pool);
}
