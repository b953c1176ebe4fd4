#include "numerics/rerun.h"

#include "runtime/launch/host_calls.h"
#include "runtime/runtime.h"

typedef struct {
  const sp_rerun *rerun;
  const sp_taps *taps;
  sp_tape_reader reader;
  int64_t *trips;
} port;

sp_way sp_way_of(const sp_monitored_launch *launch) {
  const sp_runtime *runtime = launch->call->context->runtime;
  return (sp_way){runtime->settings, runtime->engine};
}

static sp_status *answer_from_tape(port *own, const sp_instr *instr, const void *const *operands,
                                   void *result) {
  const sp_rerun *rerun = own->rerun;
  if (!rerun->on_host_call) return sp_read_tape(&own->reader, instr, result, NULL);
  sp_arena scratch = {0};
  sp_tensor **taped = SP_NEW(&scratch, sp_tensor *, instr->operand_count);
  if (!taped) return sp_out_of_memory();
  sp_status *status = sp_read_tape(&own->reader, instr, result, taped);
  if (!status)
    status = rerun->on_host_call(rerun->context, own->reader.replica, instr, operands, taped);
  sp_tensor_release_all(taped, instr->operand_count);
  sp_arena_free(&scratch);
  return status;
}

static sp_status *answer(void *context, const sp_instr *instr, const void *const *operands,
                         void *result) {
  port *own = context;
  int position = instr->attrs.index % SP_TAP_CALLS;
  switch (instr->attrs.index - position) {
  case SP_LOOP_START_CALLS: own->trips[position] = 0; return NULL;
  case SP_LOOP_TRIP_CALLS: own->trips[position]++; return NULL;
  case SP_TAP_CALLS:
    return own->rerun->on_tap(own->rerun->context,
                              &(sp_sighting){own->reader.replica, position, own->taps,
                                             own->taps->all.items[position], operands[0],
                                             own->trips});
  default: return answer_from_tape(own, instr, operands, result);
  }
}

static sp_status *prepare_run(sp_rerun *rerun, int participant) {
  const sp_compiled *compiled = &rerun->compiled[participant];
  const sp_taps *taps = compiled->lowered->taps;
  sp_replica_run *run = &rerun->runs[participant];
  *run = (sp_replica_run){compiled->executable, rerun->inputs[participant].values,
                          SP_NEW(&rerun->arena, sp_tensor *, sp_result_count(compiled)),
                          sp_skip_host_call, .id = participant};
  if (!run->results) return sp_out_of_memory();
  if (!sp_makes_host_calls(rerun->launch->cluster, participant)) return NULL;
  port *own = run->host = SP_NEW(&rerun->arena, port, 1);
  if (!own) return sp_out_of_memory();
  *own = (port){rerun, taps, .trips = SP_NEW(&rerun->arena, int64_t, taps ? taps->loops.count : 0)};
  if (!own->trips) return sp_out_of_memory();
  run->call_host = answer;
  return sp_rewind_tape(rerun->tape, participant, &rerun->arena, &own->reader);
}

sp_status *sp_prepare_rerun(sp_rerun *rerun) {
  const sp_monitored_launch *launch = rerun->launch;
  int count = launch->replica_count;
  sp_arena *arena = &rerun->arena;
  sp_cluster_inputs *inputs = sp_arena_copy(arena, rerun->inputs, (size_t)count, sizeof *inputs);
  rerun->compiled = SP_NEW(arena, sp_compiled, count);
  rerun->runs = SP_NEW(arena, sp_replica_run, count);
  if (!inputs || !rerun->compiled || !rerun->runs) return sp_out_of_memory();
  for (int i = 0; i < count; i++) inputs[i].tapping = rerun->tapping;
  if (!rerun->cache)
    SP_TRY(sp_program_cache_create_aside(launch->call->context->runtime, launch->cluster,
                                         rerun->way, arena, &rerun->cache));
  SP_TRY(sp_find_programs(rerun->cache, inputs, rerun->compiled));
  for (int i = 0; i < count; i++) SP_TRY(prepare_run(rerun, i));
  return NULL;
}

sp_status *sp_run_rerun(sp_rerun *rerun) {
  sp_engine *engine = rerun->way.engine;
  return engine->run(engine, rerun->runs, rerun->launch->replica_count,
                     rerun->launch->call->context->cancel);
}

void sp_end_rerun(sp_rerun *rerun) {
  for (int i = 0; rerun->runs && i < rerun->launch->replica_count; i++)
    if (rerun->runs[i].results)
      sp_tensor_release_all(rerun->runs[i].results, sp_result_count(&rerun->compiled[i]));
  for (int i = 0; rerun->compiled && i < rerun->launch->replica_count; i++)
    sp_object_release(rerun->compiled[i].keeper);
  sp_arena_free(&rerun->arena);
}
