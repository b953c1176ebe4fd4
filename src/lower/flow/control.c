#include "lower/flow/control.h"

#include "lower/lower.h"

void sp_lower_identity(sp_builder *b, sp_call *call) {
  if (!sp_require(b, sp_input_count(call) >= call->node->output_count, "it has no input")) return;
  for (int i = 0; i < call->node->output_count; i++) call->outputs[i] = call->inputs[i];
}

void sp_lower_const(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_constant(b, sp_attr_tensor(call->node, "value")));
}

const sp_node *sp_source_of(const sp_node *node) {
  while (sp_node_is(node, "Identity")) node = node->inputs.items[0].node;
  return node;
}

void sp_inline_call(sp_call *call, const sp_graph *function, int first, sp_item *results) {
  sp_lower_function(call, function, call->inputs + first, sp_input_count(call) - first, results,
                    call->node->output_count);
}

void sp_lower_call(sp_builder *b, sp_call *call) {
  (void)b;
  sp_inline_call(call, sp_attr_func(call->node, "f"), 0, call->outputs);
}

sp_value sp_truth_of(sp_builder *b, sp_value x) {
  if (x->type.rank) return sp_scalar(b, SP_BOOL, sp_type_elements(&x->type) > 0);
  if (x->type.dtype != SP_STRING) return sp_convert(b, x, SP_BOOL);
  return sp_not_equal(b, x, sp_constant_from(b, &x->type, &(sp_bytes){"", 0}));
}
