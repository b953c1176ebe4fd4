#include "io/shard.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "io/crc32c.h"
#include "io/file.h"
#include "io/mapping.h"
#include "proto/wire.h"

// A smaller tensor is not worth keeping its file mapped for.
enum { LEAST_MAPPED_BYTES = 256 << 10 };

static sp_status *bad_checksum(const sp_file *file) {
  return sp_error(SP_DATA_LOSS,
                  "the data in %s fails its checksum; the file is corrupt, or belongs to another "
                  "checkpoint",
                  file->path);
}

static sp_status *verify(const sp_file *file, const Sp__BundleEntryProto *entry,
                         const void *bytes) {
  uint32_t checksum = sp_crc32c_mask(sp_crc32c(0, bytes, (size_t)entry->size));
  return checksum == entry->crc32c ? NULL : bad_checksum(file);
}

// Whether the stored bytes can serve as they lie.
static bool suits_mapping(const Sp__BundleEntryProto *entry, const sp_type *type) {
  return entry->size >= LEAST_MAPPED_BYTES && sp_dtype_in(type->dtype, SP_NUMBERS) &&
         entry->offset % (int64_t)sp_dtype_size(type->dtype) == 0;
}

// Takes over the reference to the mapping.
static sp_status *borrow_numbers(const sp_file *file, sp_mapping *mapping,
                                 const Sp__BundleEntryProto *entry, const sp_type *type,
                                 sp_tensor **out) {
  const char *bytes = sp_mapping_bytes(mapping, entry->offset, entry->size);
  sp_status *status =
      bytes ? verify(file, entry, bytes) : sp_out_of_memory_for("%s", sp_type_text(type).text);
  if (!status)
    status = sp_tensor_borrow(type->dtype, type->rank, type->dims, bytes, sp_mapping_release,
                              mapping, out);
  if (status) sp_mapping_release(mapping);
  return status;
}

static sp_status *read_numbers(const sp_file *file, const Sp__BundleEntryProto *entry,
                               sp_tensor *tensor) {
  uint8_t *bytes = tensor->data;
  size_t size = (size_t)entry->size;
  SP_TRY(sp_file_read_at(file, entry->offset, bytes, size));
  SP_TRY(verify(file, entry, bytes));
  if (tensor->type.dtype == SP_BOOL)
    for (size_t i = 0; i < size; i++) bytes[i] = bytes[i] != 0;
  return NULL;
}

// Strings are their lengths as varints, a checksum of the lengths, and then their bytes. The
// entry's checksum covers all that, but with each length as a fixed-size integer.
static sp_status *split_strings(const sp_file *file, sp_bytes rest, uint32_t checksum,
                                sp_tensor *tensor) {
  int64_t count = sp_type_elements(&tensor->type);
  sp_bytes lengths = rest, piece;
  uint64_t length;
  uint32_t crc = 0;
  for (int64_t i = 0; i < count; i++) {
    if (!sp_take_varint(&rest, &length)) return bad_checksum(file);
    crc = sp_crc32c(crc, &length, length <= UINT32_MAX ? sizeof(uint32_t) : sizeof(uint64_t));
  }
  if (sp_crc32c_mask(sp_crc32c(crc, rest.data, rest.size)) != checksum ||
      !sp_take_bytes(&rest, sizeof crc, &piece) || sp_load_u32(piece.data) != sp_crc32c_mask(crc))
    return bad_checksum(file);
  for (int64_t i = 0; i < count; i++) {
    if (!sp_take_varint(&lengths, &length) || !sp_take_bytes(&rest, length, &piece))
      return sp_error(SP_DATA_LOSS, "the strings in %s are shorter than their lengths", file->path);
    SP_TRY(sp_tensor_set_string(tensor, i, piece));
  }
  return NULL;
}

static sp_status *read_strings(const sp_file *file, const Sp__BundleEntryProto *entry,
                               sp_tensor *tensor) {
  size_t size = (size_t)entry->size;
  char *bytes = sp_buffer_alloc(size);
  if (!bytes) return sp_out_of_memory();
  sp_status *status = sp_file_read_at(file, entry->offset, bytes, size);
  if (!status) status = split_strings(file, (sp_bytes){bytes, size}, entry->crc32c, tensor);
  sp_buffer_free(bytes);
  return status;
}

// Nothing is allocated for a tensor that the file cannot hold.
static sp_status *check_location(const sp_file *file, const Sp__BundleEntryProto *entry,
                                 const sp_type *type) {
  bool size_suits = type->dtype == SP_STRING ? entry->size > sp_type_elements(type)
                                             : entry->size == (int64_t)sp_type_bytes(type);
  if (!size_suits || entry->offset < 0)
    return sp_error(SP_DATA_LOSS,
                    "the index gives %" PRId64 " bytes at byte %" PRId64 ", which cannot be %s",
                    entry->size, entry->offset, sp_type_text(type).text);
  if (entry->offset <= file->size - entry->size) return NULL;
  return sp_error(SP_DATA_LOSS,
                  "%s is truncated: it has %" PRId64 " bytes, but the tensor takes %" PRId64
                  " from byte %" PRId64,
                  file->path, file->size, entry->size, entry->offset);
}

static sp_status *read_tensor(const sp_file *file, const Sp__BundleEntryProto *entry,
                              const sp_type *type, bool may_map, sp_tensor **out) {
  SP_TRY(check_location(file, entry, type));
  if (!out) return NULL;
  sp_mapping *mapping = may_map && suits_mapping(entry, type) ? sp_map_file(file) : NULL;
  if (mapping) return borrow_numbers(file, mapping, entry, type, out);
  sp_tensor *tensor;
  SP_TRY(sp_tensor_create(type, &tensor));
  sp_status *status = type->dtype == SP_STRING ? read_strings(file, entry, tensor)
                                               : read_numbers(file, entry, tensor);
  if (status) sp_tensor_release(tensor);
  else *out = tensor;
  return status;
}

// A pointer from Git LFS explains any damage better than the damage itself does.
static sp_status *explain(const sp_file *file, sp_status *failure) {
  char start[64];
  size_t size = 0;
  sp_status_free(sp_file_read_up_to(file, 0, start, sizeof start, &size));
  sp_status *pointer = sp_refuse_lfs_pointer(file->path, (sp_bytes){start, size});
  if (!pointer) return failure;
  sp_status_free(failure);
  return pointer;
}

sp_status *sp_shard_read(const char *path, const Sp__BundleEntryProto *entry, const sp_type *type,
                         bool may_map, sp_tensor **out) {
  sp_file file;
  SP_TRY(sp_file_open(path, &file));
  sp_status *status = read_tensor(&file, entry, type, may_map, out);
  if (status) status = explain(&file, status);
  sp_file_close(&file);
  return status;
}
