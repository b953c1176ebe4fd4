// An array of numbers is read straight into the memory that its tensor borrows.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

#include "cli/arrays/npy.h"
#include "cli/arrays/npz.h"
#include "cli/common/report.h"
#include "cli/common/storage.h"
#include "cli/common/text.h"

enum { MAX_DEFLATE_RATIO = 1032 };
// libzip 1.7 miscounts what it has inflated if it is asked for 4 GiB or more at once.
enum { MOST_READ_AT_ONCE = 1 << 20 };

// One array, on its way from the archive to a tensor.
typedef struct {
  const char *path, *key;
  zip_file_t *file; // NULL for a lone .npy file, which is `stream`.
  FILE *stream;
  uint64_t unread; // According to the archive's directory.
  npy_header header;
  npy_type type;
  size_t count;
  storage data;
} array_reader;

#define REFUSE(reader, code, format, ...)                                                          \
  FAIL(code, "array '%s' of %s: " format, (reader)->key, (reader)->path, ##__VA_ARGS__)

// ---- Reading the bytes ----

// libzip often calls a file damaged when it could not read it, so errno has to tell them apart.
static bool has_system_failed(void) {
  return errno == ENOMEM || errno == EMFILE || errno == ENFILE || errno == EIO || errno == ESTALE;
}

static bool refuse_unread(const char *path) { return FAIL_ERRNO(errno, "cannot read %s", path); }

static bool refuse_damaged(const array_reader *r, bool libzip_failed) {
  if (has_system_failed()) return refuse_unread(r->path);
  return REFUSE(r, SP_DATA_LOSS, "the file is damaged (%s); save or copy it again",
                libzip_failed ? zip_file_strerror(r->file) : "the data has the wrong length");
}

static bool read_bytes(array_reader *r, void *out, size_t size) {
  errno = 0;
  if (size > r->unread) return refuse_damaged(r, false);
  r->unread -= size;
  if (!r->file) return fread(out, 1, size, r->stream) == size || refuse_damaged(r, false);
  for (size_t done = 0; done < size;) {
    size_t wanted = size - done < MOST_READ_AT_ONCE ? size - done : MOST_READ_AT_ONCE;
    zip_int64_t got = zip_fread(r->file, (char *)out + done, wanted);
    if (got <= 0) return refuse_damaged(r, got < 0);
    done += (size_t)got;
  }
  return true;
}

// libzip compares the checksum only when a read meets the end.
static bool read_end(array_reader *r) {
  if (!r->file) return true;
  char extra;
  zip_int64_t got = zip_fread(r->file, &extra, 1);
  return got == 0 || refuse_damaged(r, got < 0);
}

static bool read_header_size(array_reader *r, uint32_t *size) {
  uint8_t start[NPY_MAGIC_SIZE + 2] = {0};
  if (r->unread >= sizeof start && !read_bytes(r, start, sizeof start)) return false;
  if (memcmp(start, NPY_MAGIC, NPY_MAGIC_SIZE) != 0)
    return REFUSE(r, SP_INVALID_ARGUMENT, "it is not in .npy format; save it with numpy.savez");
  int version = start[NPY_MAGIC_SIZE];
  if (version < 1 || version > 3)
    return REFUSE(r, SP_UNIMPLEMENTED, "its .npy version is %d; softpod reads 1 to 3", version);
  *size = 0;
  if (!read_bytes(r, size, version == 1 ? sizeof(uint16_t) : sizeof(uint32_t))) return false;
  return *size <= NPY_MAX_HEADER_SIZE ||
         REFUSE(r, SP_INVALID_ARGUMENT, "its header has %" PRIu32 " bytes; the limit is %d", *size,
                NPY_MAX_HEADER_SIZE);
}

static bool read_header(array_reader *r) {
  uint32_t size;
  if (!read_header_size(r, &size)) return false;
  char *text = allocate(size + 1, 1);
  bool ok = text && read_bytes(r, text, size);
  const char *problem = ok ? npy_parse_header(text, &r->header) : NULL;
  free(text);
  return problem ? REFUSE(r, SP_INVALID_ARGUMENT, "%s", problem) : ok;
}

static bool check_type(array_reader *r) {
  const char *descr = r->header.descr;
  if (npy_parse_type(descr, &r->type)) return true;
  if (strchr(descr, 'O'))
    return REFUSE(r, SP_INVALID_ARGUMENT,
                  "it is an object array, which only Python's pickle can load; convert it with "
                  ".astype('S') or to a numeric type");
  return REFUSE(r, SP_INVALID_ARGUMENT, "its type '%s' is not supported; %s", descr,
                strstr(descr, "V2") ? "if it is bfloat16, save it as float32"
                                    : "use bool, an integer, a float, a complex number, S or U");
}

static bool check_size(array_reader *r) {
  size_t bytes = r->type.item_size;
  for (int i = 0; i < r->header.rank; i++)
    if (__builtin_mul_overflow(bytes, r->header.dims[i], &bytes))
      return REFUSE(r, SP_DATA_LOSS, "the shape in its header is impossibly large");
  r->count = bytes / r->type.item_size;
  return bytes == r->unread ||
         REFUSE(r, SP_DATA_LOSS, "its header promises %zu bytes of data, but there are %" PRIu64,
                bytes, r->unread);
}

static bool accept(const array_reader *r, sp_status *status) {
  if (!status) return true;
  (void)REFUSE(r, sp_status_code(status), "%s", sp_status_message(status));
  sp_status_free(status);
  return false;
}

static bool read_data(array_reader *r) {
  return accept(r, storage_create(r->count, r->type.item_size, &r->data)) &&
         read_bytes(r, r->data.bytes, r->unread) && read_end(r);
}

// ---- Converting them ----

static void swap_bytes(char *data, size_t size, size_t word_size) {
  for (char *word = data; word < data + size; word += word_size) {
    for (char *low = word, *high = word + word_size - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

static bool to_row_major(array_reader *r) {
  const int64_t *dims = r->header.dims;
  size_t strides[NPY_MAX_RANK], item_size = r->type.item_size;
  for (int i = 0; i < r->header.rank; i++)
    strides[i] = i ? strides[i - 1] * (size_t)dims[i - 1] : item_size;
  storage rows = {0};
  if (!accept(r, storage_create(r->count, item_size, &rows))) return false;

  int64_t index[NPY_MAX_RANK] = {0};
  for (size_t to = 0, from = 0; to < r->count; to++) {
    memcpy(rows.bytes + to * item_size, r->data.bytes + from, item_size);
    for (int axis = r->header.rank; axis-- > 0; index[axis] = 0) {
      from += strides[axis];
      if (++index[axis] < dims[axis]) break;
      from -= strides[axis] * (size_t)dims[axis];
    }
  }
  storage_free(&r->data);
  r->data = rows;
  return true;
}

static void narrow_doubles(char *data, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double wide;
    memcpy(&wide, data + i * sizeof wide, sizeof wide);
    float narrow = (float)wide;
    memcpy(data + i * sizeof narrow, &narrow, sizeof narrow);
  }
}

// In place, since no character takes more than its four bytes.
static bool to_utf8(const array_reader *r, char *item) {
  size_t size = 0;
  for (size_t at = 0; at < r->type.item_size; at += sizeof(uint32_t)) {
    uint32_t code_point;
    memcpy(&code_point, item + at, sizeof code_point);
    size_t written = utf8_encode(code_point, item + size);
    if (!written)
      return REFUSE(r, SP_INVALID_ARGUMENT, "U+%04" PRIX32 " has no UTF-8 form; use an S array",
                    code_point);
    size += written;
  }
  memset(item + size, 0, r->type.item_size - size);
  return true;
}

static bool convert_data(array_reader *r) {
  const npy_type *type = &r->type;
  if (type->swap_size) swap_bytes(r->data.bytes, r->count * type->item_size, type->swap_size);
  if (r->header.fortran_order && r->header.rank > 1 && !to_row_major(r)) return false;
  if (type->kind == 'c' && type->item_size == 2 * sizeof(double))
    narrow_doubles(r->data.bytes, 2 * r->count);
  if (type->kind == 'b')
    for (size_t i = 0; i < r->count; i++) r->data.bytes[i] = r->data.bytes[i] ? 1 : 0;
  if (type->kind == 'U')
    for (size_t i = 0; i < r->count; i++)
      if (!to_utf8(r, r->data.bytes + i * type->item_size)) return false;
  return true;
}

// ---- Making the tensor ----

static void release_holder(void *holder) { sp_tensor_release(holder); }

// The tensor takes `elements` over.
static bool lend(array_reader *r, storage *elements, sp_tensor **out) {
  if (!accept(r, sp_tensor_borrow(r->type.dtype, r->header.rank, r->header.dims, elements->bytes,
                                  release_holder, elements->holder, out)))
    return false;
  *elements = (storage){0};
  return true;
}

static bool copy_strings(array_reader *r, sp_tensor **out) {
  storage table = {0};
  if (!accept(r, storage_create(r->count, sizeof(sp_bytes), &table))) return false;
  sp_bytes *items = (sp_bytes *)table.bytes;
  for (size_t i = 0; i < r->count; i++) {
    sp_bytes item = {r->data.bytes + i * r->type.item_size, r->type.item_size};
    while (item.size && !item.data[item.size - 1]) item.size--;
    items[i] = item;
  }
  bool ok = accept(r, sp_tensor_copy_from(SP_STRING, r->header.rank, r->header.dims, items, out));
  storage_free(&table);
  return ok;
}

static bool read_tensor(array_reader *r, sp_tensor **out) {
  bool ok = read_header(r) && check_type(r) && check_size(r) && read_data(r) && convert_data(r) &&
            (r->type.dtype == SP_STRING ? copy_strings(r, out) : lend(r, &r->data, out));
  storage_free(&r->data);
  return ok;
}

bool npy_read(const char *path, const char *key, sp_tensor **out) {
  struct stat info;
  if (stat(path, &info)) return refuse_unread(path);
  if (!S_ISREG(info.st_mode))
    return FAIL(SP_INVALID_ARGUMENT, "%s is not a regular file, as an .npy must be", path);
  array_reader reader = {path, key, .stream = fopen(path, "rbe"), .unread = (uint64_t)info.st_size};
  if (!reader.stream) return refuse_unread(path);
  bool ok = read_tensor(&reader, out);
  fclose(reader.stream);
  return ok;
}

// ---- The archive ----

// The directory's sizes decide how much is allocated, so they must be possible. Entries that shared
// their bytes could multiply them, so each takes its own out of *unclaimed.
static bool check_entry(const array_reader *r, const zip_stat_t *entry, uint64_t *unclaimed) {
  if (entry->comp_method != ZIP_CM_STORE && entry->comp_method != ZIP_CM_DEFLATE)
    return REFUSE(r, SP_UNIMPLEMENTED,
                  "its zip compression method is %d; use numpy.savez or numpy.savez_compressed",
                  entry->comp_method);
  uint64_t ratio = entry->comp_method == ZIP_CM_STORE ? 1 : MAX_DEFLATE_RATIO;
  if (entry->comp_size > *unclaimed || entry->size / ratio > entry->comp_size)
    return refuse_damaged(r, false);
  *unclaimed -= entry->comp_size;
  return true;
}

static bool read_array(zip_t *archive, const zip_stat_t *entry, array_reader *r, sp_tensor **out) {
  r->file = zip_fopen_index(archive, entry->index, 0);
  if (!r->file && has_system_failed()) return refuse_unread(r->path);
  if (!r->file) return REFUSE(r, SP_INVALID_ARGUMENT, "%s", zip_strerror(archive));
  bool ok = read_tensor(r, out);
  zip_fclose(r->file);
  return ok;
}

// What a zip tool adds when a person packs .npy files by hand.
static bool is_clutter(const char *name) {
  return ends_with(name, "/") || !strncmp(name, "__MACOSX/", strlen("__MACOSX/"));
}

// Appending to an archive can repeat a name. As in NumPy, the last array counts.
static size_t slot_of(zip_t *archive, const zip_stat_t *entry) {
  zip_int64_t first = zip_name_locate(archive, entry->name, 0);
  return first < 0 ? entry->index : (size_t)first;
}

static void close_gaps(npz_arrays *arrays) {
  size_t kept = 0;
  for (size_t i = 0; i < arrays->count; i++) {
    if (!arrays->keys[i]) continue;
    arrays->keys[kept] = arrays->keys[i];
    arrays->tensors[kept++] = arrays->tensors[i];
  }
  arrays->count = kept;
}

static bool read_arrays(zip_t *archive, const char *path, uint64_t archive_size, npz_arrays *out) {
  size_t entries = (size_t)zip_get_num_entries(archive, 0);
  out->keys = allocate(entries, sizeof *out->keys);
  out->tensors = allocate(entries, sizeof(sp_tensor *));
  if (!out->keys || !out->tensors) return false;
  out->count = entries;
  uint64_t unclaimed = archive_size;
  for (size_t i = 0; i < entries; i++) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry))
      return has_system_failed()
                 ? refuse_unread(path)
                 : FAIL(SP_DATA_LOSS, "cannot read %s: %s", path, zip_strerror(archive));
    if (is_clutter(entry.name)) continue;
    size_t suffix_size = ends_with(entry.name, ".npy") ? strlen(".npy") : 0;
    char *key = strndup(entry.name, strlen(entry.name) - suffix_size);
    if (!key) return FAIL_NO_MEMORY();
    size_t slot = slot_of(archive, &entry);
    free(out->keys[slot]);
    sp_tensor_release(out->tensors[slot]);
    out->keys[slot] = key;
    out->tensors[slot] = NULL;
    array_reader reader = {path, key, .unread = entry.size};
    if (!check_entry(&reader, &entry, &unclaimed) ||
        !read_array(archive, &entry, &reader, &out->tensors[slot]))
      return false;
  }
  close_gaps(out);
  return true;
}

// Tells the usual mistakes apart, which libzip does not.
static bool check_start(const char *path, uint64_t *size) {
  struct stat info;
  if (stat(path, &info)) return refuse_unread(path);
  if (!S_ISREG(info.st_mode))
    return FAIL(SP_INVALID_ARGUMENT, "%s is not a regular file, as an .npz must be", path);
  *size = (uint64_t)info.st_size;

  FILE *file = fopen(path, "rbe");
  if (!file) return refuse_unread(path);
  char start[32] = {0};
  size_t got = fread(start, 1, sizeof start - 1, file);
  bool is_read = !ferror(file) || refuse_unread(path);
  fclose(file);
  if (!is_read) return false;
  if (!strncmp(start, "PK", 2)) return true;
  const char *what = !got                                         ? "it is empty"
                     : !strncmp(start, NPY_MAGIC, NPY_MAGIC_SIZE) ? "it is one nameless .npy array"
                     : strstr(start, "//git-lfs")                 ? "it is a Git LFS pointer"
                                                                  : "it is no zip archive";
  return FAIL(SP_INVALID_ARGUMENT,
              "%s is not an .npz file: %s; numpy.savez(FILE, NAME=ARRAY, ...) writes one", path,
              what);
}

bool npz_read(const char *path, npz_arrays *out) {
  *out = (npz_arrays){0};
  uint64_t size = 0;
  if (!check_start(path, &size)) return false;
  int code;
  errno = 0;
  zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
  if (!archive && has_system_failed()) return refuse_unread(path);
  if (!archive)
    return FAIL(SP_DATA_LOSS, "%s is truncated or damaged; save or copy it again", path);
  bool ok = read_arrays(archive, path, size, out);
  zip_discard(archive);
  return ok;
}

void npz_arrays_free(npz_arrays *arrays) {
  for (size_t i = 0; i < arrays->count; i++) {
    free(arrays->keys[i]);
    sp_tensor_release(arrays->tensors[i]);
  }
  free(arrays->keys);
  free(arrays->tensors);
}
