// Making a program of one segment's instructions.
#pragma once

#include "split/places.h"

// What all of a program's segments share. Zero but for the first two.
typedef struct sp_outliner {
  const sp_place *places;
  sp_arena *scratch;
  struct sp_twin *twins; // By id.
  int segment_count;
} sp_outliner;

typedef struct sp_outline {
  sp_program *program;
  sp_instrs taken, given; // The original's values, by parameter and by result; in `scratch`.
} sp_outline;

// `instrs` are in the original's order. One replica of several, alone, takes its number as an
// argument. The caller frees the program, before the original.
SP_MUST_USE sp_status *sp_outline_segment(sp_outliner *outliner, const sp_program *original,
                                          const sp_instrs *instrs, bool is_joint, sp_outline *out);

// For outlined programs: whether they differ in nothing but their nodes' names.
bool sp_same_outlines(const sp_program *a, const sp_program *b);
