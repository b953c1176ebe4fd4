#include "lower/nn/tables.h"

const sp_op *const sp_nn_tables[] = {
    sp_activation_ops, sp_bias_ops, sp_classification_ops, sp_normalization_ops, sp_convolution_ops,
    sp_pooling_ops,    NULL,
};
