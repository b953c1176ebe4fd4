#include "io/bundle.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/numbers.h"
#include "io/file.h"
#include "io/shard.h"
#include "io/slice.h"
#include "io/table.h"
#include "proto/decode.h"

enum { MAX_INDEX_BYTES = 1 << 30, BUNDLE_VERSION = 1, MAX_QUOTED_BYTES = 400 };

struct sp_bundle {
  sp_arena arena; // Holds everything below.
  const char *prefix;
  sp_table index; // The empty key has the header; each other has a BundleEntryProto.
  int shard_count;
  bool may_map;
  sp_path_list folders;
};

// ---- Opening ----

size_t sp_bundle_prefix_size(const char *path) {
  const char *dot = strrchr(path, '.');
  bool is_part = dot && (!strcmp(dot, ".index") || !fnmatch(".data-*-of-*", dot, FNM_PATHNAME));
  return is_part ? (size_t)(dot - path) : strlen(path);
}

// The old format is one table that holds the data too.
static bool is_v1_checkpoint(const char *path) {
  char end[64];
  sp_file file;
  sp_status *status = sp_file_open(path, &file);
  if (!status) {
    status = sp_file_read_at(&file, file.size - (int64_t)sizeof end, end, sizeof end);
    sp_file_close(&file);
  }
  bool is_table = !status && sp_is_table((sp_bytes){end, sizeof end});
  sp_status_free(status);
  return is_table;
}

// Consumes the failure to find an index, and says what `prefix` is instead.
static sp_status *explain_missing_index(const char *prefix, sp_status *failure) {
  if (is_v1_checkpoint(prefix)) {
    sp_status_free(failure);
    return sp_error(SP_UNIMPLEMENTED,
                    "%s is a checkpoint in the V1 format; restore it in TensorFlow and save it "
                    "again, which writes .index and .data files",
                    prefix);
  }
  if (sp_is_folder(prefix))
    return sp_annotate(failure, "%s is a folder; name a checkpoint in it, such as model.ckpt-100",
                       prefix);
  return sp_annotate(failure, "there is no checkpoint at %s", prefix);
}

static sp_status *parse_index(sp_bundle *bundle, sp_bytes file) {
  SP_TRY(sp_table_parse(file, &bundle->arena, &bundle->index));
  const sp_bytes *bytes = sp_table_find(&bundle->index, sp_bytes_of(""));
  if (!bytes) return sp_error(SP_DATA_LOSS, "the header is missing");
  Sp__BundleHeaderProto *header;
  SP_TRY(sp_proto_decode(&sp__bundle_header_proto__descriptor, *bytes, &bundle->arena, &header));
  if (header->endianness != SP__BUNDLE_HEADER_PROTO__ENDIANNESS__LITTLE)
    return sp_error(SP_UNIMPLEMENTED, "softpod does not read big-endian checkpoints");
  if (header->version && header->version->min_consumer > BUNDLE_VERSION)
    return sp_error(SP_UNIMPLEMENTED, "the format has version %d, and softpod reads version %d",
                    header->version->min_consumer, BUNDLE_VERSION);
  bundle->shard_count = header->num_shards;
  return NULL;
}

static sp_status *read_index(sp_bundle *bundle, const char *given) {
  sp_arena *arena = &bundle->arena;
  // A prefix may itself end as the name of a checkpoint's file does.
  const char *path = sp_arena_format(arena, "%s.index", given);
  if (!path) return sp_out_of_memory();
  SP_TRY(sp_confine_path(bundle->folders, path, arena, &path));
  size_t size = sp_may_be_file(path) ? strlen(given) : sp_bundle_prefix_size(given);
  bundle->prefix = sp_arena_string(arena, given, size);
  path = bundle->prefix ? sp_arena_format(arena, "%s.index", bundle->prefix) : NULL;
  if (!path) return sp_out_of_memory();
  SP_TRY(sp_confine_path(bundle->folders, bundle->prefix, arena, &(const char *){0}));
  SP_TRY(sp_confine_path(bundle->folders, path, arena, &path));

  sp_bytes file;
  sp_status *status = sp_read_file(path, MAX_INDEX_BYTES, arena, &file);
  if (sp_status_code(status) == SP_NOT_FOUND) return explain_missing_index(bundle->prefix, status);
  if (status) return status;
  SP_TRY(sp_refuse_lfs_pointer(path, file));
  return sp_annotate(parse_index(bundle, file), "%s", path);
}

sp_status *sp_bundle_open(const char *prefix, sp_bundle **out) {
  return sp_bundle_open_within((sp_path_list){0}, prefix, out);
}

sp_status *sp_bundle_open_within(sp_path_list folders, const char *prefix, sp_bundle **out) {
  sp_bundle *bundle = calloc(1, sizeof *bundle);
  if (!bundle) return sp_out_of_memory();
  bundle->folders = folders;
  sp_status *status = read_index(bundle, prefix);
  if (status) sp_bundle_close(bundle);
  else *out = bundle;
  return status;
}

void sp_bundle_close(sp_bundle *bundle) {
  if (!bundle) return;
  sp_arena_free(&bundle->arena);
  free(bundle);
}

void sp_bundle_allow_mapping(sp_bundle *bundle) { bundle->may_map = true; }

const sp_table *sp_bundle_index(const sp_bundle *bundle) { return &bundle->index; }
int sp_bundle_shard_count(const sp_bundle *bundle) { return bundle->shard_count; }

const char *sp_bundle_shard_path(const char *prefix, int shard, int count, sp_arena *arena) {
  return sp_arena_format(arena, "%s.data-%05d-of-%05d", prefix, shard, count);
}

// ---- Entries ----

typedef struct {
  Sp__BundleEntryProto *proto;
  sp_type type;
} entry;

static sp_status *type_of(const Sp__BundleEntryProto *proto, sp_type *out) {
  sp_dtype dtype = (sp_dtype)proto->dtype;
  if (sp_dtype_in(dtype, SP_OBJECTS))
    return sp_error(SP_UNIMPLEMENTED, "softpod does not restore a %s", sp_dtype_name(dtype));
  int64_t dims[SP_MAX_RANK], rank = proto->shape ? (int64_t)proto->shape->n_dim : 0;
  for (int axis = 0; axis < rank && axis < SP_MAX_RANK; axis++)
    dims[axis] = proto->shape->dim[axis]->size;
  return sp_type_make(dtype, rank, dims, out);
}

static sp_status *decode_entry(sp_bytes bytes, sp_arena *scratch, entry *out) {
  SP_TRY(sp_proto_decode(&sp__bundle_entry_proto__descriptor, bytes, scratch, &out->proto));
  return type_of(out->proto, &out->type);
}

static const sp_bytes *find_tensor(const sp_bundle *bundle, sp_bytes key) {
  return key.size ? sp_table_find(&bundle->index, key) : NULL;
}

static sp_status *no_such_tensor(void) {
  return sp_error(SP_NOT_FOUND, "the checkpoint has no such tensor");
}

static sp_status *read_entry(const sp_bundle *bundle, const entry *stored, sp_arena *scratch,
                             sp_tensor **out) {
  int shard = stored->proto->shard_id;
  if (shard < 0 || shard >= bundle->shard_count)
    return sp_error(SP_DATA_LOSS, "the index names data file %d of %d", shard, bundle->shard_count);
  const char *path = sp_bundle_shard_path(bundle->prefix, shard, bundle->shard_count, scratch);
  if (!path) return sp_out_of_memory();
  SP_TRY(sp_confine_path(bundle->folders, path, scratch, &path));
  return sp_shard_read(path, stored->proto, &stored->type, bundle->may_map, out);
}

// ---- Slices ----

// A stored box that holds some of the elements that are wanted.
typedef struct {
  entry stored;
  sp_tensor_slice slice;
} piece;

typedef SP_VECTOR(piece) piece_list;

static sp_status *find_stored_slice(const sp_bundle *bundle, sp_bytes name,
                                    const Sp__TensorSliceProto *proto, sp_map *seen,
                                    sp_arena *scratch, piece *out) {
  sp_text key = {0};
  sp_slice_append_key(&key, name, proto);
  sp_status *status = sp_text_check(&key);
  const sp_bytes *bytes =
      status ? NULL : sp_table_find(&bundle->index, (sp_bytes){key.data, key.size});
  sp_text_free(&key);
  if (status) return status;
  if (!bytes) return sp_error(SP_DATA_LOSS, "the index lacks one of its slices");
  if (sp_map_get(seen, bytes, sizeof *bytes))
    return sp_error(SP_DATA_LOSS, "its stored slices overlap");
  if (!sp_map_put(seen, scratch, bytes, sizeof *bytes, seen)) return sp_out_of_memory();
  SP_TRY(decode_entry(*bytes, scratch, &out->stored));
  if (sp_same_type(&out->stored.type, &out->slice.type)) return NULL;
  return sp_error(SP_DATA_LOSS, "a slice that should be %s is %s",
                  sp_type_text(&out->slice.type).text, sp_type_text(&out->stored.type).text);
}

static sp_status *find_pieces(const sp_bundle *bundle, sp_bytes key, const entry *whole,
                              const sp_tensor_slice *wanted, sp_arena *scratch, piece_list *out) {
  if (!whole->proto->n_slices) {
    piece only = {*whole, {.type = whole->type}};
    return SP_PUSH(scratch, out, only) ? NULL : sp_out_of_memory();
  }
  int64_t found = 0;
  sp_map seen = {0};
  for (size_t i = 0; i < whole->proto->n_slices; i++) {
    piece next;
    if (!sp_slice_from_proto(whole->proto->slices[i], &whole->type, &next.slice))
      return sp_error(SP_DATA_LOSS, "a stored slice lies outside the tensor");
    sp_tensor_slice overlap = sp_slice_overlap(&next.slice, wanted);
    if (!sp_type_elements(&overlap.type)) continue;
    SP_TRY(find_stored_slice(bundle, key, whole->proto->slices[i], &seen, scratch, &next));
    if (!SP_PUSH(scratch, out, next)) return sp_out_of_memory();
    found = sp_saturating_add(found, sp_type_elements(&overlap.type));
  }
  // Overlaps are refused while copying, so enough elements means all of them.
  if (found >= sp_type_elements(&wanted->type)) return NULL;
  return sp_error(SP_NOT_FOUND, "the checkpoint's slices hold only part of what is wanted");
}

static sp_status *copy_pieces(const sp_bundle *bundle, piece_list pieces,
                              const sp_tensor_slice *wanted, sp_arena *scratch, sp_tensor *tensor) {
  uint8_t *filled = NULL;
  if (pieces.count > 1) {
    filled = SP_NEW(scratch, uint8_t, sp_type_elements(&tensor->type));
    if (!filled) return sp_out_of_memory();
  }
  for (int i = 0; i < pieces.count; i++) {
    sp_tensor *part = NULL;
    SP_TRY(read_entry(bundle, &pieces.items[i].stored, scratch, &part));
    sp_status *status = sp_slice_copy(part, &pieces.items[i].slice, tensor, wanted, filled);
    sp_tensor_release(part);
    if (status) return status;
  }
  return NULL;
}

// ---- Reading ----

static sp_status *read_slice(const sp_bundle *bundle, sp_bytes key, sp_bytes shape_and_slice,
                             sp_arena *scratch, sp_tensor **out) {
  const sp_bytes *bytes = find_tensor(bundle, key);
  if (!bytes) return no_such_tensor();
  entry whole;
  sp_tensor_slice wanted;
  piece_list pieces = {0};
  SP_TRY(decode_entry(*bytes, scratch, &whole));
  SP_TRY(sp_slice_parse(shape_and_slice, &whole.type, &wanted));
  SP_TRY(find_pieces(bundle, key, &whole, &wanted, scratch, &pieces));
  if (pieces.count == 1 && sp_same_dims(&pieces.items[0].slice.type, &wanted.type))
    return read_entry(bundle, &pieces.items[0].stored, scratch, out);

  // Nothing is allocated for pieces that the data files cannot hold.
  for (int i = 0; i < pieces.count; i++)
    SP_TRY(read_entry(bundle, &pieces.items[i].stored, scratch, NULL));
  sp_tensor *tensor;
  SP_TRY(sp_tensor_create(&wanted.type, &tensor));
  sp_status *status = copy_pieces(bundle, pieces, &wanted, scratch, tensor);
  if (status) sp_tensor_release(tensor);
  else *out = tensor;
  return status;
}

static sp_status *name_the_tensor(sp_status *status, const sp_bundle *bundle, sp_bytes key) {
  int shown = (int)sp_min_i64((int64_t)key.size, MAX_QUOTED_BYTES);
  return sp_annotate(status, "reading '%.*s' from %s", shown, shown ? key.data : "",
                     bundle->prefix);
}

sp_status *sp_bundle_type(const sp_bundle *bundle, sp_bytes key, sp_type *out) {
  const sp_bytes *bytes = find_tensor(bundle, key);
  if (!bytes) return name_the_tensor(no_such_tensor(), bundle, key);
  sp_arena scratch = {0};
  entry whole;
  sp_status *status = decode_entry(*bytes, &scratch, &whole);
  if (!status) *out = whole.type;
  sp_arena_free(&scratch);
  return name_the_tensor(status, bundle, key);
}

sp_status *sp_bundle_read(const sp_bundle *bundle, sp_bytes key, sp_bytes shape_and_slice,
                          sp_tensor **out) {
  sp_arena scratch = {0};
  sp_status *status = read_slice(bundle, key, shape_and_slice, &scratch, out);
  sp_arena_free(&scratch);
  return name_the_tensor(status, bundle, key);
}
