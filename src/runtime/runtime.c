#include "runtime/runtime.h"

#include <stdlib.h>

#include "graph/op_index.h"
#include "io/mapping.h"
#include "rewrite/control_flow.h"
#include "runtime/executor/plan.h"
#include "runtime/executor/unsupported.h"
#include "runtime/monitor.h"
#include "runtime/pod/pod.h"
#include "runtime/pod/steps.h"

static void join_machine(sp_runtime *runtime, sp_machine *machine) {
  runtime->machine = sp_machine_retain(machine);
  runtime->settings = machine->settings;
  runtime->settings.session_number = atomic_fetch_add(&machine->session_count, 1);
  runtime->pool = machine->pool;
  runtime->engine = machine->engine;
  runtime->accelerator = machine->engine->accelerator;
  runtime->system = machine->system;
  runtime->channels = &machine->channels;
  runtime->recorder = &machine->recorder;
}

sp_status *sp_runtime_create(const Sp__GraphDef *definition, const sp_op *const *const *table_lists,
                             sp_machine *machine, sp_runtime **out) {
  sp_runtime *runtime = calloc(1, sizeof *runtime);
  if (!runtime) return sp_out_of_memory();
  pthread_mutex_init(&runtime->preparing, NULL);
  runtime->definition = definition;
  sp_resources_init(&runtime->resources);
  runtime->earlier_losses = sp_mapping_losses();
  join_machine(runtime, machine);
  int cores = sp_system_cores(machine->system);
  sp_status *status =
      sp_index_ops(table_lists, &runtime->arena, &runtime->ops) ? NULL : sp_out_of_memory();
  if (!status)
    status = sp_library_create(definition, &runtime->ops, sp_structure_control_flow,
                               &runtime->arena, &runtime->library);
  if (!status) status = sp_read_devices(definition, cores, &runtime->arena, &runtime->devices);
  if (!status) status = sp_standby_create(&runtime->standby);
  if (status) sp_runtime_free(runtime);
  else *out = runtime;
  return status;
}

void sp_runtime_free(sp_runtime *runtime) {
  if (!runtime) return;
  sp_pod_stop(runtime->pod);
  sp_resources_destroy(&runtime->resources);
  sp_standby_free(runtime->standby);
  if (runtime->pod) sp_channels_clear(runtime->channels); // They may hold the pod's tensors.
  sp_arena_free(&runtime->arena);
  if (runtime->monitor) runtime->monitor->destroy(runtime->monitor);
  sp_pod_free(runtime->pod);
  sp_machine_release(runtime->machine);
  pthread_mutex_destroy(&runtime->preparing);
  free(runtime);
}

sp_pool *sp_runtime_pool(const sp_runtime *runtime) { return runtime->pool; }

sp_recorder *sp_runtime_recorder(sp_runtime *runtime) { return runtime ? runtime->recorder : NULL; }

sp_status *sp_check_mappings(const sp_runtime *runtime) {
  if (!runtime->maps_checkpoints || sp_mapping_losses() == runtime->earlier_losses) return NULL;
  return sp_error(SP_DATA_LOSS, "a mapped checkpoint could not be read, or was overwritten before "
                                "this process could copy it, as happens while a process is "
                                "stopped; load the model again");
}

sp_status *sp_prepare_step(sp_runtime *runtime, const sp_step_spec *spec, sp_arena *arena,
                           const sp_graph **out) {
  sp_graph *graph = NULL;
  pthread_mutex_lock(&runtime->preparing);
  sp_status *status = sp_import_step(runtime->library, spec, arena, &graph);
  if (!status) status = sp_plan_for_host(runtime, graph, arena);
  if (!status) status = sp_check_support(runtime, graph);
  if (!status && runtime->pod) status = sp_register_step(runtime, spec, graph->host_plan);
  pthread_mutex_unlock(&runtime->preparing);
  if (!status) *out = graph;
  return status;
}

static sp_status *check_one_element(const sp_host_call *call, int index, unsigned dtypes,
                                    const char *kind) {
  const sp_type *type = &call->inputs[index]->type;
  if (sp_dtype_in(type->dtype, dtypes) && sp_type_elements(type) == 1) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "input %d ('%s') must be one %s, but is %s", index,
                  call->node->inputs.items[index].node->name, kind, sp_type_text(type).text);
}

sp_status *sp_int_argument(const sp_host_call *call, int index, int64_t *out) {
  SP_TRY(check_one_element(call, index, SP_INTEGERS | SP_BOOLS, "integer"));
  sp_tensor *present;
  SP_TRY(sp_tensor_fetch(call->inputs[index], &present));
  *out = sp_tensor_int(present, 0);
  sp_tensor_release(present);
  return NULL;
}

sp_status *sp_string_argument(const sp_host_call *call, int index, sp_bytes *out) {
  SP_TRY(check_one_element(call, index, SP_STRINGS, "string"));
  *out = *(const sp_bytes *)call->inputs[index]->data;
  return NULL;
}
