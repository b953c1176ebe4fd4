// softpod bench: the latency and throughput of one step.
#include "cli/commands/commands.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/common/flags.h"
#include "cli/common/report.h"
#include "cli/common/units.h"
#include "cli/steps/callers.h"
#include "cli/steps/made_up.h"
#include "cli/steps/profiling.h"

#define UNLIMITED INT64_MAX

typedef struct {
  int64_t loading, elapsed; // Nanoseconds; the second is of the timed steps.
  latencies first, warmup, timed;
  int64_t first_compilations, timed_compilations;
  int64_t batch; // 0 if no input was made with it.
} figures;

static const struct {
  const char *name;
  int per_mille;
} percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p99.9", 999}, {NULL}};

// ---- Measuring ----

static bool run_inits(const setup *s) {
  const name_list *nodes = &s->options.inits;
  for (size_t i = 0; i < nodes->count; i++) {
    sp_status *status = sp_step_run(s->plan.inits[i], s->feeds.tensors, NULL, s->cancel);
    if (!status) continue;
    report(sp_status_code(status), "--init %s: %s", nodes->items[i], sp_status_message(status));
    sp_status_free(status);
    return false;
  }
  return !nodes->count || setup_restore(s);
}

static bool get_ready(setup *s, figures *f) {
  bool uses_batch;
  if (!made_up_name_inputs(s) || !setup_start_session(s) || !made_up_fill_inputs(s, &uses_batch))
    return false;
  if (uses_batch) f->batch = s->options.batch_size ? s->options.batch_size : 1;
  return run_inits(s);
}

static bool time_first_step(const setup *s, figures *f) {
  int64_t before = sp_session_compile_count(s->session);
  bool ok = callers_run(s, 1, 1, UNLIMITED, &f->first);
  f->first_compilations = sp_session_compile_count(s->session) - before;
  return ok;
}

static bool time_steps(const setup *s, figures *f) {
  const run_options *o = &s->options;
  if (!profiling_start(o, s->session)) return false;
  int64_t before = sp_session_compile_count(s->session), start = clock_now();
  bool ran = callers_run(s, o->callers, o->steps, o->nanoseconds, &f->timed);
  f->elapsed = clock_now() - start;
  f->timed_compilations = sp_session_compile_count(s->session) - before;
  return profiling_finish(o, s->session) && ran;
}

// ---- Printing ----

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static double steps_per_second(const figures *f) {
  return 1e9 * (double)f->timed.count / (double)f->elapsed;
}

static double mean_of(const latencies *all) { return (double)all->total / (double)all->count; }

static void print_compilations(int64_t count) {
  if (count) printf(", compiling %" PRId64 " program%s", count, plural(count));
  putchar('\n');
}

static void print_text(const run_options *o, const figures *f) {
  printf("loading     %s\n", time_text((double)f->loading).text);
  printf("first step  %s", time_text((double)f->first.total).text);
  print_compilations(f->first_compilations);
  printf("warm-up     %" PRId64 " step%s\n", f->warmup.count, plural(f->warmup.count));
  printf("timed       %" PRId64 " step%s in %s by %" PRId64 " caller%s", f->timed.count,
         plural(f->timed.count), time_text((double)f->elapsed).text, o->callers,
         plural(o->callers));
  print_compilations(f->timed_compilations);
  printf("throughput  %.2f steps/s", steps_per_second(f));
  if (f->batch > 1) printf(", %.2f examples/s", steps_per_second(f) * (double)f->batch);
  printf("\nlatency     mean   %s\n", time_text(mean_of(&f->timed)).text);
  printf("            min    %s\n", time_text((double)f->timed.least).text);
  for (int i = 0; percentiles[i].name; i++)
    printf("            %-6s %s\n", percentiles[i].name,
           time_text((double)latencies_percentile(&f->timed, percentiles[i].per_mille)).text);
  printf("            max    %s\n", time_text((double)f->timed.most).text);
}

static void print_json(const run_options *o, const figures *f) {
  printf("{\n  \"loading_ms\": %.6f,\n", (double)f->loading / 1e6);
  printf("  \"first_step_ms\": %.6f,\n", (double)f->first.total / 1e6);
  printf("  \"first_step_compilations\": %" PRId64 ",\n", f->first_compilations);
  printf("  \"warmup_steps\": %" PRId64 ",\n", f->warmup.count);
  printf("  \"callers\": %" PRId64 ",\n", o->callers);
  printf("  \"steps\": %" PRId64 ",\n", f->timed.count);
  printf("  \"compilations\": %" PRId64 ",\n", f->timed_compilations);
  printf("  \"seconds\": %.9f,\n", (double)f->elapsed / 1e9);
  printf("  \"steps_per_second\": %.9g,\n", steps_per_second(f));
  if (f->batch) printf("  \"batch_size\": %" PRId64 ",\n", f->batch);
  printf("  \"latency_ms\": {\"mean\": %.6f, \"min\": %.6f", mean_of(&f->timed) / 1e6,
         (double)f->timed.least / 1e6);
  for (int i = 0; percentiles[i].name; i++)
    printf(", \"%s\": %.6f", percentiles[i].name,
           (double)latencies_percentile(&f->timed, percentiles[i].per_mille) / 1e6);
  printf(", \"max\": %.6f}\n}\n", (double)f->timed.most / 1e6);
}

// ---- The command ----

static bool measure(setup *s, figures *f, int64_t start) {
  const run_options *o = &s->options;
  if (!get_ready(s, f)) return false;
  f->loading = clock_now() - start;
  return time_first_step(s, f) &&
         callers_run(s, o->callers, o->warmup * o->callers, UNLIMITED, &f->warmup) &&
         time_steps(s, f);
}

static int execute(setup *s) {
  int64_t start = clock_now();
  int exit_status = setup_load(s);
  if (exit_status != EXIT_SUCCESS) return exit_status;
  figures *f = allocate(1, sizeof *f);
  bool ok = f && measure(s, f, start);
  if (ok) (s->options.json ? print_json : print_text)(&s->options, f);
  free(f);
  return setup_exit_status(s, ok);
}

int bench_main(char *const *words) {
  if (flags_ask_for_help(words)) {
    run_options_print_help(FOR_BENCH);
    return EXIT_SUCCESS;
  }
  setup s = {0};
  int exit_status;
  if (setup_begin(&s, FOR_BENCH, words, &exit_status)) exit_status = execute(&s);
  return setup_end(&s, exit_status);
}
