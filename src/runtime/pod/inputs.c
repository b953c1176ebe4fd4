#include "runtime/pod/inputs.h"

#include <stdlib.h>

static bool must_be_fetched(const sp_tensor *tensor) {
  return sp_tensor_is_absent(tensor) && !sp_dtype_in(tensor->type.dtype, SP_OBJECTS);
}

sp_status *sp_fetch_all(sp_tensor **tensors, int count) {
  for (int i = 0; i < count; i++) {
    if (!must_be_fetched(tensors[i])) continue;
    sp_tensor *present;
    SP_TRY(sp_tensor_fetch(tensors[i], &present));
    sp_tensor_release(tensors[i]);
    tensors[i] = present;
  }
  return NULL;
}

sp_status *sp_run_on_present_inputs(sp_host_call *call, sp_node_runner *run) {
  int count = call->node->inputs.count, first = 0;
  if (call->node->op->flags & SP_OP_FORWARDS) return run(call);
  while (first < count && !must_be_fetched(call->inputs[first])) first++;
  if (first == count) return run(call);

  sp_tensor **inputs = malloc((size_t)count * sizeof(sp_tensor *));
  if (!inputs) return sp_out_of_memory();
  for (int i = 0; i < count; i++) inputs[i] = sp_tensor_retain(call->inputs[i]);
  sp_host_call inner = *call;
  inner.inputs = inputs;
  sp_status *status = sp_fetch_all(inputs, count);
  if (!status) status = run(&inner);
  sp_tensor_release_all(inputs, count);
  free(inputs);
  return status;
}
