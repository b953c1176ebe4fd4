// The attributes of a launch op.
#pragma once

#include "tensorflow.h"

typedef struct string_list {
  int count;
  const char **items;
} string_list;

typedef struct int_list {
  int count;
  int32_t *items;
} int_list;

typedef struct launch_attrs {
  sp_bytes program;
  string_list feeds, variables, variable_names, fetches, targets;
  int_list updated;
  int_list argument_types, value_types, result_types, update_types;
} launch_attrs;

// Checks that the lists agree. The caller frees *out, even after a failure.
bool read_launch_attrs(TF_OpKernelConstruction *node, launch_attrs *out, TF_Status *status);
void free_launch_attrs(launch_attrs *attrs);
