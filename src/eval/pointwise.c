#include "eval/pointwise.h"

#include <string.h>

#include "kernels/elementwise.h"
#include "kernels/loop.h"
#include "kernels/ranges.h"

// Elements in a task, and so the most that one thread takes on alone.
enum { SPAN_GRAIN = 16 << 10 };

typedef struct {
  const sp_instr *instr;
  sp_span_kernel *kernel;
  const void *const *operands;
  char *result;
} spans;

static void run_span(const void *context, int64_t first, int64_t end) {
  const spans *job = context;
  const sp_instr *instr = job->instr;
  const char *in[SP_MAX_POINTWISE_OPERANDS] = {0};
  for (int i = 0; i < instr->operand_count; i++) {
    in[i] = job->operands[i];
    if (first) in[i] += (size_t)first * sp_dtype_size(instr->operands[i]->type.dtype);
  }
  char *out = job->result + (size_t)first * sp_dtype_size(instr->type.dtype);
  job->kernel(end - first, out, in[0], in[1], in[2]);
}

void sp_eval_spans(const sp_instr *instr, const void *const *operands, void *result,
                   sp_pool *pool) {
  sp_dtype last = instr->operands[instr->operand_count - 1]->type.dtype;
  sp_span_kernel *kernel = instr->op == SP_OP_APPLY
                               ? sp_function_kernel(instr->attrs.function, last)
                               : sp_convert_kernel(last, instr->type.dtype);
  sp_parallel_ranges(pool, sp_type_elements(&instr->type), SPAN_GRAIN, run_span,
                     &(spans){instr, kernel, operands, result});
}

sp_status *sp_eval_loop(const sp_instr *instr, const void *const *operands, const sp_view *views,
                        void *result, sp_pool *pool) {
  const sp_type *space = &instr->operands[0]->type;
  size_t axes_size = (size_t)space->rank * sizeof(int64_t);
  int count = instr->operand_count;
  sp_loop_value values[SP_MAX_POINTWISE_OPERANDS + 1];
  sp_loop_output output = {0, instr->attrs.function};
  sp_loop_spec spec = {.rank = space->rank,
                       .reduced_axes = instr->attrs.axes,
                       .value_count = count,
                       .output_count = 1,
                       .values = values,
                       .outputs = &output};
  memcpy(spec.dims, space->dims, axes_size);
  for (int i = 0; i < count; i++) {
    values[i] = (sp_loop_value){SP_LOOP_LOAD, instr->operands[i]->type.dtype};
    memcpy(values[i].strides, views[i].strides, axes_size);
  }
  if (instr->op != SP_OP_REDUCE) {
    sp_loop_value *last = &values[spec.value_count++];
    *last = (sp_loop_value){instr->op == SP_OP_APPLY ? SP_LOOP_APPLY : SP_LOOP_CONVERT,
                            instr->type.dtype, instr->attrs.function};
    for (int i = 0; i < count; i++) last->operands[i] = i;
    output = (sp_loop_output){count, SP_FN_REPLACE};
  }

  _Alignas(16) char memory[4096];
  sp_arena arena = {0};
  sp_arena_lend(&arena, memory, sizeof memory);
  const sp_loop *loop;
  sp_status *status = sp_loop_plan(&spec, &arena, &loop);
  if (!status) status = sp_loop_run(loop, operands, &result, pool);
  sp_arena_free(&arena);
  return status;
}
