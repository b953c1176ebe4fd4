#include "cpu/product.h"

#include "base/numbers.h"

// Calls with less work than this, in all, stay on one thread.
enum { LEAST_PARALLEL_FLOPS = 1 << 20, CALLS_PER_THREAD = 4 };

typedef struct {
  const sp_product_step *step;
  const char *a, *b;
  char *result;
  const sp_epilogue *epilogue;
  const void *prepared;
  sp_pool *pool; // For each call.
} product_run;

static sp_status *call_kernel(void *context, int64_t index) {
  const product_run *run = context;
  const sp_product_step *step = run->step;
  sp_product_axis at = {0};
  for (int i = step->outer_rank - 1; i >= 0; index /= step->outer[i--].count) {
    const sp_product_axis *axis = &step->outer[i];
    at.a += index % axis->count * axis->a;
    at.b += index % axis->count * axis->b;
    at.c += index % axis->count * axis->c;
  }
  const void *a = run->a + at.a * step->element_size, *b = run->b + at.b * step->b_element_size;
  void *c = run->result + at.c * step->element_size;
  sp_epilogue shifted;
  const sp_epilogue *epilogue = sp_epilogue_at(run->epilogue, at.c, 0, &shifted);
  if (step->is_dot) {
    sp_matmul matmul = step->matmul;
    matmul.a.data = a;
    matmul.b.data = b;
    matmul.c = c;
    matmul.options.epilogue = epilogue;
    matmul.options.prepared = run->prepared;
    return sp_run_matmul(&matmul, run->pool);
  }
  sp_convolution conv = step->conv;
  conv.a = a;
  conv.b = b;
  conv.result = c;
  conv.options.epilogue = epilogue;
  conv.options.prepared = run->prepared;
  return sp_run_conv(&conv, run->pool);
}

static sp_status *prepare(const void *context, void *memory) {
  const product_run *run = context;
  if (run->step->is_dot) {
    sp_matmul matmul = run->step->matmul;
    matmul.b.data = run->b;
    return sp_prepare_matmul(&matmul, memory, run->pool);
  }
  sp_convolution conv = run->step->conv;
  conv.b = run->b;
  return sp_prepare_conv(&conv, memory, run->pool);
}

static sp_epilogue bind_epilogue(const sp_epilogue_inputs *where, const void *const *inputs,
                                 float *negated_scale) {
  sp_epilogue epilogue = where->constants;
  if (where->scale) epilogue.scale = inputs[where->scale];
  if (where->bias) epilogue.bias = inputs[where->bias];
  if (where->addend) epilogue.addend = inputs[where->addend];
  if (where->gate) epilogue.gate = inputs[where->gate];
  if (where->negates) {
    *negated_scale = epilogue.scale ? -*epilogue.scale : -1;
    epilogue.scale = negated_scale;
    epilogue.one_scale = true;
  }
  return epilogue;
}

sp_status *sp_run_product(const sp_product_step *step, const void *const *inputs, void *result,
                          sp_tensor *weights, sp_pool *pool) {
  float negated_scale;
  sp_epilogue epilogue = bind_epilogue(&step->inputs, inputs, &negated_scale);
  product_run run = {step, inputs[0], inputs[1], result, .pool = pool};
  if (step->has_epilogue) run.epilogue = &epilogue;
  if (weights) run.prepared = sp_tensor_form(weights, &step->prepared, prepare, &run);
  if (step->calls == 1) return call_kernel(&run, 0);
  if (step->calls >= (int64_t)CALLS_PER_THREAD * sp_pool_threads(pool)) run.pool = NULL;
  return sp_parallel_try(step->flops < LEAST_PARALLEL_FLOPS ? NULL : pool, step->calls, call_kernel,
                         &run);
}
