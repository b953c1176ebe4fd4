// Filling a table from a text file, with one entry on each line.
#include <inttypes.h>
#include <string.h>

#include "hostops/lookup/hash_table.h"
#include "hostops/lookup/tables.h"
#include "hostops/numbers.h"
#include "io/stream.h"
#include "runtime/paths.h"

// What key_index and value_index may say besides a column.
enum { LINE_NUMBER = -1, WHOLE_LINE = -2 };

typedef SP_VECTOR(sp_bytes) lines;

static sp_status *read_lines(sp_stream *stream, int64_t wanted, sp_arena *arena, lines *out) {
  static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
  while (out->count != wanted) {
    sp_bytes line;
    SP_TRY(sp_stream_take_line(stream, &line));
    if (!line.data) break;
    size_t mark = sizeof BYTE_ORDER_MARK - 1;
    if (!out->count && line.size >= mark && !memcmp(line.data, BYTE_ORDER_MARK, mark))
      line = (sp_bytes){line.data + mark, line.size - mark};
    line.size -= line.size && line.data[line.size - 1] == '\r';
    if (!line.size) return sp_error(SP_INVALID_ARGUMENT, "line %d is empty", out->count + 1);
    line.data = sp_arena_string(arena, line.data, line.size);
    if (!line.data || !SP_PUSH(arena, out, line)) return sp_out_of_memory();
  }
  // Either would leave a table in which every word is unknown.
  if (wanted && !out->count) return sp_error(SP_INVALID_ARGUMENT, "it is empty");
  if (wanted != 1 && out->count == 1 && memchr(out->items[0].data, '\r', out->items[0].size))
    return sp_error(SP_INVALID_ARGUMENT, "its lines end with CR alone; save it with LF or CRLF");
  if (wanted < 0 || out->count == wanted) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "it has %d lines, but vocab_size is %" PRId64, out->count,
                  wanted);
}

// `data` is NULL if the line has no such column.
static sp_bytes column_of(sp_bytes line, char delimiter, int64_t column) {
  for (;; column--) {
    const char *end = memchr(line.data, delimiter, line.size);
    size_t size = end ? (size_t)(end - line.data) : line.size;
    if (!column) return (sp_bytes){line.data, size};
    if (!end) return (sp_bytes){0};
    line = (sp_bytes){end + 1, line.size - size - 1};
  }
}

static sp_status *number_lines(const sp_node *node, int count, sp_dtype dtype, sp_tensor **out) {
  if (dtype != SP_I64)
    return sp_error(SP_INVALID_ARGUMENT, "line numbers are int64, not %s", sp_dtype_name(dtype));
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, count), out));
  for (int i = 0; i < count; i++)
    ((uint64_t *)(*out)->data)[i] = (uint64_t)sp_attr_int(node, "offset") + (uint64_t)i;
  return NULL;
}

static sp_status *cut_column(const sp_node *node, const lines *all, int64_t column,
                             sp_tensor *strings) {
  sp_bytes delimiter = sp_attr_bytes(node, "delimiter");
  if (delimiter.size != 1)
    return sp_error(SP_INVALID_ARGUMENT, "the delimiter must be one character");
  for (int i = 0; i < all->count; i++) {
    sp_bytes text =
        column == WHOLE_LINE ? all->items[i] : column_of(all->items[i], *delimiter.data, column);
    if (!text.data)
      return sp_error(SP_INVALID_ARGUMENT, "line %d has no column %" PRId64, i + 1, column);
    SP_TRY(sp_tensor_set_string(strings, i, text));
  }
  return NULL;
}

static sp_status *extract(const sp_node *node, const lines *all, const char *which, sp_dtype dtype,
                          sp_tensor **out) {
  int64_t column = sp_attr_int(node, which);
  if (column == LINE_NUMBER) return number_lines(node, all->count, dtype, out);
  sp_tensor *strings;
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_STRING, all->count), &strings));
  sp_status *status = cut_column(node, all, column, strings);
  if (!status && dtype == SP_STRING) *out = sp_tensor_retain(strings);
  else if (!status) status = sp_strings_to_numbers(strings, dtype, out);
  sp_tensor_release(strings);
  return status;
}

static sp_status *fill(const sp_node *node, sp_stream *stream, sp_hash_table *table,
                       sp_arena *arena) {
  lines all = {0};
  sp_tensor *keys = NULL, *values = NULL;
  sp_status *status = read_lines(stream, sp_attr_int(node, "vocab_size"), arena, &all);
  if (!status) status = extract(node, &all, "key_index", table->key_dtype, &keys);
  if (!status) status = extract(node, &all, "value_index", table->value_type.dtype, &values);
  if (!status) status = sp_hash_table_put(table, keys, values, true);
  sp_tensor_release(keys);
  sp_tensor_release(values);
  return sp_annotate(status, "%s", sp_stream_path(stream));
}

static sp_status *initialise_from_file(sp_host_call *call) {
  sp_hash_table *table;
  sp_bytes name;
  SP_TRY(sp_hash_table_in(call->inputs[0], &table));
  SP_TRY(sp_string_argument(call, 1, &name));
  sp_arena scratch = {0};
  sp_stream *stream = NULL;
  const char *path;
  sp_status *status = sp_path_to_read(call->context->runtime, name, &scratch, &path);
  if (!status) status = sp_stream_open(path, "", &stream);
  if (!status) status = fill(call->node, stream, table, &scratch);
  sp_stream_close(stream);
  sp_arena_free(&scratch);
  return status;
}

const sp_op sp_vocabulary_ops[] = {
    {"InitializeTableFromTextFile", .run = initialise_from_file},
    {"InitializeTableFromTextFileV2", .run = initialise_from_file},
    {0},
};
