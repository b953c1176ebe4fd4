#include "runtime/absent.h"

#include <stdlib.h>

#include "engine/accelerator.h"
#include "runtime/variable.h"

static bool must_be_fetched(const sp_tensor *tensor) {
  return sp_tensor_is_absent(tensor) && !sp_dtype_in(tensor->type.dtype, SP_OBJECTS);
}

sp_status *sp_fetch_all(const sp_context *context, sp_tensor **tensors, int count) {
  const sp_runtime *runtime = context->runtime;
  if (runtime->accelerator)
    SP_TRY(runtime->accelerator->download(runtime->engine, tensors, count, context->cancel));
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
  sp_status *status = sp_fetch_all(call->context, inputs, count);
  if (!status) status = run(&inner);
  sp_tensor_release_all(inputs, count);
  free(inputs);
  return status;
}

static sp_status *fetch_variable(const sp_context *context, sp_variable *variable) {
  sp_tensor *value = sp_variable_read(variable), *present = sp_tensor_retain(value);
  sp_status *status = value ? sp_fetch_all(context, &present, 1) : NULL;
  if (present != value) sp_variable_share(variable, value, present);
  sp_tensor_release(present);
  sp_tensor_release(value);
  return status;
}

sp_status *sp_fetch_variables(const sp_host_call *call) {
  for (int i = 0; i < call->node->inputs.count; i++)
    if (sp_variable_in(call->inputs[i]))
      SP_TRY(fetch_variable(call->context, sp_variable_in(call->inputs[i])));
  return NULL;
}

sp_status *sp_finish_launches(const sp_context *context) {
  const sp_runtime *runtime = context->runtime;
  return runtime->accelerator ? runtime->accelerator->finish(runtime->engine, context->cancel)
                              : NULL;
}
