// The layers of neural networks, and their gradients.
#pragma once

#include "graph/op.h"

extern const sp_op sp_activation_ops[], sp_bias_ops[], sp_classification_ops[],
    sp_normalization_ops[], sp_convolution_ops[], sp_pooling_ops[];

// All of the above, then NULL.
extern const sp_op *const sp_nn_tables[];
