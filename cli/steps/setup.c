#include "cli/steps/setup.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arrays/outdir.h"
#include "cli/common/interrupt.h"
#include "cli/common/output_file.h"
#include "cli/common/progress.h"
#include "cli/common/report.h"
#include "cli/common/text.h"
#include "cli/steps/feeds.h"
#include "cli/steps/pod.h"

// ---- --dump-ir ----

// Written as it happens, like a log, so that it is there to read when a step fails or hangs.
static void dump_ir(void *context, const char *cluster, const char *ir) {
  setup *s = context;
  FILE *stream = s->ir_stream;
  flockfile(stream);
  if (stream == stderr) progress_erase_bar();
  fputs("// cluster ", stream);
  put_escaped(cluster, strlen(cluster), stream);
  fprintf(stream, "\n%s\n", ir);
  fflush(stream);
  if (ferror(stream) && !s->ir_error) s->ir_error = errno;
  funlockfile(stream);
}

static bool open_ir_stream(setup *s) {
  const char *path = s->options.dump_ir;
  if (!path) return true;
  s->ir_stream = strcmp(path, DUMP_TO_STDERR) ? fopen(path, "we") : stderr;
  return s->ir_stream || FAIL_ERRNO(errno, "cannot write %s", path);
}

static bool check_ir_stream(const setup *s) {
  if (!s->ir_error || s->ir_stream == stderr) return true;
  return FAIL_ERRNO(s->ir_error, "cannot write all of %s", s->options.dump_ir);
}

// ---- --explain-sharding ----

static void explain_sharding(void *context, const char *explanation) {
  flockfile(stderr);
  ((setup *)context)->has_explained = true;
  progress_erase_bar();
  put_escaped_lines(explanation, stderr);
  fputc('\n', stderr);
  funlockfile(stderr);
}

// ---- Preparing ----

// A TPUEstimator graph trains when nothing else is asked of it.
static bool train_by_default(setup *s) {
  run_options *o = &s->options;
  if (o->signature || o->fetches.count || o->targets.count) return true;
  sp_model *trainer;
  sp_status *status = sp_model_for_training(s->model, &trainer);
  if (sp_status_code(status) == SP_NOT_FOUND) {
    sp_status_free(status);
    return true;
  }
  if (!succeeded(status)) return false;
  sp_model_free(s->model);
  s->model = trainer;
  o->signature = "train";
  return true;
}

static bool load_model(setup *s) {
  sp_model_options options = {sizeof options, .tags = s->options.tags,
                              .path_mappings = s->paths.mappings,
                              .path_mapping_count = s->paths.mapping_count};
  return succeeded(sp_model_load(s->options.model, &options, &s->model)) &&
         cut_model(&s->options.cut, !pod_is_served_by(s->hosts), &s->model) && train_by_default(s);
}

int setup_load(setup *s) {
  const run_options *o = &s->options;
  if (!paths_prepare(o, &s->paths) || (o->out && !output_file_check(o->out)) ||
      (o->trace && !output_file_check(o->trace)) || !load_model(s) || !feeds_read(o, &s->feeds))
    return EXIT_FAILURE;
  return plan_resolve_names(&s->options, s->model, &s->feeds, &s->plan);
}

bool setup_restore(const setup *s) {
  return !s->options.restore ||
         succeeded(sp_session_restore(s->session, s->options.restore, s->cancel));
}

// XLA's CPU plugin frees its scratch memory after each step, and glibc would give that back to the
// kernel, to be faulted in again. The heap is the whole process's, so the library leaves it alone.
static void keep_heap_for_cpu_plugin(const char *engine) {
#ifdef __GLIBC__
  if (!engine || !strstr(engine, "xla_cpu_pjrt.so") || getenv("GLIBC_TUNABLES")) return;
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
#else
  (void)engine;
#endif
}

static bool create_session(setup *s) {
  const run_options *o = &s->options;
  keep_heap_for_cpu_plugin(o->way.engine);
  sp_session_options options = {sizeof options,
                                .cores = (int)o->cores,
                                .threads = (int)o->threads,
                                .on_compile = s->ir_stream ? dump_ir : NULL,
                                .on_compile_context = s,
                                .on_sharding = o->explain_sharding ? explain_sharding : NULL,
                                .on_sharding_context = s,
                                .path_mappings = s->paths.mappings,
                                .path_mapping_count = s->paths.mapping_count,
                                .writable_folders = s->paths.writable_folders.items,
                                .writable_folder_count = s->paths.writable_folders.count,
                                .readable_folders = s->paths.readable_folders.items,
                                .readable_folder_count = s->paths.readable_folders.count,
                                .one_step_at_a_time = o->callers == 1,
                                .map_checkpoints = 1,
                                .hosts = s->hosts,
                                .cancel = s->cancel,
                                .strict = o->strict,
                                .fixed_sum_order = o->fixed_sum_order,
                                .disabled_optimisations = o->way.disabled_optimisations,
                                .engine = o->way.engine,
                                .check_numerics = o->check_numerics,
                                .precision = o->way.precision};
  return succeeded(sp_session_create(s->model, &options, &s->session));
}

bool setup_start_session(setup *s) {
  const run_options *o = &s->options;
  if (o->outdir && !outdir_prepare(o->outdir, &s->plan.result_keys, o->overwrite)) return false;
  if (!open_ir_stream(s)) return false;
  return create_session(s) && plan_create_steps(&s->plan, s->session) && setup_restore(s);
}

// A signal goes to the driver, which may need this host to finish its step and save.
static bool serve(setup *s) {
  return paths_prepare(&s->options, &s->paths) && load_model(s) && create_session(s) &&
         succeeded(sp_session_serve_driver(s->session, NULL));
}

bool setup_begin(setup *s, run_command command, char *const *words, int *exit_status) {
  bool in_pod = pod_is_wanted(words);
  // Even a mistake on the command line is for the driver alone to print.
  if (in_pod) report_withhold();
  bool parsed = run_options_parse(command, words, &s->options);
  *exit_status = parsed ? EXIT_FAILURE : EXIT_USAGE;
  sp_set_memory_limit(s->options.memory_limit);
  if (!succeeded(sp_cancel_create(&s->cancel)) ||
      !interrupt_start(s->cancel, s->options.timeout, s->options.save)) {
    report_resume();
    return false;
  }
  if ((in_pod && !pod_join(&s->options, &s->hosts)) || !parsed) return false;
  if (!pod_is_served_by(s->hosts)) return true;
  if (serve(s)) *exit_status = EXIT_SUCCESS;
  return false;
}

// ---- Ending ----

int setup_exit_status(const setup *s, bool success) {
  if (success && s->options.explain_sharding && !s->has_explained)
    report(SP_OK, "there is no sharding to explain: no cluster ran on several cores per replica");
  if (success && check_ir_stream(s)) return EXIT_SUCCESS;
  return interrupt_exit_status();
}

int setup_end(setup *s, int exit_status) {
  if (exit_status == EXIT_USAGE) exit_status = refuse_usage(run_command_name(s->options.command));
  plan_free(&s->plan);
  sp_session_free(s->session);
  npz_arrays_free(&s->feeds);
  sp_model_free(s->model);
  if (s->ir_stream && s->ir_stream != stderr) fclose(s->ir_stream);
  exit_status = pod_leave(s->hosts, exit_status);
  interrupt_stop();
  sp_cancel_free(s->cancel);
  paths_free(&s->paths);
  run_options_free(&s->options);
  return exit_status;
}
