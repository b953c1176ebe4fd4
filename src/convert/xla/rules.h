// Plain ops in the place of XLA's. The rules take ranks and sizes from the tensors at run time, so
// they need no shape inference, and a dynamic size stays dynamic.
#pragma once

#include "convert/spot.h"

// A table ends with a zeroed row. Where no plain ops will do, `replace` leaves the node as it is,
// or is NULL: TensorFlow compiles such a node with XLA when it runs.
typedef struct sp_xla_rule {
  const char *op;
  int least_inputs;
  void (*replace)(const sp_spot *spot);
} sp_xla_rule;

extern const sp_xla_rule sp_xla_array_rules[], sp_xla_math_rules[], sp_xla_gather_rules[];

static inline sp_outlet sp_operand(const sp_spot *spot, int index) {
  return spot->vertex->inputs.items[index];
}

static inline void sp_spot_give(const sp_spot *spot, sp_outlet value) {
  sp_spot_finish(spot, &value, 1);
}

// XLA's padding of one axis. The ends may be negative.
typedef struct sp_axis_padding {
  int64_t low, high, interior;
} sp_axis_padding;

sp_outlet sp_pad_as_xla(const sp_spot *spot, sp_outlet x, sp_outlet filler,
                        const sp_axis_padding *paddings, int rank);
// Copies an input of exactly `count` integers that fit in 32 bits. False if it is not constant.
bool sp_xla_integers(const sp_spot *spot, int input, const char *what, int count, int64_t *out);

bool sp_xla_dimension_numbers(const sp_spot *spot, const ProtobufCMessageDescriptor *type,
                              void *out);

// A convolution or pooling with its channels first runs between two transpositions.
void sp_move_channels_last(const sp_spot *spot);
// A dilated convolution, with its channels last, gets a filter with zeros in it.
void sp_remove_dilations(const sp_spot *spot);
// An op without a kernel for bfloat16 runs between casts.
void sp_widen_bfloat16(const sp_spot *spot);
