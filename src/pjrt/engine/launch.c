// A launch: the replicas' arguments are dealt to devices, stepped, and dealt back.
#include <limits.h>

#include "pjrt/engine/device_tensor.h"
#include "pjrt/engine/host_copies.h"
#include "pjrt/engine/state.h"

enum { STACK_BYTES = 4096 };

// An output up to this size, such as a loss, is likely to be read, and cheap to get if it is not.
enum { MOST_EAGER_BYTES = 64 << 10 };

int sp_device_of(const sp_pjrt_launch *l, int stepped) {
  const sp_program *folded = l->first->folded.program;
  if (folded && folded->replica_count > 1) return stepped;
  return (l->given->cores ? l->given->cores[stepped] : stepped) % l->engine->device_count;
}

static sp_flights *earlier_flights(const sp_pjrt_launch *l) {
  return &l->engine->flights[sp_device_of(l, 0)];
}

static sp_status *land_earlier(const sp_pjrt_launch *l, int most_left) {
  return sp_blame_earlier_launch(sp_land_flights(earlier_flights(l), most_left, l->given->cancel));
}

sp_status *sp_make_room_for_segment(sp_pjrt_launch *l, const sp_segment_run *run) {
  SP_TRY(land_earlier(l, SP_MOST_IN_FLIGHT - 1));
  // Replicas that run a segment alone each have executions of their own.
  const sp_program *folded = l->first->folded.program;
  int devices = folded ? folded->replica_count / run->replica_count : l->engine->device_count;
  return sp_land_flights(&l->flights, devices * SP_MOST_IN_FLIGHT - 1, l->given->cancel);
}

static sp_status *call_host(void *context, int stepped, const sp_instr *instr,
                            const void *const *operands, void *result) {
  const sp_pjrt_launch *l = context;
  const sp_folded *folded = &l->first->folded;
  const sp_replica_run *run =
      &l->given->replicas[folded->program ? stepped * folded->lanes + instr->attrs.axis : stepped];
  return run->call_host(run->host, instr, operands, result);
}

static sp_status *step(sp_pjrt_launch *l, const sp_stepped_replica *replicas, int count) {
  sp_stepping stepping = {sp_run_segment_on_devices, call_host, l, l->engine->pool,
                          l->given->cancel};
  return sp_step_replicas(replicas, count, &stepping);
}

static const sp_device_program *program_of(const sp_replica_run *run) {
  return (const sp_device_program *)run->executable;
}

// ---- Replicas that run apart ----

static sp_status *run_apart(sp_pjrt_launch *l) {
  sp_stepped_replica *replicas = SP_NEW(&l->arena, sp_stepped_replica, l->given->replica_count);
  if (!replicas) return sp_out_of_memory();
  for (int i = 0; i < l->given->replica_count; i++) {
    const sp_replica_run *run = &l->given->replicas[i];
    replicas[i] = (sp_stepped_replica){program_of(run)->split, run->arguments, NULL, run->results};
  }
  return step(l, replicas, l->given->replica_count);
}

// ---- Replicas that are folded ----

static sp_status *deal_to_device(sp_pjrt_launch *l, int device, sp_stepped_replica *out) {
  const sp_device_program *p = l->first;
  const sp_block *body = &p->folded.program->body;
  sp_tensor **arguments = SP_NEW(&l->arena, sp_tensor *, body->parameters.count);
  *out = (sp_stepped_replica){p->split, arguments, l->given->take ? p->may_spend : NULL,
                              SP_NEW(&l->arena, sp_tensor *, body->results.count)};
  if (!arguments || !out->results) return sp_out_of_memory();
  for (int i = 0; i < body->parameters.count; i++) {
    sp_lane_parameter source = p->sources[i];
    int replica = source.lane == SP_EVERY_REPLICA ? 0 : device * p->folded.lanes + source.lane;
    arguments[i] = l->given->replicas[replica].arguments[source.parameter];
  }
  return NULL;
}

// A shared result is one tensor, with a buffer on each device.
static void deal_result(const sp_pjrt_launch *l, const sp_stepped_replica *devices, int result) {
  const sp_folded *folded = &l->first->folded;
  sp_folded_place place = folded->results[result];
  for (int i = 0; i < l->given->replica_count; i++)
    l->given->replicas[i].results[result] = sp_tensor_retain(
        place.is_shared ? devices->results[place.first]
                        : devices[i / folded->lanes].results[place.first + i % folded->lanes]);
  for (int device = 1; place.is_shared && device < folded->program->replica_count; device++) {
    sp_tensor **own = &devices[device].results[place.first];
    if (*own) sp_absorb_tensor(devices->results[place.first], *own);
    *own = NULL;
  }
}

static sp_status *run_folded(sp_pjrt_launch *l) {
  const sp_program *folded = l->first->folded.program;
  sp_stepped_replica *devices = SP_NEW(&l->arena, sp_stepped_replica, folded->replica_count);
  if (!devices) return sp_out_of_memory();
  for (int i = 0; i < folded->replica_count; i++) SP_TRY(deal_to_device(l, i, &devices[i]));
  SP_TRY(step(l, devices, folded->replica_count));
  for (int i = 0; i < l->first->program->body.results.count; i++) deal_result(l, devices, i);
  for (int i = 0; i < folded->replica_count; i++)
    sp_tensor_release_all(devices[i].results, folded->body.results.count);
  return NULL;
}

// ---- Before and after ----

// Whether a replica's entry needs attention of its own.
static bool differs_from_last(sp_tensor *const *own, sp_tensor *const *last, int index) {
  return !last || own[index] != last[index];
}

static void keep_weights(const sp_pjrt_launch *l, const sp_replica_run *run) {
  const sp_program *program = program_of(run)->program;
  sp_tensor *const *last = run == l->given->replicas ? NULL : run[-1].arguments;
  for (int i = 0; program->steady_parameters && i < program->body.parameters.count; i++)
    if (program->steady_parameters[i] && differs_from_last(run->arguments, last, i) &&
        !sp_tensor_is_absent(run->arguments[i]))
      sp_residence_release(sp_kept_residence(l->engine->client, run->arguments[i], true));
}

static void see_results_off(const sp_replica_run *run) {
  const sp_device_program *p = program_of(run);
  for (int i = 0; i < p->program->body.results.count; i++) {
    if (i >= p->updates.first_result) sp_mark_as_weight(run->results[i]);
    else if (sp_type_bytes(&run->results[i]->type) <= MOST_EAGER_BYTES)
      sp_start_download(run->results[i]);
  }
}

// A launch that only reads waits, so that its core counts as busy for as long as its device is. So
// does a program's first, while it can still be undone: that is where memory runs out.
static sp_status *conclude(sp_pjrt_launch *l) {
  if (!l->given->take || (l->is_untried && !l->has_taken))
    return sp_land_flights(&l->flights, 0, l->given->cancel);
  sp_move_flights(&l->flights, earlier_flights(l));
  return NULL;
}

static sp_status *run(sp_pjrt_launch *l) {
  const sp_replica_run *replicas = l->given->replicas;
  SP_TRY(land_earlier(l, INT_MAX));
  for (int i = 0; i < l->given->replica_count; i++) keep_weights(l, &replicas[i]);
  SP_TRY(l->first->folded.program ? run_folded(l) : run_apart(l));
  for (int i = 0; i < l->given->replica_count; i++) see_results_off(&replicas[i]);
  SP_TRY(conclude(l));
  for (int i = 0; l->is_untried && i < l->given->replica_count; i++)
    ((sp_device_program *)replicas[i].executable)->has_run = true;
  return NULL;
}

sp_status *sp_launch_on_devices(sp_engine *engine, const sp_device_launch *launch) {
  const sp_device_program *first = program_of(launch->replicas);
  sp_pjrt_launch l = {(sp_pjrt_engine *)engine, launch, first, SP_NO_FLIGHTS, !first->has_run};
  _Alignas(16) char stack[STACK_BYTES];
  sp_arena_lend(&l.arena, stack, sizeof stack);
  sp_status *status = run(&l);
  sp_flights_destroy(&l.flights);
  sp_arena_free(&l.arena);
  return status;
}
