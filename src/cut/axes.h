// For each op, where an axis of an input goes in the output, if its elements stay apart.
#pragma once

#include "cut/survey.h"

// What else can become of an axis.
enum {
  SP_AXIS_MIXED = -1,   // Its elements are combined, in a way that depends on how many there are.
  SP_AXIS_POOLED = -2,  // They are combined in a way that suits any number, such as a mean.
  SP_AXIS_INDEXED = -3, // Data says which are taken.
};

// A node whose inputs and first output have known shapes.
typedef struct sp_axis_query {
  sp_survey *survey;
  sp_vertex *vertex;
} sp_axis_query;

typedef struct sp_axis_rule {
  const char *ops;
  int (*carry)(const sp_axis_query *q, int input, int axis);
  // Frees the node's constants and attributes from the size of that axis of input 0. May be NULL.
  void (*relax)(const sp_axis_query *q, int axis);
  bool broadcasts;
} sp_axis_rule;

// NULL if there is none.
const sp_axis_rule *sp_axis_rule_for(const sp_vertex *vertex);
