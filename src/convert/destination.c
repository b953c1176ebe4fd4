#include "convert/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/file.h"
#include "io/output.h"

enum { MAX_DEPTH = 32, COPY_BYTES = 1 << 20 };

static bool is_dots(const struct dirent *entry) {
  return !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
}

// ---- Checking ----

static bool is_within(const char *path, const char *folder) {
  size_t size = strcmp(folder, "/") ? strlen(folder) : 0;
  return !strncmp(path, folder, size) && (!path[size] || path[size] == '/');
}

// True if it is a SavedModel or empty. *count is how much it holds.
static bool may_replace_folder(const char *path, int *count) {
  DIR *folder = opendir(path);
  bool is_model = false;
  *count = !folder;
  for (const struct dirent *entry; folder && (entry = readdir(folder));) {
    *count += !is_dots(entry);
    is_model |=
        !strcmp(entry->d_name, "saved_model.pb") || !strcmp(entry->d_name, "saved_model.pbtxt");
  }
  if (folder) closedir(folder);
  return is_model || !*count;
}

static sp_status *check_free(const char *path, bool is_folder, bool force) {
  struct stat info;
  if (stat(path, &info)) return NULL;
  int count = 1;
  if (is_folder ? !may_replace_folder(path, &count) : !S_ISREG(info.st_mode))
    return sp_error(SP_ALREADY_EXISTS, "%s exists and is not a %s, so even --force leaves it alone",
                    path, is_folder ? "SavedModel" : "file");
  if (force || !count) return NULL;
  return sp_error(SP_ALREADY_EXISTS, "%s exists; --force replaces it", path);
}

sp_status *sp_check_destination(const char *path, bool is_folder, bool force, sp_path_list inputs,
                                sp_arena *arena) {
  const char *real, *input;
  SP_TRY(sp_real_path(path, arena, &real));
  for (int i = 0; i < inputs.count; i++) {
    SP_TRY(sp_real_path(inputs.items[i], arena, &input));
    if (is_within(real, input) || is_within(input, real))
      return sp_error(SP_INVALID_ARGUMENT,
                      "writing %s would change the input %s; choose another path", path,
                      inputs.items[i]);
  }
  return check_free(path, is_folder, force);
}

// ---- Staging and publishing ----

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
  (void)info, (void)kind, (void)walk;
  remove(path);
  return 0;
}

static void remove_tree(void *path) { nftw(path, remove_entry, MAX_DEPTH, FTW_DEPTH | FTW_PHYS); }

sp_status *sp_destination_open(const char *path, bool is_folder, bool force, sp_path_list inputs,
                               sp_arena *arena, sp_destination *out) {
  SP_TRY(sp_check_destination(path, is_folder, force, inputs, arena));
  SP_TRY(sp_real_path(path, arena, &path));
  SP_TRY(sp_make_folders_for(path));
  char *staging = sp_arena_format(arena, "%s.tmp-XXXXXX", path);
  if (!staging) return sp_out_of_memory();
  if (!mkdtemp(staging)) return sp_errno_error(errno, "cannot write beside %s", path);
  if (!sp_arena_defer(arena, remove_tree, staging)) return sp_out_of_memory();
  *out = (sp_destination){path, staging, force};
  return NULL;
}

// The old folder ends up among the staged files. Returns 0, or -1 with errno set.
static int replace_folder(const char *staged, const char *path) {
  if (!renameat2(AT_FDCWD, staged, AT_FDCWD, path, RENAME_EXCHANGE)) return 0;
  char *aside; // Some file systems cannot exchange.
  if ((errno != EINVAL && errno != ENOSYS) || asprintf(&aside, "%s.old", staged) < 0) return -1;
  int result = rename(path, aside);
  if (!result && (result = rename(staged, path))) {
    int error = errno;
    if (!rename(aside, path)) errno = error;
  }
  free(aside);
  return result;
}

sp_status *sp_destination_publish(const sp_destination *destination, const char *staged) {
  const char *path = destination->path;
  bool is_folder = sp_is_folder(staged);
  SP_TRY(check_free(path, is_folder, destination->force)); // Converting may have taken long.
  if (is_folder && destination->force && sp_is_folder(path) ? replace_folder(staged, path)
                                                            : rename(staged, path))
    return sp_errno_error(errno, "cannot write %s", path);
  return sp_sync_folder_of(path);
}

// ---- Copying ----

static sp_status *copy_bytes(const sp_file *from, const char *to, sp_arena *scratch) {
  char *buffer = SP_NEW(scratch, char, COPY_BYTES);
  if (!buffer) return sp_out_of_memory();
  sp_output *output;
  SP_TRY(sp_output_open(to, scratch, &output));
  for (size_t got = COPY_BYTES; got == COPY_BYTES;) {
    SP_TRY(sp_file_read_up_to(from, output->size, buffer, COPY_BYTES, &got));
    SP_TRY(sp_output_write(output, buffer, got));
  }
  return sp_output_commit(output);
}

static sp_status *copy_file(const char *from, const char *to) {
  sp_file file;
  SP_TRY(sp_file_open(from, &file));
  sp_arena scratch = {0};
  sp_status *status = copy_bytes(&file, to, &scratch);
  sp_arena_free(&scratch);
  sp_file_close(&file);
  return status;
}

typedef struct ancestor {
  struct stat info;
  const struct ancestor *parent;
  int depth;
} ancestor;

static sp_status *copy_entry(const char *from, const char *to, const ancestor *parent) {
  ancestor self = {.parent = parent, .depth = parent ? parent->depth + 1 : 0};
  if (stat(from, &self.info))
    return !parent && errno == ENOENT ? NULL : sp_errno_error(errno, "cannot read %s", from);
  if (!S_ISDIR(self.info.st_mode)) return copy_file(from, to);
  for (; parent; parent = parent->parent)
    if (self.depth > MAX_DEPTH ||
        (parent->info.st_dev == self.info.st_dev && parent->info.st_ino == self.info.st_ino))
      return sp_error(SP_INVALID_ARGUMENT, "%s lies in a loop of links, or too deep", from);
  if (mkdir(to, 0777)) return sp_errno_error(errno, "cannot make the folder %s", to);

  struct dirent **entries;
  int count = scandir(from, &entries, NULL, alphasort); // NAME is copied before any NAME.tmp.
  if (count < 0) return sp_errno_error(errno, "cannot read %s", from);
  sp_arena scratch = {0};
  sp_status *status = NULL;
  for (int i = 0; i < count; i++) {
    const char *source = sp_arena_format(&scratch, "%s/%s", from, entries[i]->d_name);
    const char *target = sp_arena_format(&scratch, "%s/%s", to, entries[i]->d_name);
    if (!status && !is_dots(entries[i]))
      status = source && target ? copy_entry(source, target, &self) : sp_out_of_memory();
    free(entries[i]);
  }
  free((void *)entries);
  sp_arena_free(&scratch);
  return status;
}

sp_status *sp_copy_tree(const char *from, const char *to) { return copy_entry(from, to, NULL); }
