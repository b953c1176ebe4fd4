#include "pjrt/client/python_folders.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "io/file.h"

// Takes NULL for a failed allocation.
static sp_status *add_folder(const char *folder, sp_arena *arena, sp_path_list *folders) {
  if (!folder) return sp_out_of_memory();
  if (!sp_is_folder(folder)) return NULL;
  SP_TRY(sp_real_path(folder, arena, &folder));
  for (int i = 0; i < folders->count; i++)
    if (!strcmp(folders->items[i], folder)) return NULL;
  return SP_PUSH(arena, folders, folder) ? NULL : sp_out_of_memory();
}

static sp_status *add_list(const char *list, const char *separator, sp_arena *arena,
                           sp_path_list *folders) {
  char *rest = sp_arena_format(arena, "%s", list ? list : "");
  if (!rest) return sp_out_of_memory();
  while (rest) SP_TRY(add_folder(strsep(&rest, separator), arena, folders));
  return NULL;
}

static int is_python(const struct dirent *entry) { return !strncmp(entry->d_name, "python3", 7); }

// PREFIX/lib/python3*/site-packages and its like, the newest Python first.
static sp_status *add_prefix(const char *prefix, sp_arena *arena, sp_path_list *folders) {
  static const char *const libraries[] = {"lib", "lib64"};
  static const char *const kinds[] = {"site-packages", "dist-packages"};
  sp_status *status = NULL;
  for (int i = 0; prefix && *prefix && !status && i < SP_LENGTH(libraries); i++) {
    const char *library = sp_arena_format(arena, "%s/%s", prefix, libraries[i]);
    if (!library) return sp_out_of_memory();
    struct dirent **pythons = NULL;
    for (int left = scandir(library, &pythons, is_python, versionsort); left > 0; left--) {
      const char *python = pythons[left - 1]->d_name;
      for (int k = 0; k < SP_LENGTH(kinds) && !status; k++)
        status = add_folder(sp_arena_format(arena, "%s/%s/%s", library, python, kinds[k]), arena,
                            folders);
      free(pythons[left - 1]);
    }
    free(pythons);
  }
  return status;
}

// A virtual environment's python is a link out of it, so this takes the path as it was run.
static sp_status *add_running_program(sp_arena *arena, sp_path_list *folders) {
  const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
  if (!program) return NULL;
  const char *bin = sp_folder_name(program, arena);
  const char *prefix = bin ? sp_arena_format(arena, "%s/..", bin) : NULL;
  return prefix ? add_prefix(prefix, arena, folders) : sp_out_of_memory();
}

// From a wheel, this code is somewhere under the folder of packages.
static sp_status *add_own_installation(sp_arena *arena, sp_path_list *folders) {
  static const char marker[] = "-packages/";
  Dl_info self;
  const char *end = dladdr(marker, &self) ? strstr(self.dli_fname, marker) : NULL;
  if (!end) return NULL;
  size_t size = (size_t)(end - self.dli_fname) + strlen(marker);
  return add_folder(sp_arena_string(arena, self.dli_fname, size), arena, folders);
}

sp_status *sp_near_python_folders(sp_arena *arena, sp_path_list *folders) {
  SP_TRY(add_prefix(getenv("VIRTUAL_ENV"), arena, folders));
  SP_TRY(add_prefix(getenv("CONDA_PREFIX"), arena, folders));
  SP_TRY(add_running_program(arena, folders));
  SP_TRY(add_own_installation(arena, folders));
  return add_list(getenv("PYTHONPATH"), ":", arena, folders);
}

// Only Python knows where a shim or a wrapper script leads. Without one, the answer is empty.
static void ask_python(sp_text *answer) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  char *arguments[] = {"python3", "-c", "import sys; print(*sys.path, sep='\\n')", NULL};
  pid_t child;
  bool is_running = !posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  char piece[1024];
  for (ssize_t count; (count = read(ends[0], piece, sizeof piece));) {
    if (count > 0) sp_text_append(answer, piece, (size_t)count);
    else if (errno != EINTR) break;
  }
  close(ends[0]);
  while (is_running && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
}

sp_status *sp_far_python_folders(sp_arena *arena, sp_path_list *folders) {
  sp_text answer = {0};
  ask_python(&answer);
  sp_status *status = add_list(sp_text_string(&answer), "\n", arena, folders);
  sp_text_free(&answer);
  if (status) return status;
  const char *home = getenv("HOME");
  if (home) SP_TRY(add_prefix(sp_arena_format(arena, "%s/.local", home), arena, folders));
  SP_TRY(add_prefix("/usr/local", arena, folders));
  return add_prefix("/usr", arena, folders);
}
