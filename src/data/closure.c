#include "data/closure.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_ARGUMENTS = 16, MOST_NODES = 1 << 16 };

// Functions share functions, so a search could take exponential time; it gives up instead.
static bool is_order_free(const sp_graph *function, bool may_read, int *budget) {
  for (int id = 0; id < function->nodes.count; id++) {
    const sp_node *node = function->nodes.items[id];
    bool has_functions = false;
    for (int i = 0; i < node->attrs.count; i++) {
      const sp_attr *attr = &node->attrs.items[i];
      for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++) {
        has_functions = true;
        if (attr->funcs[j] && !is_order_free(attr->funcs[j], may_read, budget)) return false;
      }
    }
    bool only_reads = (may_read && node->op && (node->op->flags & SP_OP_READS_ONLY)) ||
                      sp_node_is(node, "Assert");
    bool makes_dataset = strstr(node->op_name, "Dataset") && !strstr(node->op_name, "Shuffle");
    if (--*budget < 0 || (node->stateful && !has_functions && !only_reads && !makes_dataset))
      return false;
  }
  return true;
}

bool sp_is_order_free(const sp_graph *function) {
  return is_order_free(function, true, &(int){MOST_NODES});
}

sp_status *sp_closure_bind(sp_dataset *dataset, const sp_host_call *call, const char *function,
                           const char *captured, sp_closure *out) {
  sp_range inputs = sp_input_range(call->node, captured);
  *out = (sp_closure){sp_attr_func(call->node, function), .captured_count = inputs.count};
  SP_TRY(sp_dataset_hold_inputs(dataset, call, inputs, &out->captured));
  out->is_pure = is_order_free(out->graph, false, &(int){MOST_NODES});
  for (int i = 0; i < out->graph->parameters.count; i++)
    out->is_pure &= !sp_dtype_in(out->graph->parameters.items[i]->output_types[0], SP_OBJECTS);
  dataset->has_effects |= !out->is_pure;
  return NULL;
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

bool sp_opens_files(const sp_graph *function) {
  for (int id = 0; id < function->nodes.count; id++) {
    const char *op = function->nodes.items[id]->op_name;
    if (strstr(op, "RecordDataset") || strstr(op, "TextLineDataset")) return true;
  }
  return false;
}
