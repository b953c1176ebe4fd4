#include "run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "flags.h"
#include "interrupt.h"
#include "output_file.h"
#include "plan.h"
#include "print.h"
#include "progress.h"
#include "report.h"
#include "text.h"

typedef struct {
  run_options options;
  sp_cancel *cancel;
  FILE *ir_stream;
  sp_model *model;
  npz_arrays feeds;
  sp_session *session;
  plan plan;
  sp_tensor **results; // In the order of plan.result_keys.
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
  sp_model_options model_options = {sizeof model_options, .tags = o->tags};
  return (!o->out || output_file_check(o->out)) &&
         succeeded(sp_model_load(o->model, &model_options, &r->model)) &&
         (!o->feeds || npz_read(o->feeds, &r->feeds));
}

static bool start_session(run *r) {
  const run_options *o = &r->options;
  if (!open_ir_stream(r)) return false;
  sp_session_options options = {sizeof options,
                                .cores = (int)o->cores,
                                .threads = (int)o->threads,
                                .on_compile = r->ir_stream ? dump_ir : NULL,
                                .on_compile_context = r->ir_stream,
                                .one_step_at_a_time = 1};
  return succeeded(sp_session_create(r->model, &options, &r->session)) &&
         plan_create_steps(&r->plan, r->session) &&
         (!o->restore || succeeded(sp_session_restore(r->session, o->restore)));
}

// ---- Running ----

// False if the step failed, with *status set, or if an interrupt came before it.
static bool run_step(run *r, sp_step *step, sp_tensor **results, sp_status **status) {
  *status = NULL;
  if (interrupt_signal()) return false;
  *status = sp_step_run(step, r->feeds.tensors, results, r->cancel);
  return !*status;
}

// Says where run_step stopped and why, and frees its status.
PRINTF(3) static void report_stop(const run *r, sp_status *status, const char *format, ...) {
  char place[256];
  va_list args;
  va_start(args, format);
  vsnprintf(place, sizeof place, format, args);
  va_end(args);
  if (interrupt_signal())
    report(SP_CANCELLED, "interrupted at %s%s", place, r->options.out ? "; nothing was saved" : "");
  else report(sp_status_code(status), "%s: %s", place, sp_status_message(status));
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
  return true;
}

static void release_results(run *r, size_t count) {
  for (size_t i = 0; i < count; i++) {
    sp_tensor_release(r->results[i]);
    r->results[i] = NULL;
  }
}

static bool run_steps(run *r) {
  int64_t total = r->plan.step ? r->options.steps : 0, done = 0;
  progress meter = {total, r->plan.result_keys.items, r->results, r->plan.fetch_count};
  progress_start(&meter);
  sp_status *status = NULL;
  while (done < total) {
    // A result that shares a variable's buffer would force the next update to copy it.
    release_results(r, r->plan.fetch_count);
    if (!run_step(r, r->plan.step, r->results, &status)) break;
    progress_update(&meter, ++done);
  }
  progress_finish(&meter, done);
  if (done < total) report_stop(r, status, "step %" PRId64 " of %" PRId64, done + 1, total);
  return done == total;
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
  if (r->options.out)
    return npz_write(r->options.out, first ? keys->items + first : keys->items, r->results + first,
                     keys->count - first);
  for (size_t i = first; i < keys->count; i++) print_tensor(keys->items[i], r->results[i]);
  return true;
}

static int execute(run *r) {
  if (!succeeded(sp_cancel_create(&r->cancel)) || !interrupt_start(r->cancel) || !load(r))
    return EXIT_FAILURE;
  int exit_status = plan_resolve_names(&r->options, r->model, &r->feeds, &r->plan);
  if (exit_status != EXIT_SUCCESS) return exit_status;

  r->results = allocate(r->plan.result_keys.count, sizeof(sp_tensor *));
  if (r->results && start_session(r) && run_inits(r) && run_steps(r) && run_finals(r) &&
      deliver_results(r) && check_ir_stream(r))
    return EXIT_SUCCESS;
  return interrupt_signal() ? EXIT_SIGNAL + interrupt_signal() : EXIT_FAILURE;
}

static void clean_up(run *r) {
  if (r->results) release_results(r, r->plan.result_keys.count);
  free(r->results);
  plan_free(&r->plan);
  sp_session_free(r->session);
  npz_arrays_free(&r->feeds);
  sp_model_free(r->model);
  if (r->ir_stream && r->ir_stream != stderr) fclose(r->ir_stream);
  interrupt_stop();
  sp_cancel_free(r->cancel);
  run_options_free(&r->options);
}

int run_main(char *const *words) {
  if (flags_ask_for_help(words)) {
    run_options_print_help();
    return EXIT_SUCCESS;
  }
  run r = {0};
  int exit_status = run_options_parse(words, &r.options) ? execute(&r) : EXIT_USAGE;
  if (exit_status == EXIT_USAGE) fputs("See 'softpod run --help'.\n", stderr);
  clean_up(&r);
  return exit_status;
}
