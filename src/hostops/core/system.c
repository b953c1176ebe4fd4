// Starting and stopping the TPU system, and calling into it.
#include "base/clock.h"
#include "graph/cluster.h"
#include "hostops/core/control.h"
#include "hostops/core/tables.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"
#include "runtime/executor/plan.h"
#include "runtime/launch/launch.h"
#include "runtime/pod/placement/routing.h"
#include "runtime/pod/pod.h"
#include "runtime/runtime.h"

static sp_system *system_of(const sp_host_call *call) { return call->context->runtime->system; }

static int host_count(const sp_host_call *call) {
  const sp_pod *pod = call->context->runtime->pod;
  return pod ? sp_pod_host_count(pod) : 1;
}

// The driver keeps the state of the whole system, so it answers for the host that the node names.
static int host_of(const sp_host_call *call) {
  int task = sp_task_of_call(call);
  return task == SP_UNPLACED || task >= host_count(call) ? SP_DRIVER : task;
}

static sp_range cores_of_host(const sp_host_call *call) {
  const sp_pod *pod = call->context->runtime->pod;
  if (!pod) return (sp_range){0, sp_system_cores(system_of(call))};
  int first = sp_pod_first_core(pod, host_of(call));
  return (sp_range){first, sp_pod_first_core(pod, host_of(call) + 1) - first};
}

// The result is the global ids of this host's cores, by local ordinal. use_tfrt_host_runtime picks
// between two of TensorFlow's own runtimes, so it changes nothing here.
static sp_status *configure_and_initialize_global(sp_host_call *call) {
  sp_range cores = cores_of_host(call);
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I32, cores.count), &call->outputs[0]));
  for (int i = 0; i < cores.count; i++) ((int32_t *)call->outputs[0]->data)[i] = cores.first + i;
  sp_system_start(system_of(call));
  return NULL;
}

static sp_status *start_and_describe(sp_host_call *call) {
  sp_arena scratch = {0};
  sp_bytes topology;
  sp_status *status = sp_system_topology(system_of(call), host_count(call), &scratch, &topology);
  if (!status) status = sp_tensor_of_string(topology, &call->outputs[0]);
  if (!status) sp_system_start(system_of(call));
  sp_arena_free(&scratch);
  return status;
}

static sp_status *configure_distributed(sp_host_call *call) {
  if (sp_attr_bytes(call->node, "embedding_config").size)
    return sp_error(SP_INVALID_ARGUMENT, "embedding_config is obsolete and must be empty");
  if (sp_attr_bytes(call->node, "tpu_embedding_config").size)
    return sp_error(SP_UNIMPLEMENTED, "softpod has no TPUEmbedding engine; use TPUEmbeddingV0 or "
                                      "ordinary embedding variables");
  return start_and_describe(call);
}

static sp_status *give_number(sp_host_call *call, int32_t number) {
  return sp_tensor_create_from(&SP_SCALAR(SP_I32), &number, &call->outputs[0]);
}

// The first step of TensorFlow's own start-up, which counts this host's devices.
static sp_status *disconnect_host(sp_host_call *call) {
  return give_number(call, cores_of_host(call).count);
}

static sp_status *get_task_id(sp_host_call *call) { return give_number(call, host_of(call)); }

// The system's own topology stays; clusters are placed by the one in their metadata.
static sp_status *accept_topology(sp_host_call *call) {
  sp_arena scratch = {0};
  sp_bytes serialized;
  Sp__TopologyProto *topology;
  SP_TRY(sp_string_argument(call, 0, &serialized));
  sp_status *status =
      sp_proto_decode(&sp__topology_proto__descriptor, serialized, &scratch, &topology);
  sp_arena_free(&scratch);
  return sp_annotate(status, "the input is not a TopologyProto");
}

static sp_status *update_task_ids(sp_host_call *call) {
  if (call->node->inputs.count == host_count(call)) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "it numbers %d tasks, but the system has %d",
                  call->node->inputs.count, host_count(call));
}

// An empty WorkerHeartbeatResponse says that the worker is healthy.
static sp_status *give_empty_message(sp_host_call *call) {
  return sp_tensor_of_string(sp_bytes_of(""), &call->outputs[0]);
}

static sp_status *shut_down(sp_host_call *call) {
  if (call->node->output_count)
    SP_TRY(sp_tensor_create_from(&SP_TYPE(SP_BOOL, 1), &(uint8_t){1}, &call->outputs[0]));
  sp_system_shut_down(system_of(call));
  return NULL;
}

// As in TensorFlow, the core is chosen by the call, which knows when it begins and ends.
static sp_status *select_ordinal(sp_host_call *call) { return give_number(call, SP_CHOOSE_LATER); }

static sp_status *partitioned_call(sp_host_call *call) {
  enum { SMOOTHING = 8 };
  const sp_graph *function = sp_attr_func(call->node, "f");
  sp_host_plan *plan = function->host_plan;
  sp_range arguments = {0, call->node->inputs.count - 1};
  int64_t ordinal, expected = atomic_load_explicit(&plan->mean_nanoseconds, memory_order_relaxed);
  SP_TRY(sp_int_argument(call, arguments.count, &ordinal));

  sp_reservation reservation;
  SP_TRY(sp_system_reserve(system_of(call), ordinal, plan->cores_per_call, expected, &reservation));
  sp_context context = *call->context;
  context.reserved = &reservation;
  int64_t start = sp_now();
  sp_status *status = sp_call_for_outputs(&context, call, function, arguments);
  int64_t taken = sp_now() - start;
  sp_system_release(system_of(call), &reservation, expected);
  if (!status)
    atomic_store_explicit(&plan->mean_nanoseconds,
                          expected ? expected + (taken - expected) / SMOOTHING : taken,
                          memory_order_relaxed);
  return status;
}

const sp_op sp_system_ops[] = {
    {"ConfigureAndInitializeGlobalTPU", .run = configure_and_initialize_global},
    {"ConfigureDistributedTPU", .run = configure_distributed},
    {"ShutdownTPUSystem", .run = shut_down},
    {"ShutdownDistributedTPU", .run = shut_down},
    {"_DisconnectHostFromDistributedTPUSystem", .run = disconnect_host},
    {"_ConfigureDistributedTPU", .run = start_and_describe},
    {"_InitializeHostForDistributedTPU", .run = configure_and_initialize_global},
    {"_WaitForDistributedTPU", .run = start_and_describe},
    {"_SetGlobalTPUArray", .run = accept_topology},
    {"_ShutdownDistributedTPU", .run = shut_down},
    {"DTensorSetGlobalTPUArray", .run = accept_topology},
    {"GetTpuTaskId", .run = get_task_id},
    {"UpdateTaskIdAndGlobalCoreArray", .run = update_task_ids},
    {"WorkerHeartbeat", .run = give_empty_message},
    {"TPUOrdinalSelector", .run = select_ordinal},
    {"TPURoundRobin", .run = select_ordinal},
    {"TPUPartitionedCall", .flags = SP_OP_SLOW | SP_OP_FORWARDS, .run = partitioned_call},
    {"TPUCompilationResult", .run = give_empty_message}, // One that names no cluster.
    {SP_LAUNCH_OP, .flags = SP_OP_SLOW | SP_OP_FORWARDS, .run = sp_launch_cluster},
    {SP_COMPILE_OP, .flags = SP_OP_FORWARDS, .run = sp_compile_cluster},
    {0},
};
