#include "tensors.h"

#include <stdlib.h>

#include "foreign.h"

enum { ALIGNMENT = 64, MOST_COPIED_BYTES = 512 };

bool is_numeric(sp_dtype dtype) {
  return sp_dtype_size(dtype) && dtype != SP_STRING && dtype != SP_RESOURCE && dtype != SP_VARIANT;
}

// ---- From TensorFlow ----

static bool read_type(const TF_Tensor *tensor, array_type *out, TF_Status *status) {
  out->dtype = tf.TensorType(tensor);
  out->rank = tf.NumDims(tensor);
  if (out->rank > MOST_DIMS) {
    tf_fail(status, SP_UNIMPLEMENTED, "a tensor has rank %d, but softpod's limit is %d", out->rank,
            MOST_DIMS);
    return false;
  }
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

// A small argument may decide a shape, and so become part of a compiled program's key. It is copied
// because it may be a NumPy array that a Session was fed, and that its owner will change.
static bool is_worth_borrowing(const TF_Tensor *tensor, const array_type *type, bool is_value) {
  if (type->dtype == SP_STRING || is_empty(type)) return false;
  return is_value || tf.TensorByteSize(tensor) > MOST_COPIED_BYTES;
}

static sp_tensor *convert(TF_Tensor *tensor, bool is_value, loan **use, TF_Status *status) {
  *use = NULL;
  sp_dtype dtype = tf.TensorType(tensor);
  if (!is_numeric(dtype) && dtype != SP_STRING) {
    sp_tensor *foreign = foreign_from_tensorflow(tensor, status);
    tf.DeleteTensor(tensor);
    return foreign;
  }

  array_type type;
  bool fits = read_type(tensor, &type, status);
  if (fits && is_worth_borrowing(tensor, &type, is_value))
    return borrow_buffer(tensor, &type, use, status);
  sp_tensor *copy = NULL;
  if (fits && dtype == SP_STRING) copy = copy_strings(tensor, &type, status);
  else if (fits) copy = copy_from(&type, tf.TensorData(tensor), status);
  tf.DeleteTensor(tensor);
  return copy;
}

sp_tensor *argument_from_tensorflow(TF_Tensor *tensor, loan **use, TF_Status *status) {
  return convert(tensor, false, use, status);
}

sp_tensor *value_from_tensorflow(TF_Tensor *tensor, loan **use, TF_Status *status) {
  return convert(tensor, true, use, status);
}

sp_tensor *tensor_from_tensorflow(TF_Tensor *tensor, TF_Status *status) {
  loan *use;
  sp_tensor *result = convert(tensor, false, &use, status);
  end_loan(use);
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
