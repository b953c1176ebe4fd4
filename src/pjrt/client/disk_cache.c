#include "pjrt/client/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#include "io/crc32c.h"
#include "io/file.h"
#include "io/output.h"
#include "tensor/tensor.h"

#define SUFFIX ".pjrt"

// Each store lists the folder, so the number of entries has a bound as well.
enum { MOST_ENTRIES = 4096, NAME_DIGITS = 16, ABANDONED_SECONDS = 3600 };

// An entry is a header, the parts of its key, and its value.
enum { KEY_PARTS = 3, PARTS };
typedef struct {
  char magic[12];
  uint32_t value_checksum;
  uint64_t sizes[PARTS];
} header;

typedef struct {
  sp_bytes parts[PARTS];
} entry;

static entry entry_of(const sp_disk_key *key, sp_bytes value) {
  return (entry){{key->context, key->options, key->module, value}};
}

static header header_of(const entry *e) {
  sp_bytes value = e->parts[KEY_PARTS];
  header h = {"softpod-x1\n", sp_crc32c(0, value.data, value.size)};
  for (int i = 0; i < PARTS; i++) h.sizes[i] = e->parts[i].size;
  return h;
}

static int64_t size_of(const entry *e) {
  size_t size = sizeof(header);
  for (int i = 0; i < PARTS; i++) size += e->parts[i].size;
  return (int64_t)size;
}

static const char *path_of(const sp_disk_cache *cache, const entry *e, sp_arena *arena) {
  uint32_t high = 0, low = 0;
  for (int i = 0; i < KEY_PARTS; i++) {
    high = sp_crc32c(high, e->parts[i].data, e->parts[i].size);
    low = (uint32_t)crc32_z(low, (const Bytef *)e->parts[i].data, e->parts[i].size);
  }
  return sp_arena_format(arena, "%s/%08x%08x" SUFFIX, cache->folder, high, low);
}

const char *sp_disk_cache_default_folder(sp_arena *arena) {
  const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (base && *base == '/') return sp_arena_format(arena, "%s/softpod/pjrt", base);
  return home && *home == '/' ? sp_arena_format(arena, "%s/.cache/softpod/pjrt", home) : NULL;
}

static bool succeeds(sp_status *status) {
  sp_status_free(status);
  return !status;
}

// ---- Reading ----

// An entry is code that this process will run, so it must be from this user or from root.
static bool read_trusted(const char *path, int64_t most_bytes, sp_arena *arena, sp_bytes *out) {
  sp_file file;
  if (!succeeds(sp_file_open(path, &file))) return false;
  struct stat info;
  bool is_trusted = !fstat(file.descriptor, &info) && (info.st_uid == geteuid() || !info.st_uid);
  size_t size = (size_t)file.size;
  char *data = is_trusted && file.size <= most_bytes ? SP_NEW(arena, char, size) : NULL;
  bool is_read = data && succeeds(sp_file_read_at(&file, 0, data, size));
  sp_file_close(&file);
  *out = (sp_bytes){data, size};
  return is_read;
}

// The kernel's own clock for files is too coarse to order entries.
static void mark_used(const char *path) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  utimensat(AT_FDCWD, path, (struct timespec[]){now, now}, 0);
}

bool sp_disk_cache_get(const sp_disk_cache *cache, const sp_disk_key *key, sp_arena *arena,
                       sp_bytes *value) {
  if (!cache->folder) return false;
  entry e = entry_of(key, (sp_bytes){0});
  size_t value_offset = (size_t)size_of(&e);
  const char *path = path_of(cache, &e, arena);
  sp_bytes file;
  if (!path || !read_trusted(path, cache->most_bytes, arena, &file) || file.size < value_offset)
    return false;

  e.parts[KEY_PARTS] = (sp_bytes){file.data + value_offset, file.size - value_offset};
  header expected = header_of(&e);
  if (memcmp(file.data, &expected, sizeof expected) != 0) return false;
  const char *next = file.data + sizeof expected;
  for (int i = 0; i < KEY_PARTS; next += e.parts[i++].size)
    if (!sp_bytes_equal((sp_bytes){next, e.parts[i].size}, e.parts[i])) return false;
  mark_used(path);
  *value = e.parts[KEY_PARTS];
  return true;
}

// ---- Writing ----

static sp_status *write_entry(const char *path, const entry *e, sp_arena *arena) {
  sp_output *file = NULL;
  SP_TRY(sp_output_open(path, arena, &file));
  fchmod(file->descriptor, 0644); // Whatever the umask, no other user may change it.
  header h = header_of(e);
  SP_TRY(sp_output_write(file, &h, sizeof h));
  for (int i = 0; i < PARTS; i++) SP_TRY(sp_output_write(file, e->parts[i].data, e->parts[i].size));
  return sp_output_commit(file);
}

typedef struct {
  const char *name;
  int64_t size;
  double used;
} listed;

static int latest_first(const void *a, const void *b) {
  double x = ((const listed *)a)->used, y = ((const listed *)b)->used;
  return (x < y) - (x > y);
}

static bool is_ours(const char *name, const char *suffix) {
  return strspn(name, "0123456789abcdef") == NAME_DIGITS && !strcmp(name + NAME_DIGITS, suffix);
}

// Another process may be doing the same. One that has an entry open can still read it.
static void trim(const sp_disk_cache *cache, sp_arena *arena) {
  DIR *folder = opendir(cache->folder);
  if (!folder) return;
  SP_VECTOR(listed) entries = {0};
  for (const struct dirent *found; (found = readdir(folder));) {
    bool is_entry = is_ours(found->d_name, SUFFIX);
    struct stat info;
    if ((!is_entry && !is_ours(found->d_name, SUFFIX ".tmp")) ||
        fstatat(dirfd(folder), found->d_name, &info, AT_SYMLINK_NOFOLLOW))
      continue;
    if (is_entry) {
      listed item = {sp_arena_format(arena, "%s", found->d_name), info.st_size,
                     (double)info.st_mtim.tv_sec + 1e-9 * (double)info.st_mtim.tv_nsec};
      if (!item.name || !SP_PUSH(arena, &entries, item)) break;
    } else if (time(NULL) - info.st_mtime > ABANDONED_SECONDS) {
      unlinkat(dirfd(folder), found->d_name, 0);
    }
  }
  if (entries.count) qsort(entries.items, (size_t)entries.count, sizeof(listed), latest_first);
  int64_t total = 0;
  for (int i = 0; i < entries.count; i++) {
    total += entries.items[i].size;
    if (total > cache->most_bytes || i >= MOST_ENTRIES)
      unlinkat(dirfd(folder), entries.items[i].name, 0);
  }
  closedir(folder);
}

void sp_disk_cache_put(const sp_disk_cache *cache, const sp_disk_key *key, sp_bytes value) {
  entry e = entry_of(key, value);
  if (!cache->folder || size_of(&e) > cache->most_bytes) return;
  sp_arena scratch = {0};
  const char *path = path_of(cache, &e, &scratch);
  // Programs hold their models' constants, so a new folder is private.
  if (succeeds(sp_make_folders_for(cache->folder))) mkdir(cache->folder, 0700);
  if (path && succeeds(write_entry(path, &e, &scratch))) mark_used(path);
  trim(cache, &scratch);
  sp_arena_free(&scratch);
}
