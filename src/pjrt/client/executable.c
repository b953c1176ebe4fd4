#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt/client/lifetime.h"
#include "pjrt/client/state.h"
#include "proto/pjrt.pb-c.h"

struct sp_pjrt_executable {
  sp_pjrt_client *client;
  sp_pjrt_raw_loaded *loaded;
  int replica_count;
  size_t result_count, working_bytes;
};

// Such a program is told its device at each launch, and any other when it is compiled.
static bool is_portable(const sp_pjrt_executable *executable) {
  return executable->replica_count == 1 && executable->client->device_count > 1;
}

// ---- Options ----

enum { MOST_OVERRIDES = 4 };
typedef struct {
  size_t count;
  Sp__CompileOptionsProto__Override *list[MOST_OVERRIDES], entries[MOST_OVERRIDES];
  Sp__OptionOverrideProto values[MOST_OVERRIDES];
} overrides;

// Sets one of XLA's flags to `text`, or to false without it, unless the user has set it.
static void set_flag(const sp_pjrt_client *client, const char *flag, const char *text,
                     overrides *o) {
  if (strstr(client->xla_flags, flag)) return;
  size_t i = o->count++;
  Sp__OptionOverrideProto *value = &o->values[i];
  sp__option_override_proto__init(value);
  value->value_case = text ? SP__OPTION_OVERRIDE_PROTO__VALUE_STRING_FIELD
                           : SP__OPTION_OVERRIDE_PROTO__VALUE_BOOL_FIELD;
  if (text) value->string_field = (char *)text;
  o->list[i] = &o->entries[i];
  sp__compile_options_proto__override__init(o->list[i]);
  o->list[i]->key = (char *)flag;
  o->list[i]->value = value;
}

static sp_status *encode_options(const sp_pjrt_executable *executable, sp_arena *arena,
                                 sp_bytes *out) {
  const sp_pjrt_client *client = executable->client;
  Sp__DeviceAssignmentProto__ComputationDevice
      devices = SP__DEVICE_ASSIGNMENT_PROTO__COMPUTATION_DEVICE__INIT,
      *only_computation = &devices;
  devices.n_replica_device_ids = (size_t)executable->replica_count;
  devices.replica_device_ids = client->device_ids;

  Sp__DeviceAssignmentProto assignment = SP__DEVICE_ASSIGNMENT_PROTO__INIT;
  assignment.replica_count = executable->replica_count;
  assignment.computation_count = 1;
  assignment.n_computation_devices = 1;
  assignment.computation_devices = &only_computation;

  Sp__ExecutableBuildOptionsProto build = SP__EXECUTABLE_BUILD_OPTIONS_PROTO__INIT;
  build.device_ordinal = -1; // The plugin's choice.
  build.num_replicas = executable->replica_count;
  build.num_partitions = 1;
  build.device_assignment = is_portable(executable) ? NULL : &assignment;

  // A fast minimum or maximum loses NaNs.
  overrides flags = {0};
  if (!strcmp(client->platform, "cpu"))
    set_flag(client, "xla_cpu_enable_fast_min_max", NULL, &flags);
  else if (!strcmp(client->platform, "cuda"))
    set_flag(client, "xla_gpu_enable_fast_min_max", NULL, &flags);
  // Excess precision skips the rounding of a 16-bit float that is widened again.
  if (!strcmp(client->platform, "cpu") || !strcmp(client->platform, "cuda"))
    set_flag(client, "xla_allow_excess_precision", NULL, &flags);
  // XNNPACK packs a weight once for each address, so it would miss a change that is made in place.
  if (!strcmp(client->platform, "cpu")) set_flag(client, "xla_cpu_use_xnnpack", NULL, &flags);
  if (client->cuda.toolkit) set_flag(client, "xla_gpu_cuda_data_dir", client->cuda.toolkit, &flags);

  Sp__CompileOptionsProto options = SP__COMPILE_OPTIONS_PROTO__INIT;
  options.executable_build_options = &build;
  options.compile_portable_executable = is_portable(executable);
  options.n_env_option_overrides = flags.count;
  options.env_option_overrides = flags.list;

  uint8_t *bytes = SP_NEW(arena, uint8_t, sp__compile_options_proto__get_packed_size(&options));
  if (!bytes) return sp_out_of_memory();
  *out = (sp_bytes){(char *)bytes, sp__compile_options_proto__pack(&options, bytes)};
  return NULL;
}

// ---- Compiling ----

static sp_pjrt_raw_loaded *load_cached(const sp_pjrt_client *client, const sp_disk_key *key) {
  sp_arena scratch = {0};
  sp_bytes code;
  sp_pjrt_raw_loaded *loaded = NULL;
  if (sp_disk_cache_get(&client->cache, key, &scratch, &code)) {
    sp_pjrt_executable_deserialize_and_load_args args = {
        .client = client->raw, code.data, code.size};
    sp_status *status = SP_PJRT_CALL(client->api, executable_deserialize_and_load, &args);
    if (!status) loaded = args.loaded_executable;
    sp_status_free(status);
  }
  sp_arena_free(&scratch);
  return loaded;
}

static void store(const sp_pjrt_client *client, const sp_disk_key *key,
                  const sp_pjrt_raw_executable *code) {
  sp_pjrt_executable_serialize_args args = {.executable = code};
  sp_status *status = SP_PJRT_CALL(client->api, executable_serialize, &args);
  if (!status) {
    sp_disk_cache_put(&client->cache, key,
                      (sp_bytes){args.serialized_bytes, args.serialized_bytes_size});
    args.serialized_executable_deleter(args.serialized_executable);
  }
  sp_status_free(status);
}

static sp_status *compile(const sp_pjrt_client *client, const sp_disk_key *key,
                          sp_pjrt_raw_loaded **out) {
  static const char format[] = "mlir";
  sp_pjrt_program program = {sizeof program, .code = key->module.data, key->module.size, format,
                             strlen(format)};
  sp_pjrt_client_compile_args args = {
      .client = client->raw, &program, key->options.data, key->options.size};
  SP_TRY(SP_PJRT_CALL(client->api, client_compile, &args));
  *out = args.executable;
  return NULL;
}

static sp_status *measure(sp_pjrt_executable *executable, sp_pjrt_raw_executable *code) {
  const sp_pjrt_api *api = executable->client->api;
  sp_pjrt_executable_num_outputs_args results = {.executable = code};
  SP_TRY(SP_PJRT_CALL(api, executable_num_outputs, &results));
  executable->result_count = results.num_outputs;
  sp_pjrt_executable_get_compiled_memory_stats_args memory = {.executable = code};
  sp_status_free(SP_PJRT_CALL(api, executable_get_compiled_memory_stats, &memory));
  executable->working_bytes = memory.temp_size_in_bytes > 0 ? (size_t)memory.temp_size_in_bytes : 0;
  return NULL;
}

static sp_status *build(sp_pjrt_executable *executable, sp_bytes module, sp_arena *scratch) {
  sp_pjrt_client *client = executable->client;
  sp_disk_key key = {client->cache_context, .module = module};
  SP_TRY(encode_options(executable, scratch, &key.options));
  // If the flags have changed, there is no telling which of them XLA read.
  bool uses_cache = client->cache.folder && !strcmp(client->xla_flags, sp_pjrt_xla_flags());
  if (uses_cache) executable->loaded = load_cached(client, &key);
  bool is_new = !executable->loaded;
  if (is_new) SP_TRY(compile(client, &key, &executable->loaded));
  // The compiler has now made most of its globals, which matters if another thread exits.
  if (is_new && !atomic_exchange(&client->has_compiled, true)) sp_pjrt_guard_exit();

  sp_pjrt_loaded_executable_get_executable_args code = {.loaded_executable = executable->loaded};
  SP_TRY(SP_PJRT_CALL(client->api, loaded_executable_get_executable, &code));
  sp_status *status = measure(executable, code.executable);
  if (!status && is_new && uses_cache) store(client, &key, code.executable);
  SP_PJRT_DESTROY(client->api, executable, code.executable);
  return status;
}

sp_status *sp_pjrt_compile(sp_pjrt_client *client, sp_bytes module, int replica_count,
                           sp_pjrt_executable **out) {
  assert(replica_count >= 1 && replica_count <= client->device_count);
  sp_pjrt_executable *executable = malloc(sizeof *executable);
  if (!executable) return sp_out_of_memory();
  *executable = (sp_pjrt_executable){client, .replica_count = replica_count};
  sp_arena scratch = {0};
  sp_pjrt_hold();
  sp_status *status = build(executable, module, &scratch);
  sp_pjrt_leave();
  sp_arena_free(&scratch);
  if (status) sp_pjrt_executable_free(executable);
  else *out = executable;
  return sp_annotate(status, "compiling for %s", client->platform);
}

void sp_pjrt_executable_free(sp_pjrt_executable *executable) {
  if (!executable) return;
  SP_PJRT_DESTROY(executable->client->api, loaded_executable, executable->loaded);
  free(executable);
}

size_t sp_pjrt_working_bytes(const sp_pjrt_executable *executable) {
  return executable->working_bytes;
}

// ---- Running ----

// Programs with collectives must reach every device in the same order, and their replicas find each
// other by the launch's number. XLA's meeting places belong to the process, not to a client.
static pthread_mutex_t launch_order = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint launch_count;

static sp_status *launch(sp_pjrt_executable *executable, const sp_pjrt_execution *execution,
                         sp_arena *scratch, sp_pjrt_event **done) {
  sp_pjrt_client *client = executable->client;
  size_t replicas = (size_t)executable->replica_count;
  size_t argument_count = (size_t)execution->argument_count,
         result_count = executable->result_count;
  sp_pjrt_buffer *const **arguments = SP_NEW(scratch, sp_pjrt_buffer *const *, replicas);
  sp_pjrt_buffer ***results = SP_NEW(scratch, sp_pjrt_buffer **, replicas);
  sp_pjrt_raw_event **ends = SP_NEW(scratch, sp_pjrt_raw_event *, replicas);
  if (!arguments || !results || !ends) return sp_out_of_memory();
  for (size_t i = 0; i < replicas; i++) {
    if (argument_count) arguments[i] = execution->arguments + i * argument_count;
    if (result_count) results[i] = execution->results + i * result_count;
  }

  sp_pjrt_execute_options options = {
      sizeof options,
      .launch_id = (int)(atomic_fetch_add(&launch_count, 1) % INT_MAX) + 1,
      .non_donatable_input_indices = execution->kept,
      .num_non_donatable_input_indices = (size_t)execution->kept_count,
  };
  sp_pjrt_loaded_executable_execute_args args = {
      .executable = executable->loaded,
      .options = &options,
      .argument_lists = arguments,
      .num_devices = replicas,
      .num_args = argument_count,
      .output_lists = results,
      .device_complete_events = ends,
      .execute_device = is_portable(executable) ? client->devices[execution->device] : NULL,
  };
  sp_pjrt_event *event = NULL;
  SP_TRY(sp_pjrt_event_create(client->api, executable->replica_count, NULL, &event));
  if (execution->has_donated) *execution->has_donated = true;
  if (replicas > 1) pthread_mutex_lock(&launch_order);
  sp_status *status = SP_PJRT_CALL(client->api, loaded_executable_execute, &args);
  if (replicas > 1) pthread_mutex_unlock(&launch_order);
  sp_pjrt_event_follow(event, status ? NULL : ends);
  if (status) sp_pjrt_event_free(event);
  else *done = event;
  return status;
}

// A copy of an argument, which is donated in its place.
typedef struct {
  sp_pjrt_client *client;
  sp_pjrt_buffer *buffer;
} stand_in;

static void free_stand_in(void *argument) {
  const stand_in *copy = argument;
  sp_pjrt_buffer_free(copy->client, copy->buffer);
}

// The copy lives as long as the arena.
static sp_status *replace_by_copy(sp_pjrt_client *client, int device, sp_arena *arena,
                                  sp_pjrt_buffer **argument) {
  stand_in *copy = SP_NEW(arena, stand_in, 1);
  if (!copy) return sp_out_of_memory();
  copy->client = client;
  if (!sp_arena_defer(arena, free_stand_in, copy)) return sp_out_of_memory();
  SP_TRY(sp_pjrt_copy_to_device(client, *argument, device, &copy->buffer));
  *argument = copy->buffer;
  return NULL;
}

static sp_status *copy_kept(const sp_pjrt_executable *executable, sp_arena *arena,
                            sp_pjrt_execution *execution) {
  int replicas = executable->replica_count, width = execution->argument_count;
  sp_pjrt_buffer **arguments = sp_arena_copy(
      arena, execution->arguments, (size_t)replicas * (size_t)width, sizeof(sp_pjrt_buffer *));
  if (!arguments) return sp_out_of_memory();
  for (int replica = 0; replica < replicas; replica++)
    for (int i = 0; i < execution->kept_count; i++)
      SP_TRY(replace_by_copy(executable->client, replicas > 1 ? replica : execution->device, arena,
                             &arguments[(int64_t)replica * width + execution->kept[i]]));
  execution->arguments = arguments;
  execution->kept_count = 0;
  return NULL;
}

// XLA's GPU client cannot be asked to keep an argument. If the compiler has found that its result
// is the same, both buffers come to own one allocation. So it is given a copy, which it would have
// made anyway. PJRT lets a plugin refuse to copy within a device, and then it is asked after all.
static sp_status *protect_kept(const sp_pjrt_executable *executable, sp_arena *arena,
                               sp_pjrt_execution *execution) {
  sp_status *status = execution->kept_count ? copy_kept(executable, arena, execution) : NULL;
  sp_code code = sp_status_code(status);
  if (code != SP_INVALID_ARGUMENT && code != SP_UNIMPLEMENTED) return status;
  sp_status_free(status);
  return NULL;
}

sp_status *sp_pjrt_execute(sp_pjrt_executable *executable, const sp_pjrt_execution *execution,
                           sp_pjrt_event **done) {
  assert(executable->replica_count > 1 ||
         (execution->device >= 0 && execution->device < executable->client->device_count));
  if ((size_t)execution->result_count != executable->result_count)
    return sp_error(SP_INTERNAL, "the plugin's program has %zu results, not %d",
                    executable->result_count, execution->result_count);
  _Alignas(16) char space[512];
  sp_arena scratch = {0};
  sp_arena_lend(&scratch, space, sizeof space);
  sp_pjrt_execution safe = *execution;
  sp_status *status = protect_kept(executable, &scratch, &safe);
  if (!status) status = launch(executable, &safe, &scratch, done);
  sp_arena_free(&scratch);
  return status;
}
