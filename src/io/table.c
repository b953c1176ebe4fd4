// A table is data blocks, then an index block whose values locate them, then a footer that locates
// the index block. Each block is followed by a compression byte and a checksum.
#include "io/table.h"

#include <inttypes.h>
#include <snappy-c.h>
#include <stdlib.h>

#include "base/words.h"
#include "io/crc32c.h"
#include "proto/wire.h"

enum { TRAILER_BYTES = 5, RAW_BLOCK = 0, SNAPPY_BLOCK = 1 };

// Writers spell every 16th key in full, so a block's keys are at most 16 times its size.
enum { MAX_KEY_EXPANSION = 64 };

typedef struct {
  uint64_t offset, size;
} block_handle;

static sp_status *corrupt(const char *what) {
  return sp_error(SP_DATA_LOSS, "%s is corrupt", what);
}

static bool take_handle(sp_bytes *rest, block_handle *out) {
  return sp_take_varint(rest, &out->offset) && sp_take_varint(rest, &out->size);
}

static sp_status *uncompress(sp_bytes *block, sp_arena *arena) {
  // Validating first keeps a false length from being allocated.
  size_t size;
  if (snappy_validate_compressed_buffer(block->data, block->size) != SNAPPY_OK ||
      snappy_uncompressed_length(block->data, block->size, &size) != SNAPPY_OK)
    return corrupt("a compressed block");
  char *data = SP_NEW(arena, char, size);
  if (!data) return sp_out_of_memory();
  if (snappy_uncompress(block->data, block->size, data, &size) != SNAPPY_OK)
    return corrupt("a compressed block");
  *block = (sp_bytes){data, size};
  return NULL;
}

static sp_status *load_block(sp_bytes file, block_handle handle, sp_arena *arena, sp_bytes *out) {
  sp_bytes before, trailer;
  if (!sp_take_bytes(&file, handle.offset, &before) || !sp_take_bytes(&file, handle.size, out) ||
      !sp_take_bytes(&file, TRAILER_BYTES, &trailer))
    return corrupt("a block's location");
  if (sp_crc32c_mask(sp_crc32c(0, out->data, out->size + 1)) != sp_load_u32(trailer.data + 1))
    return sp_error(SP_DATA_LOSS, "the block at byte %" PRIu64 " fails its checksum",
                    handle.offset);
  if (trailer.data[0] == SNAPPY_BLOCK) return uncompress(out, arena);
  return trailer.data[0] == RAW_BLOCK ? NULL : corrupt("a block's compression type");
}

// A block ends with 32-bit offsets for seeking, and their count.
static bool drop_restart_points(sp_bytes *block) {
  if (block->size < sizeof(uint32_t)) return false;
  uint64_t count = sp_load_u32(block->data + block->size - sizeof(uint32_t));
  if (count >= block->size / sizeof(uint32_t)) return false;
  block->size -= (count + 1) * sizeof(uint32_t);
  return true;
}

// Appends a block's entries. Each key is a prefix of the one before it, and a suffix.
static sp_status *read_block(sp_bytes file, block_handle handle, sp_arena *arena, sp_table *table) {
  sp_bytes block = {0}, key = {"", 0};
  SP_TRY(load_block(file, handle, arena, &block));
  if (!drop_restart_points(&block)) return corrupt("a block");
  size_t key_budget = MAX_KEY_EXPANSION * block.size;
  while (block.size) {
    uint64_t shared, suffix_size, value_size;
    sp_bytes suffix, value;
    if (!sp_take_varint(&block, &shared) || !sp_take_varint(&block, &suffix_size) ||
        !sp_take_varint(&block, &value_size) || !sp_take_bytes(&block, suffix_size, &suffix) ||
        !sp_take_bytes(&block, value_size, &value) || shared > key.size || shared > key_budget)
      return corrupt("an entry");
    key_budget -= shared;

    char *spelled = SP_NEW(arena, char, shared + suffix.size);
    if (!spelled) return sp_out_of_memory();
    memcpy(spelled, key.data, shared);
    memcpy(spelled + shared, suffix.data, suffix.size);
    key = (sp_bytes){spelled, shared + suffix.size};
    if (table->count && sp_bytes_order(table->items[table->count - 1].key, key) >= 0)
      return corrupt("the order of keys");
    if (!SP_PUSH(arena, table, (sp_table_entry){key, value})) return sp_out_of_memory();
  }
  return NULL;
}

bool sp_is_table(sp_bytes file) {
  return file.size >= SP_TABLE_FOOTER_BYTES &&
         sp_load_u64(file.data + file.size - sizeof(uint64_t)) == SP_TABLE_MAGIC;
}

sp_status *sp_table_parse(sp_bytes file, sp_arena *arena, sp_table *out) {
  if (!sp_is_table(file))
    return sp_error(SP_DATA_LOSS, "the file is truncated, or is not a checkpoint's index");
  sp_bytes footer = {file.data + file.size - SP_TABLE_FOOTER_BYTES, SP_TABLE_FOOTER_BYTES};
  block_handle metadata, handle;
  if (!take_handle(&footer, &metadata) || !take_handle(&footer, &handle))
    return corrupt("the footer");

  sp_table blocks = {0}, table = {0};
  SP_TRY(read_block(file, handle, arena, &blocks));
  uint64_t unread = 0; // No block is read twice, so the work is linear.
  for (int i = 0; i < blocks.count; i++) {
    if (!take_handle(&blocks.items[i].value, &handle) || handle.offset < unread)
      return corrupt("a block's location");
    SP_TRY(read_block(file, handle, arena, &table));
    unread = handle.offset + handle.size;
  }
  *out = table;
  return NULL;
}

static int compare_with_entry(const void *key, const void *entry) {
  return sp_bytes_order(*(const sp_bytes *)key, ((const sp_table_entry *)entry)->key);
}

const sp_bytes *sp_table_find(const sp_table *table, sp_bytes key) {
  if (!table->count) return NULL;
  const sp_table_entry *entry =
      bsearch(&key, table->items, (size_t)table->count, sizeof *entry, compare_with_entry);
  return entry ? &entry->value : NULL;
}
