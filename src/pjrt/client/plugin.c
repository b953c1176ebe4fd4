#include "pjrt/client/plugin.h"

#include <dlfcn.h>
#include <elf.h>
#include <string.h>

#include "base/numbers.h"
#include "io/file.h"
#include "pjrt/client/lifetime.h"

#define PLUGIN_HINT "a plugin is a shared library such as xla_cuda_plugin.so or xla_cpu_pjrt.so"

// ---- Calls ----

static void call_without_result(const sp_pjrt_api *api, int slot, void *args) {
  ((void (*)(void *))(void (*)(void))api->calls[slot])(args);
}

static void destroy_error(const sp_pjrt_api *api, sp_pjrt_raw_error *error) {
  sp_pjrt_error_destroy_args args = {sizeof args, .error = error};
  if (error) call_without_result(api, sp_pjrt_slot_error_destroy, &args);
}

static bool mentions(sp_bytes text, const char *words) {
  return memmem(text.data, text.size, words, strlen(words));
}

sp_status *sp_pjrt_status_of(const sp_pjrt_api *api, sp_pjrt_raw_error *error) {
  if (!error) return NULL;
  sp_pjrt_error_get_code_args kind = {sizeof kind, .error = error};
  destroy_error(api, api->calls[sp_pjrt_slot_error_get_code](&kind));
  sp_code code =
      kind.code > SP_OK && kind.code <= SP_UNAUTHENTICATED ? (sp_code)kind.code : SP_UNKNOWN;

  sp_pjrt_error_message_args words = {sizeof words, .error = error, .message = ""};
  call_without_result(api, sp_pjrt_slot_error_message, &words);
  sp_bytes message = {words.message, words.message_size};
  while (message.size && strchr(". \n", message.data[message.size - 1])) message.size--;

  // XLA reports a failed allocation as INTERNAL when it reaches a result by way of other work. A
  // kernel that is too large for a GPU's shared memory is another matter.
  bool is_full = mentions(message, "Out of memory") ||
                 (code == SP_RESOURCE_EXHAUSTED && !mentions(message, "Shared memory"));
  sp_status *status =
      is_full ? sp_error(SP_RESOURCE_EXHAUSTED,
                         "the device is out of memory (%.*s); use a smaller batch, fewer cores for "
                         "each device, or a device that other programs are not using",
                         (int)message.size, message.data)
              : sp_error(code, "%.*s", (int)message.size, message.data);
  destroy_error(api, error);
  return status;
}

sp_status *sp_pjrt_call(const sp_pjrt_api *api, int slot, void *args, size_t size) {
  memcpy(args, &size, sizeof size);
  SP_TRY(sp_pjrt_enter());
  sp_status *status = sp_pjrt_status_of(api, api->calls[slot](args));
  sp_pjrt_leave();
  return status;
}

void sp_pjrt_destroy(const sp_pjrt_api *api, int slot, void *object) {
  sp_pjrt_buffer_destroy_args args = {.buffer = object}; // Every kind's are laid out alike.
  if (object) sp_status_free(sp_pjrt_call(api, slot, &args, sizeof args));
}

// ---- Loading ----

// The dynamic loader maps what the header promises, and dies of SIGBUS if it is not there.
static sp_status *check_library(const char *path) {
  sp_file file;
  sp_status *status = sp_file_open(path, &file);
  if (sp_status_code(status) == SP_NOT_FOUND) {
    sp_status_free(status);
    return sp_error(SP_NOT_FOUND, "there is no PJRT plugin at %s; " PLUGIN_HINT, path);
  }
  if (status) return sp_annotate(status, PLUGIN_HINT);
  Elf64_Ehdr header = {0};
  size_t got;
  status = sp_file_read_up_to(&file, 0, &header, sizeof header, &got);
  uint64_t size = (uint64_t)file.size;
  sp_file_close(&file);
  if (status) return status;
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return sp_error(SP_INVALID_ARGUMENT, "%s is not a PJRT plugin; " PLUGIN_HINT, path);
  if (header.e_ident[EI_CLASS] == ELFCLASS64 &&
      (header.e_shoff > size || size - header.e_shoff < header.e_shnum * sizeof(Elf64_Shdr)))
    return sp_error(SP_DATA_LOSS, "the PJRT plugin %s is cut short; install it again", path);
  return NULL;
}

static sp_status *check_table(const char *path, const sp_pjrt_api *api) {
  if (!api) return sp_error(SP_FAILED_PRECONDITION, "%s gave no PJRT interface", path);
  const sp_pjrt_api_version *version = &api->pjrt_api_version;
  bool is_newer = version->major_version > SP_PJRT_MAJOR_VERSION;
  if (version->major_version != SP_PJRT_MAJOR_VERSION ||
      version->minor_version < SP_PJRT_OLDEST_MINOR_VERSION)
    return sp_error(SP_FAILED_PRECONDITION,
                    "%s has PJRT version %d.%d, but softpod needs %d.%d or a later %d.x; install "
                    "%s plugin",
                    path, version->major_version, version->minor_version, SP_PJRT_MAJOR_VERSION,
                    SP_PJRT_OLDEST_MINOR_VERSION, SP_PJRT_MAJOR_VERSION,
                    is_newer ? "an older" : "a newer");

#define NEEDED(name, slot) {#name, slot},
  static const struct {
    const char *name;
    int slot;
  } needed[] = {SP_PJRT_CALLS(NEEDED)};
#undef NEEDED
  for (int i = 0; i < SP_LENGTH(needed); i++) {
    size_t offset = offsetof(sp_pjrt_api, calls) + (size_t)needed[i].slot * sizeof *api->calls;
    if (offset >= api->struct_size || !api->calls[needed[i].slot])
      return sp_error(SP_UNIMPLEMENTED, "the PJRT plugin %s lacks the call %s, which softpod needs",
                      path, needed[i].name);
  }
  return NULL;
}

static sp_status *initialise_once(const char *path, const sp_pjrt_api *api) {
  static sp_arena arena;
  static SP_VECTOR(const sp_pjrt_api *) initialised;
  for (int i = 0; i < initialised.count; i++)
    if (initialised.items[i] == api) return NULL;
  sp_pjrt_plugin_initialize_args args = {0};
  SP_TRY(sp_annotate(SP_PJRT_CALL(api, plugin_initialize, &args), "cannot start the PJRT plugin %s",
                     path));
  return SP_PUSH(&arena, &initialised, api) ? NULL : sp_out_of_memory();
}

sp_status *sp_pjrt_load_plugin(const char *path, const sp_pjrt_api **out) {
  SP_TRY(check_library(path));
  // Local, because TensorFlow and jaxlib each hold another XLA with the same names.
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return sp_error(SP_FAILED_PRECONDITION, "cannot load the PJRT plugin %s: %s", path, dlerror());
  const sp_pjrt_api *(*get_api)(void) = (const sp_pjrt_api *(*)(void))dlsym(library, "GetPjrtApi");
  if (!get_api)
    return sp_error(SP_INVALID_ARGUMENT,
                    "%s is not a PJRT plugin, since it has no GetPjrtApi; " PLUGIN_HINT, path);
  const sp_pjrt_api *api = get_api();
  SP_TRY(check_table(path, api));
  SP_TRY(initialise_once(path, api));
  *out = api;
  return NULL;
}
