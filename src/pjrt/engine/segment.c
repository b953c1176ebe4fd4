// One run of a segment: tensors become buffers, the plugin executes, and buffers become tensors.
#include <string.h>

#include "pjrt/engine/counts.h"
#include "pjrt/engine/device_tensor.h"
#include "pjrt/engine/state.h"
#include "tensor/lent.h"

enum { STACK_BYTES = 4096 };

typedef struct {
  sp_pjrt_launch *launch;
  const sp_segment_run *run;
  const sp_device_program *program;
  const sp_segment *segment;
  int first_device, width; // Its width is the number of its parameters.
  sp_buffer_use *uses;     // [replica][parameter]
  bool *donates;           // By parameter.
  sp_arena arena;
} segment_run;

// ---- Arguments ----

static void release_residence(void *residence) { sp_residence_release(residence); }

// A lent tensor keeps no copy, but a loop that the host steps must not upload it on every trip. It
// is one of the launch's arguments, so its address is its own until the end. NULL without memory.
static sp_residence *residence_of_lent(sp_pjrt_launch *l, sp_tensor *tensor) {
  uintptr_t address = (uintptr_t)tensor;
  sp_residence *residence = sp_map_get(&l->lent, &address, sizeof address);
  if (residence) return residence;
  const void *key = sp_arena_copy(&l->arena, &address, 1, sizeof address);
  residence = key ? sp_residence_create(l->engine->client) : NULL;
  bool is_kept = residence && sp_arena_defer(&l->arena, release_residence, residence) &&
                 sp_map_put(&l->lent, &l->arena, key, sizeof address, residence);
  return is_kept ? residence : NULL;
}

static sp_status *use_argument(sp_pjrt_launch *l, sp_tensor *tensor, int device,
                               sp_buffer_use *out) {
  if (!sp_tensor_is_lent(tensor)) return sp_use_tensor(l->engine->client, tensor, device, out);
  sp_residence *residence = residence_of_lent(l, tensor);
  return residence ? sp_use_residence(residence, tensor, device, out) : sp_out_of_memory();
}

static sp_status *use_arguments(segment_run *s) {
  for (int replica = 0, i = 0; replica < s->run->replica_count; replica++)
    for (int parameter = 0; parameter < s->width; parameter++, i++)
      SP_TRY(use_argument(s->launch, s->run->arguments[i], s->first_device + replica, &s->uses[i]));
  return NULL;
}

// A present tensor only loses a copy, and one with a single holder is the launch's own. Any other
// is a variable's value, for which the runtime must answer.
static bool may_lose_buffer(segment_run *s, int replica, int parameter) {
  const sp_segment_run *run = s->run;
  sp_tensor *tensor = run->arguments[replica * s->width + parameter];
  if (!sp_tensor_is_absent(tensor) || atomic_load(&tensor->references) == 1) return true;
  sp_lane_parameter source = s->program->sources[run->origins[parameter]];
  bool is_shared = source.lane == SP_EVERY_REPLICA;
  if (is_shared && replica) return true; // Replica 0 has asked for all.
  const sp_device_launch *given = s->launch->given;
  bool is_granted =
      given->take(given->context,
                  is_shared ? SP_EVERY_REPLICA : replica * s->program->folded.lanes + source.lane,
                  source.parameter, is_shared ? run->replica_count : 1);
  s->launch->has_taken |= is_granted;
  return is_granted;
}

// PJRT donates a parameter on every device or on none.
static bool take_parameter(segment_run *s, int parameter) {
  for (int replica = 0; replica < s->run->replica_count; replica++) {
    int i = replica * s->width + parameter;
    if (!s->run->is_spent[i] || !may_lose_buffer(s, replica, parameter) ||
        !sp_take_buffer(&s->uses[i]))
      return false;
  }
  return true;
}

static int list_kept(segment_run *s, int64_t *kept) {
  int count = 0;
  for (int parameter = 0; parameter < s->width; parameter++) {
    if (s->segment->successors[parameter] < 0) continue;
    s->donates[parameter] = take_parameter(s, parameter);
    if (!s->donates[parameter]) kept[count++] = parameter;
  }
  return count;
}

static void end_uses(segment_run *s, bool has_donated) {
  for (int i = 0; i < s->run->replica_count * s->width; i++)
    sp_end_use(&s->uses[i], has_donated && s->donates[i % s->width]);
}

// ---- Executing ----

// Takes over the buffers, even on failure.
static sp_status *wrap_results(const segment_run *s, sp_pjrt_buffer **buffers) {
  sp_pjrt_client *client = s->launch->engine->client;
  const sp_instrs *results = &s->segment->program->body.results;
  sp_status *status = NULL;
  for (int i = 0; i < s->run->replica_count * results->count; i++) {
    if (status) sp_pjrt_buffer_free(client, buffers[i]);
    else
      status = sp_device_tensor_create(client, &results->items[i % results->count]->type,
                                       s->first_device + i / results->count, buffers[i],
                                       &s->run->results[i]);
  }
  return status;
}

static sp_status *queue(segment_run *s) {
  int count = s->run->replica_count, result_count = s->segment->program->body.results.count;
  sp_pjrt_buffer **arguments = SP_NEW(&s->arena, sp_pjrt_buffer *, count * s->width);
  sp_pjrt_buffer **results = SP_NEW(&s->arena, sp_pjrt_buffer *, count * result_count);
  int64_t *kept = SP_NEW(&s->arena, int64_t, s->width);
  s->uses = SP_NEW(&s->arena, sp_buffer_use, count * s->width);
  s->donates = SP_NEW(&s->arena, bool, s->width);
  if (!arguments || !results || !kept || !s->uses || !s->donates) return sp_out_of_memory();

  // Uploads are begun first, so that they go on while the device is busy.
  sp_status *status = use_arguments(s);
  if (!status) status = sp_make_room_for_segment(s->launch, s->run);
  sp_pjrt_event *done = NULL;
  bool has_donated = false;
  if (!status) {
    for (int i = 0; i < count * s->width; i++) arguments[i] = s->uses[i].buffer;
    sp_pjrt_execution execution = {s->first_device,    s->width, result_count, arguments, kept,
                                   list_kept(s, kept), results,  &has_donated};
    status = sp_pjrt_execute(s->program->segments[s->run->segment], &execution, &done);
  }
  end_uses(s, has_donated);
  if (status) return status;
  sp_count_one(SP_EXECUTIONS);
  status = wrap_results(s, results);
  if (!status) return sp_add_flight(&s->launch->flights, done);
  sp_pjrt_event_free(done);
  return status;
}

// ---- Profiles ----

static const sp_replica_recording *recording_of(const segment_run *s) {
  return s->launch->given->replicas->recording;
}

static sp_core_mask cores_of(const segment_run *s) {
  int lanes = s->program->folded.program ? s->program->folded.lanes : 1;
  const sp_replica_run *replicas =
      &s->launch->given->replicas[(ptrdiff_t)s->run->first_replica * lanes];
  sp_core_mask cores = 0;
  for (int i = 0; i < s->run->replica_count * lanes; i++) cores |= replicas[i].recording->cores;
  return cores;
}

static bool describe(const void *subject, sp_arena *arena, sp_profile_entry *entry) {
  const segment_run *s = subject;
  const char *cluster = recording_of(s)->cluster;
  int count = s->run->replica_count;
  entry->action = "device";
  entry->scope = sp_arena_string(arena, cluster, strlen(cluster));
  entry->shapes = sp_arena_format(
      arena, "%d in, %d out, on %d %s device%s", s->width, s->segment->program->body.results.count,
      count, sp_pjrt_platform(s->launch->engine->client), count > 1 ? "s" : "");
  entry->program = s->program->serial;
  entry->position = s->run->segment;
  return entry->scope && entry->shapes;
}

// The time is only known by waiting, so nothing overlaps while a profile is taken.
static sp_status *run_recorded(segment_run *s) {
  sp_span span;
  sp_span_begin(&span, recording_of(s)->recorder, SP_WORK_CORES);
  sp_status *status = queue(s);
  if (!status)
    status = sp_land_flights(&s->launch->flights, 0,
                             s->launch->has_taken ? NULL : s->launch->given->cancel);
  span.cores = cores_of(s);
  sp_span_end(&span, &(sp_span_label){
                         {(uint64_t)s->run->segment, ~(uint64_t)s->program->serial}, describe, s});
  return status;
}

sp_status *sp_run_segment_on_devices(void *context, const sp_segment_run *run) {
  sp_pjrt_launch *launch = context;
  const sp_device_program *program =
      (const sp_device_program *)launch->given->replicas[run->first_replica].executable;
  const sp_segment *segment = &program->split->segments[run->segment];
  segment_run s = {launch,
                   run,
                   program,
                   segment,
                   sp_device_of(launch, run->first_replica),
                   segment->program->body.parameters.count};
  _Alignas(16) char stack[STACK_BYTES];
  sp_arena_lend(&s.arena, stack, sizeof stack);
  sp_status *status = recording_of(&s) ? run_recorded(&s) : queue(&s);
  sp_arena_free(&s.arena);
  return status;
}
