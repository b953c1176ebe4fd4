#include "pjrt/client/cuda.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "io/file.h"
#include "pjrt/client/python_folders.h"

#define PLUGIN_FILE "xla_cuda_plugin.so"
#define PLUGIN_VARIABLE "SOFTPOD_CUDA_PLUGIN"

// ---- The plugin ----

// The first FOLDER/relative that is a file, or NULL.
static const char *find_file(sp_path_list folders, const char *relative, sp_arena *arena) {
  for (int i = 0; relative && i < folders.count; i++) {
    const char *path = sp_arena_format(arena, "%s/%s", folders.items[i], relative);
    if (path && sp_is_file(path)) return path;
  }
  return NULL;
}

static const char *find_plugin(sp_path_list folders, sp_arena *arena) {
  for (int i = 0; i < folders.count; i++) {
    sp_path_list one = {&folders.items[i], 1};
    const char *path = find_file(one, "jax_plugins/xla_cuda13/" PLUGIN_FILE, arena);
    if (!path) path = find_file(one, "jax_plugins/xla_cuda12/" PLUGIN_FILE, arena);
    if (path) return path;
  }
  return NULL;
}

sp_status *sp_cuda_find_plugin(sp_arena *arena, const char **path) {
  const char *chosen = getenv(PLUGIN_VARIABLE);
  if (chosen && *chosen) {
    if (!sp_is_file(chosen))
      return sp_error(SP_NOT_FOUND,
                      PLUGIN_VARIABLE " is %s, which is not a file; set it to the "
                                      "path of " PLUGIN_FILE ", or unset it",
                      chosen);
    *path = sp_arena_format(arena, "%s%s", strchr(chosen, '/') ? "" : "./", chosen);
    return *path ? NULL : sp_out_of_memory();
  }
  sp_path_list folders = {0};
  SP_TRY(sp_near_python_folders(arena, &folders));
  if ((*path = find_plugin(folders, arena))) return NULL;
  SP_TRY(sp_far_python_folders(arena, &folders));
  if ((*path = find_plugin(folders, arena))) return NULL;

  sp_text message = {0};
  sp_text_format(&message, "the CUDA plugin is not installed; run `pip install 'jax[cuda13]'`, or "
                           "set " PLUGIN_VARIABLE " to the path of " PLUGIN_FILE);
  for (int i = 0; i < folders.count; i++)
    sp_text_format(&message, "%s%s%s", i ? ", " : " (looked in ", folders.items[i],
                   i == folders.count - 1 ? ")" : "");
  return sp_text_to_error(&message, SP_NOT_FOUND);
}

bool sp_is_cuda_plugin(const char *path) { return !strcmp(sp_base_name(path), PLUGIN_FILE); }

// ---- What it needs ----

typedef struct {
  const char *package; // Its folder under nvidia/.
  const char *file;
  bool is_essential; // XLA loads the others only for programs that use them.
} library;

// Each comes after those that it needs.
enum { LIBRARY_COUNT = 9 };
static const library cuda12[LIBRARY_COUNT] = {
    {"cuda_runtime", "libcudart.so.12", true},
    {"nvjitlink", "libnvJitLink.so.12"},
    {"cuda_nvrtc", "libnvrtc.so.12"},
    {"cublas", "libcublasLt.so.12", true},
    {"cublas", "libcublas.so.12", true},
    {"cuda_cupti", "libcupti.so.12"},
    {"cufft", "libcufft.so.11"},
    {"nccl", "libnccl.so.2"},
    {"cudnn", "libcudnn.so.9", true},
};
static const library cuda13[LIBRARY_COUNT] = {
    {"cu13", "libcudart.so.13", true}, {"cu13", "libnvJitLink.so.13"},
    {"cu13", "libnvrtc.so.13"},        {"cu13", "libcublasLt.so.13", true},
    {"cu13", "libcublas.so.13", true}, {"cu13", "libcupti.so.13"},
    {"cu13", "libcufft.so.12"},        {"nccl", "libnccl.so.2"},
    {"cudnn", "libcudnn.so.9", true},
};

static bool load(const char *file) { return dlopen(file, RTLD_LAZY | RTLD_LOCAL); }
static bool has_driver(void) { return load("libcuda.so.1"); }

static sp_status *load_libraries(int version, sp_path_list folders, sp_arena *arena,
                                 sp_cuda *cuda) {
  const library *libraries = version == 12 ? cuda12 : cuda13;
  for (const library *l = libraries; l < libraries + LIBRARY_COUNT; l++) {
    const char *relative = sp_arena_format(arena, "nvidia/%s/lib/%s", l->package, l->file);
    const char *path = find_file(folders, relative, arena);
    if (path) {
      load(path); // If this fails, so will the plugin, in its own words.
      if (!SP_PUSH(arena, &cuda->libraries, path)) return sp_out_of_memory();
    } else if (l->is_essential && !load(l->file)) {
      return sp_error(SP_FAILED_PRECONDITION,
                      "the CUDA plugin needs NVIDIA's %s; run `pip install 'jax[cuda%d]'`, or add "
                      "its folder to LD_LIBRARY_PATH",
                      l->file, version);
    }
  }
  return NULL;
}

static bool is_toolkit(const char *folder, sp_arena *arena) {
  sp_path_list one = {&folder, folder && *folder};
  return find_file(one, "bin/ptxas", arena) ||
         find_file(one, "nvvm/libdevice/libdevice.10.bc", arena);
}

// XLA itself goes on to the PATH, /usr/local/cuda and /opt/cuda.
static const char *find_toolkit(int version, sp_path_list folders, sp_arena *arena) {
  const char *folder = getenv("CUDA_ROOT");
  for (int i = 0; i < folders.count && !is_toolkit(folder, arena); i++)
    folder = sp_arena_format(arena, "%s/nvidia/%s", folders.items[i],
                             version == 12 ? "cuda_nvcc" : "cu13");
  if (!is_toolkit(folder, arena)) folder = getenv("CUDA_HOME");
  return is_toolkit(folder, arena) ? sp_arena_format(arena, "%s", folder) : NULL;
}

sp_status *sp_cuda_prepare(const char *plugin, sp_arena *arena, sp_cuda *out) {
  *out = (sp_cuda){0};
  const char *folder = sp_folder_name(plugin, arena);
  const char *packages = folder ? sp_arena_format(arena, "%s/../..", folder) : NULL;
  sp_path_list folders = {0};
  if (!packages || !SP_PUSH(arena, &folders, packages)) return sp_out_of_memory();
  SP_TRY(sp_real_path(folder, arena, &folder));
  // A plugin that is not from a wheel is left to find its own.
  int version = !strcmp(sp_base_name(folder), "xla_cuda13")   ? 13
                : !strcmp(sp_base_name(folder), "xla_cuda12") ? 12
                                                              : 0;
  if (!version) return NULL;
  SP_TRY(sp_near_python_folders(arena, &folders));
  out->toolkit = find_toolkit(version, folders, arena);
  return has_driver() ? load_libraries(version, folders, arena, out) : NULL;
}

sp_status *sp_cuda_explain(sp_status *status) {
  sp_code code = sp_status_code(status);
  if (!status || code == SP_INVALID_ARGUMENT || code == SP_RESOURCE_EXHAUSTED ||
      code == SP_UNIMPLEMENTED)
    return status;
  const char *fix = "check that nvidia-smi lists one with free memory, and a CUDA version no older "
                    "than the plugin's";
  if (getenv("CUDA_VISIBLE_DEVICES")) fix = "check nvidia-smi, and CUDA_VISIBLE_DEVICES";
  if (!has_driver()) fix = "install NVIDIA's driver, start the container with --gpus all";
  sp_status *explained = sp_error(code,
                                  "no usable GPU was found (%s); %s, or choose the engine 'cpu'. "
                                  "TF_CPP_MIN_LOG_LEVEL=0 shows the plugin's log",
                                  sp_status_message(status), fix);
  sp_status_free(status);
  return explained;
}
