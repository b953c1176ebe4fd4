#include "foreign.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "tensors.h"

// ---- Objects. Each is an eager handle, the C API's only way to share a tensor of any type. ----

static void delete_handle(void *handle) { tfe.DeleteTensorHandle(handle); }

sp_tensor *foreign_from_tensorflow(const TF_Tensor *tensor, TF_Status *status) {
  sp_dtype dtype = tf.TensorType(tensor);
  if (dtype != SP_RESOURCE && dtype != SP_VARIANT) {
    tf_fail(status, SP_UNIMPLEMENTED, "softpod cannot hold a tensor of TensorFlow's dtype %d",
            (int)dtype);
    return NULL;
  }
  TFE_TensorHandle *handle = tfe.NewTensorHandle(tensor, status);
  sp_tensor *wrapped = NULL;
  if (handle && !tf_check(sp_tensor_wrap(dtype, handle, delete_handle, &wrapped), status))
    delete_handle(handle);
  return wrapped;
}

TF_Tensor *foreign_to_tensorflow(const sp_tensor *tensor, TF_Status *status) {
  TFE_TensorHandle *handle = sp_tensor_unwrap(tensor);
  if (handle) return tfe.TensorHandleResolve(handle, status);
  tf_fail(status, SP_UNIMPLEMENTED,
          "TensorFlow cannot take a %s of softpod's, such as a variable or a TensorArray; pass "
          "its value instead",
          sp_dtype_name(sp_tensor_dtype(tensor)));
  return NULL;
}

// ---- Calls ----

static _Atomic(TFE_Context *) eager_context;
static _Thread_local bool is_calling;

void use_eager_context(TFE_Context *context) { eager_context = context; }

bool is_in_foreign_call(void) { return is_calling; }

static bool add_input(TFE_Op *op, sp_tensor *input, TF_Status *status) {
  TF_Tensor *tensor = tensor_to_tensorflow(input, status);
  TFE_TensorHandle *handle = tensor ? tfe.NewTensorHandle(tensor, status) : NULL;
  tf.DeleteTensor(tensor);
  if (!handle) return false;
  tfe.OpAddInput(op, handle, status);
  delete_handle(handle);
  return tf_ok(status);
}

static bool describe(TFE_Op *op, const sp_foreign_call *call, TF_Status *status) {
  tfe.OpSetDevice(op, "/device:CPU:0", status);
  for (size_t i = 1; i + 1 < call->request_count && tf_ok(status); i += 2) {
    sp_bytes name = call->request[i], value = call->request[i + 1];
    tfe.OpSetAttrValueProto(op, name.data, value.data, value.size, status);
  }
  for (size_t i = 0; i < call->input_count && tf_ok(status); i++)
    add_input(op, call->inputs[i], status);
  return tf_ok(status);
}

static void execute(TFE_Op *op, const sp_foreign_call *call, TF_Status *status) {
  int count = (int)call->output_count;
  TFE_TensorHandle **results = (TFE_TensorHandle **)calloc(call->output_count + 1, sizeof *results);
  if (!results) {
    tf_out_of_memory(status);
    return;
  }
  tfe.Execute(op, results, &count, status);
  if (!tf_ok(status)) count = 0;
  for (int i = 0; i < count; i++) {
    TF_Tensor *tensor = tf_ok(status) ? tfe.TensorHandleResolve(results[i], status) : NULL;
    if (tensor) call->outputs[i] = tensor_from_tensorflow(tensor, status);
    delete_handle(results[i]);
  }
  free((void *)results);
}

// The context's own executor may be an asynchronous one, with this very launch at its head.
static void run_at_once(TFE_Context *context, const sp_foreign_call *call, TF_Status *status) {
  TFE_Executor *executor = tfe.NewExecutor(false, false, 0);
  tfe.ContextSetExecutorForThread(context, executor);
  TFE_Op *op = tfe.NewOp(context, call->request[0].data, status);
  if (op && describe(op, call, status)) execute(op, call, status);
  tfe.DeleteOp(op);
  tfe.DeleteExecutor(executor);
}

sp_status *call_tensorflow(void *unused, const sp_foreign_call *call) {
  (void)unused;
  TFE_Context *context = eager_context;
  if (!context || !call->request_count)
    return sp_status_create(SP_FAILED_PRECONDITION, "softpod's drop-in did not make this call");
  TF_Status *status = tf.NewStatus();
  is_calling = true;
  run_at_once(context, call, status);
  is_calling = false;
  sp_status *outcome =
      tf_ok(status) ? NULL : sp_status_create(tf.GetCode(status), tf.Message(status));
  tf.DeleteStatus(status);
  return outcome;
}
