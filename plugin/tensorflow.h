// The part of TensorFlow's C API that the plugin uses. It is declared here and looked up at run
// time, so that building needs no TensorFlow and one binary serves all its versions.
//
// Throughout the plugin, a function that can fail returns false or NULL and sets a TF_Status.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

typedef struct TF_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_AsyncOpKernelDoneCallback TF_AsyncOpKernelDoneCallback;
typedef struct TFE_Context TFE_Context;
typedef struct TFE_Executor TFE_Executor;
typedef struct TFE_Op TFE_Op;
typedef struct TFE_TensorHandle TFE_TensorHandle;

typedef struct TF_TString {
  uint64_t opaque[3];
} TF_TString;

// Its functions' parameters are in step_watch.c.
struct tf_send;
struct tf_receive;
typedef struct TF_RendezvousThunk {
  void *self;
  void (*send)(void *self, struct tf_send *parameters);
  void (*receive)(void *self, struct tf_receive *parameters);
  void (*abort)(void *self, const TF_Status *status);
} TF_RendezvousThunk;

typedef void tf_deallocator(void *data, size_t size, void *context);
typedef void tf_shape_function(TF_ShapeInferenceContext *context, TF_Status *status);
typedef void *tf_kernel_maker(TF_OpKernelConstruction *construction);
typedef void tf_kernel(void *kernel, TF_OpKernelContext *context);
typedef void tf_async_kernel(void *kernel, TF_OpKernelContext *context,
                             TF_AsyncOpKernelDoneCallback *done);
typedef void tf_kernel_deleter(void *kernel);

// Rows are (result, name without "TF_", parameters). Codes and dtypes have softpod's numbers.
// clang-format off
#define TF_FUNCTIONS(X) \
  X(TF_Status *, NewStatus, (void)) \
  X(void, DeleteStatus, (TF_Status *)) \
  X(void, SetStatus, (TF_Status *, sp_code, const char *)) \
  X(void, SetStatusFromIOError, (TF_Status *, int, const char *)) \
  X(sp_code, GetCode, (const TF_Status *)) \
  X(const char *, Message, (const TF_Status *)) \
  \
  X(TF_Tensor *, NewTensor, (sp_dtype, const int64_t *, int, void *, size_t, tf_deallocator *, \
                             void *)) \
  X(void, DeleteTensor, (TF_Tensor *)) \
  X(sp_dtype, TensorType, (const TF_Tensor *)) \
  X(int, NumDims, (const TF_Tensor *)) \
  X(int64_t, Dim, (const TF_Tensor *, int)) \
  X(int64_t, TensorElementCount, (const TF_Tensor *)) \
  X(size_t, TensorByteSize, (const TF_Tensor *)) \
  X(void *, TensorData, (const TF_Tensor *)) \
  X(TF_Tensor *, TensorMaybeMove, (TF_Tensor *)) \
  X(void, TensorBitcastFrom, (const TF_Tensor *, sp_dtype, TF_Tensor *, const int64_t *, int, \
                              TF_Status *)) \
  X(void, StringInit, (TF_TString *)) \
  X(void, StringCopy, (TF_TString *, const char *, size_t)) \
  X(void, StringDealloc, (TF_TString *)) \
  X(const char *, StringGetDataPointer, (const TF_TString *)) \
  X(size_t, StringGetSize, (const TF_TString *)) \
  \
  X(TF_OpDefinitionBuilder *, NewOpDefinitionBuilder, (const char *)) \
  X(void, OpDefinitionBuilderAddInput, (TF_OpDefinitionBuilder *, const char *)) \
  X(void, OpDefinitionBuilderAddOutput, (TF_OpDefinitionBuilder *, const char *)) \
  X(void, OpDefinitionBuilderAddAttr, (TF_OpDefinitionBuilder *, const char *)) \
  X(void, OpDefinitionBuilderSetIsStateful, (TF_OpDefinitionBuilder *, bool)) \
  X(void, OpDefinitionBuilderSetShapeInferenceFunction, (TF_OpDefinitionBuilder *, \
                                                         tf_shape_function *)) \
  X(void, RegisterOpDefinition, (TF_OpDefinitionBuilder *, TF_Status *)) \
  X(void, ShapeInferenceContextSetUnknownShape, (TF_ShapeInferenceContext *, TF_Status *)) \
  X(TF_KernelBuilder *, NewKernelBuilder, (const char *, const char *, tf_kernel_maker *, \
                                           tf_kernel *, tf_kernel_deleter *)) \
  X(TF_KernelBuilder *, NewAsyncKernelBuilder, (const char *, const char *, tf_kernel_maker *, \
                                                tf_async_kernel *, tf_kernel_deleter *)) \
  X(void, RegisterKernelBuilder, (const char *, TF_KernelBuilder *, TF_Status *)) \
  \
  X(void, OpKernelConstruction_GetAttrSize, (TF_OpKernelConstruction *, const char *, int32_t *, \
                                             int32_t *, TF_Status *)) \
  X(void, OpKernelConstruction_GetAttrString, (TF_OpKernelConstruction *, const char *, char *, \
                                               size_t, TF_Status *)) \
  X(void, OpKernelConstruction_GetAttrStringList, (TF_OpKernelConstruction *, const char *, \
                                                   char **, size_t *, int, void *, size_t, \
                                                   TF_Status *)) \
  X(void, OpKernelConstruction_GetAttrInt32List, (TF_OpKernelConstruction *, const char *, \
                                                  int32_t *, int, TF_Status *)) \
  X(void, OpKernelConstruction_GetAttrTypeList, (TF_OpKernelConstruction *, const char *, \
                                                 int32_t *, int, TF_Status *)) \
  X(void, OpKernelConstruction_Failure, (TF_OpKernelConstruction *, TF_Status *)) \
  \
  X(void, GetInput, (TF_OpKernelContext *, int, TF_Tensor **, TF_Status *)) \
  X(sp_dtype, ExpectedOutputDataType, (TF_OpKernelContext *, int)) \
  X(void, SetOutput, (TF_OpKernelContext *, int, const TF_Tensor *, TF_Status *)) \
  X(TF_RendezvousThunk, GetRendezvous, (TF_OpKernelContext *)) \
  X(void, OpKernelContext_Failure, (TF_OpKernelContext *, TF_Status *)) \
  X(void, RunAsyncOpKernelDoneCallback, (TF_AsyncOpKernelDoneCallback *))

// The same for the eager API, without "TFE_".
#define TFE_FUNCTIONS(X) \
  X(TFE_TensorHandle *, NewTensorHandle, (const TF_Tensor *, TF_Status *)) \
  X(TF_Tensor *, TensorHandleResolve, (TFE_TensorHandle *, TF_Status *)) \
  X(void, DeleteTensorHandle, (TFE_TensorHandle *)) \
  X(TFE_Executor *, NewExecutor, (bool, bool, int)) \
  X(void, ContextSetExecutorForThread, (TFE_Context *, TFE_Executor *)) \
  X(void, DeleteExecutor, (TFE_Executor *)) \
  X(TFE_Op *, NewOp, (TFE_Context *, const char *, TF_Status *)) \
  X(void, OpSetDevice, (TFE_Op *, const char *, TF_Status *)) \
  X(void, OpSetAttrValueProto, (TFE_Op *, const char *, const void *, size_t, TF_Status *)) \
  X(void, OpAddInput, (TFE_Op *, TFE_TensorHandle *, TF_Status *)) \
  X(void, Execute, (TFE_Op *, TFE_TensorHandle **, int *, TF_Status *)) \
  X(void, DeleteOp, (TFE_Op *))
// clang-format on

// tf.NewStatus is TF_NewStatus, tfe.NewOp is TFE_NewOp, and so on.
#define X(result, name, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
extern struct tf_functions { TF_FUNCTIONS(X) } tf;
extern struct tfe_functions { TFE_FUNCTIONS(X) } tfe;
#undef X

// A symbol of the TensorFlow that the process has loaded, or NULL.
void *tf_symbol(const char *name);
// Fills `tf` and `tfe`. Returns NULL, or the name of a function that it cannot find.
const char *tf_find_functions(void);

// A vector of no elements, which the caller deletes.
TF_Tensor *tf_empty_tensor(sp_dtype dtype);

static inline bool tf_ok(const TF_Status *status) { return tf.GetCode(status) == SP_OK; }

// These two return false.
__attribute__((format(printf, 3, 4))) bool tf_fail(TF_Status *status, sp_code code,
                                                   const char *format, ...);
static inline bool tf_out_of_memory(TF_Status *status) {
  tf.SetStatus(status, SP_RESOURCE_EXHAUSTED, "out of memory");
  return false;
}

// True if `outcome` is a success. Otherwise it moves its code and text to `status`, and frees it.
static inline bool tf_check(sp_status *outcome, TF_Status *status) {
  if (!outcome) return true;
  tf.SetStatus(status, sp_status_code(outcome), sp_status_message(outcome));
  sp_status_free(outcome);
  return false;
}
