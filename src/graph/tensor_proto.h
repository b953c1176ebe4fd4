// TensorFlow's serialised element types, shapes and tensors as softpod's.
#pragma once

#include "proto/tensor.pb-c.h"
#include "tensor/tensor.h"

// A reference type gives its element type. UNIMPLEMENTED names a type that softpod lacks.
SP_MUST_USE sp_status *sp_dtype_from_proto(Sp__DataType dtype, sp_dtype *out);

// NULL is a scalar's shape. Refuses a size below -1 and a rank above SP_MAX_RANK.
SP_MUST_USE sp_status *sp_shape_from_proto(const Sp__TensorShapeProto *proto, sp_shape *out);

// Whether it has over a million elements but does not list them, so that making it costs far more
// than reading it did.
bool sp_is_large_splat(const Sp__TensorProto *proto);

// Copies the values; a short list repeats its last one, and an empty list means zeros. The caller
// releases *out. Resources and variants are UNIMPLEMENTED.
SP_MUST_USE sp_status *sp_tensor_from_proto(const Sp__TensorProto *proto, sp_tensor **out);
