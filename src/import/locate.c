#include "import/locate.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "io/file.h"
#include "io/folder.h"

static const char *const saved_model_names[] = {"saved_model.pb", "saved_model.pbtxt"};

sp_status *sp_checkpoint_as_model_error(const char *path) {
  return sp_error(SP_INVALID_ARGUMENT,
                  "%s is a checkpoint, which holds variables but no graph; give the .meta file or "
                  "the SavedModel as the model, and restore the checkpoint into it",
                  path);
}

// Whether the joined path passes the test. One that is too long to exist does not.
static bool test_path(bool (*test)(const char *), const char *start, const char *joint,
                      const char *end) {
  char path[PATH_MAX];
  int size = snprintf(path, sizeof path, "%s%s%s", start, joint, end);
  return size > 0 && size < (int)sizeof path && test(path);
}

static bool exists(const char *path) { return !access(path, F_OK); }
static bool holds(const char *folder, const char *name) {
  return test_path(exists, folder, "/", name);
}

static const char *saved_model_in(const char *folder) {
  for (int i = 0; i < SP_LENGTH(saved_model_names); i++)
    if (test_path(sp_may_be_file, folder, "/", saved_model_names[i])) return saved_model_names[i];
  return NULL;
}

static sp_status *no_saved_model_error(const char *folder) {
  if (holds(folder, "saved_model.cpb"))
    return sp_error(SP_UNIMPLEMENTED,
                    "%s is a chunked SavedModel; save it without experimental_image_format",
                    folder);
  if (holds(folder, "model.weights.h5"))
    return sp_error(SP_INVALID_ARGUMENT,
                    "%s is a Keras model; export it as a SavedModel with model.export(FOLDER)",
                    folder);
  if (holds(folder, "checkpoint") || holds(folder, "variables.index"))
    return sp_checkpoint_as_model_error(folder);
  return sp_error(SP_NOT_FOUND,
                  "the folder %s holds no saved_model.pb or saved_model.pbtxt; for another kind of "
                  "model, name its file",
                  folder);
}

// Compares numbers of any length; two spellings of one number still have a fixed order.
static int compare_versions(const char *a, const char *b) {
  const char *a_digits = a + strspn(a, "0"), *b_digits = b + strspn(b, "0");
  size_t a_size = strlen(a_digits), b_size = strlen(b_digits);
  if (a_size != b_size) return a_size < b_size ? -1 : 1;
  int order = strcmp(a_digits, b_digits);
  return order ? order : strcmp(a, b);
}

// Leaves `latest` empty if no subfolder's name is a number.
static sp_status *find_latest_version(const char *folder, char latest[NAME_MAX + 1]) {
  sp_listing listing;
  sp_listing_open(folder, &listing);
  *latest = 0;
  for (const char *name; (name = sp_listing_next(&listing));) {
    bool is_number = !name[strspn(name, "0123456789")];
    if (is_number && compare_versions(name, latest) > 0 &&
        test_path(sp_may_be_folder, folder, "/", name))
      memcpy(latest, name, strlen(name) + 1);
  }
  return sp_listing_close(&listing);
}

static sp_status *locate_in_folder(const char *folder, sp_arena *arena, const char **out) {
  if (!saved_model_in(folder)) {
    char version[NAME_MAX + 1] = "";
    SP_TRY(find_latest_version(folder, version));
    if (*version) folder = sp_arena_format(arena, "%s/%s", folder, version);
    if (!folder) return sp_out_of_memory();
  }
  const char *name = saved_model_in(folder);
  if (!name) return no_saved_model_error(folder);
  *out = sp_arena_format(arena, "%s/%s", folder, name);
  return *out ? NULL : sp_out_of_memory();
}

sp_status *sp_locate_model(const char *path, sp_arena *arena, const char **out) {
  if (!*path) return sp_error(SP_INVALID_ARGUMENT, "the model's path is empty");
  if (!exists(path) && test_path(exists, path, ".", "index"))
    return sp_checkpoint_as_model_error(path);

  bool is_folder = sp_is_folder(path);
  size_t size = strlen(path);
  while (is_folder && size > 1 && path[size - 1] == '/') size--;
  *out = sp_arena_string(arena, path, size);
  if (!*out) return sp_out_of_memory();
  return is_folder ? locate_in_folder(*out, arena, out) : NULL;
}

sp_status *sp_locate_folder_of(const char *file, sp_arena *arena, const char **out) {
  const char *slash = strrchr(file, '/');
  const char *folder = slash ? sp_arena_string(arena, file, (size_t)(slash - file) + 1) : ".";
  if (!folder) return sp_out_of_memory();
  char absolute[PATH_MAX];
  if (!realpath(folder, absolute)) return sp_errno_error(errno, "cannot resolve %s", folder);
  *out = sp_arena_string(arena, absolute, strlen(absolute));
  return *out ? NULL : sp_out_of_memory();
}
