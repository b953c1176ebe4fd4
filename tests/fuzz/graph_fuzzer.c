// Runs each end of a graph, on feeds that it makes up.
#include <softpod/tools.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "fuzz/graphs/plan.h"
#include "tensor/tensor.h"

// The low bits of the choices. The others are flags.
enum { PLAIN, REFERENCE, UNOPTIMISED, EXPORT, DIFF, CHECK_NUMERICS, STRICT, EXPLAIN, WAYS };
enum { TPU_PRECISION = 8, REPEATS = 16, THREADS = 32 };

static void ignore_program(void *context, const char *cluster, const char *ir) {
  (void)context, (void)cluster, (void)ir;
}

static void ignore_explanation(void *context, const char *text) { (void)context, (void)text; }

static sp_session *open_session(const sp_model *model, sp_cancel *deadline) {
  unsigned choices = choices_of(model), way = choices % WAYS;
  const char *folder = fuzz_folder();
  sp_session_options options = {.struct_size = sizeof options,
                                .threads = choices & THREADS ? 2 : 1,
                                .engine = way == REFERENCE ? "reference" : NULL,
                                .disabled_optimisations = way == UNOPTIMISED ? "all" : NULL,
                                .precision = choices & TPU_PRECISION ? SP_PRECISION_TPU
                                                                     : SP_PRECISION_FLOAT32,
                                .cancel = deadline,
                                .one_step_at_a_time = true,
                                .strict = way == STRICT,
                                .check_numerics = way == CHECK_NUMERICS,
                                .readable_folders = &folder,
                                .readable_folder_count = 1,
                                .on_compile = way == EXPLAIN ? ignore_program : NULL,
                                .on_sharding = way == EXPLAIN ? ignore_explanation : NULL};
  sp_session *session;
  if (!accepted(sp_session_create(model, &options, &session))) return NULL;
  if (way == EXPORT) accepted(sp_session_start_export(session));
  if (way == DIFF)
    accepted(sp_session_start_diff(
        session, &(sp_diff_options){sizeof(sp_diff_options), .engine = "reference"}));
  return session;
}

static void close_session(sp_session *session, unsigned way) {
  sp_export *exported;
  sp_diff *diff;
  if (way == EXPORT && accepted(sp_session_read_export(session, &exported)))
    sp_export_free(exported);
  if (way == DIFF && accepted(sp_session_read_diff(session, &diff))) sp_diff_free(diff);
  sp_session_free(session);
}

// As in TensorFlow, it is INTERNAL for most datasets' functions to run out of range.
static bool ran(sp_status *status) {
  if (!strstr(sp_status_message(status), "may end a dataset")) return accepted(status);
  sp_status_free(status);
  return false;
}

// An end whose value cannot be fetched runs for its effects.
static sp_step *create_step(sp_session *session, const plan *p, size_t end) {
  sp_step_spec spec = {sizeof spec, p->feeds, p->feed_count, &p->ends[end], 1, &p->ends[end]};
  sp_step *step;
  if (p->has_output[end] && accepted(sp_step_create(session, &spec, &step))) return step;
  spec.fetch_count = 0;
  spec.target_count = 1;
  return accepted(sp_step_create(session, &spec, &step)) ? step : NULL;
}

static void run_end(sp_session *session, const plan *p, size_t end, int times,
                    sp_cancel *deadline) {
  sp_step *step = create_step(session, p, end);
  if (!step) return;
  sp_tensor *feeds[MOST_NAMES] = {0};
  bool runs = true;
  for (size_t i = 0; i < p->feed_count && runs; i++)
    runs = (feeds[i] = make_up(sp_step_feed_spec(step, i))) != NULL;
  for (int i = 0; i < times && runs; i++) {
    sp_tensor *result = NULL;
    runs = ran(sp_step_run(step, feeds, &result, deadline));
    sp_tensor_release(result);
  }
  sp_tensor_release_all(feeds, MOST_NAMES);
  sp_step_free(step);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  const char *path;
  sp_model *model = load_input(data, size, &arena, &path);
  sp_cancel *deadline = start_deadline();
  sp_session *session = model ? open_session(model, deadline) : NULL;
  if (session) {
    plan p = plan_for(model);
    // Later runs of a step replay what the first ones recorded.
    int times = choices_of(model) & REPEATS ? 3 : 1;
    for (size_t end = 0; end < p.end_count; end++) run_end(session, &p, end, times, deadline);
    close_session(session, choices_of(model) % WAYS);
  }
  sp_cancel_free(deadline);
  sp_model_free(model);
  sp_arena_free(&arena);
  return 0;
}
