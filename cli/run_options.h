// The command line of softpod run.
#pragma once

#include <stdint.h>

#include "names.h"

// What --dump-ir holds when it names no file.
#define DUMP_TO_STDERR "-"

typedef struct {
  const char *model, *tags, *signature, *restore, *feeds, *out, *dump_ir;
  name_list inits;                    // In order, with repeats.
  name_list fetches, targets, finals; // Without repeats.
  int64_t steps, cores, threads;
} run_options;

// Free `out` whether or not this succeeds. Its strings point into `words`.
bool run_options_parse(char *const *words, run_options *out);
void run_options_free(run_options *options);
void run_options_print_help(void);
