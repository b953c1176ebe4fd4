// softpod run: load a model, run its steps, and print or save the results.
#include "cli/commands/commands.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arrays/outdir.h"
#include "cli/arrays/print.h"
#include "cli/commands/diff.h"
#include "cli/commands/export.h"
#include "cli/common/flags.h"
#include "cli/common/interrupt.h"
#include "cli/common/progress.h"
#include "cli/common/report.h"
#include "cli/steps/made_up.h"
#include "cli/steps/profiling.h"
#include "cli/steps/setup.h"
#include "softpod/tools.h"

typedef struct {
  setup setup;
  sp_tensor **results;             // In the order of plan.result_keys.
  sp_tensor **fresh;               // Those of the running step.
  int64_t steps_done, steps_saved; // The second is -1 before the first checkpoint.
  bool parted;
} run;

// False if the step failed, with *status set, or if an interrupt came before it.
static bool run_step(run *r, sp_step *step, sp_tensor **results, sp_status **status) {
  *status = NULL;
  if (interrupt_signal()) return false;
  // A checkpoint must not hold half of a step.
  bool must_finish = r->setup.options.save && step == r->setup.plan.step;
  *status =
      sp_step_run(step, r->setup.feeds.tensors, results, must_finish ? NULL : r->setup.cancel);
  return !*status;
}

// Says where run_step stopped and why, and frees its status.
PRINTF(3) static void report_stop(const run *r, sp_status *status, const char *format, ...) {
  char place[256];
  va_list args;
  va_start(args, format);
  vsnprintf(place, sizeof place, format, args);
  va_end(args);
  if (!interrupt_caused(status))
    report(sp_status_code(status), "%s: %s", place, sp_status_message(status));
  else if (r->steps_saved >= 0)
    report(interrupt_code(), "%s at %s; saved %s after %" PRId64 " steps", interrupt_reason(),
           place, r->setup.options.save, r->steps_saved);
  else
    report(interrupt_code(), "%s at %s%s", interrupt_reason(), place,
           r->setup.options.out || r->setup.options.save ? "; nothing was saved" : "");
  sp_status_free(status);
}

static bool run_inits(run *r) {
  const name_list *nodes = &r->setup.options.inits;
  for (size_t i = 0; i < nodes->count; i++) {
    sp_status *status;
    if (run_step(r, r->setup.plan.inits[i], NULL, &status)) continue;
    report_stop(r, status, "--init %s", nodes->items[i]);
    return false;
  }
  // The inits could read the checkpoint's values, and now none of them has overwritten one.
  return !nodes->count || setup_restore(&r->setup);
}

static void release_results(run *r, size_t count) {
  for (size_t i = 0; i < count; i++) {
    sp_tensor_release(r->results[i]);
    r->results[i] = NULL;
  }
}

// With --until-end, any step may be the one that has no results, so the earlier ones are kept.
static bool advance(run *r, sp_status **status) {
  size_t count = r->setup.plan.fetch_count;
  // A result that shares a variable's buffer would force the next update to copy it.
  if (!r->setup.options.until_end) release_results(r, count);
  if (!run_step(r, r->setup.plan.step, r->fresh, status)) return false;
  release_results(r, count);
  memcpy(r->results, r->fresh, count * sizeof(sp_tensor *));
  r->steps_done++;
  return true;
}

static sp_status *save(run *r) {
  if (!r->setup.options.save || r->steps_saved == r->steps_done) return NULL;
  sp_status *status = sp_session_save(r->setup.session, r->setup.options.save, NULL);
  if (!status) r->steps_saved = r->steps_done;
  return status;
}

// Goes on until the steps are done, an interrupt comes, or a step fails. *failure is that of a
// checkpoint, or of work that the last steps left on a device.
static sp_status *repeat_step(run *r, int64_t total, sp_status **failure) {
  const run_options *o = &r->setup.options;
  progress meter = {total == NO_STEP_LIMIT ? 0 : total, r->setup.plan.result_keys.items, r->results,
                    r->setup.plan.fetch_count};
  progress_start(&meter);
  if (o->save)
    interrupt_set_notice("finishing the step and saving; interrupt again to quit at once");
  sp_status *status = NULL;
  while (r->steps_done < total && !*failure && advance(r, &status)) {
    if (o->save_every && r->steps_done % o->save_every == 0) *failure = save(r);
    progress_update(&meter, r->steps_done);
  }
  if (!*failure && !interrupt_signal())
    *failure = sp_session_finish(r->setup.session, o->save ? NULL : r->setup.cancel);
  interrupt_set_notice(NULL);
  progress_finish(&meter, r->steps_done);
  return status;
}

static bool run_steps(run *r) {
  int64_t total = r->setup.plan.step ? r->setup.options.steps : 0;
  sp_status *failure = NULL, *status = repeat_step(r, total, &failure);
  if (r->setup.options.until_end && r->steps_done && sp_status_code(status) == SP_OUT_OF_RANGE) {
    sp_status_free(status);
    status = NULL;
    total = r->steps_done;
    report(SP_OK, "the data ended after %" PRId64 " step%s", total, total == 1 ? "" : "s");
  }
  if (status) sp_status_free(failure);
  else if (!succeeded(failure ? failure : save(r))) return false;
  if (r->steps_done == total) return true;
  if (total == NO_STEP_LIMIT) report_stop(r, status, "step %" PRId64, r->steps_done + 1);
  else report_stop(r, status, "step %" PRId64 " of %" PRId64, r->steps_done + 1, total);
  return false;
}

static bool run_finals(run *r) {
  sp_status *status;
  if (!r->setup.plan.final) return true;
  if (run_step(r, r->setup.plan.final, r->results + r->setup.plan.fetch_count, &status))
    return succeeded(sp_session_finish(r->setup.session, r->setup.cancel));
  report_stop(r, status, "--final");
  return false;
}

static bool deliver_results(const run *r) {
  const name_list *keys = &r->setup.plan.result_keys;
  size_t first = r->setup.options.steps ? 0 : r->setup.plan.fetch_count;
  for (size_t i = first; r->setup.options.outdir && i < keys->count; i++)
    if (!outdir_write(r->setup.options.outdir, keys->items[i], r->results[i])) return false;
  if (r->setup.options.out)
    return npz_write(r->setup.options.out, first ? keys->items + first : keys->items,
                     r->results + first, keys->count - first);
  for (size_t i = first; i < keys->count; i++) print_tensor(keys->items[i], r->results[i]);
  return true;
}

// Steps that fail or are interrupted still have a profile, and a profile that cannot be written
// costs no results.
static bool run_and_deliver(run *r) {
  if (!profiling_start(&r->setup.options, r->setup.session)) return false;
  bool ran = run_steps(r), profiled = profiling_finish(&r->setup.options, r->setup.session);
  return ran && run_finals(r) && deliver_results(r) && profiled;
}

static bool run_both_ways(run *r) {
  if (!diff_start(&r->setup)) return false;
  bool ran = run_inits(r) && run_steps(r) && run_finals(r);
  return diff_print(&r->setup, ran, &r->parted) && ran;
}

static bool run_and_export(run *r) {
  return run_inits(r) && export_start(&r->setup) && run_steps(r) && export_write(&r->setup);
}

static bool run_command_itself(run *r) {
  switch (r->setup.options.command) {
  case FOR_DIFF: return run_both_ways(r);
  case FOR_EXPORT: return run_and_export(r);
  default: return run_inits(r) && run_and_deliver(r);
  }
}

static int execute(run *r) {
  int exit_status = setup_load(&r->setup);
  if (exit_status != EXIT_SUCCESS) return exit_status;
  if (r->setup.options.command == FOR_EXPORT && !made_up_name_inputs(&r->setup))
    return EXIT_FAILURE;

  r->results = allocate(r->setup.plan.result_keys.count, sizeof(sp_tensor *));
  r->fresh = r->results ? allocate(r->setup.plan.fetch_count, sizeof(sp_tensor *)) : NULL;
  bool ok = r->fresh && setup_start_session(&r->setup) &&
            made_up_fill_inputs(&r->setup, &(bool){false}) && run_command_itself(r);
  return setup_exit_status(&r->setup, ok);
}

static void clean_up(run *r) {
  if (r->results) release_results(r, r->setup.plan.result_keys.count);
  free(r->results);
  free(r->fresh);
}

static int run_as(run_command command, char *const *words, bool *parted) {
  if (flags_ask_for_help(words)) {
    run_options_print_help(command);
    return EXIT_SUCCESS;
  }
  run r = {.steps_saved = -1};
  int exit_status;
  if (setup_begin(&r.setup, command, words, &exit_status)) exit_status = execute(&r);
  clean_up(&r);
  *parted = r.parted;
  return setup_end(&r.setup, exit_status);
}

int run_main(char *const *words) { return run_as(FOR_RUN, words, &(bool){false}); }

int export_main(char *const *words) { return run_as(FOR_EXPORT, words, &(bool){false}); }

int diff_main(char *const *words) {
  bool parted = false;
  int exit_status = run_as(FOR_DIFF, words, &parted);
  bool is_verdict_lost = exit_status == EXIT_SUCCESS && (fflush(stdout) || ferror(stdout));
  if (exit_status == EXIT_FAILURE || is_verdict_lost) return EXIT_TROUBLE;
  return exit_status == EXIT_SUCCESS && parted ? EXIT_PARTED : exit_status;
}
