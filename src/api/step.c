#include <stdlib.h>

#include "api/feed_dtypes.h"
#include "api/session.h"
#include "base/recycle.h"
#include "runtime/executor/pace.h"
#include "runtime/monitor.h"
#include "tensor/lent.h"

struct sp_step {
  const sp_session *session;
  sp_arena arena;
  const sp_graph *graph;
  sp_shape *feed_shapes;
  sp_pace pace;
  atomic_int_least64_t monitored_runs;
};

static sp_status *check_names(const char *const *names, size_t count, const char *what) {
  if (count > SP_MAX_ARITY)
    return sp_error(SP_INVALID_ARGUMENT, "a step has at most %d %s", SP_MAX_ARITY, what);
  return sp_require_strings(names, count, what);
}

static sp_status *note_feed_shapes(sp_step *step, bool any_batch_size) {
  const sp_nodes *parameters = &step->graph->parameters;
  step->feed_shapes = SP_NEW(&step->arena, sp_shape, parameters->count);
  if (!step->feed_shapes) return sp_out_of_memory();
  for (int i = 0; i < parameters->count; i++) {
    const sp_attr *shape = sp_find_attr(parameters->items[i], "shape");
    step->feed_shapes[i] = shape ? *shape->shapes : (sp_shape){.rank = -1};
    if (any_batch_size) step->feed_shapes[i].dims[0] = -1;
  }
  return NULL;
}

static sp_status *prepare(sp_step *step, const sp_step_spec *spec) {
  SP_TRY(check_names(spec->feeds, spec->feed_count, "feeds"));
  SP_TRY(check_names(spec->fetches, spec->fetch_count, "fetches"));
  SP_TRY(check_names(spec->targets, spec->target_count, "targets"));
  SP_TRY(sp_prepare_step(step->session->runtime, spec, &step->arena, &step->graph));
  for (int i = 0; i < step->graph->results.count; i++) {
    sp_dtype dtype = sp_port_type(step->graph->results.items[i]);
    if (sp_dtype_in(dtype, SP_OBJECTS) && !step->session->runtime->on_foreign_call)
      return sp_error(
          SP_INVALID_ARGUMENT,
          "fetch '%s' is a %s, which has no value outside the graph; fetch a read of it, "
          "such as '%s/Read/ReadVariableOp', or make it a target",
          spec->fetches[i], sp_dtype_name(dtype), step->graph->results.items[i].node->name);
  }
  SP_TRY(sp_find_pace(step->session->runtime, step->graph, &step->pace));
  return note_feed_shapes(step, spec->any_batch_size);
}

sp_status *sp_step_create(sp_session *session, const sp_step_spec *given, sp_step **out) {
  SP_REQUIRE_POINTERS(session && given && out);
  sp_step_spec spec;
  SP_TRY(sp_read_options(given, &spec, sizeof spec, "sp_step_spec"));
  sp_step *step = calloc(1, sizeof *step);
  if (!step) return sp_out_of_memory();
  step->session = session;
  sp_status *status = prepare(step, &spec);
  if (status) sp_step_free(step);
  else *out = step;
  return status;
}

void sp_step_free(sp_step *step) {
  if (step) sp_arena_free(&step->arena);
  free(step);
}

sp_tensor_spec sp_step_feed_spec(const sp_step *step, size_t index) {
  const sp_nodes *parameters = &step->graph->parameters;
  if (index >= (size_t)parameters->count) return (sp_tensor_spec){SP_NO_DTYPE, -1};
  const sp_shape *shape = &step->feed_shapes[index];
  return (sp_tensor_spec){parameters->items[index]->output_types[0], shape->rank, shape->dims};
}

static sp_status *accept_feed(const sp_step *step, int index, sp_tensor *feed, sp_tensor **out) {
  if (!feed) return sp_error(SP_INVALID_ARGUMENT, "its tensor is NULL");
  const sp_shape *shape = &step->feed_shapes[index];
  if (!sp_shape_accepts(shape, &feed->type))
    return sp_error(SP_INVALID_ARGUMENT, "the value is %s, but the placeholder's shape is %s",
                    sp_type_text(&feed->type).text, sp_shape_text(shape).text);
  sp_dtype dtype = step->graph->parameters.items[index]->output_types[0];
  if (feed->type.dtype != dtype) return sp_convert_feed(feed, dtype, out);
  *out = sp_tensor_retain(feed);
  return NULL;
}

// The first check keeps wrong numbers out of files, and the second out of the results.
static sp_status *run_on_sound_memory(const sp_context *context, const sp_graph *graph,
                                      sp_tensor *const *arguments, sp_tensor **results) {
  SP_TRY(sp_check_mappings(context->runtime));
  SP_TRY(context->runtime->monitor
             ? sp_run_monitored_step(context, graph, arguments, results)
             : sp_run_graph(context, graph, arguments, graph->parameters.count, results));
  sp_status *status = sp_tensor_copy_lent(results, graph->results.count);
  if (!status) status = sp_check_mappings(context->runtime);
  if (status) sp_tensor_release_all(results, graph->results.count);
  return status;
}

static sp_status *run(sp_step *step, sp_tensor *const *feeds, sp_tensor **results,
                      sp_cancel *cancel, bool warms_up) {
  const sp_nodes *parameters = &step->graph->parameters;
  size_t table_size = (size_t)parameters->count * sizeof(sp_tensor *) + 1;
  sp_tensor **arguments = sp_block_alloc(table_size);
  if (!arguments) return sp_out_of_memory();
  sp_status *status = NULL;
  int accepted = 0;
  while (accepted < parameters->count && !status) {
    status = accept_feed(step, accepted, feeds[accepted], &arguments[accepted]);
    if (status) status = sp_annotate(status, "feed '%s'", parameters->items[accepted]->name);
    else accepted++;
  }
  // A pod keeps track of tensors between steps.
  if (!status && step->session->runtime->pod) status = sp_tensor_copy_lent(arguments, accepted);
  sp_activity activity = {.working_threads = 1};
  sp_context context = {step->session->runtime, cancel,
                        .activity = step->session->one_step_at_a_time ? &activity : NULL,
                        .serves_step = true, .warms_up = warms_up};
  if (context.runtime->monitor)
    context.step_number = 1 + atomic_fetch_add(&step->monitored_runs, 1);
  if (!status) status = run_on_sound_memory(&context, step->graph, arguments, results);
  sp_tensor_release_all(arguments, accepted);
  sp_block_free(arguments, table_size);
  return status ? sp_cancel_outcome(cancel, status) : NULL;
}

sp_status *sp_step_run(sp_step *step, sp_tensor *const *feeds, sp_tensor **results,
                       sp_cancel *cancel) {
  SP_REQUIRE_POINTERS(step && (feeds || !step->graph->parameters.count));
  SP_REQUIRE_POINTERS(results || !step->graph->results.count);
  sp_recorder *recorder = step->session->runtime->recorder;
  if (!sp_is_recording(recorder)) return run(step, feeds, results, cancel, false);
  sp_span span;
  sp_span_begin(&span, recorder, SP_WORK_STEP);
  sp_status *status = run(step, feeds, results, cancel, false);
  sp_span_end_as(&span, "step", "", NULL, NULL);
  return status;
}

sp_status *sp_step_warm_up(sp_step *step, sp_tensor *const *feeds, sp_cancel *cancel) {
  SP_REQUIRE_POINTERS(step && (feeds || !step->graph->parameters.count));
  int count = step->graph->results.count;
  sp_tensor **results = calloc((size_t)count + 1, sizeof(sp_tensor *));
  if (!results) return sp_out_of_memory();
  sp_status *status = run(step, feeds, results, cancel, true);
  sp_tensor_release_all(results, count);
  free(results);
  return status;
}

int64_t sp_step_batch_capacity(const sp_step *step) { return step->pace.batch_capacity; }

int sp_step_may_linger(const sp_step *step) { return step->pace.may_linger; }

int sp_step_has_effects(const sp_step *step) { return step->pace.has_effects; }
