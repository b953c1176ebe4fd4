// From a program to executables: fold, split, print, compile.
#include <stdlib.h>
#include <string.h>

#include "pjrt/engine/state.h"
#include "stablehlo/stablehlo.h"

static atomic_int_least64_t program_count;

int sp_devices_for_replicas(const sp_pjrt_engine *engine, int replica_count) {
  int count = engine->device_count;
  while (replica_count % count) count--;
  return count;
}

static bool may_fold(sp_settings settings, const sp_program *program, const bool *shared) {
  if (program->replica_count == 1) return true;
  return shared && sp_optimises(settings, SP_OPT_LOCKSTEP) && !settings.fixed_sum_order;
}

// A result that the lanes share cannot take the memory of one lane's parameter, since the next
// launch gives them all the same buffer.
static int folded_successor(const sp_device_program *p, sp_lane_parameter source) {
  int result = p->updates.successors ? p->updates.successors[source.parameter] : -1;
  if (result < 0) return -1;
  sp_folded_place place = p->folded.results[result];
  if (source.lane == SP_EVERY_REPLICA) return place.first;
  return place.is_shared && p->folded.lanes > 1 ? -1 : place.first + source.lane;
}

static sp_status *split_folded(sp_device_program *p) {
  int count = p->folded.program->body.parameters.count;
  sp_lane_parameter *sources = SP_NEW(&p->arena, sp_lane_parameter, count);
  int *successors = SP_NEW(&p->arena, int, count);
  p->may_spend = SP_NEW(&p->arena, bool, count);
  if (!sources || !successors || !p->may_spend) return sp_out_of_memory();
  for (int i = 0; i < p->program->body.parameters.count; i++) {
    sp_folded_place place = p->folded.parameters[i];
    for (int lane = 0; lane < (place.is_shared ? 1 : p->folded.lanes); lane++)
      sources[place.first + lane] =
          (sp_lane_parameter){i, place.is_shared ? SP_EVERY_REPLICA : lane};
  }
  for (int i = 0; i < count; i++) {
    successors[i] = folded_successor(p, sources[i]);
    p->may_spend[i] = successors[i] >= 0;
  }
  p->sources = sources;
  return sp_split_program(p->folded.program, (sp_split_options){false, successors}, &p->split);
}

static sp_status *fold_and_split(const sp_pjrt_engine *engine, sp_device_program *p,
                                 const bool *shared) {
  const sp_program *program = p->program;
  if (may_fold(engine->settings, program, shared)) {
    if (!shared) shared = SP_NEW(&p->arena, bool, program->body.parameters.count);
    if (!shared) return sp_out_of_memory();
    SP_TRY(sp_fold_replicas(program, shared,
                            sp_devices_for_replicas(engine, program->replica_count),
                            engine->settings, &p->folded));
  }
  if (p->folded.program) return split_folded(p);
  return sp_split_program(program, (sp_split_options){.runs_apart = true}, &p->split);
}

static sp_status *compile_segment(sp_pjrt_client *client, const sp_segment *segment,
                                  sp_pjrt_executable **out) {
  sp_text text = {0};
  sp_stablehlo_options options = {.donated_to = segment->successors,
                                  .is_for_cpu = !strcmp(sp_pjrt_platform(client), "cpu")};
  sp_status *status = sp_print_stablehlo(segment->program, &options, &text);
  if (!status) status = sp_text_check(&text);
  if (!status)
    status = sp_pjrt_compile(client, (sp_bytes){text.data, text.size},
                             segment->program->replica_count, out);
  sp_text_free(&text);
  return status;
}

static sp_status *build(const sp_pjrt_engine *engine, sp_device_program *p, const bool *shared) {
  SP_TRY(fold_and_split(engine, p, shared));
  p->segments = SP_NEW(&p->arena, sp_pjrt_executable *, p->split->segment_count);
  if (!p->segments) return sp_out_of_memory();
  for (int i = 0; i < p->split->segment_count; i++)
    SP_TRY(compile_segment(engine->client, &p->split->segments[i], &p->segments[i]));
  return NULL;
}

sp_status *sp_compile_for_devices(sp_engine *engine, const sp_program *program,
                                  const bool *shared_parameters, sp_updates updates,
                                  sp_executable **out) {
  sp_device_program *p = malloc(sizeof *p);
  if (!p) return sp_out_of_memory();
  *p = (sp_device_program){.program = program, updates, ++program_count};
  sp_status *status = build((sp_pjrt_engine *)engine, p, shared_parameters);
  if (status) sp_free_device_program((sp_executable *)p);
  else *out = (sp_executable *)p;
  return status;
}

void sp_free_device_program(sp_executable *executable) {
  sp_device_program *p = (sp_device_program *)executable;
  for (int i = 0; p->segments && i < p->split->segment_count; i++)
    if (p->segments[i]) sp_pjrt_executable_free(p->segments[i]);
  if (p->split) sp_split_free(p->split);
  sp_program_free(p->folded.program);
  sp_arena_free(&p->arena);
  free(p);
}

size_t sp_device_working_bytes(const sp_executable *executable) {
  const sp_device_program *p = (const sp_device_program *)executable;
  size_t most = 0;
  for (int i = 0; i < p->split->segment_count; i++) {
    size_t bytes = sp_pjrt_working_bytes(p->segments[i]);
    if (bytes > most) most = bytes;
  }
  return p->folded.program ? most / (size_t)p->folded.lanes : most;
}
