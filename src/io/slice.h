// Boxes within a tensor, as checkpoints store them and as restores ask for them.
#pragma once

#include "base/text.h"
#include "proto/bundle.pb-c.h"
#include "tensor/tensor.h"

typedef struct sp_tensor_slice {
  sp_type type; // Of the box.
  int64_t start[SP_MAX_RANK];
} sp_tensor_slice;

// Reads RestoreV2's shape_and_slice, whose shape must be that of `whole`. Empty text is all of it.
SP_MUST_USE sp_status *sp_slice_parse(sp_bytes text, const sp_type *whole, sp_tensor_slice *out);

// The tensor that shape_and_slice says `part` is a slice of; `part` itself if it states no shape.
SP_MUST_USE sp_status *sp_slice_whole_type(sp_bytes text, const sp_type *part, sp_type *out);

// NULL without memory.
Sp__TensorSliceProto *sp_slice_to_proto(const sp_tensor_slice *slice, const sp_type *whole,
                                        sp_arena *arena);
// False unless the box lies within `whole`.
SP_MUST_USE bool sp_slice_from_proto(const Sp__TensorSliceProto *proto, const sp_type *whole,
                                     sp_tensor_slice *out);

// Appends the key under which that slice of the tensor `name` is stored.
void sp_slice_append_key(sp_text *key, sp_bytes name, const Sp__TensorSliceProto *proto);

// May be empty.
sp_tensor_slice sp_slice_overlap(const sp_tensor_slice *a, const sp_tensor_slice *b);

// Copies the elements that two boxes share, from the tensor that holds one to the other's.
// `filled` is NULL, or has a flag for each element of `to`: it is DATA_LOSS to fill one twice.
SP_MUST_USE sp_status *sp_slice_copy(const sp_tensor *from, const sp_tensor_slice *from_slice,
                                     sp_tensor *to, const sp_tensor_slice *to_slice,
                                     uint8_t *filled);
