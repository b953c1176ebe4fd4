// The inputs, outputs and attributes of every TensorFlow op, whether or not softpod implements it.
// Function bodies name outputs by argument, and SavedModels leave default attributes out, so a
// graph cannot be read without them.
//
// Each list is separated by spaces:
//   argument   name:[&][N*]T     & is a reference; N and T are attributes, or T is a data type
//   attribute  name:kind[[]][{A|B}][=default,...]
#pragma once

#include "graph/graph.h"

typedef struct sp_op_signature {
  const char *name, *inputs, *outputs, *attrs;
  bool stateful;
} sp_op_signature;

// NULL if neither TensorFlow nor softpod defines such an op.
const sp_op_signature *sp_find_op_signature(const char *name);

typedef struct sp_argument_spec {
  sp_bytes name, count_attr, type;
  bool is_reference;
} sp_argument_spec;

typedef struct sp_attr_spec {
  sp_bytes name, choices;
  sp_bytes fallback; // `data` is NULL if there is no default.
  sp_attr_kind kind;
  bool is_list;
} sp_attr_spec;

// Each reads one item of a list and moves the cursor past it; false at the end.
bool sp_next_argument(const char **cursor, sp_argument_spec *out);
bool sp_next_attr(const char **cursor, sp_attr_spec *out);

const char *sp_attr_kind_name(sp_attr_kind kind);

// How many tensors the argument stands for on this node, and their types. The length comes
// unchecked from an attribute.
int64_t sp_argument_length(const sp_node *node, const sp_argument_spec *argument);
sp_dtype sp_argument_dtype(const sp_node *node, const sp_argument_spec *argument, int index);
