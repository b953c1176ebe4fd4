#include "run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "feeds.h"
#include "flags.h"
#include "interrupt.h"
#include "outdir.h"
#include "output_file.h"
#include "paths.h"
#include "plan.h"
#include "print.h"
#include "profiling.h"
#include "progress.h"
#include "report.h"
#include "text.h"

typedef struct {
  run_options options;
  run_paths paths;
  sp_cancel *cancel;
  FILE *ir_stream;
  sp_model *model;
  npz_arrays feeds;
  sp_session *session;
  plan plan;
  sp_tensor **results;             // In the order of plan.result_keys.
  sp_tensor **fresh;               // Those of the running step.
  int64_t steps_done, steps_saved; // The second is -1 before the first checkpoint.
} run;

// ---- --dump-ir ----

// Written as it happens, like a log, so that it is there to read when a step fails or hangs.
static void dump_ir(void *stream, const char *cluster, const char *ir) {
  flockfile(stream);
  if (stream == stderr) progress_erase_bar();
  fputs("// cluster ", stream);
  put_escaped(cluster, strlen(cluster), stream);
  fprintf(stream, "\n%s\n", ir);
  fflush(stream);
  funlockfile(stream);
}

static bool open_ir_stream(run *r) {
  const char *path = r->options.dump_ir;
  if (!path) return true;
  r->ir_stream = strcmp(path, DUMP_TO_STDERR) ? fopen(path, "we") : stderr;
  return r->ir_stream || FAIL_ERRNO(errno, "cannot write %s", path);
}

static bool check_ir_stream(const run *r) {
  if (!r->ir_stream || r->ir_stream == stderr || !ferror(r->ir_stream)) return true;
  return FAIL(SP_DATA_LOSS, "could not write all of %s; is the disk full?", r->options.dump_ir);
}

// ---- Preparing ----

static bool load(run *r) {
  const run_options *o = &r->options;
  if (!paths_prepare(o, &r->paths)) return false;
  sp_model_options model_options = {sizeof model_options, .tags = o->tags,
                                    .path_mappings = r->paths.mappings,
                                    .path_mapping_count = r->paths.mapping_count};
  return (!o->out || output_file_check(o->out)) && (!o->trace || output_file_check(o->trace)) &&
         succeeded(sp_model_load(o->model, &model_options, &r->model)) && feeds_read(o, &r->feeds);
}

static bool restore(const run *r) {
  return !r->options.restore || succeeded(sp_session_restore(r->session, r->options.restore));
}

static bool start_session(run *r) {
  const run_options *o = &r->options;
  if (o->outdir && !outdir_prepare(o->outdir, &r->plan.result_keys, o->overwrite)) return false;
  if (!open_ir_stream(r)) return false;
  sp_session_options options = {sizeof options,
                                .cores = (int)o->cores,
                                .threads = (int)o->threads,
                                .on_compile = r->ir_stream ? dump_ir : NULL,
                                .on_compile_context = r->ir_stream,
                                .path_mappings = r->paths.mappings,
                                .path_mapping_count = r->paths.mapping_count,
                                .writable_folders = r->paths.writable_folders.items,
                                .writable_folder_count = r->paths.writable_folders.count,
                                .one_step_at_a_time = 1,
.map_checkpoints = 1,
                                .disabled_optimisations = o->disabled_optimisations,
                                .precision = o->precision};
  return succeeded(sp_session_create(r->model, &options, &r->session)) &&
         plan_create_steps(&r->plan, r->session) && restore(r);
}

// ---- Running ----

// False if the step failed, with *status set, or if an interrupt came before it.
static bool run_step(run *r, sp_step *step, sp_tensor **results, sp_status **status) {
  *status = NULL;
  if (interrupt_signal()) return false;
  // A checkpoint must not hold half of a step.
  bool must_finish = r->options.save && step == r->plan.step;
  *status = sp_step_run(step, r->feeds.tensors, results, must_finish ? NULL : r->cancel);
  return !*status;
}

// Says where run_step stopped and why, and frees its status.
PRINTF(3) static void report_stop(const run *r, sp_status *status, const char *format, ...) {
  char place[256];
  va_list args;
  va_start(args, format);
  vsnprintf(place, sizeof place, format, args);
  va_end(args);
  if (!interrupt_signal() || (status && sp_status_code(status) != SP_CANCELLED))
    report(sp_status_code(status), "%s: %s", place, sp_status_message(status));
  else if (r->steps_saved >= 0)
    report(SP_CANCELLED, "interrupted at %s; saved %s after %" PRId64 " steps", place,
           r->options.save, r->steps_saved);
  else
    report(SP_CANCELLED, "interrupted at %s%s", place,
           r->options.out || r->options.save ? "; nothing was saved" : "");
  sp_status_free(status);
}

static bool run_inits(run *r) {
  const name_list *nodes = &r->options.inits;
  for (size_t i = 0; i < nodes->count; i++) {
    sp_status *status;
    if (run_step(r, r->plan.inits[i], NULL, &status)) continue;
    report_stop(r, status, "--init %s", nodes->items[i]);
    return false;
  }
  // The inits could read the checkpoint's values, and now none of them has overwritten one.
  return !nodes->count || restore(r);
}

static void release_results(run *r, size_t count) {
  for (size_t i = 0; i < count; i++) {
    sp_tensor_release(r->results[i]);
    r->results[i] = NULL;
  }
}

// With --until-end, any step may be the one that has no results, so the earlier ones are kept.
static bool advance(run *r, sp_status **status) {
  size_t count = r->plan.fetch_count;
  // A result that shares a variable's buffer would force the next update to copy it.
  if (!r->options.until_end) release_results(r, count);
  if (!run_step(r, r->plan.step, r->fresh, status)) return false;
  release_results(r, count);
  memcpy(r->results, r->fresh, count * sizeof(sp_tensor *));
  r->steps_done++;
  return true;
}

static sp_status *save(run *r) {
  if (!r->options.save || r->steps_saved == r->steps_done) return NULL;
  sp_status *status = sp_session_save(r->session, r->options.save);
  if (!status) r->steps_saved = r->steps_done;
  return status;
}

// Goes on until the steps are done, an interrupt comes, or a step or a checkpoint fails.
static sp_status *repeat_step(run *r, int64_t total, sp_status **failure_to_save) {
  const run_options *o = &r->options;
  progress meter = {total == NO_STEP_LIMIT ? 0 : total, r->plan.result_keys.items, r->results,
                    r->plan.fetch_count};
  progress_start(&meter);
  if (o->save)
    interrupt_set_notice("finishing the step and saving; interrupt again to quit at once");
  sp_status *status = NULL;
  while (r->steps_done < total && !*failure_to_save && advance(r, &status)) {
    if (o->save_every && r->steps_done % o->save_every == 0) *failure_to_save = save(r);
    progress_update(&meter, r->steps_done);
  }
  interrupt_set_notice(NULL);
  progress_finish(&meter, r->steps_done);
  return status;
}

static bool run_steps(run *r) {
  int64_t total = r->plan.step ? r->options.steps : 0;
  sp_status *failure_to_save = NULL, *status = repeat_step(r, total, &failure_to_save);
  if (r->options.until_end && r->steps_done && sp_status_code(status) == SP_OUT_OF_RANGE) {
    sp_status_free(status);
    status = NULL;
    total = r->steps_done;
    report(SP_OK, "the data ended after %" PRId64 " step%s", total, total == 1 ? "" : "s");
  }
  if (!status && !succeeded(failure_to_save ? failure_to_save : save(r))) return false;
  if (r->steps_done == total) return true;
  if (total == NO_STEP_LIMIT) report_stop(r, status, "step %" PRId64, r->steps_done + 1);
  else report_stop(r, status, "step %" PRId64 " of %" PRId64, r->steps_done + 1, total);
  return false;
}

static bool run_finals(run *r) {
  sp_status *status;
  if (!r->plan.final || run_step(r, r->plan.final, r->results + r->plan.fetch_count, &status))
    return true;
  report_stop(r, status, "--final");
  return false;
}

static bool deliver_results(const run *r) {
  const name_list *keys = &r->plan.result_keys;
  size_t first = r->options.steps ? 0 : r->plan.fetch_count;
  for (size_t i = first; r->options.outdir && i < keys->count; i++)
    if (!outdir_write(r->options.outdir, keys->items[i], r->results[i])) return false;
  if (r->options.out)
    return npz_write(r->options.out, first ? keys->items + first : keys->items, r->results + first,
                     keys->count - first);
  for (size_t i = first; i < keys->count; i++) print_tensor(keys->items[i], r->results[i]);
  return true;
}

// Steps that fail or are interrupted still have a profile, and a profile that cannot be written
// costs no results.
static bool run_and_deliver(run *r) {
  if (!profiling_start(&r->options, r->session)) return false;
  bool ran = run_steps(r), profiled = profiling_finish(&r->options, r->session);
  return ran && run_finals(r) && deliver_results(r) && profiled;
}

static int execute(run *r) {
  if (!succeeded(sp_cancel_create(&r->cancel)) || !interrupt_start(r->cancel) || !load(r))
    return EXIT_FAILURE;
  int exit_status = plan_resolve_names(&r->options, r->model, &r->feeds, &r->plan);
  if (exit_status != EXIT_SUCCESS) return exit_status;

  r->results = allocate(r->plan.result_keys.count, sizeof(sp_tensor *));
  r->fresh = r->results ? allocate(r->plan.fetch_count, sizeof(sp_tensor *)) : NULL;
  if (r->fresh && start_session(r) && run_inits(r) && run_and_deliver(r) && check_ir_stream(r))
    return EXIT_SUCCESS;
  return interrupt_signal() ? EXIT_SIGNAL + interrupt_signal() : EXIT_FAILURE;
}

static void clean_up(run *r) {
  if (r->results) release_results(r, r->plan.result_keys.count);
  free(r->results);
  free(r->fresh);
  plan_free(&r->plan);
  sp_session_free(r->session);
  npz_arrays_free(&r->feeds);
  sp_model_free(r->model);
  if (r->ir_stream && r->ir_stream != stderr) fclose(r->ir_stream);
  interrupt_stop();
  sp_cancel_free(r->cancel);
  paths_free(&r->paths);
  run_options_free(&r->options);
}

int run_main(char *const *words) {
  if (flags_ask_for_help(words)) {
    run_options_print_help();
    return EXIT_SUCCESS;
  }
  run r = {.steps_saved = -1};
  int exit_status = run_options_parse(words, &r.options) ? execute(&r) : EXIT_USAGE;
  if (exit_status == EXIT_USAGE) fputs("See 'softpod run --help'.\n", stderr);
  clean_up(&r);
  return exit_status;
}
