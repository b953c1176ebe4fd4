#include "tensors.h"

#include <stdlib.h>

#include "foreign.h"

enum { ALIGNMENT = 64 };

bool is_numeric(sp_dtype dtype) {
  return sp_dtype_size(dtype) && dtype != SP_STRING && dtype != SP_RESOURCE && dtype != SP_VARIANT;
}

// ---- From TensorFlow ----

static bool read_type(const TF_Tensor *tensor, array_type *out, TF_Status *status) {
  out->dtype = tf.TensorType(tensor);
  out->rank = tf.NumDims(tensor);
  if (out->rank > MOST_DIMS)
    return tf_fail(status, SP_UNIMPLEMENTED, "a tensor has rank %d, but softpod's limit is %d",
                   out->rank, MOST_DIMS);
  for (int i = 0; i < out->rank; i++) out->dims[i] = tf.Dim(tensor, i);
  return true;
}

static bool is_empty(const array_type *type) {
  for (int i = 0; i < type->rank; i++)
    if (!type->dims[i]) return true;
  return false;
}

static sp_tensor *copy_from(const array_type *type, const void *data, TF_Status *status) {
  sp_tensor *copy = NULL;
  tf_check(sp_tensor_copy_from(type->dtype, type->rank, type->dims, data, &copy), status);
  return copy;
}

static sp_tensor *copy_strings(const TF_Tensor *tensor, const array_type *type, TF_Status *status) {
  size_t count = (size_t)tf.TensorElementCount(tensor);
  const TF_TString *strings = tf.TensorData(tensor);
  sp_bytes *elements = calloc(count + 1, sizeof *elements);
  if (!elements) {
    tf_out_of_memory(status);
    return NULL;
  }
  for (size_t i = 0; i < count; i++)
    elements[i] = (sp_bytes){tf.StringGetDataPointer(&strings[i]), tf.StringGetSize(&strings[i])};
  sp_tensor *copy = copy_from(type, elements, status);
  free(elements);
  return copy;
}

sp_tensor *tensor_from_tensorflow(TF_Tensor *tensor, loan **use, TF_Status *status) {
  if (use) *use = NULL;
  sp_dtype dtype = tf.TensorType(tensor);
  if (!is_numeric(dtype) && dtype != SP_STRING) {
    sp_tensor *foreign = foreign_from_tensorflow(tensor, status);
    tf.DeleteTensor(tensor);
    return foreign;
  }

  array_type type;
  sp_tensor *result = NULL;
  bool fits = read_type(tensor, &type, status);
  if (fits && dtype != SP_STRING && !is_empty(&type)) {
    loan *brief = NULL;
    result = borrow_buffer(tensor, &type, use ? use : &brief, status);
    end_loan(brief);
    return result;
  }
  if (fits)
    result = is_empty(&type) ? copy_from(&type, NULL, status) : copy_strings(tensor, &type, status);
  tf.DeleteTensor(tensor);
  return result;
}

// ---- To TensorFlow ----

static void free_strings(void *data, size_t size, void *context) {
  (void)context;
  TF_TString *strings = data;
  for (size_t i = 0; i < size / sizeof *strings; i++) tf.StringDealloc(&strings[i]);
  free(strings);
}

// Also serves for an empty tensor of any dtype.
static TF_Tensor *strings_to_tensorflow(const sp_tensor *tensor, TF_Status *status) {
  size_t count = (size_t)sp_tensor_element_count(tensor), size = count * sizeof(TF_TString);
  TF_TString *strings = aligned_alloc(ALIGNMENT, (size / ALIGNMENT + 1) * ALIGNMENT);
  if (!strings) {
    tf_out_of_memory(status);
    return NULL;
  }
  const sp_bytes *elements = sp_tensor_data(tensor);
  for (size_t i = 0; i < count; i++) {
    tf.StringInit(&strings[i]);
    tf.StringCopy(&strings[i], elements[i].data, elements[i].size);
  }
  return tf.NewTensor(sp_tensor_dtype(tensor), sp_tensor_dims(tensor), sp_tensor_rank(tensor),
                      strings, size, free_strings, NULL);
}

TF_Tensor *tensor_to_tensorflow(sp_tensor *tensor, TF_Status *status) {
  sp_dtype dtype = sp_tensor_dtype(tensor);
  if (!is_numeric(dtype) && dtype != SP_STRING) return foreign_to_tensorflow(tensor, status);
  if (dtype == SP_STRING || !sp_tensor_element_count(tensor))
    return strings_to_tensorflow(tensor, status);
  return lend_buffer(tensor, status);
}
