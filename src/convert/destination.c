#include "convert/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cancel.h"
#include "io/file.h"
#include "io/folder.h"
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

typedef enum { NOTHING, SAME_KIND, OTHER_KIND } occupant;

// An empty folder counts as nothing.
static sp_status *look_into_folder(const char *path, occupant *out) {
  sp_listing listing;
  sp_listing_open(path, &listing);
  *out = NOTHING;
  for (const char *name; *out != SAME_KIND && (name = sp_listing_next(&listing));) {
    bool is_model = !strcmp(name, "saved_model.pb") || !strcmp(name, "saved_model.pbtxt");
    *out = is_model ? SAME_KIND : OTHER_KIND;
  }
  return sp_listing_close(&listing);
}

static sp_status *check_free(const char *path, bool is_folder, bool force) {
  struct stat info;
  if (stat(path, &info))
    return sp_means_absent(errno) ? NULL : sp_errno_error(errno, "cannot write %s", path);
  occupant found = !is_folder && S_ISREG(info.st_mode) ? SAME_KIND : OTHER_KIND;
  if (is_folder && S_ISDIR(info.st_mode)) SP_TRY(look_into_folder(path, &found));
  if (found == OTHER_KIND)
    return sp_error(SP_ALREADY_EXISTS, "%s exists and is not a %s, so even --force leaves it alone",
                    path, is_folder ? "SavedModel" : "file");
  if (force || found == NOTHING) return NULL;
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

static void remove_tree(void *path) { sp_remove_tree(path); }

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

// Returns 0, or -1 with errno set. The old folder goes only once the new one has its name.
static int replace_folder(const sp_destination *destination, const char *staged) {
  const char *path = destination->path;
  if (!renameat2(AT_FDCWD, staged, AT_FDCWD, path, RENAME_EXCHANGE)) return 0;
  char *aside; // Some file systems cannot exchange.
  if ((errno != EINVAL && errno != ENOSYS) || asprintf(&aside, "%s.old", destination->staging) < 0)
    return -1;
  int result = rename(path, aside);
  if (!result && (result = rename(staged, path))) {
    int error = errno;
    if (!rename(aside, path)) errno = error;
  }
  if (!result) sp_remove_tree(aside);
  free(aside);
  return result;
}

sp_status *sp_destination_publish(const sp_destination *destination, const char *staged) {
  const char *path = destination->path;
  bool is_folder = sp_is_folder(staged);
  SP_TRY(check_free(path, is_folder, destination->force)); // Converting may have taken long.
  if (is_folder && destination->force && sp_is_folder(path) ? replace_folder(destination, staged)
                                                            : rename(staged, path))
    return sp_errno_error(errno, "cannot write %s", path);
  return sp_sync_folder_of(path);
}

// ---- Copying ----

typedef struct {
  sp_path_list folders;
  const sp_cancel *cancel;
} copier;

static sp_status *copy_bytes(const copier *c, const sp_file *from, const char *to,
                             sp_arena *scratch) {
  char *buffer = SP_NEW(scratch, char, COPY_BYTES);
  if (!buffer) return sp_out_of_memory();
  sp_output *output;
  SP_TRY(sp_output_open(to, scratch, &output));
  for (size_t got = COPY_BYTES; got == COPY_BYTES;) {
    SP_TRY(sp_cancel_check(c->cancel));
    SP_TRY(sp_file_read_up_to(from, output->size, buffer, COPY_BYTES, &got));
    SP_TRY(sp_output_write(output, buffer, got));
  }
  return sp_output_commit(output);
}

static sp_status *copy_file(const copier *c, const char *from, const char *to) {
  sp_file file;
  SP_TRY(sp_file_open(from, &file));
  sp_arena scratch = {0};
  sp_status *status = copy_bytes(c, &file, to, &scratch);
  sp_arena_free(&scratch);
  sp_file_close(&file);
  return status;
}

typedef struct ancestor {
  struct stat info;
  const struct ancestor *parent;
  int depth;
} ancestor;

// The result may be published, so a link must not bring a private file into it.
static sp_status *check_source(const copier *c, const char *path) {
  sp_arena scratch = {0};
  sp_status *status = sp_confine_path(c->folders, path, &scratch, &path);
  sp_arena_free(&scratch);
  return status;
}

static sp_status *copy_entry(const copier *c, const char *from, const char *to,
                             const ancestor *parent) {
  ancestor self = {.parent = parent, .depth = parent ? parent->depth + 1 : 0};
  if (stat(from, &self.info))
    return !parent && errno == ENOENT ? NULL : sp_errno_error(errno, "cannot read %s", from);
  SP_TRY(check_source(c, from));
  if (!S_ISDIR(self.info.st_mode)) return copy_file(c, from, to);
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
      status = source && target ? copy_entry(c, source, target, &self) : sp_out_of_memory();
    free(entries[i]);
  }
  free((void *)entries);
  sp_arena_free(&scratch);
  return status;
}

sp_status *sp_copy_tree(const char *from, const char *to, sp_path_list folders,
                        const sp_cancel *cancel) {
  return copy_entry(&(copier){folders, cancel}, from, to, NULL);
}
