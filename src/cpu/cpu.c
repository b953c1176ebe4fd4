#include "cpu/cpu.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "cpu/product.h"
#include "cpu/rendezvous.h"
#include "kernels/isa.h"

typedef struct {
  sp_engine interface;
  sp_pool *pool;
  sp_settings settings;
  atomic_int_least64_t compiled;
} cpu_engine;

static sp_status *compile(sp_engine *engine, const sp_program *program,
                          const bool *shared_parameters, const sp_host_map *spread,
                          sp_executable **out) {
  cpu_engine *self = (cpu_engine *)engine;
  SP_TRY(sp_cpu_compile(program, shared_parameters, spread, self->settings, out));
  (*out)->serial = 1 + atomic_fetch_add(&self->compiled, 1);
  return NULL;
}

static sp_status *run_only_gang(sp_gang *gang) {
  for (;;) {
    SP_TRY(sp_gang_advance(gang));
    if (!sp_gang_waiting_at(gang)) return NULL;
    SP_TRY(sp_gang_call_host(gang));
  }
}

static sp_status *run_linked_gangs(sp_gang *gangs, int count, sp_pool *pool) {
  sp_host_link *link;
  sp_status *status = sp_link_create(gangs, count, &link);
  if (!status) status = sp_run_separate_gangs(gangs, count, link, pool);
  sp_link_free(link);
  return status;
}

static sp_status *run_gangs(sp_gang *gangs, int count, sp_pool *pool) {
  for (int i = 0; i < count; i++) SP_TRY(sp_gang_start(&gangs[i]));
  if (gangs->executable->itinerary) SP_TRY(run_linked_gangs(gangs, count, pool));
  else SP_TRY(count == 1 ? run_only_gang(gangs) : sp_run_separate_gangs(gangs, count, NULL, pool));
  for (int i = 0; i < count; i++) SP_TRY(sp_gang_deliver(&gangs[i]));
  return NULL;
}

static sp_status *check_share(const sp_replica_run *replicas, int count) {
  const sp_itinerary *it = replicas->executable->itinerary;
  bool fits = !it || count == it->lane_count;
  for (int lane = 0; fits && it && it->transport && lane < count; lane++)
    fits = replicas[lane].id == it->replica_of[lane];
  return fits ? NULL
              : sp_error(SP_INTERNAL, "a launch has other replicas than its host compiled for");
}

static sp_status *run(sp_engine *engine, const sp_replica_run *replicas, int replica_count,
                      sp_cancel *cancel) {
  SP_TRY(check_share(replicas, replica_count));
  sp_pool *pool = ((cpu_engine *)engine)->pool;
  int count = replica_count / replicas[0].executable->lanes;
  sp_gang only, *gangs = count == 1 ? &only : sp_buffer_alloc((size_t)count * sizeof *gangs);
  if (!gangs) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    gangs[i] = (sp_gang){replicas[i].executable, &replicas[i], i, pool, cancel};
  sp_status *status = run_gangs(gangs, count, pool);
  for (int i = 0; i < count; i++) sp_gang_free(&gangs[i]);
  if (gangs != &only) sp_buffer_free(gangs);
  return status;
}

static size_t working_bytes(const sp_executable *executable) {
  return executable->arena_bytes / (size_t)executable->lanes;
}

static void destroy(sp_engine *engine) { free(engine); }

sp_status *sp_cpu_engine_create(sp_pool *pool, sp_settings settings, sp_engine **out) {
  SP_TRY(sp_check_isa_cap());
  cpu_engine *engine = malloc(sizeof *engine);
  if (!engine) return sp_out_of_memory();
  *engine =
      (cpu_engine){{compile, sp_cpu_executable_free, run, destroy, working_bytes}, pool, settings};
  *out = &engine->interface;
  return NULL;
}

static bool overwrites_input(const sp_cpu_step *step) {
  for (int i = 0; i < step->input_count; i++)
    for (int j = 0; j < step->output_count; j++)
      if (step->places[i].buffer == step->places[step->input_count + j].buffer) return true;
  return false;
}

sp_cpu_summary sp_cpu_summarise(const sp_executable *executable) {
  sp_cpu_summary summary = {.lanes = executable->lanes, .arena_bytes = executable->arena_bytes};
  int under_way = 0;
  for (int i = 0; i < executable->steps.count; i++) {
    const sp_cpu_step *step = &executable->steps.items[i];
    if (step->kind == SP_STEP_HOST_CALL && sp_is_port(step->instr)) {
      const sp_host_port *port = sp_port_of(executable->itinerary, step->instr);
      under_way += (port->kind == SP_PORT_PUT) - (port->kind == SP_PORT_TAKE);
    }
    summary.collectives += step->kind == SP_STEP_COLLECTIVE;
    summary.loops += step->kind == SP_STEP_LOOP;
    summary.bands += step->banding != NULL;
    summary.overwrites += step->kind == SP_STEP_LOOP && overwrites_input(step);
    summary.copies += step->kind == SP_STEP_COPY;
    if (step->kind != SP_STEP_PRODUCT) continue;
    summary.products++;
    summary.overlapped_products += under_way > 0;
    summary.product_calls += step->product->calls;
    summary.epilogues += step->product->has_epilogue;
    summary.prepared += step->product->prepared.bytes > 0;
  }
  return summary;
}
