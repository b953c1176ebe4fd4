// What is left of a program for the host: a program for the evaluator, with an errand in the place
// of each segment.
#pragma once

#include "eval/reference.h"
#include "split/split.h"

typedef struct sp_segment_use {
  int segment;
  // For the launch's last work, by operand: the launch's parameter that ends there, or -1.
  const int *last_parameters;
} sp_segment_use;

typedef struct sp_skeleton {
  sp_split split;
  sp_program *program; // Its arena holds all the rest.
  const sp_lifetime *lifetimes;
  SP_VECTOR(sp_segment) segments;
  SP_VECTOR(sp_errand) errands;
  SP_VECTOR(sp_segment_use) uses; // By errand.
} sp_skeleton;
