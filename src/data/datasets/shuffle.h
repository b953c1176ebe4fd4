// Shuffling, in exactly TensorFlow's order for the same seeds.
#pragma once

#include "data/dataset.h"

extern const sp_dataset_kind sp_shuffle_kind;
