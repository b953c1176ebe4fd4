// The command line of softpod run, and of softpod bench, diff and export, which share most of it.
#pragma once

#include <stdint.h>

#include "cli/common/names.h"
#include "cli/steps/cut.h"
#include "softpod/softpod.h"

// What --dump-ir holds when it names no file.
#define DUMP_TO_STDERR "-"
// The steps of --until-end without --steps.
#define NO_STEP_LIMIT INT64_MAX

typedef enum { FOR_RUN = 1, FOR_BENCH = 2, FOR_DIFF = 4, FOR_EXPORT = 8 } run_command;
typedef enum { PROFILE_NONE, PROFILE_TOP, PROFILE_ALL, PROFILE_STEPS } profile_view;

// How the clusters are compiled and run.
typedef struct {
  const char *engine, *precision_name;
  sp_precision precision;
  name_list disables;
  char *disabled_optimisations; // The disables, joined by commas.
} run_way;

typedef struct {
  run_command command;
  const char *model, *tags, *signature, *restore, *save, *feeds, *inputs, *out, *outdir, *dump_ir;
  name_list made_up;                    // Each item may be a list, separated by commas.
  name_list typed_feeds, path_mappings; // Each has an equals sign.
  name_list writable_folders, readable_folders;
  name_list inits;                    // In order, with repeats.
  name_list fetches, targets, finals; // Without repeats.
  int64_t steps, save_every, cores, threads;
  bool until_end, overwrite, explain_sharding, strict, check_numerics;

  size_t memory_limit; // 0 if there is none, as for the timeout.
  double timeout;

  cut_flags cut;

  double host_timeout;
  bool single_host, fixed_sum_order;

  const char *profile_name, *trace;
  profile_view profile;
  run_way way;

  run_way second; // For diff, which compares it with `way`.
  const char *rtol_text, *atol_text;
  double rtol, atol;

  bool stablehlo; // The format of export.

  double seconds;
  int64_t nanoseconds; // The limit on bench's timed steps, which may be INT64_MAX.
  int64_t warmup, callers, batch_size;
  bool json;
} run_options;

// Free `out` whether or not this succeeds. Its strings point into `words`.
bool run_options_parse(run_command command, char *const *words, run_options *out);
void run_options_free(run_options *options);
void run_options_print_help(run_command command);
const char *run_command_name(run_command command);
