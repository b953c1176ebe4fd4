// libzip lays out the archive, reading each tensor in place and writing to an output_file.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "cli/arrays/npy.h"
#include "cli/arrays/npz.h"
#include "cli/common/interrupt.h"
#include "cli/common/output_file.h"
#include "cli/common/report.h"
#include "cli/common/storage.h"

// 1 January 1980, so that equal results give equal files.
enum { DOS_EPOCH = 1 << 5 | 1 };
// libzip would silently cut a longer name.
enum { MAX_KEY_SIZE = UINT16_MAX - (sizeof ".npy" - 1) };

// What must live until the archive is closed.
typedef struct {
  char header[NPY_WRITTEN_HEADER_CAPACITY];
  sp_tensor *tensor;
  storage padded_strings;
} entry;

typedef struct {
  output_file file;
  zip_error_t error;
} sink;

// ---- The destination, as a libzip source ----

static zip_int64_t sink_result(sink *s, bool ok, zip_int64_t result) {
  if (!ok) zip_error_set(&s->error, ZIP_ER_WRITE, errno);
  return ok ? result : -1;
}

static zip_int64_t sink_write(sink *s, const void *data, size_t size) {
  errno = EINTR;
  bool ok = !interrupt_signal() && fwrite(data, 1, size, s->file.stream) == size;
  return sink_result(s, ok, (zip_int64_t)size);
}

static zip_int64_t sink_command(void *context, void *data, zip_uint64_t size,
                                zip_source_cmd_t command) {
  static const char empty_archive[22] = "PK\x05\x06";
  sink *s = context;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
  case ZIP_SOURCE_STAT: // This is how a source says that the archive is new.
    zip_error_set(&s->error, ZIP_ER_READ, ENOENT);
    return -1;
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&s->error, data, size);
  case ZIP_SOURCE_WRITE: return sink_write(s, data, size);
  case ZIP_SOURCE_TELL_WRITE: return ftello(s->file.stream);
  case ZIP_SOURCE_SEEK_WRITE: {
    const zip_source_args_seek_t *seek = data;
    return sink_result(s, !fseeko(s->file.stream, seek->offset, seek->whence), 0);
  }
  case ZIP_SOURCE_REMOVE: // libzip's way to finish an archive with no entries.
    return sink_write(s, empty_archive, sizeof empty_archive) < 0 ? -1 : 0;
  default: return 0;
  }
}

static bool refuse(const sink *s, zip_error_t *error) {
  const char *path = s->file.path;
  if (interrupt_signal())
    return FAIL(interrupt_code(), "%s while writing %s", interrupt_reason(), path);
  // libzip does not record every allocation that fails.
  if (zip_error_code_zip(error) == ZIP_ER_MEMORY || errno == ENOMEM) return FAIL_NO_MEMORY();
  if (zip_error_system_type(error) == ZIP_ET_SYS)
    return FAIL_ERRNO(zip_error_code_system(error), "cannot write %s", path);
  return FAIL(SP_INVALID_ARGUMENT, "cannot write %s: %s", path, zip_error_strerror(error));
}

// ---- The arrays ----

static bool pad_strings(const sp_tensor *tensor, size_t *width, storage *out) {
  const sp_bytes *strings = sp_tensor_data(tensor);
  size_t count = (size_t)sp_tensor_element_count(tensor);
  *width = 1;
  for (size_t i = 0; i < count; i++)
    if (strings[i].size > *width) *width = strings[i].size;
  if (!succeeded(storage_create(count, *width, out))) return false;
  memset(out->bytes, 0, count * *width);
  for (size_t i = 0; i < count; i++)
    if (strings[i].size) memcpy(out->bytes + i * *width, strings[i].data, strings[i].size);
  return true;
}

static bool encode(entry *e, sp_tensor *tensor, zip_buffer_fragment_t parts[2]) {
  if (sp_tensor_dtype(tensor) != SP_BF16) e->tensor = sp_tensor_retain(tensor);
  else if (!succeeded(sp_tensor_cast(tensor, SP_F32, &e->tensor))) return false;

  size_t item_size = sp_dtype_size(sp_tensor_dtype(e->tensor));
  const void *data = sp_tensor_data(e->tensor);
  if (sp_tensor_dtype(tensor) == SP_STRING) {
    if (!pad_strings(tensor, &item_size, &e->padded_strings)) return false;
    data = e->padded_strings.bytes;
  }
  size_t header_size = npy_format_header(e->tensor, item_size, e->header);
  size_t data_size = (size_t)sp_tensor_element_count(tensor) * item_size;
  parts[0] = (zip_buffer_fragment_t){(zip_uint8_t *)e->header, header_size};
  parts[1] = (zip_buffer_fragment_t){(zip_uint8_t *)data, data_size};
  return true;
}

static bool add_array(zip_t *archive, const sink *s, const char *key, sp_tensor *tensor, entry *e) {
  if (strlen(key) > MAX_KEY_SIZE)
    return FAIL(SP_INVALID_ARGUMENT, "cannot write %s: the name '%.40s...' is over %d bytes long",
                s->file.path, key, MAX_KEY_SIZE);
  zip_buffer_fragment_t parts[2];
  char *name;
  if (!encode(e, tensor, parts)) return false;
  if (asprintf(&name, "%s.npy", key) < 0) return FAIL_NO_MEMORY();
  zip_source_t *source = zip_source_buffer_fragment(archive, parts, parts[1].length ? 2 : 1, 0);
  zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_ENC_GUESS) : -1;
  free(name);
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) ||
      zip_file_set_dostime(archive, (zip_uint64_t)index, 0, DOS_EPOCH, 0))
    return refuse(s, zip_get_error(archive));
  return true;
}

static zip_t *open_archive(sink *s) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t *source = zip_source_function_create(sink_command, s, &error);
  zip_t *archive = source ? zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, &error) : NULL;
  if (!archive) {
    refuse(s, &error);
    zip_source_free(source);
  }
  zip_error_fini(&error);
  return archive;
}

static bool write_archive(sink *s, const char *const *keys, sp_tensor *const *tensors,
                          size_t count) {
  entry *entries = allocate(count, sizeof *entries);
  if (!entries) return false;
  zip_t *archive = open_archive(s);
  bool ok = archive;
  for (size_t i = 0; ok && i < count; i++)
    ok = add_array(archive, s, keys[i], tensors[i], &entries[i]);
  if (ok && zip_close(archive)) ok = refuse(s, zip_get_error(archive));
  if (!ok) zip_discard(archive);

  for (size_t i = 0; i < count; i++) {
    sp_tensor_release(entries[i].tensor);
    storage_free(&entries[i].padded_strings);
  }
  free(entries);
  return ok;
}

bool npz_write(const char *path, const char *const *keys, sp_tensor *const *tensors, size_t count) {
  sink s;
  zip_error_init(&s.error);
  if (!output_file_open(path, &s.file)) return false;
  if (write_archive(&s, keys, tensors, count)) return output_file_commit(&s.file);
  output_file_discard(&s.file);
  return false;
}

static bool write_parts(const char *path, const zip_buffer_fragment_t parts[2]) {
  output_file file;
  if (!output_file_open(path, &file)) return false;
  bool ok = true;
  for (int i = 0; ok && i < 2; i++)
    ok = fwrite(parts[i].data, 1, parts[i].length, file.stream) == parts[i].length;
  if (ok) return output_file_commit(&file);
  report_errno(errno, "cannot write %s", path);
  output_file_discard(&file);
  return false;
}

bool npy_write(const char *path, sp_tensor *tensor) {
  entry e = {0};
  zip_buffer_fragment_t parts[2];
  bool ok = encode(&e, tensor, parts) && write_parts(path, parts);
  sp_tensor_release(e.tensor);
  storage_free(&e.padded_strings);
  return ok;
}
