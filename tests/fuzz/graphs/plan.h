// What to run, in a graph that comes with no command line.
#pragma once

#include "import/model.h"

// Options come from a field of the graph that softpod ignores, so an input is an ordinary model.
enum { CHOICE_BITS = 8 };
unsigned choices_of(const sp_model *model);

enum { MOST_NAMES = 8 };

typedef struct plan {
  // Placeholders, and the nodes that nothing uses, in the order of the file.
  const char *feeds[MOST_NAMES], *ends[MOST_NAMES];
  size_t feed_count, end_count;
  bool has_output[MOST_NAMES]; // By end.
} plan;

plan plan_for(const sp_model *model);

// Loads the input as a model file, under a small memory limit. NULL if it is refused.
sp_model *load_input(const uint8_t *data, size_t size, sp_arena *arena, const char **path);
// Ones, or empty strings. NULL if it is too large.
sp_tensor *make_up(sp_tensor_spec spec);
// It is requested after a moment, because a valid graph may run for ever.
sp_cancel *start_deadline(void);
