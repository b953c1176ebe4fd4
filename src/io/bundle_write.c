#include "io/bundle_write.h"

#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "base/numbers.h"
#include "io/bundle.h"
#include "io/bundle_commit.h"
#include "io/crc32c.h"
#include "io/file.h"
#include "io/output.h"
#include "io/slice.h"
#include "proto/decode.h"
#include "proto/encode.h"

enum { MAX_QUOTED_BYTES = 400 };

// ---- The index, while it grows ----

typedef struct {
  sp_bytes key;
  Sp__BundleEntryProto *proto;
  SP_VECTOR(Sp__TensorSliceProto *) slices;
} item;

typedef struct {
  sp_arena arena;
  SP_VECTOR(item *) items;
  sp_map by_key;
  sp_map by_tensor; // A tensor's address to the entry of its data.
  sp_path_list shards;
} catalog;

static sp_status *about_key(sp_status *status, sp_bytes key) {
  int shown = (int)sp_min_i64((int64_t)key.size, MAX_QUOTED_BYTES);
  return sp_annotate(status, "tensor '%.*s'", shown, shown ? key.data : "");
}

static bool same_stored_type(const Sp__BundleEntryProto *a, const Sp__BundleEntryProto *b) {
  if (a->dtype != b->dtype || !a->shape || !b->shape || a->shape->n_dim != b->shape->n_dim)
    return false;
  for (size_t axis = 0; axis < a->shape->n_dim; axis++)
    if (a->shape->dim[axis]->size != b->shape->dim[axis]->size) return false;
  return true;
}

// The entries of a sliced tensor add up to one, which lists all its slices.
static sp_status *add_entry(catalog *c, sp_bytes key, Sp__BundleEntryProto *proto) {
  item *known = sp_map_get(&c->by_key, key.data, key.size);
  if (!known) {
    known = SP_NEW(&c->arena, item, 1);
    key.data = sp_arena_string(&c->arena, key.data, key.size);
    if (!known || !key.data || !SP_PUSH(&c->arena, &c->items, known) ||
        !sp_map_put(&c->by_key, &c->arena, key.data, key.size, known))
      return sp_out_of_memory();
    *known = (item){key, proto};
  } else if (!known->slices.count || !proto->n_slices) {
    return sp_error(SP_INVALID_ARGUMENT, "it is saved twice");
  } else if (!same_stored_type(known->proto, proto)) {
    return sp_error(SP_INVALID_ARGUMENT, "its slices disagree about its type or shape");
  }
  for (size_t i = 0; i < proto->n_slices; i++)
    if (!SP_PUSH(&c->arena, &known->slices, proto->slices[i])) return sp_out_of_memory();
  return NULL;
}

static sp_status *commit(catalog *c, const char *prefix) {
  sp_table entries = {0};
  for (int i = 0; i < c->items.count; i++) {
    const item *next = c->items.items[i];
    next->proto->slices = next->slices.items;
    next->proto->n_slices = (size_t)next->slices.count;
    sp_table_entry entry = {next->key};
    SP_TRY(sp_proto_encode(next->proto, &c->arena, &entry.value));
    if (!SP_PUSH(&c->arena, &entries, entry)) return sp_out_of_memory();
  }
  return sp_bundle_commit(prefix, entries, c->shards, &c->arena);
}

// ---- Writing tensors ----

// NULL without memory.
static Sp__BundleEntryProto *new_entry(const sp_type *type, sp_arena *arena) {
  Sp__BundleEntryProto *entry = SP_NEW(arena, Sp__BundleEntryProto, 1);
  Sp__TensorShapeProto *shape = SP_NEW(arena, Sp__TensorShapeProto, 1);
  Sp__TensorShapeProto__Dim *dims = SP_NEW(arena, Sp__TensorShapeProto__Dim, type->rank);
  Sp__TensorShapeProto__Dim **list = SP_NEW(arena, Sp__TensorShapeProto__Dim *, type->rank);
  if (!entry || !shape || !dims || !list) return NULL;
  for (int axis = 0; axis < type->rank; axis++) {
    sp__tensor_shape_proto__dim__init(list[axis] = &dims[axis]);
    dims[axis].size = type->dims[axis];
  }
  sp__tensor_shape_proto__init(shape);
  shape->dim = list;
  shape->n_dim = (size_t)type->rank;
  sp__bundle_entry_proto__init(entry);
  entry->dtype = (Sp__DataType)type->dtype;
  entry->shape = shape;
  return entry;
}

// The layout that shard.c reads.
static sp_status *write_strings(sp_output *file, const sp_tensor *tensor, uint32_t *crc) {
  const sp_bytes *strings = tensor->data;
  int64_t count = sp_type_elements(&tensor->type);
  sp_text bytes = {0};
  for (int64_t i = 0; i < count; i++) {
    uint64_t length = strings[i].size;
    sp_put_varint(&bytes, length);
    *crc = sp_crc32c(*crc, &length, length <= UINT32_MAX ? sizeof(uint32_t) : sizeof(uint64_t));
  }
  size_t lengths_size = bytes.size;
  sp_text_append(&bytes, (const char *)&(uint32_t){sp_crc32c_mask(*crc)}, sizeof(uint32_t));
  for (int64_t i = 0; i < count; i++)
    if (strings[i].size) sp_text_append(&bytes, strings[i].data, strings[i].size);
  sp_status *status = sp_text_check(&bytes);
  if (!status) {
    *crc = sp_crc32c(*crc, bytes.data + lengths_size, bytes.size - lengths_size);
    status = sp_output_write(file, bytes.data, bytes.size);
  }
  sp_text_free(&bytes);
  return status;
}

static sp_status *write_data(sp_output *file, const sp_tensor *tensor,
                             Sp__BundleEntryProto *entry) {
  entry->offset = file->size;
  uint32_t crc = 0;
  if (tensor->type.dtype == SP_STRING) {
    SP_TRY(write_strings(file, tensor, &crc));
  } else {
    crc = sp_crc32c(0, tensor->data, sp_type_bytes(&tensor->type));
    SP_TRY(sp_output_write(file, tensor->data, sp_type_bytes(&tensor->type)));
  }
  entry->size = file->size - entry->offset;
  entry->crc32c = sp_crc32c_mask(crc);
  return NULL;
}

static sp_status *write_tensor(catalog *c, sp_output *file, sp_bytes key,
                               const sp_saved_tensor *saved) {
  const void *address = (const void *)&saved->tensor;
  Sp__BundleEntryProto *entry = sp_map_get(&c->by_tensor, address, sizeof(void *));
  if (entry && saved->may_share) return add_entry(c, key, entry);
  entry = new_entry(&saved->tensor->type, &c->arena);
  if (!entry || !sp_map_put(&c->by_tensor, &c->arena, address, sizeof(void *), entry))
    return sp_out_of_memory();
  sp_tensor *present;
  SP_TRY(sp_tensor_fetch_once(saved->tensor, &present));
  sp_status *status = write_data(file, present, entry);
  sp_tensor_release(present);
  return status ? status : add_entry(c, key, entry);
}

static sp_status *write_slice(catalog *c, sp_output *file, const sp_saved_tensor *saved,
                              const sp_type *whole, const sp_tensor_slice *slice) {
  Sp__BundleEntryProto *entry = new_entry(whole, &c->arena);
  Sp__TensorSliceProto **list = SP_NEW(&c->arena, Sp__TensorSliceProto *, 1);
  Sp__TensorSliceProto *proto = sp_slice_to_proto(slice, whole, &c->arena);
  if (!entry || !list || !proto) return sp_out_of_memory();
  list[0] = proto;
  entry->slices = list;
  entry->n_slices = 1;
  SP_TRY(add_entry(c, saved->key, entry));

  sp_text key = {0};
  sp_slice_append_key(&key, saved->key, proto);
  sp_status *status = sp_text_check(&key);
  if (!status) status = write_tensor(c, file, (sp_bytes){key.data, key.size}, saved);
  sp_text_free(&key);
  return status;
}

static sp_status *write_saved(catalog *c, sp_output *file, const sp_saved_tensor *saved) {
  const sp_type *type = &saved->tensor->type;
  if (!saved->key.size) return sp_error(SP_INVALID_ARGUMENT, "its name is empty");
  if (sp_dtype_in(type->dtype, SP_OBJECTS))
    return sp_error(SP_UNIMPLEMENTED, "softpod does not save a %s, such as an iterator's state",
                    sp_dtype_name(type->dtype));
  sp_type whole;
  sp_tensor_slice slice;
  SP_TRY(sp_slice_whole_type(saved->shape_and_slice, type, &whole));
  SP_TRY(sp_slice_parse(saved->shape_and_slice, &whole, &slice));
  if (!sp_same_dims(&slice.type, type))
    return sp_error(SP_INVALID_ARGUMENT, "it is %s, but its slice is %s", sp_type_text(type).text,
                    sp_type_text(&slice.type).text);
  return sp_same_dims(type, &whole) ? write_tensor(c, file, saved->key, saved)
                                    : write_slice(c, file, saved, &whole, &slice);
}

static sp_status *write_all(catalog *c, const char *prefix, const sp_saved_tensor *tensors,
                            int count, const sp_cancel *cancel) {
  const char *path = sp_arena_format(&c->arena, "%s.data", prefix);
  if (!path) return sp_out_of_memory();
  sp_output *file;
  SP_TRY(sp_output_open(path, &c->arena, &file));
  for (int i = 0; i < count; i++) {
    SP_TRY(sp_cancel_check(cancel));
    SP_TRY(about_key(write_saved(c, file, &tensors[i]), tensors[i].key));
  }
  SP_TRY(sp_output_sync(file));
  return SP_PUSH(&c->arena, &c->shards, file->temporary) ? commit(c, prefix) : sp_out_of_memory();
}

sp_status *sp_bundle_write(const char *prefix, const sp_saved_tensor *tensors, int count,
                           const sp_cancel *cancel) {
  catalog c = {0};
  sp_status *status = write_all(&c, prefix, tensors, count, cancel);
  sp_arena_free(&c.arena);
  return status;
}

// ---- Merging ----

static sp_status *add_shards(catalog *c, const char *part, int count) {
  if (count < 1 || count > SP_MOST_SHARDS - c->shards.count)
    return sp_error(SP_INVALID_ARGUMENT, "a checkpoint has 1 to %d data files", SP_MOST_SHARDS);
  for (int i = 0; i < count; i++) {
    const char *path = sp_bundle_shard_path(part, i, count, &c->arena);
    if (!path || !SP_PUSH(&c->arena, &c->shards, path)) return sp_out_of_memory();
    if (!sp_may_be_file(path)) return sp_error(SP_NOT_FOUND, "%s is missing", path);
  }
  return NULL;
}

static sp_status *add_bundle(catalog *c, const char *part, const sp_bundle *bundle) {
  int first_shard = c->shards.count, shard_count = sp_bundle_shard_count(bundle);
  SP_TRY(add_shards(c, part, shard_count));
  const sp_table *index = sp_bundle_index(bundle);
  for (int i = 1; i < index->count; i++) { // The header comes first.
    sp_table_entry stored = index->items[i];
    Sp__BundleEntryProto *entry;
    SP_TRY(sp_proto_decode(&sp__bundle_entry_proto__descriptor, stored.value, &c->arena, &entry));
    if (entry->shard_id < 0 || entry->shard_id >= shard_count)
      return sp_error(SP_DATA_LOSS, "the index names data file %d of %d", entry->shard_id,
                      shard_count);
    entry->shard_id += first_shard;
    SP_TRY(about_key(add_entry(c, stored.key, entry), stored.key));
  }
  return NULL;
}

static sp_status *merge_all(catalog *c, const char *prefix, sp_path_list parts) {
  if (!parts.count) return sp_error(SP_INVALID_ARGUMENT, "there is no checkpoint to merge");
  for (int i = 0; i < parts.count; i++) {
    if (!strcmp(parts.items[i], prefix))
      return sp_error(SP_INVALID_ARGUMENT, "%s cannot be merged into itself", prefix);
    sp_bundle *bundle;
    SP_TRY(sp_bundle_open(parts.items[i], &bundle));
    sp_status *status = add_bundle(c, parts.items[i], bundle);
    sp_bundle_close(bundle);
    SP_TRY(sp_annotate(status, "merging %s", parts.items[i]));
  }
  SP_TRY(commit(c, prefix));
  for (int i = 0; i < parts.count; i++) {
    const char *index = sp_arena_format(&c->arena, "%s.index", parts.items[i]);
    if (index) unlink(index);
  }
  return NULL;
}

sp_status *sp_bundle_merge(const char *prefix, sp_path_list parts) {
  catalog c = {0};
  sp_status *status = merge_all(&c, prefix, parts);
  sp_arena_free(&c.arena);
  return status;
}
