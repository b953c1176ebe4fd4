// SoftpodAssign: points each variable at its new value.
#include <string.h>

#include "kernels.h"

static void copy_strings(const TF_TString *from, TF_TString *to, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    tf.StringCopy(&to[i], tf.StringGetDataPointer(&from[i]), tf.StringGetSize(&from[i]));
}

static void refuse_copy(TF_OpKernelContext *context) {
  TF_Status *status = tf.NewStatus();
  tf_fail(status, SP_UNIMPLEMENTED,
          "softpod cannot assign a variant to a variable that TensorFlow has accessed sparsely");
  tf.OpKernelContext_Failure(context, status);
  tf.DeleteStatus(status);
}

// Once TensorFlow has gathered from a variable or scattered into it, the variable never shares its
// buffer again. This takes over both tensors.
static void copy(TF_OpKernelContext *context, TF_Tensor *from, TF_Tensor *to) {
  sp_dtype dtype = tf.TensorType(from);
  int64_t count = tf.TensorElementCount(from);
  if (dtype == SP_VARIANT || dtype == SP_RESOURCE) refuse_copy(context);
  else if (dtype == SP_STRING) copy_strings(tf.TensorData(from), tf.TensorData(to), count);
  else if (count) memcpy(tf.TensorData(to), tf.TensorData(from), tf.TensorByteSize(to));
  tf.DeleteTensor(from);
  tf.DeleteTensor(to);
}

void *check_assign(TF_OpKernelConstruction *node) {
  TF_Status *status = tf.NewStatus();
  int32_t handles = 0, values = 0, unused;
  tf.OpKernelConstruction_GetAttrInt32(node, "N", &handles, status);
  if (tf_ok(status)) tf.OpKernelConstruction_GetAttrSize(node, "T", &values, &unused, status);
  if (tf_ok(status) && handles != values)
    tf_fail(status, SP_INVALID_ARGUMENT, "there are %d handles, but %d values", handles, values);
  if (!tf_ok(status)) tf.OpKernelConstruction_Failure(node, status);
  tf.DeleteStatus(status);
  return NULL;
}

// TF_AssignVariable reports its own failures to the context.
void compute_assign(void *kernel, TF_OpKernelContext *context) {
  (void)kernel;
  TF_Status *status = tf.NewStatus();
  int count = tf.NumInputs(context) / 2;
  for (int i = 0; i < count; i++) tf.AssignVariable(context, i, count + i, false, copy, status);
  tf.DeleteStatus(status);
}
