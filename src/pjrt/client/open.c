// From an engine's name to its client.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "pjrt/client/lifetime.h"
#include "pjrt/client/name.h"
#include "pjrt/client/state.h"

#define LOG_VARIABLE "TF_CPP_MIN_LOG_LEVEL"

static pthread_mutex_t clients_mutex = PTHREAD_MUTEX_INITIALIZER;
static sp_pjrt_client *clients;
static sp_arena forever;

// ---- The plugin's surroundings ----

// XLA reads its log level once, as it starts. Unlike setenv, this frees nothing that another
// thread's getenv may be reading. False if the user has chosen a level.
static bool ask_for_silence(void) {
  if (getenv(LOG_VARIABLE)) return false;
  size_t count = 0;
  while (environ && environ[count]) count++;
  char **longer = SP_NEW(&forever, char *, count + 2);
  if (!longer) return false;
  for (size_t i = 0; i < count; i++) longer[i] = environ[i];
  longer[count] = LOG_VARIABLE "=3";
  __atomic_store_n(&environ, longer, __ATOMIC_RELEASE);
  return true;
}

// ---- Creation ----

static sp_status *offer(sp_pjrt_options *options, const char *key, const char *text,
                        sp_arena *arena) {
  if (!text) return sp_out_of_memory();
  for (int i = 0; i < options->count; i++)
    if (!strcmp(options->items[i].name, key)) return NULL;
  return sp_pjrt_add_option(options, key, text, arena);
}

// A plugin cannot say what it is until it has a client. So each is offered softpod's defaults for
// all of them, and tried again without any that it refuses by name.
static sp_status *create_raw_client(sp_pjrt_client *client, const sp_pjrt_name *name) {
  sp_arena *arena = &client->arena;
  sp_pjrt_options options = {0};
  for (int i = 0; i < name->options.count; i++)
    if (!SP_PUSH(arena, &options, name->options.items[i])) return sp_out_of_memory();
  const char *cpus = sp_arena_format(arena, "%d", name->device_count ? name->device_count : 1);
  SP_TRY(offer(&options, "cpu_device_count", cpus, arena));
  SP_TRY(offer(&options, "preallocate", "false", arena));
  SP_TRY(offer(&options, "memory_fraction", "0.9", arena));

  for (;;) {
    sp_pjrt_client_create_args args = {.create_options = options.items, (size_t)options.count};
    sp_status *status = SP_PJRT_CALL(client->api, client_create, &args);
    if (!status) client->raw = args.client;
    if (sp_status_code(status) != SP_INVALID_ARGUMENT) return status;
    int refused = name->options.count;
    while (refused < options.count &&
           !strstr(sp_status_message(status), options.items[refused].name))
      refused++;
    if (refused == options.count) return status;
    sp_status_free(status);
    options.items[refused] = options.items[--options.count];
  }
}

static sp_status *find_devices(sp_pjrt_client *client, int wanted) {
  sp_pjrt_client_addressable_devices_args all = {.client = client->raw};
  SP_TRY(SP_PJRT_CALL(client->api, client_addressable_devices, &all));
  int count = (int)all.num_addressable_devices;
  if (!count)
    return sp_error(SP_FAILED_PRECONDITION,
                    "the plugin found no devices; check their driver, or choose "
                    "the engine 'cpu'");
  if (wanted > count)
    return sp_error(SP_INVALID_ARGUMENT, "devices=%d is more than the %d that the plugin found",
                    wanted, count);
  client->device_count = wanted ? wanted : count;
  client->devices = all.addressable_devices;
  client->device_ids = SP_NEW(&client->arena, int64_t, client->device_count);
  if (!client->device_ids) return sp_out_of_memory();
  for (int i = 0; i < client->device_count; i++) {
    sp_pjrt_device_get_description_args found = {.device = client->devices[i]};
    SP_TRY(SP_PJRT_CALL(client->api, device_get_description, &found));
    sp_pjrt_device_description_id_args id = {.device_description = found.device_description};
    SP_TRY(SP_PJRT_CALL(client->api, device_description_id, &id));
    client->device_ids[i] = id.id;
  }

  sp_pjrt_client_platform_name_args name = {.client = client->raw};
  SP_TRY(SP_PJRT_CALL(client->api, client_platform_name, &name));
  client->platform = sp_arena_string(&client->arena, name.platform_name, name.platform_name_size);
  return client->platform ? NULL : sp_out_of_memory();
}

// Without a folder, or a sure description of the compiler, the client does without a cache.
static void open_cache(sp_pjrt_client *client, const sp_pjrt_name *name) {
  sp_arena *arena = &client->arena;
  const char *folder =
      name->cache_folder ? name->cache_folder : sp_disk_cache_default_folder(arena);
  if (name->is_cache_off || !folder) return;
  sp_text context = {0};
  sp_text_format(&context, "options %s\n", name->options_text);
  sp_status *status = sp_pjrt_describe_compiler(client, &context);
  if (!status) status = sp_real_path(folder, arena, &folder);
  const char *copy = status ? NULL : sp_arena_string(arena, context.data, context.size);
  if (copy) {
    client->cache = (sp_disk_cache){folder, name->cache_bytes};
    client->cache_context = (sp_bytes){copy, context.size};
  }
  sp_status_free(status);
  sp_text_free(&context);
}

static sp_status *start_plugin(sp_pjrt_client *client, const sp_pjrt_name *name) {
  bool is_cuda = !name->path || sp_is_cuda_plugin(client->path);
  if (is_cuda) SP_TRY(sp_cuda_prepare(client->path, &client->arena, &client->cuda));
  SP_TRY(sp_pjrt_load_plugin(client->path, &client->api));
  sp_status *status = create_raw_client(client, name);
  if (!status) status = find_devices(client, name->device_count);
  else if (is_cuda) status = sp_cuda_explain(status);
  if (status) SP_PJRT_DESTROY(client->api, client, client->raw);
  else sp_pjrt_guard_exit();
  return sp_annotate(status, "engine '%s'", client->engine);
}

static sp_status *start(sp_pjrt_client *client, const char *engine) {
  sp_arena *arena = &client->arena;
  static const char *first_flags; // XLA reads them once.
  if (!first_flags) first_flags = sp_arena_format(&forever, "%s", sp_pjrt_xla_flags());
  client->engine = sp_arena_format(arena, "%s", engine);
  client->xla_flags = first_flags;
  if (!client->engine || !client->xla_flags) return sp_out_of_memory();
  sp_pjrt_name name;
  SP_TRY(sp_pjrt_parse_name(engine, arena, &name));
  client->path = name.path;
  if (!name.path) SP_TRY(sp_cuda_find_plugin(arena, &client->path));

  bool is_silenced = ask_for_silence();
  sigset_t signals = sp_block_signals(); // The plugin's threads inherit this.
  sp_status *status = start_plugin(client, &name);
  pthread_sigmask(SIG_SETMASK, &signals, NULL);
  if (is_silenced) unsetenv(LOG_VARIABLE);
  if (!status) open_cache(client, &name);
  return status;
}

static sp_status *find_or_start(const char *engine, sp_pjrt_client **out) {
  sp_pjrt_client *client = clients;
  while (client && strcmp(client->engine, engine) != 0) client = client->next;
  if (!client) {
    client = malloc(sizeof *client);
    if (!client) return sp_out_of_memory();
    *client = (sp_pjrt_client){clients};
    sp_status *status = start(client, engine);
    if (status) {
      sp_arena_free(&client->arena);
      free(client);
      return status;
    }
    clients = client;
  }
  *out = client;
  return NULL;
}

sp_status *sp_pjrt_client_open(const char *engine, sp_pjrt_client **out) {
  SP_TRY(sp_pjrt_enter());
  pthread_mutex_lock(&clients_mutex);
  sp_status *status = find_or_start(engine, out);
  pthread_mutex_unlock(&clients_mutex);
  sp_pjrt_leave();
  return status;
}

int sp_pjrt_device_count(const sp_pjrt_client *client) { return client->device_count; }
const char *sp_pjrt_platform(const sp_pjrt_client *client) { return client->platform; }
