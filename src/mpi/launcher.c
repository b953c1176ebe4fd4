#include "mpi/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODULE "softpod-mpi.so"
#define TEXT(name) #name
#define NAME_OF(macro) TEXT(macro)

// The innermost comes first: mpirun may be at work inside a Slurm job. sbatch sets SLURM_NTASKS for
// its script too, which is one process, but only srun starts a step.
static const struct {
  const char *size, *rank;
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"PMI_SIZE", "PMI_RANK"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
};

// -1 unless the variable holds a count.
static int number_in(const char *variable) {
  const char *text = getenv(variable);
  if (!text || !*text) return -1;
  char *end;
  long number = strtol(text, &end, 10);
  return *end || number < 0 || number > INT_MAX ? -1 : (int)number;
}

static void read_environment(int *size, int *rank) {
  for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
    *size = number_in(launchers[i].size);
    *rank = number_in(launchers[i].rank);
    if (*rank >= 0 && *rank < *size) return;
  }
  *rank = number_in("PMIX_RANK");
  *size = *rank < 0 ? 1 : 0;
  if (*rank < 0) *rank = 0;
}

int sp_hosts_launched(void) { return sp_launcher_size() != 1; }

int sp_launcher_size(void) {
  int size, rank;
  read_environment(&size, &rank);
  return size;
}

int sp_launcher_rank(void) {
  int size, rank;
  read_environment(&size, &rank);
  return rank;
}

// False if there is none beside the library, or beside the program that it is linked into.
static bool find_beside_library(char path[PATH_MAX]) {
  struct link_map *map;
  if (!dladdr1(launchers, &(Dl_info){0}, (void **)&map, RTLD_DL_LINKMAP) ||
      !realpath(*map->l_name ? map->l_name : "/proc/self/exe", path))
    return false;
  char *name = strrchr(path, '/') + 1;
  size_t room = PATH_MAX - (size_t)(name - path);
  return (size_t)snprintf(name, room, MODULE) < room && !access(path, F_OK);
}

sp_status *sp_load_mpi_module(sp_wire_opener **out) {
  char beside[PATH_MAX];
  const char *path = secure_getenv("SOFTPOD_MPI_MODULE");
  if (!path || !*path) path = find_beside_library(beside) ? beside : MODULE;
  // Open MPI's own plug-ins look for its symbols in the global scope.
  void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (!module)
    return sp_error(SP_UNAVAILABLE,
                    "a pod of several hosts needs " MODULE ": %s\n  Install MPI (on Debian, "
                    "libopenmpi-dev and openmpi-bin) and run make again, or name the module in "
                    "SOFTPOD_MPI_MODULE",
                    dlerror());
  *out = (sp_wire_opener *)dlsym(module, NAME_OF(SP_WIRE_OPEN));
  if (*out) return NULL;
  dlclose(module);
  return sp_error(SP_UNAVAILABLE, "%s is not this version's " MODULE "; run make again", path);
}
