// Progress on standard error: a bar on a terminal, and a line every few seconds elsewhere.
// A run that ends soon shows nothing.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

typedef struct {
  // The caller sets these. The results that are scalar numbers are shown; others may be NULL.
  int64_t total_steps; // 0 if it is not known.
  const char *const *names;
  sp_tensor *const *results;
  size_t result_count;

  bool on_terminal, has_shown;
  double start, next_show; // In seconds.
  double mark;             // The last time that the rate was measured,
  int64_t steps_at_mark;   // and the steps done by then.
  double rate;             // Steps per second, smoothed.
} progress;

void progress_start(progress *p);
// Call this after every step. Unless something is due, it only reads a coarse clock.
void progress_update(progress *p, int64_t steps_done);
// Leaves a last line with the mean rate, if anything was shown.
void progress_finish(progress *p, int64_t steps_done);

// Makes room for other output; the next update draws the bar again. Any thread may call this.
void progress_erase_bar(void);
