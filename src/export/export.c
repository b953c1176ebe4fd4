// A launch's own program may have lost its patches, so each is lowered again in a shadow cache.
#include "export/export.h"

#include <stdlib.h>
#include <string.h>

#include "export/describe.h"
#include "runtime/executor/plan.h"
#include "runtime/monitor.h"

typedef struct {
  sp_monitor monitor;
  pthread_mutex_t mutex; // Guards the rest, and every `is_listed`.
  sp_arena arena;
  SP_VECTOR(const sp_exported_program *) programs;
  sp_map texts; // Two steps that share a cluster lower it twice.
} exporter;

// ---- The shadow caches' engine, whose executable is only a flag ----

static sp_status *make_flag(sp_engine *engine, const sp_program *program, const bool *shared,
                            const sp_host_map *spread, sp_executable **out) {
  (void)engine, (void)program, (void)shared, (void)spread;
  bool *flag = calloc(1, sizeof *flag);
  *out = (sp_executable *)flag;
  return flag ? NULL : sp_out_of_memory();
}

static void free_flag(sp_executable *flag) { free(flag); }

static sp_engine flag_maker = {.compile = make_flag, .free_executable = free_flag};

// ---- Keeping programs ----

static const char *copy_string(sp_arena *arena, const char *string) {
  return sp_arena_string(arena, string, strlen(string));
}

static const sp_exported_value *const *
copy_values(sp_arena *arena, const sp_exported_value *const *values, size_t count) {
  const sp_exported_value **copies = SP_NEW(arena, const sp_exported_value *, count);
  for (size_t i = 0; copies && i < count; i++) {
    sp_exported_value *copy = sp_arena_copy(arena, values[i], 1, sizeof *copy);
    if (copy) copy->name = copy_string(arena, values[i]->name);
    if (!copy || !copy->name) return NULL;
    copies[i] = copy;
  }
  return copies;
}

// NULL without memory.
static const sp_exported_program *copy_program(sp_arena *arena,
                                               const sp_exported_program *program) {
  sp_exported_program *copy = sp_arena_copy(arena, program, 1, sizeof *program);
  if (!copy) return NULL;
  copy->cluster = copy_string(arena, program->cluster);
  copy->stablehlo = copy_string(arena, program->stablehlo);
  copy->arguments = copy_values(arena, program->arguments, program->argument_count);
  copy->results = copy_values(arena, program->results, program->result_count);
  return copy->cluster && copy->stablehlo && copy->arguments && copy->results ? copy : NULL;
}

static sp_status *keep(exporter *e, const sp_exported_program *program) {
  if (sp_map_get_name(&e->texts, program->stablehlo)) return NULL;
  const sp_exported_program *copy = copy_program(&e->arena, program);
  if (!copy || !SP_PUSH(&e->arena, &e->programs, copy)) return sp_out_of_memory();
  if (sp_map_put_name(&e->texts, &e->arena, copy->stablehlo, e)) return NULL;
  e->programs.count--;
  return sp_out_of_memory();
}

static sp_status *list_once(exporter *e, const sp_cluster *cluster, const sp_compiled *compiled,
                            const sp_cluster_inputs *inputs) {
  bool *is_listed = (bool *)compiled->executable;
  if (*is_listed) return NULL;
  sp_arena scratch = {0};
  sp_exported_program program;
  sp_status *status =
      sp_describe_program(cluster, compiled->lowered, inputs->facts, &scratch, &program);
  if (!status) status = keep(e, &program);
  sp_arena_free(&scratch);
  *is_listed = !status;
  return status;
}

static sp_status *list_programs(exporter *e, const sp_monitored_launch *launch) {
  const sp_host_call *call = launch->call;
  const sp_cluster_inputs *inputs = launch->arguments->replicas;
  sp_program_cache *shadow;
  SP_TRY(sp_program_cache_shadow(call->plan->caches[launch->cluster->index],
                                 (sp_way){call->context->runtime->settings, &flag_maker}, &shadow));
  sp_compiled *compiled = calloc((size_t)launch->replica_count, sizeof *compiled);
  if (!compiled) return sp_out_of_memory();
  sp_status *status = sp_find_programs(shadow, inputs, compiled);
  pthread_mutex_lock(&e->mutex);
  for (int i = 0; !status && i < launch->replica_count; i++)
    status = list_once(e, launch->cluster, &compiled[i], &inputs[i]);
  pthread_mutex_unlock(&e->mutex);
  for (int i = 0; i < launch->replica_count; i++) sp_object_release(compiled[i].keeper);
  free(compiled);
  return status;
}

// ---- The monitor ----

static sp_status *export_launch(sp_monitor *monitor, const sp_monitored_launch *launch) {
  SP_TRY(list_programs((exporter *)monitor, launch));
  SP_TRY(launch->run(launch));
  return launch->apply_patches(launch);
}

static sp_status *run_node(sp_monitor *monitor, sp_host_call *call, sp_monitored_node *run) {
  (void)monitor;
  return run(call);
}

static sp_status *accept_results(sp_monitor *monitor, const sp_context *context,
                                 const sp_graph *step, sp_tensor *const *results) {
  (void)monitor, (void)context, (void)step, (void)results;
  return NULL;
}

static void destroy(sp_monitor *monitor) {
  exporter *e = (exporter *)monitor;
  pthread_mutex_destroy(&e->mutex);
  sp_arena_free(&e->arena);
  free(e);
}

sp_status *sp_start_export(sp_runtime *runtime) {
  exporter *e = calloc(1, sizeof *e);
  if (!e) return sp_out_of_memory();
  e->monitor = (sp_monitor){export_launch, run_node, NULL, accept_results, destroy};
  pthread_mutex_init(&e->mutex, NULL);
  runtime->monitor = &e->monitor;
  return NULL;
}

sp_status *sp_copy_export(sp_runtime *runtime, sp_arena *arena, sp_export *out) {
  if (!runtime->monitor || runtime->monitor->launch != export_launch)
    return sp_error(SP_FAILED_PRECONDITION, "the session is not exporting; start the export first");
  exporter *e = (exporter *)runtime->monitor;
  pthread_mutex_lock(&e->mutex);
  int count = e->programs.count;
  const sp_exported_program **programs = SP_NEW(arena, const sp_exported_program *, count);
  bool ok = programs;
  for (int i = 0; ok && i < count; i++) {
    programs[i] = copy_program(arena, e->programs.items[i]);
    ok = programs[i];
  }
  pthread_mutex_unlock(&e->mutex);
  *out = (sp_export){(size_t)count, programs};
  return ok ? NULL : sp_out_of_memory();
}
