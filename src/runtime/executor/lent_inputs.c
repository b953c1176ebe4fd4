#include "runtime/executor/lent_inputs.h"

#include <stdlib.h>

#include "tensor/lent.h"

// Identities, calls and launches. The nodes that they run are asked in their turn, and a launch
// copies what it pins or returns. Queues forward their inputs too, but to a later step.
static bool only_hands_on(const sp_op *op) {
  return op->run && (op->flags & SP_OP_FORWARDS) && (op->lower || (op->flags & SP_OP_SLOW));
}

// A lowering can store a tensor only behind a handle, but a kernel can do anything.
static bool has_somewhere_to_store(const sp_host_call *call) {
  const sp_node *node = call->node;
  for (int i = 0; i < node->inputs.count; i++)
    if (sp_dtype_in(call->inputs[i]->type.dtype, SP_OBJECTS)) return true;
  for (int i = 0; i < node->output_count; i++)
    if (sp_dtype_in(node->output_types[i], SP_OBJECTS)) return true;
  return node->op->run || node->op->evaluate;
}

bool sp_may_keep_lent_input(const sp_host_call *call) {
  if (only_hands_on(call->node->op)) return false;
  for (int i = 0; i < call->node->inputs.count; i++)
    if (sp_tensor_is_lent(call->inputs[i])) return has_somewhere_to_store(call);
  return false;
}

sp_status *sp_run_on_copies_of_lent_inputs(sp_host_call *call,
                                           sp_status *(*run)(sp_host_call *call)) {
  int count = call->node->inputs.count;
  sp_tensor **inputs = malloc((size_t)count * sizeof(sp_tensor *));
  if (!inputs) return sp_out_of_memory();
  for (int i = 0; i < count; i++) inputs[i] = sp_tensor_retain(call->inputs[i]);
  sp_host_call inner = *call;
  inner.inputs = inputs;
  sp_status *status = sp_tensor_copy_lent(inputs, count);
  if (!status) status = run(&inner);
  sp_tensor_release_all(inputs, count);
  free(inputs);
  return status;
}
