// Writes the format that table.c describes, with every key spelled in full and no compression.
#include <stdlib.h>

#include "base/words.h"
#include "io/crc32c.h"
#include "io/table.h"
#include "proto/encode.h"

enum { BLOCK_BYTES = 1 << 16 };

static void append_u32(sp_text *out, size_t value) {
  sp_text_append(out, (const char *)&(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

// A reader can start its search at any of the entries.
typedef struct {
  sp_text entries, starts;
} block;

static void add_entry(block *b, sp_bytes key, sp_bytes value) {
  append_u32(&b->starts, b->entries.size);
  sp_put_varint(&b->entries, 0);
  sp_put_varint(&b->entries, key.size);
  sp_put_varint(&b->entries, value.size);
  sp_text_append(&b->entries, key.data, key.size);
  sp_text_append(&b->entries, value.data, value.size);
}

// Moves the block to the end of the file, and appends its location to `handle`.
static void flush_block(block *b, sp_text *file, sp_text *handle) {
  if (!b->starts.size) append_u32(&b->starts, 0);
  size_t start = file->size;
  sp_text_append(file, sp_text_string(&b->entries), b->entries.size);
  sp_text_append(file, sp_text_string(&b->starts), b->starts.size);
  append_u32(file, b->starts.size / sizeof(uint32_t));
  sp_put_varint(handle, start);
  sp_put_varint(handle, file->size - start);
  sp_text_append(file, "", 1); // Not compressed.
  append_u32(file, sp_crc32c_mask(sp_crc32c(0, sp_text_string(file) + start, file->size - start)));
  file->failed |= b->entries.failed || b->starts.failed || handle->failed;
  sp_text_free(&b->entries);
  sp_text_free(&b->starts);
  *b = (block){0};
}

static int compare_entries(const void *a, const void *b) {
  return sp_bytes_order(((const sp_table_entry *)a)->key, ((const sp_table_entry *)b)->key);
}

void sp_table_format(sp_table *table, sp_text *file) {
  if (table->count)
    qsort(table->items, (size_t)table->count, sizeof *table->items, compare_entries);
  block data = {0}, metadata = {0}, index = {0};
  for (int i = 0; i < table->count; i++) {
    add_entry(&data, table->items[i].key, table->items[i].value);
    if (data.entries.size < BLOCK_BYTES && i + 1 < table->count) continue;
    sp_text handle = {0};
    flush_block(&data, file, &handle);
    add_entry(&index, table->items[i].key, (sp_bytes){sp_text_string(&handle), handle.size});
    sp_text_free(&handle);
  }

  static const char padding[SP_TABLE_FOOTER_BYTES - sizeof(uint64_t)];
  sp_text handles = {0};
  flush_block(&metadata, file, &handles);
  flush_block(&index, file, &handles);
  sp_text_append(file, sp_text_string(&handles), handles.size);
  sp_text_append(file, padding, sizeof padding - handles.size);
  sp_text_append(file, (const char *)&(uint64_t){SP_TABLE_MAGIC}, sizeof(uint64_t));
  sp_text_free(&handles);
}
