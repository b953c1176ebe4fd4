#pragma once

#include "tensorflow.h"

// Adds the ops and their CPU kernels to TensorFlow's registries, once for the process.
bool register_ops(TF_Status *status);
