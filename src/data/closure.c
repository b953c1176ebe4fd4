#include "data/closure.h"

#include <stdlib.h>

enum { FEW_ARGUMENTS = 16 };

sp_status *sp_closure_bind(sp_dataset *dataset, const sp_host_call *call, const char *function,
                           const char *captured, sp_closure *out) {
  sp_range inputs = sp_input_range(call->node, captured);
  *out = (sp_closure){sp_attr_func(call->node, function), .captured_count = inputs.count};
  return sp_dataset_hold_inputs(dataset, call, inputs, &out->captured);
}

sp_status *sp_check_results(const sp_graph *function, const sp_dtype *types, int count) {
  if (function->results.count != count)
    return sp_error(SP_INVALID_ARGUMENT, "function '%s' has %d results, but should have %d",
                    function->name, function->results.count, count);
  for (int i = 0; i < count; i++) {
    sp_dtype got = sp_port_type(function->results.items[i]);
    if (got != types[i])
      return sp_error(SP_INVALID_ARGUMENT, "result %d of function '%s' is %s, but should be %s", i,
                      function->name, sp_dtype_name(got), sp_dtype_name(types[i]));
  }
  return NULL;
}

sp_status *sp_closure_run(const sp_closure *closure, const sp_context *context,
                          sp_tensor *const *arguments, int count, sp_tensor **results) {
  // Python captures a tensor that the function does not take, in order to keep it alive.
  int total = count + closure->captured_count, taken = closure->graph->parameters.count;
  if (taken >= count && taken < total) total = taken;

  sp_tensor *few[FEW_ARGUMENTS] = {0};
  sp_tensor **all = total <= FEW_ARGUMENTS ? few : calloc((size_t)total, sizeof(sp_tensor *));
  if (!all) return sp_out_of_memory();
  for (int i = 0; i < total; i++) all[i] = i < count ? arguments[i] : closure->captured[i - count];
  sp_status *status = sp_run_graph(context, closure->graph, all, total, results);
  if (all != few) free(all);
  return status;
}
