#include "data/calls.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "data/ahead.h"
#include "data/group_call.h"
#include "runtime/runtime.h"

// A group's values stay in the cache. A round of several groups is shared among the threads.
enum { GROUP_BYTES = 128 << 10, LARGEST_GROUP = 64, ROUND_BYTES = 4 << 20, ROUND_GROWTH = 4 };
// Quicker groups stay on one thread: moving their data between caches would cost more than they do.
enum { SHARED_GROUP_NANOSECONDS = 150000 };

static int64_t how_many_fit(const sp_calls *calls, int64_t bytes, int64_t least, int64_t most) {
  return sp_clamp_i64(bytes / sp_max_i64((int64_t)calls->largest, 1), least, most);
}

static int64_t group_size(const sp_calls *calls) {
  return calls->largest ? how_many_fit(calls, GROUP_BYTES, 1, LARGEST_GROUP) : 1;
}

// ---- Reading ----

// Rounds start small, to learn the size of an element, and in case few are wanted.
static int64_t size_of_next_round(const sp_calls *calls) {
  int64_t least = calls->timing == SP_CALL_PARALLEL ? SP_AHEAD : 1;
  int64_t most = sp_clamp_i64(calls->round * ROUND_GROWTH, least, SP_MOST_CALLS_AHEAD);
  if (calls->timing == SP_CALL_EARLY && calls->is_quick) most = sp_min_i64(most, group_size(calls));
  return how_many_fit(calls, ROUND_BYTES, least, most);
}

static sp_status *read_round(sp_calls *calls, sp_cursor *input, const sp_context *context) {
  sp_elements *list = &calls->arguments;
  list->width = sp_cursor_width(input);
  calls->round = size_of_next_round(calls);
  for (size_t bytes = 0; list->count < calls->round; list->count++) {
    if (bytes > ROUND_BYTES && (calls->timing == SP_CALL_EARLY || list->count >= SP_AHEAD)) break;
    SP_TRY(sp_elements_reserve(list));
    sp_tensor **element = sp_element_at(list, list->count);
    sp_status *status = list->count && calls->timing == SP_CALL_EARLY
                            ? sp_cursor_next_early(input, context, element)
                            : sp_cursor_next(input, context, element);
    // A cancelled read takes no place: a later step goes on from here.
    if (sp_status_code(status) == SP_CANCELLED) return status;
    calls->read_failure = status;
    if (!element[0]) break;
    for (int i = 0; i < list->width; i++) bytes += sp_tensor_footprint(element[i]);
  }
  return NULL;
}

// ---- Calling ----

typedef struct {
  sp_calls *calls;
  sp_context context;
  int64_t group_size;
  bool in_groups;
  size_t largest[SP_MOST_CALLS_AHEAD]; // By group.
} round_of_calls;

// A group that fails is called again one element at a time, which finds whose failure it is.
static void call_group(void *argument, int64_t index) {
  round_of_calls *round = argument;
  sp_calls *calls = round->calls;
  int64_t first = index * round->group_size, started = index ? 0 : sp_now();
  int64_t end = sp_min_i64(first + round->group_size, calls->arguments.count);
  sp_group_call group = {calls->function, sp_element_at(&calls->arguments, first),
                         (int)(end - first), calls->arguments.width,
                         sp_element_at(&calls->results, first)};
  if (!round->in_groups || !sp_call_on_group(&group, &round->context)) {
    for (int64_t i = first; i < end; i++) {
      sp_tensor **results = sp_element_at(&calls->results, i);
      calls->failures[i] =
          sp_closure_run(calls->function, &round->context, sp_element_at(&calls->arguments, i),
                         group.width, results);
      for (int j = 0; !calls->failures[i] && j < calls->results.width; j++)
        if (sp_tensor_footprint(results[j]) > group.largest)
          group.largest = sp_tensor_footprint(results[j]);
    }
  }
  round->largest[index] = group.largest;
  if (!index) calls->is_quick = sp_now() - started < SHARED_GROUP_NANOSECONDS;
}

static void forget_results(sp_calls *calls) {
  for (int64_t i = 0; i < calls->results.count; i++) {
    sp_status_free(calls->failures[i]);
    calls->failures[i] = NULL;
  }
  sp_elements_clear(&calls->results);
}

// After a failure the calls are still to be made, so no element is lost.
static sp_status *call_round(sp_calls *calls, const sp_context *context) {
  sp_elements *results = &calls->results;
  results->width = calls->function->graph->results.count;
  sp_status *status = NULL;
  for (; !status && results->count < calls->arguments.count; results->count += !status)
    status = sp_elements_reserve(results);

  round_of_calls round = {
      calls, {.runtime = context->runtime, .cancel = context->cancel}, group_size(calls)};
  round.in_groups = sp_optimises(context->runtime->settings, SP_OPT_GROUP) &&
                    (!calls->largest || round.group_size > 1);
  int64_t groups = status ? 0 : sp_ceil_div(results->count, round.group_size);
  sp_parallel_for(calls->is_quick ? NULL : sp_runtime_pool(context->runtime), groups, call_group,
                  &round);
  for (int64_t i = 0; i < groups; i++)
    if (round.largest[i] > calls->largest) calls->largest = round.largest[i];

  if (!status) status = sp_cancel_check(context->cancel);
  if (status) forget_results(calls);
  return status;
}

// ---- Taking ----

static sp_status *take(sp_status **failure) {
  sp_status *status = *failure;
  *failure = NULL;
  return status;
}

sp_status *sp_calls_next(sp_calls *calls, sp_cursor *input, const sp_context *context,
                         sp_tensor **element, sp_tensor **results) {
  if (calls->timing == SP_CALL_ON_DEMAND) {
    SP_TRY(sp_cursor_next(input, context, element));
    if (!element[0]) return NULL;
    return sp_closure_run(calls->function, context, element, sp_cursor_width(input), results);
  }
  if (calls->taken == calls->arguments.count) {
    calls->taken = calls->arguments.count = calls->results.count = 0;
    if (!calls->read_failure) SP_TRY(read_round(calls, input, context));
    if (!calls->arguments.count) return take(&calls->read_failure);
  }
  if (!calls->results.count) SP_TRY(call_round(calls, context));
  int64_t next = calls->taken++;
  sp_element_move(element, sp_element_at(&calls->arguments, next), calls->arguments.width);
  sp_element_move(results, sp_element_at(&calls->results, next), calls->results.width);
  return take(&calls->failures[next]);
}

bool sp_calls_have_result(const sp_calls *calls) {
  return calls->taken < calls->results.count && !calls->failures[calls->taken];
}

void sp_calls_free(sp_calls *calls) {
  forget_results(calls);
  sp_status_free(take(&calls->read_failure));
  sp_elements_free(&calls->arguments);
  sp_elements_free(&calls->results);
}
