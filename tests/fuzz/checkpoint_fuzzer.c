// Checkpoints. The parts of an input are an index, two data files, a slice to ask for, and the file
// that names the latest checkpoint. All checksums are repaired before anything is read.
//
// A mutation seldom keeps the lengths in a table right, so the index may instead be lines of
// "KEY=ENTRY", with each entry in the text format.
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "io/bundle.h"
#include "io/crc32c.h"
#include "io/latest.h"
#include "proto/bundle.pb-c.h"
#include "proto/decode.h"
#include "proto/wire.h"

enum { SHARDS = 2, CHECKSUM_BYTES = 4 };

static void store_checksum(const char *place, uint32_t crc) {
  uint32_t masked = sp_crc32c_mask(crc);
  memcpy((char *)place, &masked, sizeof masked);
}

// ---- The index ----

// Takes a block's location from `handle`, and gives the block, which is empty if there is none.
static sp_bytes repair_block(sp_bytes file, sp_bytes *handle) {
  uint64_t offset, size;
  sp_bytes before, block, trailer;
  if (!sp_take_varint(handle, &offset) || !sp_take_varint(handle, &size) ||
      !sp_take_bytes(&file, offset, &before) || !sp_take_bytes(&file, size, &block) ||
      !sp_take_bytes(&file, 1 + CHECKSUM_BYTES, &trailer))
    return (sp_bytes){"", 0};
  store_checksum(trailer.data + 1, sp_crc32c(0, block.data, block.size + 1));
  return block;
}

static void repair_table(sp_bytes file) {
  sp_bytes footer = {file.data + file.size - SP_TABLE_FOOTER_BYTES, SP_TABLE_FOOTER_BYTES};
  repair_block(file, &footer);
  sp_bytes index = repair_block(file, &footer), key, handle;
  uint64_t shared, key_size, handle_size;
  while (sp_take_varint(&index, &shared) && sp_take_varint(&index, &key_size) &&
         sp_take_varint(&index, &handle_size) && sp_take_bytes(&index, key_size, &key) &&
         sp_take_bytes(&index, handle_size, &handle))
    repair_block(file, &handle);
}

static void add_line(sp_bytes line, sp_arena *arena, sp_table *table) {
  const char *mark = memrchr(line.data, '=', line.size);
  if (!mark) return;
  sp_table_entry entry = {{line.data, (size_t)(mark - line.data)}};
  for (int i = 0; i < table->count; i++)
    if (same_bytes(table->items[i].key, entry.key)) return;
  const ProtobufCMessageDescriptor *type =
      entry.key.size ? &sp__bundle_entry_proto__descriptor : &sp__bundle_header_proto__descriptor;
  ProtobufCMessage *message;
  sp_bytes text = {mark + 1, line.size - entry.key.size - 1};
  if (!accepted(sp_proto_parse_text(type, text, arena, &message))) return;
  REQUIRE_OK(sp_proto_encode(message, arena, &entry.value));
  REQUIRE(SP_PUSH(arena, table, entry));
}

static bool read_table(sp_bytes index, sp_arena *arena, sp_table *out) {
  if (sp_is_table(index)) {
    repair_table(index);
    return accepted(sp_table_parse(index, arena, out));
  }
  for (const char *end; (end = memchr(index.data, '\n', index.size));) {
    sp_bytes line;
    REQUIRE(sp_take_bytes(&index, (size_t)(end - index.data) + 1, &line));
    add_line(line, arena, out);
  }
  return true;
}

// ---- The data files ----

// Repairs the checksum of the lengths, which is in the data, and returns that of the whole.
static uint32_t repair_strings(sp_bytes rest, const Sp__TensorShapeProto *shape) {
  uint64_t count = 1, length;
  for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
    count *= (uint64_t)shape->dim[axis]->size;
  uint32_t crc = 0;
  for (; count && sp_take_varint(&rest, &length); count--)
    crc = sp_crc32c(crc, &length, length <= UINT32_MAX ? sizeof(uint32_t) : sizeof(uint64_t));
  if (rest.size >= CHECKSUM_BYTES) store_checksum(rest.data, crc);
  return sp_crc32c(crc, rest.data, rest.size);
}

static void repair_entry(sp_bytes *value, const sp_bytes shards[SHARDS], sp_arena *arena) {
  Sp__BundleEntryProto *entry;
  if (!accepted(sp_proto_decode(&sp__bundle_entry_proto__descriptor, *value, arena, &entry)) ||
      (uint32_t)entry->shard_id >= SHARDS)
    return;
  sp_bytes rest = shards[entry->shard_id], before, bytes;
  if (!sp_take_bytes(&rest, (uint64_t)entry->offset, &before) ||
      !sp_take_bytes(&rest, (uint64_t)entry->size, &bytes))
    return;
  entry->crc32c = sp_crc32c_mask(entry->dtype == SP__DATA_TYPE__DT_STRING
                                     ? repair_strings(bytes, entry->shape)
                                     : sp_crc32c(0, bytes.data, bytes.size));
  REQUIRE_OK(sp_proto_encode(entry, arena, value));
}

// ---- Reading ----

static void read_tensor(const sp_bundle *bundle, sp_bytes key, sp_bytes slice) {
  sp_type type;
  sp_tensor *tensor;
  if (!accepted(sp_bundle_type(bundle, key, &type))) return;
  if (!accepted(sp_bundle_read(bundle, key, slice, &tensor))) return;
  REQUIRE(slice.size ? tensor->type.dtype == type.dtype : sp_same_type(&tensor->type, &type));
  for (int64_t i = 0; type.dtype == SP_STRING && i < sp_type_elements(&tensor->type); i++) {
    sp_bytes string = ((const sp_bytes *)tensor->data)[i];
    if (string.size) REQUIRE(memchr(string.data, string.data[string.size - 1], string.size));
  }
  sp_tensor_release(tensor);
}

static void read_bundle(const char *prefix, const sp_bytes shards[SHARDS], sp_bytes slice,
                        sp_arena *arena) {
  sp_bundle *bundle;
  if (!accepted(sp_bundle_open(prefix, &bundle))) return;
  const char *paths[SHARDS];
  for (int i = 0; i < SHARDS; i++) {
    const char *name = sp_bundle_shard_path("model", i, sp_bundle_shard_count(bundle), arena);
    paths[i] = write_fuzz_file(name, shards[i], arena);
  }
  const sp_table *index = sp_bundle_index(bundle);
  for (int i = 0; i < index->count; i++) {
    read_tensor(bundle, index->items[i].key, (sp_bytes){0});
    if (slice.size) read_tensor(bundle, index->items[i].key, slice);
  }
  for (int i = 0; i < SHARDS; i++) unlink(paths[i]);
  sp_bundle_close(bundle);
}

// Whatever the file held, saving makes the new checkpoint the latest.
static void read_state(const char *prefix, sp_bytes state, sp_arena *arena) {
  const char *latest;
  write_fuzz_file("checkpoint", state, arena);
  accepted(sp_find_latest_checkpoint(fuzz_folder(), arena, &latest));
  REQUIRE_OK(sp_set_latest_checkpoint(prefix));
  REQUIRE_OK(sp_find_latest_checkpoint(fuzz_folder(), arena, &latest));
  REQUIRE(!strcmp(latest, prefix));
}

static void write_index(sp_table *table, sp_arena *arena) {
  sp_text file = {0};
  sp_table_format(table, &file);
  write_fuzz_file("model.index", (sp_bytes){file.data, file.size}, arena);
  sp_text_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  sp_bytes input = {(const char *)data, size}, index = take_part(&input, &arena), shards[SHARDS];
  for (int i = 0; i < SHARDS; i++) shards[i] = take_part(&input, &arena);
  sp_bytes slice = take_part(&input, &arena);
  const char *prefix = sp_arena_format(&arena, "%s/model", fuzz_folder());

  sp_table table = {0};
  if (read_table(index, &arena, &table)) {
    for (int i = 0; i < table.count; i++)
      if (table.items[i].key.size) repair_entry(&table.items[i].value, shards, &arena);
    write_index(&table, &arena);
    read_bundle(prefix, shards, slice, &arena);
  }
  if (input.size) read_state(prefix, input, &arena);
  sp_arena_free(&arena);
  return 0;
}
