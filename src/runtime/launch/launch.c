#include "runtime/launch/launch.h"

#include "proto/decode.h"
#include "proto/tpu.pb-c.h"
#include "runtime/executor/plan.h"
#include "runtime/launch/arguments.h"
#include "runtime/launch/donation.h"
#include "runtime/launch/host_calls.h"
#include "runtime/launch/program_cache.h"
#include "runtime/launch/tile_stacks.h"
#include "runtime/launch/writers.h"
#include "runtime/monitor.h"
#include "runtime/pod/launch/driver.h"
#include "runtime/record.h"
#include "runtime/runtime.h"
#include "tensor/lent.h"

enum { STACK_BYTES = 4096 };

// A launch may draw 2^36 blocks of random numbers before it meets the next launch's.
enum { RANDOM_BLOCKS_SHIFT = 36 };

typedef struct {
  sp_host_call *call;
  const sp_cluster *cluster;
  int replica_count;
  sp_arena arena;
  sp_launch_arguments *arguments;
  sp_compiled *compiled; // By replica.
  sp_replica_run *runs;  // By replica.
  sp_core_set cores;
  sp_replica_host *hosts; // By replica, if any makes host calls.
  bool writes;            // Variables.
  sp_claim claim;
  sp_donor donor; // Set if it runs on devices.
} launch;

// ---- Cores ----

static sp_status *cores_in_call(const sp_placement *placement, const sp_reservation *reserved,
                                sp_core_set *out) {
  if (placement->replica_count > 1)
    return sp_error(SP_INVALID_ARGUMENT,
                    "a cluster in a TPUPartitionedCall cannot have both several "
                    "replicas and several cores in each");
  if (placement->core_ids && placement->cores_per_replica > 1 && reserved->first &&
      !reserved->was_chosen)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the cluster has a device_assignment, so its call cannot also have the "
                    "device_ordinal %d",
                    reserved->first);
  *out = (sp_core_set){NULL, reserved->first, placement->cores_per_replica};
  return NULL;
}

static sp_status *choose_cores(const sp_context *context, const sp_placement *placement,
                               sp_core_set *out) {
  int count = placement->replica_count * placement->cores_per_replica;
  int available = sp_system_cores(context->runtime->system);
  if (count > available)
    return sp_error(
        SP_INVALID_ARGUMENT,
        "%d replicas of %d cores each do not fit in a system of %d cores; use --cores %d",
        placement->replica_count, placement->cores_per_replica, available, count);
  if (context->reserved && (placement->replica_count == 1 || placement->cores_per_replica > 1))
    return cores_in_call(placement, context->reserved, out);
  // An assignment made for a larger system moves down to the first cores.
  *out = (sp_core_set){placement->core_ids, 0, count};
  for (int i = 0; out->ids && i < count; i++)
    if (out->ids[i] >= available) out->ids = NULL;
  return NULL;
}

// ---- Compiling and running ----

static sp_planned_node *planned_node_of(const launch *l) {
  return &l->call->plan->nodes[l->call->node->id];
}

static sp_status *prepare(launch *l, uint64_t random_state) {
  sp_program_cache *cache = l->call->plan->caches[l->cluster->index];
  if (!l->arguments) l->arguments = atomic_exchange(&planned_node_of(l)->spare_arguments, NULL);
  if (!l->arguments) l->arguments = sp_launch_arguments_create(l->call->node);
  if (!l->arguments) return sp_out_of_memory();
  SP_TRY(sp_gather_arguments(l->call, random_state, l->arguments));
  const sp_monitor *monitor = l->call->context->runtime->monitor;
  for (int replica = 0; monitor && replica < l->replica_count; replica++)
    l->arguments->replicas[replica].tapping = monitor->tapping;
  l->compiled = SP_NEW(&l->arena, sp_compiled, l->replica_count);
  return l->compiled ? sp_find_programs(cache, l->arguments->replicas, l->compiled)
                     : sp_out_of_memory();
}

static void unprepare(launch *l) {
  for (int replica = 0; l->compiled && replica < l->replica_count; replica++)
    sp_object_release(l->compiled[replica].keeper);
  l->compiled = NULL;
  if (l->arguments) sp_release_arguments(l->call, l->arguments);
}

static sp_claim list_written(const launch *l) {
  sp_variable **written = l->arguments->written;
  int count = 0;
  for (int i = 0; i < l->cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &l->cluster->arguments.items[i];
    for (int replica = argument->per_replica ? l->replica_count - 1 : 0; replica >= 0; replica--) {
      int first = l->compiled[replica].lowered->first_written[i];
      for (int piece = 0; first >= 0 && piece < argument->tiling.piece_count; piece++)
        written[count++] = l->arguments->variables[sp_input_of_piece(argument, replica, piece)];
    }
  }
  return (sp_claim){written, count};
}

// Launches that a graph has put on different cores may wait for each other through the host, so
// they cannot take turns. Those that the selector places might as well have shared a core.
static bool can_take_turns(const launch *l) {
  const sp_reservation *reserved = l->call->context->reserved;
  if (reserved && reserved->was_chosen) return true;
  for (int replica = 0; replica < l->replica_count; replica++)
    if (l->compiled[replica].lowered->host.sites.count) return false;
  return true;
}

// A launch that finds another writer ahead of it waits, and reads its variables again. Their new
// values may choose a program that writes others, so it then claims them all.
static sp_status *prepare_in_turn(launch *l, uint64_t random_state) {
  uint64_t epoch = sp_writers_epoch();
  SP_TRY(prepare(l, random_state));
  sp_claim claim = list_written(l);
  l->writes = claim.count;
  if (!l->writes || !can_take_turns(l)) return NULL;
  if (sp_try_claim(claim, epoch)) {
    l->claim = claim;
    return NULL;
  }
  unprepare(l);
  claim = (sp_claim){l->arguments->variables, l->call->node->inputs.count};
  sp_before_blocking(l->call->context);
  SP_TRY(sp_wait_for_claim(claim, l->call->context->cancel));
  l->claim = claim;
  return prepare(l, random_state);
}

static int result_count(const launch *l, int replica) {
  return l->compiled[replica].lowered->program->body.results.count;
}

static int first_core_of(const launch *l, int replica) {
  int first = replica * l->cluster->placement.cores_per_replica;
  return l->cores.ids ? l->cores.ids[first] : l->cores.first + first;
}

static sp_status *connect_to_host(launch *l, int replica) {
  const sp_host_work *work = &l->compiled[replica].lowered->host;
  if (!work->sites.count) return NULL;
  if (!l->hosts) l->hosts = SP_NEW(&l->arena, sp_replica_host, l->replica_count);
  if (!l->hosts) return sp_out_of_memory();
  if (!sp_makes_host_calls(l->cluster, replica)) {
    l->runs[replica].call_host = sp_skip_host_call;
    return NULL;
  }
  l->runs[replica].call_host = sp_serve_host_call;
  l->runs[replica].host = &l->hosts[replica];
  return sp_replica_host_start(l->call, work, replica, first_core_of(l, replica), &l->arena,
                               &l->hosts[replica]);
}

static sp_status *prepare_runs(launch *l) {
  l->runs = SP_NEW(&l->arena, sp_replica_run, l->replica_count);
  if (!l->runs) return sp_out_of_memory();
  for (int replica = 0; replica < l->replica_count; replica++) {
    l->runs[replica] =
        (sp_replica_run){l->compiled[replica].executable, l->arguments->replicas[replica].values,
                         SP_NEW(&l->arena, sp_tensor *, result_count(l, replica)), .id = replica};
    if (!l->runs[replica].results) return sp_out_of_memory();
    SP_TRY(connect_to_host(l, replica));
  }
  // Only a launch that talks to the host can need another node to run beside it.
  if (l->hosts) sp_before_blocking(l->call->context);
  return NULL;
}

static sp_status *run_on_devices(launch *l) {
  const sp_context *context = l->call->context;
  int *cores = SP_NEW(&l->arena, int, l->replica_count);
  if (!cores) return sp_out_of_memory();
  for (int replica = 0; replica < l->replica_count; replica++)
    cores[replica] = first_core_of(l, replica);
  l->donor = (sp_donor){l->call->node, l->arguments};
  sp_device_launch request = {
      l->runs,  l->replica_count, cores, context->cancel, l->writes ? sp_donate_argument : NULL,
      &l->donor};
  if (sp_is_recording(context->runtime->recorder))
    return sp_run_recorded_replicas(l->call, l->cores, l->runs, l->replica_count, &request);
  return context->runtime->accelerator->launch(context->runtime->engine, &request);
}

static sp_status *run_replicas(launch *l) {
  const sp_context *context = l->call->context;
  // A monitor reads the arguments and results, so it gets a plain run.
  if (context->runtime->accelerator && !context->runtime->monitor) return run_on_devices(l);
  if (sp_is_recording(context->runtime->recorder))
    return sp_run_recorded_replicas(l->call, l->cores, l->runs, l->replica_count, NULL);
  sp_engine *engine = context->runtime->engine;
  return engine->run(engine, l->runs, l->replica_count, context->cancel);
}

static sp_status *apply_patches(launch *l) {
  bool any = false;
  for (int replica = 0; replica < l->replica_count; replica++)
    any |= l->compiled[replica].patches != NULL;
  if (!any) return NULL;
  sp_patched_replica *replicas = SP_NEW(&l->arena, sp_patched_replica, l->replica_count);
  if (!replicas) return sp_out_of_memory();
  for (int replica = 0; replica < l->replica_count; replica++)
    replicas[replica] =
        (sp_patched_replica){l->compiled[replica].patches, l->runs[replica].results};
  return sp_apply_patches(l->cluster, l->arguments, l->compiled[0].shared_parameters, replicas,
                          l->call->context->runtime->pool);
}

static sp_status *compute_results(launch *l) {
  SP_TRY(run_replicas(l));
  // A result may be an argument, unchanged, and bound for a variable.
  for (int replica = 0; replica < l->replica_count; replica++)
    SP_TRY(sp_tensor_copy_lent(l->runs[replica].results, result_count(l, replica)));
  return NULL;
}

static sp_status *run_monitored(const sp_monitored_launch *seen) {
  return compute_results(seen->own);
}

static sp_status *patch_monitored(const sp_monitored_launch *seen) {
  return apply_patches(seen->own);
}

static sp_status *run_here(launch *l) {
  if (l->cluster->placement.spmd_cores && !l->call->context->runtime->accelerator)
    SP_TRY(sp_stack_read_only_tiles(l->cluster, l->arguments, l->compiled[0].lowered));
  sp_monitor *monitor = l->call->context->runtime->monitor;
  if (monitor)
    return monitor->launch(monitor, &(sp_monitored_launch){l->call, l->cluster, l->replica_count,
                                                           l->arguments, l->compiled, l->runs,
                                                           run_monitored, patch_monitored, l});
  SP_TRY(compute_results(l));
  return apply_patches(l);
}

static sp_status *run_on_pod(launch *l) {
  sp_spread_launch spread = {l->call, l->cores, l->arguments, l->compiled, l->runs, &l->arena};
  sp_copies **same;
  SP_TRY(sp_run_spread(&spread, &same));
  SP_TRY(apply_patches(l));
  sp_note_same_results(&spread, same);
  return NULL;
}

static void set_outputs(const launch *l) {
  for (int i = 0, first_result = 0; i < l->cluster->results.count; i++) {
    const sp_cluster_result *result = &l->cluster->results.items[i];
    int pieces = (int)result->tiling.piece_count;
    sp_tensor **output = &l->call->outputs[result->first_output];
    for (int replica = 0; replica < l->replica_count; replica++)
      for (int piece = 0; piece < pieces; piece++)
        *output++ = sp_tensor_retain(l->runs[replica].results[first_result + piece]);
    first_result += pieces;
  }
}

// Of a variable that replicas share, only replica 0's value is kept, so it goes last.
static void write_variables(const launch *l) {
  for (int i = 0; i < l->cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &l->cluster->arguments.items[i];
    for (int replica = argument->per_replica ? l->replica_count - 1 : 0; replica >= 0; replica--) {
      int first = l->compiled[replica].lowered->first_written[i];
      for (int piece = 0; first >= 0 && piece < argument->tiling.piece_count; piece++)
        sp_variable_write(l->arguments->variables[sp_input_of_piece(argument, replica, piece)],
                          l->runs[replica].results[first + piece]);
    }
  }
}

static sp_status *run(launch *l) {
  uint64_t number = sp_next_launch_number(l->call->plan->caches[l->cluster->index]);
  SP_TRY(prepare_in_turn(l, number << RANDOM_BLOCKS_SHIFT));
  if (l->compiled[0].shared_parameters)
    sp_share_equal_variables(l->call, l->arguments, l->compiled[0].shared_parameters);
  SP_TRY(prepare_runs(l));
  SP_TRY(l->call->context->runtime->pod ? run_on_pod(l) : run_here(l));
  set_outputs(l);
  if (l->writes) write_variables(l);
  return NULL;
}

static launch begin(sp_host_call *call) {
  const sp_cluster *cluster = call->node->cluster;
  return (launch){call, cluster, cluster->placement.replica_count};
}

static void end(launch *l) {
  for (int replica = 0; l->hosts && replica < l->replica_count; replica++)
    sp_replica_host_end(&l->hosts[replica]);
  for (int replica = 0; l->runs && replica < l->replica_count; replica++)
    if (l->runs[replica].results)
      sp_tensor_release_all(l->runs[replica].results, result_count(l, replica));
  unprepare(l);
  if (l->arguments)
    sp_launch_arguments_free(atomic_exchange(&planned_node_of(l)->spare_arguments, l->arguments));
  sp_arena_free(&l->arena);
}

sp_status *sp_launch_cluster(sp_host_call *call) {
  const sp_context *context = call->context;
  sp_core_set cores = {0};
  sp_placement stated = sp_stated_placement(call->node->cluster);
  SP_TRY(choose_cores(context, &stated, &cores));
  if (!sp_system_try_occupy(context->runtime->system, cores)) {
    sp_before_blocking(context);
    SP_TRY(sp_system_occupy(context->runtime->system, cores, context->cancel));
  }

  _Alignas(16) char stack[STACK_BYTES];
  launch l = begin(call);
  l.cores = cores;
  sp_arena_lend(&l.arena, stack, sizeof stack);
  sp_status *status = run(&l);
  if (status && l.donor.node) sp_withdraw_donations(&l.donor);
  sp_release_claim(l.claim);
  sp_system_vacate(context->runtime->system, cores);
  end(&l);
  return status;
}

sp_status *sp_compile_cluster(sp_host_call *call) {
  launch l = begin(call);
  sp_status *outcome = prepare(&l, 0);
  sp_code code = sp_status_code(outcome);
  if (code == SP_RESOURCE_EXHAUSTED || code == SP_CANCELLED) { // Neither is a verdict on it.
    end(&l);
    return outcome;
  }
  Sp__CompilationResultProto result = SP__COMPILATION_RESULT_PROTO__INIT;
  result.status_code = (int32_t)code;
  result.status_error_message = (char *)sp_status_message(outcome);
  sp_bytes serialized;
  sp_status *status = sp_proto_encode(&result, &l.arena, &serialized);
  if (!status) status = sp_tensor_of_string(serialized, &call->outputs[0]);
  sp_status_free(outcome);
  end(&l);
  return status;
}
