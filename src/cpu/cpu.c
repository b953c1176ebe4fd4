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
                          const bool *shared_parameters, const sp_spread *spread,
                          sp_executable **out) {
  if (spread) return sp_error(SP_UNIMPLEMENTED, "this engine runs all replicas on one host");
  cpu_engine *self = (cpu_engine *)engine;
  SP_TRY(sp_cpu_compile(program, shared_parameters, self->settings, out));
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

static sp_status *run_gangs(sp_gang *gangs, int count, sp_pool *pool) {
  for (int i = 0; i < count; i++) SP_TRY(sp_gang_start(&gangs[i]));
  SP_TRY(count == 1 ? run_only_gang(gangs) : sp_run_separate_gangs(gangs, count, pool));
  for (int i = 0; i < count; i++) SP_TRY(sp_gang_deliver(&gangs[i]));
  return NULL;
}

static sp_status *run(sp_engine *engine, const sp_replica_run *replicas, int replica_count,
                      sp_cancel *cancel) {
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

static void destroy(sp_engine *engine) { free(engine); }

sp_status *sp_cpu_engine_create(sp_pool *pool, sp_settings settings, sp_engine **out) {
  SP_TRY(sp_check_isa_cap());
  cpu_engine *engine = malloc(sizeof *engine);
  if (!engine) return sp_out_of_memory();
  *engine = (cpu_engine){{compile, sp_cpu_executable_free, run, destroy}, pool, settings};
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
  for (int i = 0; i < executable->steps.count; i++) {
    const sp_cpu_step *step = &executable->steps.items[i];
    summary.loops += step->kind == SP_STEP_LOOP;
    summary.bands += step->banding != NULL;
    summary.overwrites += step->kind == SP_STEP_LOOP && overwrites_input(step);
    summary.copies += step->kind == SP_STEP_COPY;
    if (step->kind != SP_STEP_PRODUCT) continue;
    summary.products++;
    summary.product_calls += step->product->calls;
    summary.epilogues += step->product->has_epilogue;
    summary.prepared += step->product->prepared.bytes > 0;
  }
  return summary;
}
