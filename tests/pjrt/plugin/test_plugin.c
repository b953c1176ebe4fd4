#include "test_plugin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pjrt/client/abi.h"
#include "softpod/softpod.h"

SP_API test_plugin_state test_plugin;
SP_API const sp_pjrt_api *GetPjrtApi(void);

// CALL(name) { ... } defines a call whose arguments are `a`.
#define CALL(name)                                                                                 \
  static sp_pjrt_raw_error *name(sp_pjrt_##name##_args *a);                                        \
  static sp_pjrt_raw_error *call_##name(void *args) { return name(args); }                         \
  static sp_pjrt_raw_error *name(sp_pjrt_##name##_args *a __attribute__((unused)))

static void *create(size_t size) {
  void *object = calloc(1, size);
  if (!object) abort();
  test_plugin.objects++;
  return object;
}

static sp_pjrt_raw_error *destroy(void *object) {
  free(object);
  test_plugin.objects--;
  return NULL;
}

// ---- Errors ----

struct sp_pjrt_raw_error {
  sp_code code;
  char message[128];
};

static sp_pjrt_raw_error *fail(sp_code code, const char *message, const char *detail) {
  sp_pjrt_raw_error *error = create(sizeof *error);
  error->code = code;
  snprintf(error->message, sizeof error->message, "%s%s", message, detail);
  return error;
}

static void error_destroy(void *args) { destroy(((sp_pjrt_error_destroy_args *)args)->error); }

static void error_message(void *args) {
  sp_pjrt_error_message_args *a = args;
  a->message = a->error->message;
  a->message_size = strlen(a->message);
}

CALL(error_get_code) {
  a->code = (int)a->error->code;
  return NULL;
}

// ---- Clients ----

struct sp_pjrt_raw_client {
  char fault[32];
};

struct sp_pjrt_raw_device {
  int id;
};

static sp_pjrt_raw_device first_device = {10}, second_device = {11};
static sp_pjrt_raw_device *const devices[] = {&first_device, &second_device};

static bool has(const sp_pjrt_raw_client *client, const char *fault) {
  return !strcmp(client->fault, fault);
}

CALL(plugin_initialize) {
  test_plugin.initialisations++;
  return NULL;
}

static void print_option(FILE *out, const sp_pjrt_named_value *option) {
  fprintf(out, "%s=", option->name);
  switch (option->type) {
  case SP_PJRT_NAMED_VALUE_STRING:
    fprintf(out, "string:%.*s", (int)option->value_size, option->string_value);
    break;
  case SP_PJRT_NAMED_VALUE_INT64: fprintf(out, "int:%lld", (long long)option->int64_value); break;
  case SP_PJRT_NAMED_VALUE_FLOAT: fprintf(out, "float:%g", option->float_value); break;
  case SP_PJRT_NAMED_VALUE_BOOL: fprintf(out, "bool:%d", option->bool_value); break;
  default:
    fputs("list", out);
    for (size_t i = 0; i < option->value_size; i++)
      fprintf(out, ":%lld", (long long)option->int64_array_value[i]);
  }
  fputc(' ', out);
}

CALL(client_create) {
  sp_pjrt_raw_client made = {""};
  const char *unknown = NULL;
  FILE *out = fmemopen(test_plugin.options, sizeof test_plugin.options, "w");
  for (const sp_pjrt_named_value *o = a->create_options; o < a->create_options + a->num_options;
       o++) {
    print_option(out, o);
    if (!strcmp(o->name, "fault")) snprintf(made.fault, sizeof made.fault, "%s", o->string_value);
    if (!strstr("fault preallocate memory_fraction visible_devices node_id allocator", o->name))
      unknown = o->name;
  }
  fclose(out);
  if (unknown) return fail(SP_INVALID_ARGUMENT, "Unknown option: ", unknown);
  if (has(&made, "no_gpu")) return fail(SP_FAILED_PRECONDITION, "Nothing is plugged in.", "");
  a->client = create(sizeof made);
  *a->client = made;
  return NULL;
}

CALL(client_destroy) { return destroy(a->client); }

CALL(client_platform_name) {
  a->platform_name_size = strlen(a->platform_name = "test");
  return NULL;
}

CALL(client_platform_version) {
  a->platform_version_size = strlen(a->platform_version = "1");
  return NULL;
}

CALL(client_addressable_devices) {
  a->addressable_devices = devices;
  a->num_addressable_devices = has(a->client, "no_devices") ? 0 : 2;
  return NULL;
}

CALL(device_get_description) {
  a->device_description = (sp_pjrt_raw_description *)a->device;
  return NULL;
}

CALL(device_description_id) {
  a->id = ((sp_pjrt_raw_device *)a->device_description)->id;
  return NULL;
}

CALL(device_description_kind) {
  const char *kind = getenv("TEST_PLUGIN_DEVICE_KIND");
  a->device_kind_size = strlen(a->device_kind = kind ? kind : "plain");
  return NULL;
}

// ---- Events ----

// The work is done when somebody asks for its outcome.
struct sp_pjrt_raw_event {
  const sp_pjrt_raw_client *client;
  bool fails;
  void (*callback)(sp_pjrt_raw_error *error, void *argument);
  void *argument;
};

static atomic_int busy_threads;

// Stands for the destructors of a real plugin's globals, which it may make at any time.
static void tear_down(void) {
  if (busy_threads) abort();
}

static sp_pjrt_raw_event *begin(const sp_pjrt_raw_client *client, bool fails) {
  sp_pjrt_raw_event *event = create(sizeof *event);
  *event = (sp_pjrt_raw_event){client, fails};
  return event;
}

static sp_pjrt_raw_error *outcome(const sp_pjrt_raw_event *event) {
  if (has(event->client, "slow")) usleep(100000);
  while (has(event->client, "held") && !test_plugin.is_released) usleep(1000);
  return event->fails ? fail(SP_ABORTED, "The device caught fire.", "") : NULL;
}

static void *work(void *argument) {
  sp_pjrt_raw_event *event = argument;
  sp_pjrt_raw_error *error = outcome(event);
  busy_threads--;
  event->callback(error, event->argument);
  return NULL;
}

CALL(event_on_ready) {
  if (has(a->event->client, "no_callbacks")) return fail(SP_UNIMPLEMENTED, "No callbacks.", "");
  a->event->callback = a->callback;
  a->event->argument = a->user_arg;
  busy_threads++;
  pthread_t thread;
  if (pthread_create(&thread, NULL, work, a->event) || pthread_detach(thread)) abort();
  return NULL;
}

CALL(event_await) { return outcome(a->event); }
CALL(event_destroy) { return destroy(a->event); }

// ---- Buffers ----

struct sp_pjrt_buffer {
  const sp_pjrt_raw_client *client;
  size_t size;
  char data[];
};

static sp_pjrt_buffer *buffer_of(const sp_pjrt_raw_client *client, const void *data, size_t size) {
  sp_pjrt_buffer *buffer = create(sizeof *buffer + size);
  *buffer = (sp_pjrt_buffer){client, size};
  memcpy(buffer->data, data, size);
  return buffer;
}

static sp_pjrt_buffer *copy_of(const sp_pjrt_buffer *buffer) {
  return buffer_of(buffer->client, buffer->data, buffer->size);
}

CALL(client_buffer_from_host_buffer) {
  static const size_t element_sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 8};
  if (has(a->client, "full")) return fail(SP_RESOURCE_EXHAUSTED, "No bytes are left.", "");
  size_t size = element_sizes[a->type];
  for (size_t i = 0; i < a->num_dims; i++) size *= (size_t)a->dims[i];
  a->buffer = buffer_of(a->client, a->data, size);
  if (a->host_buffer_semantics != SP_PJRT_HOST_BUFFER_SEMANTICS_IMMUTABLE_ONLY_DURING_CALL)
    a->done_with_host_buffer = begin(a->client, false);
  return NULL;
}

CALL(buffer_to_host_buffer) {
  if (a->dst_size < a->src->size) return fail(SP_INVALID_ARGUMENT, "Too small.", "");
  memcpy(a->dst, a->src->data, a->src->size);
  a->event = begin(a->src->client, false);
  return NULL;
}

CALL(buffer_copy_to_device) {
  if (has(a->buffer->client, "no_copies")) return fail(SP_INVALID_ARGUMENT, "It is there.", "");
  if (has(a->buffer->client, "no_room_for_copies"))
    return fail(SP_RESOURCE_EXHAUSTED, "No bytes are left.", "");
  a->dst_buffer = copy_of(a->buffer);
  return NULL;
}

CALL(buffer_destroy) { return destroy(a->buffer); }

// ---- Programs ----

struct sp_pjrt_raw_loaded {
  const sp_pjrt_raw_client *client;
};

static const char serialised[] = "the only program";

static sp_pjrt_raw_loaded *load(const sp_pjrt_raw_client *client) {
  sp_pjrt_raw_loaded *loaded = create(sizeof *loaded);
  loaded->client = client;
  return loaded;
}

CALL(client_compile) {
  test_plugin.compilations++;
  a->executable = load(a->client);
  return NULL;
}

static void forget(void *serialized) { destroy(serialized); }

CALL(executable_serialize) {
  a->serialized_bytes = serialised;
  a->serialized_bytes_size = sizeof serialised;
  a->serialized_executable = create(1);
  a->serialized_executable_deleter = forget;
  return NULL;
}

CALL(executable_deserialize_and_load) {
  if (a->serialized_executable_size != sizeof serialised ||
      memcmp(a->serialized_executable, serialised, sizeof serialised) != 0)
    abort(); // A real plugin would run it.
  if (has(a->client, "unloadable")) return fail(SP_INTERNAL, "It is for another device.", "");
  a->loaded_executable = load(a->client);
  return NULL;
}

CALL(loaded_executable_get_executable) {
  a->executable = create(1);
  return NULL;
}

CALL(executable_num_outputs) {
  a->num_outputs = 1;
  return NULL;
}

CALL(executable_get_compiled_memory_stats) { return fail(SP_UNIMPLEMENTED, "No idea.", ""); }
CALL(executable_destroy) { return destroy(a->executable); }
CALL(loaded_executable_destroy) { return destroy(a->executable); }

CALL(loaded_executable_execute) {
  const sp_pjrt_raw_client *client = a->executable->client;
  atexit(tear_down);
  test_plugin.kept = (int)a->options->num_non_donatable_input_indices;
  test_plugin.launch_id = a->options->launch_id;
  if (!a->num_args) return fail(SP_INVALID_ARGUMENT, "An argument is missing.", "");
  for (size_t i = 0; i < a->num_devices; i++) {
    a->output_lists[i][0] = copy_of(a->argument_lists[i][0]);
    a->device_complete_events[i] = begin(client, has(client, "failing") && i == a->num_devices - 1);
  }
  return NULL;
}

// ---- The table ----

#define call_error_destroy (sp_pjrt_function *)(void (*)(void))error_destroy
#define call_error_message (sp_pjrt_function *)(void (*)(void))error_message
#define ENTRY(name, slot) [slot] = call_##name,

const sp_pjrt_api *GetPjrtApi(void) {
  static const sp_pjrt_api sound = {
      sizeof sound,
      .pjrt_api_version = {.minor_version = SP_PJRT_OLDEST_MINOR_VERSION},
      .calls = {SP_PJRT_CALLS(ENTRY)},
  };
  static sp_pjrt_api spoiled;
  const char *fault = getenv("TEST_PLUGIN_FAULT");
  if (!fault) return &sound;
  spoiled = sound;
  if (!strcmp(fault, "old")) spoiled.pjrt_api_version.minor_version = 40;
  if (!strcmp(fault, "future")) spoiled.pjrt_api_version.major_version = 1;
  if (!strcmp(fault, "incomplete")) spoiled.calls[sp_pjrt_slot_client_compile] = NULL;
  return &spoiled;
}
