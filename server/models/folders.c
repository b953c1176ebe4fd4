#include "models/folders.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "io/file.h"
#include "io/folder.h"
#include "server/default_limits.h"

bool sv_version_of_name(const char *name, int64_t *out) {
  if (!*name || name[strspn(name, "0123456789")]) return false;
  errno = 0;
  *out = strtoll(name, NULL, 10);
  return !errno;
}

static int compare_numbers(const void *a, const void *b) {
  int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
  return (x < y) - (x > y);
}

size_t sv_sort_numbers(int64_t *numbers, size_t count) {
  qsort(numbers, count, sizeof *numbers, compare_numbers);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++)
    if (!kept || numbers[i] != numbers[kept - 1]) numbers[kept++] = numbers[i];
  return kept;
}

// "7" and "007" are one version, and every listing must choose the same of them.
static int compare_folders(const void *a, const void *b) {
  const sv_version_folder *x = a, *y = b;
  int order = compare_numbers(&x->number, &y->number);
  return order ? order : strcmp(y->path, x->path);
}

static bool add_if_version(const char *base, const char *name, sp_arena *arena,
                           sv_version_folders *out) {
  sv_version_folder found;
  if (!sv_version_of_name(name, &found.number)) return true;
  found.path = sp_arena_format(arena, "%s/%s", base, name);
  return found.path && (!sp_may_be_folder(found.path) || SP_PUSH(arena, out, found));
}

sp_status *sv_list_versions(const char *base, sp_arena *arena, sv_version_folders *out) {
  sp_listing listing;
  sp_listing_open(base, &listing);
  bool ok = true;
  for (const char *name; ok && (name = sp_listing_next(&listing));)
    ok = add_if_version(base, name, arena, out);
  SP_TRY(sp_listing_close(&listing));
  if (!ok) return sp_out_of_memory();
  if (!out->count) return NULL;

  qsort(out->items, (size_t)out->count, sizeof *out->items, compare_folders);
  int kept = 1;
  for (int i = 1; i < out->count; i++)
    if (out->items[i].number != out->items[kept - 1].number) out->items[kept++] = out->items[i];
  out->count = kept;
  return NULL;
}

static bool holds_file(const char *folder, const char *name) {
  char path[PATH_MAX];
  int size = snprintf(path, sizeof path, "%s/%s", folder, name);
  return size > 0 && size < (int)sizeof path && sp_may_be_file(path);
}

bool sv_is_saved_model(const char *folder) {
  return holds_file(folder, "saved_model.pb") || holds_file(folder, "saved_model.pbtxt");
}

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

static uint64_t hash_entry(const char *path, const struct stat *info) {
  uint64_t hash = 1;
  for (const char *c = path; *c; c++) hash = mix(hash, (unsigned char)*c);
  const int64_t facts[] = {info->st_size,         (int64_t)info->st_ino, info->st_mtim.tv_sec,
                           info->st_mtim.tv_nsec, info->st_ctim.tv_sec,  info->st_ctim.tv_nsec};
  for (int i = 0; i < SP_LENGTH(facts); i++) hash = mix(hash, (uint64_t)facts[i]);
  return hash;
}

// The C library's fts_open would do this, but crashes when it lacks memory.
typedef struct {
  char path[PATH_MAX];
  int seen;
  uint64_t sum; // Whatever the order of the listings.
} walk;

static sp_status *unless_lasting(sp_status *failure) {
  if (sp_is_passing_failure(failure)) return failure;
  sp_status_free(failure);
  return NULL;
}

static sp_status *visit(walk *w, int depth) {
  enum { DEEPEST = 64 };
  struct stat info = {0};
  if ((depth ? lstat(w->path, &info) : stat(w->path, &info)) && !sp_means_absent(errno))
    SP_TRY(unless_lasting(sp_errno_error(errno, "cannot read %s", w->path)));
  w->sum += hash_entry(w->path, &info);
  w->seen++;
  if (!S_ISDIR(info.st_mode) || depth == DEEPEST) return NULL;
  size_t size = strlen(w->path), room = sizeof w->path - size;
  sp_listing listing;
  sp_listing_open(w->path, &listing);
  sp_status *status = NULL;
  for (const char *name;
       !status && w->seen < SV_MAX_VERSION_FILES && (name = sp_listing_next(&listing));)
    if ((size_t)snprintf(w->path + size, room, "/%s", name) < room) status = visit(w, depth + 1);
  w->path[size] = '\0';
  sp_status *unlisted = unless_lasting(sp_listing_close(&listing));
  if (status) sp_status_free(unlisted);
  return status ? status : unlisted;
}

sp_status *sv_fingerprint(const char *folder, uint64_t *out) {
  walk w = {0};
  snprintf(w.path, sizeof w.path, "%s", folder);
  SP_TRY(visit(&w, 0));
  *out = w.sum;
  return NULL;
}
