// There is nothing to compile, so an executable is the program itself.
#include "reference/reference.h"

#include <assert.h>
#include <stdlib.h>

#include "eval/reference.h"
#include "kernels/isa.h"

typedef struct {
  sp_engine interface;
  sp_pool *pool;
} reference_engine;

static sp_status *compile(sp_engine *engine, const sp_program *program,
                          const bool *shared_parameters, const sp_host_map *spread,
                          sp_executable **out) {
  (void)engine, (void)shared_parameters, (void)spread;
  assert(!spread);
  *out = (sp_executable *)program;
  return NULL;
}

static void free_executable(sp_executable *executable) { (void)executable; }

static sp_status *run(sp_engine *engine, const sp_replica_run *runs, int count, sp_cancel *cancel) {
  sp_evaluated_replica *replicas = malloc((size_t)count * sizeof *replicas);
  if (!replicas) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    replicas[i] = (sp_evaluated_replica){(const sp_program *)runs[i].executable, runs[i].arguments,
                                         runs[i].results, runs[i].call_host, runs[i].host};
  sp_status *status =
      sp_evaluate_replicas(replicas, count, ((reference_engine *)engine)->pool, cancel);
  free(replicas);
  return status;
}

// It sets no memory aside, but allocates each value as it goes.
static size_t working_bytes(const sp_executable *executable) {
  (void)executable;
  return 0;
}

static void destroy(sp_engine *engine) { free(engine); }

sp_status *sp_reference_engine_create(sp_pool *pool, sp_settings settings, sp_engine **out) {
  (void)settings;
  SP_TRY(sp_check_isa_cap());
  reference_engine *engine = malloc(sizeof *engine);
  if (!engine) return sp_out_of_memory();
  *engine = (reference_engine){{compile, free_executable, run, destroy, working_bytes}, pool};
  *out = &engine->interface;
  return NULL;
}
