#include "cli/steps/run_options.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/common_flags.h"
#include "cli/common/report.h"
#include "softpod/tools.h"

typedef struct {
  flag rows[88];
} flag_table;

enum { MOST_CALLERS = 1024, MOST_SECONDS = 1000000, DEFAULT_SECONDS = 3, DEFAULT_WARMUP = 5 };

static flag_table all_flags(run_options *o) {
  run_way *way = o->command == FOR_DIFF ? &o->second : &o->way;
  return (flag_table){{
      FLAG_GROUP("What runs"),
      {"signature", "NAME", "which signature of a SavedModel", .text = &o->signature},
      TAGS_FLAG(&o->tags),
      {"init", "NODE", "run once before the steps, in order; repeatable", .list = &o->inits},
      {"target", "NODE", "run in each step for its effect; repeatable", .list = &o->targets},
      {"fetch", "TENSOR", "a result of each step; repeatable", .list = &o->fetches},
      {"final", "TENSOR", "a result fetched once, after the last step; repeatable",
       .list = &o->finals, .only_for = FOR_RUN | FOR_DIFF},
      {"steps", "N", "how many steps to run (default: 1)", .number = &o->steps, 0, INT64_MAX,
       .only_for = FOR_RUN | FOR_DIFF | FOR_EXPORT},
      {"until-end", "", "run steps until the data ends", .is_given = &o->until_end,
       .only_for = FOR_RUN | FOR_DIFF | FOR_EXPORT},

      FLAG_GROUP("Timing"),
      {"seconds", "S", "how long to time steps (default: 3, without --steps)",
       .seconds = &o->seconds, .only_for = FOR_BENCH},
      {"steps", "N", "how many steps to time, among all callers", .number = &o->steps, 1, INT64_MAX,
       .only_for = FOR_BENCH},
      {"warmup", "N", "untimed steps for each caller (default: 5)", .number = &o->warmup, 0,
       INT_MAX, .only_for = FOR_BENCH},
      {"callers", "N", "threads that run steps at once (default: 1)", .number = &o->callers, 1,
       MOST_CALLERS, .only_for = FOR_BENCH},

      FLAG_GROUP("Comparing"),
      {"base-engine", ENGINE_NAMES, "the first way's --engine", .text = &o->way.engine,
       .only_for = FOR_DIFF},
      {"base-precision", PRECISION_NAMES, "the first way's --precision",
       .text = &o->way.precision_name, .only_for = FOR_DIFF},
      {"base-disable", "A,B", "the first way's --disable; repeatable", .list = &o->way.disables,
       .only_for = FOR_DIFF},
      {"rtol", "X", "the relative tolerance (default: 1e-3)", .text = &o->rtol_text,
       .only_for = FOR_DIFF},
      {"atol", "X", "the absolute tolerance (default: 1e-4)", .text = &o->atol_text,
       .only_for = FOR_DIFF},

      FLAG_GROUP("Inputs"),
      {"feeds", "FILE.npz", "inputs by tensor name, or by the signature's keys", .text = &o->feeds},
      {"feed", "NAME=VALUE", "a number, list, string or .npy file; repeatable",
       .list = &o->typed_feeds, .is_pair = true},
      {"make-up", "A,B", "inputs to invent, where they are not fed; repeatable",
       .list = &o->made_up},
      {"batch-size", "N", "the unknown sizes of made-up inputs (default: 1)",
       .number = &o->batch_size, 1, INT_MAX},

      FLAG_GROUP("Results"),
      {"out", "FILE.npz", "save the results instead of printing them", .text = &o->out,
       .only_for = FOR_RUN},
      {"stablehlo", "", "write StableHLO, which is the only format", .is_given = &o->stablehlo,
       .only_for = FOR_EXPORT},
      {"out", "FILE.mlir", "save the programs instead of printing them", .text = &o->out,
       .only_for = FOR_EXPORT},
      {"json", "", "print them as JSON", .is_given = &o->json, .only_for = FOR_BENCH | FOR_DIFF},

      FLAG_GROUP("Checkpoints and files"),
      {"restore", "PREFIX", "load variables from a checkpoint, or a folder's latest",
       .text = &o->restore},
      {"save", "PREFIX", "save a checkpoint after the last step, or on Ctrl-C", .text = &o->save,
       .only_for = FOR_RUN},
      {"save-every", "N", "also save it after every N steps", .number = &o->save_every, 1,
       INT64_MAX, .only_for = FOR_RUN},
      MAP_PATH_FLAG(&o->path_mappings),
      {"allow-write", "DIR", "let the graph write files there; repeatable",
       .list = &o->writable_folders},
      ALLOW_READ_FLAG(&o->readable_folders),

      LIMIT_FLAGS(&o->memory_limit, &o->timeout),

      CUT_FLAGS(&o->cut),

      FLAG_GROUP("The TPU system"),
      CORES_FLAG(&o->cores, "what the program needs, else 8"),
      THREADS_FLAG(&o->threads),
      ENGINE_FLAG(&way->engine),
      PRECISION_FLAG(&way->precision_name),
      {"strict", "", "refuse what a TPU would; see 'softpod check'", .is_given = &o->strict},

      FLAG_GROUP("Several hosts"),
      {"single-host", "", "under mpirun or srun, run alone and not as a pod",
       .is_given = &o->single_host},
      {"host-timeout", "S", "seconds of silence that lose a host (default: 30)",
       .seconds = &o->host_timeout, .only_for = FOR_RUN | FOR_BENCH},
      {"fixed-sum-order", "", "get the same bits on any number of hosts",
       .is_given = &o->fixed_sum_order},

      FLAG_GROUP("Looking inside"),
      {"check-numerics", "", "fail at the first node that makes a NaN",
       .is_given = &o->check_numerics, .only_for = FOR_RUN | FOR_BENCH},
      {"profile", "top|all|steps", "print where the time went (default view: top)",
       .text = &o->profile_name, .implied = "top", .only_for = FOR_RUN | FOR_BENCH},
      {"trace", "FILE.json", "write a timeline of the steps, for Perfetto", .text = &o->trace,
       .only_for = FOR_RUN | FOR_BENCH},
      {"dump-ir", "FILE", "print each compiled program to standard error or FILE",
       .text = &o->dump_ir, .implied = DUMP_TO_STDERR},
      {"explain-sharding", "", "print partitioned clusters' tiles, collectives and memory",
       .is_given = &o->explain_sharding},
      {"disable", "A,B", "switch optimisations off, or 'all'; repeatable", .list = &way->disables},

      FLAG_GROUP("As in saved_model_cli"),
      {"dir", "MODEL", "the model", .text = &o->model, .only_for = FOR_RUN},
      {"tag_set", "A,B", "the same as --tags", .text = &o->tags, .only_for = FOR_RUN},
      {"signature_def", "NAME", "the same as --signature", .text = &o->signature,
       .only_for = FOR_RUN},
      {"outdir", "DIR", "save each result there, as KEY.npy", .text = &o->outdir,
       .only_for = FOR_RUN},
      {"overwrite", "", "replace such files", .is_given = &o->overwrite, .only_for = FOR_RUN},
      {NULL},
  }};
}

static flag_table flags_of(run_options *o) {
  flag_table all = all_flags(o), own = {0};
  flag *next = own.rows;
  for (const flag *f = all.rows; f->name; f++)
    if (!f->only_for || (f->only_for & (int)o->command)) *next++ = *f;
  return own;
}

static void print_run_help(void) {
  puts("Usage: softpod run MODEL [flags]\n\n"
       "Runs a TensorFlow TPU program. MODEL is a GraphDef (.pb or .pbtxt), a\n"
       "MetaGraphDef (.meta), a SavedModel folder, or MLIR in the tf dialect.");
  flags_print(flags_of(&(run_options){FOR_RUN}).rows);
  puts("\nA tensor is NODE:INDEX, or NODE for NODE:0. The results are those of the last\n"
       "step. With no --signature, --fetch or --target, a SavedModel runs its\n"
       "serving_default signature, and a TPUEstimator graph trains.\n\n"
       "Without --outputs, --inputs is saved_model_cli's: 'KEY=FILE;KEY=FILE[NAME]'.\n\n"
       "Examples:\n"
       "  softpod run saved_model --feeds inputs.npz --out outputs.npz\n"
       "  softpod run graph.pb --init init --target train --fetch loss --steps 1000");
}

static void print_bench_help(void) {
  puts("Usage: softpod bench MODEL [flags]\n\n"
       "Runs one step again and again, and prints its latency and throughput. The first\n"
       "step, which compiles, is shown apart. MODEL is as for 'softpod run'.");
  flags_print(flags_of(&(run_options){FOR_BENCH}).rows);
  puts("\nA signature's inputs that are not fed are made up: floats are random, integers\n"
       "are 0 and strings are empty.\n\n"
       "Examples:\n"
       "  softpod bench saved_model --batch-size 8 --callers 4\n"
       "  softpod bench graph.pb --init init --target train --steps 100 --profile");
}

static void print_diff_help(void) {
  puts("Usage: softpod diff MODEL [flags]\n\n"
       "Runs a model two ways, and names the first node where they part. The first way\n"
       "is that of 'softpod run'. The second differs from it by --engine, --precision\n"
       "and --disable, and with none of them is the reference engine.");
  flags_print(flags_of(&(run_options){FOR_DIFF}).rows);
  puts("\nFloats part if |a - b| > atol + rtol * max(|a|, |b|). The exit status is 0 if\n"
       "the ways agree, 1 if they part, and 2 if they could not be compared.\n\n"
       "Examples:\n"
       "  softpod diff saved_model --feeds inputs.npz --precision tpu --rtol 0.01\n"
       "  softpod diff graph.pb --init init --target train --fetch loss --steps 10");
}

static void print_export_help(void) {
  puts("Usage: softpod export MODEL --stablehlo [flags]\n\n"
       "Runs a step as 'softpod run' does, and writes each program that it launches as a\n"
       "StableHLO module. Comments name the arguments and results.");
  flags_print(flags_of(&(run_options){FOR_EXPORT}).rows);
  puts("\nThe programs have the shapes of that step. A signature's inputs that are not fed\n"
       "are made up. The line '// -----' separates modules.\n\n"
       "Examples:\n"
       "  softpod export saved_model --stablehlo --batch-size 8 --out model.mlir\n"
       "  softpod export graph.pb --stablehlo --init init --target train");
}

void run_options_print_help(run_command command) {
  if (command == FOR_RUN) print_run_help();
  else if (command == FOR_DIFF) print_diff_help();
  else if (command == FOR_EXPORT) print_export_help();
  else print_bench_help();
}

const char *run_command_name(run_command command) {
  if (command == FOR_EXPORT) return "export";
  return command == FOR_RUN ? "run" : command == FOR_DIFF ? "diff" : "bench";
}

static bool take_model(const name_list *operands, run_options *o) {
  if (o->model)
    return !operands->count ||
           FAIL_USAGE("unexpected '%s'; --dir already names the model", operands->items[0]);
  if (!operands->count)
    return FAIL_USAGE("name the model to run, as in 'softpod %s MODEL'",
                      run_command_name(o->command));
  o->model = operands->items[0];
  if (operands->count == 1) return true;
  return FAIL_USAGE("unexpected '%s' after the model '%s'; %s", operands->items[1], o->model,
                    o->dump_ir        ? "to dump to a file, write --dump-ir=FILE"
                    : o->profile_name ? "to choose a view, write --profile=VIEW"
                                      : "repeat a flag to give it several values");
}

static void settle_duration(run_options *o) {
  double seconds = o->seconds > 0 ? o->seconds : DEFAULT_SECONDS;
  o->nanoseconds = o->seconds > 0 || o->steps < 0 ? (int64_t)(seconds * 1e9) : INT64_MAX;
  if (o->steps < 0) o->steps = NO_STEP_LIMIT;
}

static bool settle_steps(run_options *o) {
  if (o->command == FOR_BENCH) settle_duration(o);
  else if (o->steps < 0) o->steps = o->until_end ? NO_STEP_LIMIT : 1;
  return o->save || !o->save_every || FAIL_USAGE("--save-every needs --save PREFIX");
}

static bool check_host_timeout(double seconds) {
  return seconds == 0 || (seconds >= 1 && seconds <= MOST_SECONDS) ||
         FAIL_USAGE("--host-timeout takes 1 to %d seconds, not %g", MOST_SECONDS, seconds);
}

static bool settle_precision(run_way *o) {
  const char *name = o->precision_name;
  if (!name || !strcmp(name, "float32")) return true;
  o->precision = SP_PRECISION_TPU;
  return !strcmp(name, "tpu") || FAIL_USAGE("--precision takes float32 or tpu, not '%s'", name);
}

static bool settle_profile(run_options *o) {
  static const char *const names[] = {
      [PROFILE_TOP] = "top", [PROFILE_ALL] = "all", [PROFILE_STEPS] = "steps"};
  if (!o->profile_name) return true;
  for (o->profile = PROFILE_TOP; o->profile <= PROFILE_STEPS; o->profile++)
    if (!strcmp(o->profile_name, names[o->profile])) return true;
  return FAIL_USAGE("--profile takes top, all or steps, not '%s'", o->profile_name);
}

static bool settle_way(run_way *o) {
  o->disabled_optimisations = names_join(&o->disables, ',');
  if (!o->disabled_optimisations || !settle_precision(o)) return false;
  sp_status *status = sp_validate_optimisation_names(o->disabled_optimisations);
  if (!status) status = sp_validate_engine_name(o->engine);
  if (!status) return true;
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return succeeded(status);
  report(SP_OK, "%s", sp_status_message(status));
  sp_status_free(status);
  return false;
}

// Without --outputs, --inputs is saved_model_cli's flag for feeds.
static bool settle_cut(run_options *o) {
  name_list *inputs = &o->cut.inputs;
  if (o->command == FOR_RUN && inputs->count && !o->cut.outputs.count) {
    o->inputs = inputs->items[inputs->count - 1];
    inputs->count = 0;
    if (*o->inputs == '=' || !strchr(o->inputs, '='))
      return FAIL_USAGE("--inputs takes NAME=FILE, not '%s'; to cut the graph, add --outputs",
                        o->inputs);
  }
  return cut_flags_check(&o->cut);
}

static bool settle_tolerance(const char *name, const char *text, double *out) {
  if (!text) return true;
  char *end;
  *out = strtod(text, &end);
  return (*text && !*end && *out >= 0) ||
         FAIL_USAGE("--%s takes a number that is 0 or more, not '%s'", name, text);
}

// The second way is the first, but for what its flags change.
static bool settle_diff(run_options *o) {
  if (o->command != FOR_DIFF) return true;
  run_way *second = &o->second;
  if (!second->engine)
    second->engine = second->precision_name || second->disables.count ? o->way.engine : "reference";
  if (!second->precision_name) second->precision_name = o->way.precision_name;
  for (size_t i = 0; i < o->way.disables.count; i++)
    if (!names_add(&second->disables, o->way.disables.items[i])) return false;
  o->rtol = SP_DEFAULT_RTOL;
  o->atol = SP_DEFAULT_ATOL;
  return settle_way(second) && settle_tolerance("rtol", o->rtol_text, &o->rtol) &&
         settle_tolerance("atol", o->atol_text, &o->atol);
}

static bool check_format(const run_options *o) {
  return o->command != FOR_EXPORT || o->stablehlo ||
         FAIL_USAGE("name the format, as in 'softpod export MODEL --stablehlo'");
}

static void free_way(run_way *way) {
  free(way->disables.items);
  free(way->disabled_optimisations);
}

bool run_options_parse(run_command command, char *const *words, run_options *out) {
  *out = (run_options){command, .steps = -1, .warmup = DEFAULT_WARMUP, .callers = 1};
  name_list operands = {0};
  bool ok = flags_parse(flags_of(out).rows, words, &operands) && take_model(&operands, out) &&
            check_format(out) && settle_cut(out) && settle_steps(out) && settle_profile(out) &&
            check_host_timeout(out->host_timeout) && settle_way(&out->way) && settle_diff(out) &&
            names_drop_repeats(&out->fetches) && names_drop_repeats(&out->targets) &&
            names_drop_repeats(&out->finals);
  free(operands.items);
  return ok;
}

void run_options_free(run_options *options) {
  cut_flags_free(&options->cut);
  free(options->typed_feeds.items);
  free(options->made_up.items);
  free(options->path_mappings.items);
  free(options->writable_folders.items);
  free(options->readable_folders.items);
  free(options->inits.items);
  free(options->fetches.items);
  free(options->targets.items);
  free(options->finals.items);
  free_way(&options->way);
  free_way(&options->second);
}
