// Datasets of the records in a list of files.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "data/dataset.h"
#include "data/tables.h"
#include "io/file.h"
#include "io/tfrecord.h"
#include "runtime/paths.h"

typedef struct files_dataset files_dataset;

typedef struct {
  sp_cursor base;
  int64_t opened; // How many files have been.
  sp_stream *stream;
  char *held_back; // The last bytes read of a file of fixed-length records: perhaps its footer.
} files_cursor;

typedef struct {
  // Optional. Moves to the first record of a file that was just opened.
  sp_status *(*begin)(const files_dataset *files, files_cursor *cursor);
  // Leaves *record NULL at the end of the file.
  sp_status *(*read)(const files_dataset *files, files_cursor *cursor, sp_tensor **record);
} file_format;

struct files_dataset {
  sp_dataset base;
  const file_format *format;
  const char **paths, *compression;
  int64_t count;
  int64_t header_bytes, record_bytes, footer_bytes;
  const int64_t *offsets; // Of each TFRecord file's first record; may be NULL.
};

// A string scalar with a copy of `bytes`. A cache or a shuffle holds a great many, so they take no
// more memory than they need.
static sp_status *copy_record(sp_bytes bytes, sp_tensor **out) {
  sp_bytes *string = sp_memory_alloc(sizeof *string + bytes.size);
  if (!string) return sp_out_of_memory();
  *string = (sp_bytes){memcpy(string + 1, bytes.data, bytes.size), bytes.size};
  sp_status *status = sp_tensor_borrow(SP_STRING, 0, NULL, string, sp_memory_free, string, out);
  if (status) sp_memory_free(string);
  return status;
}

// The copy, which may change until the record is handed on.
static char *bytes_of(sp_tensor *record) { return (char *)((sp_bytes *)record->data + 1); }

// ---- Lines of text ----

// Like TensorFlow, this drops every carriage return, and not only the one before a line feed.
static sp_status *read_line(const files_dataset *files, files_cursor *cursor, sp_tensor **record) {
  (void)files;
  int64_t start = sp_stream_position(cursor->stream);
  sp_bytes line;
  SP_TRY(sp_stream_take_line(cursor->stream, &line));
  if (!line.data) return NULL;
  SP_TRY(copy_record(line, record));
  if (!memchr(line.data, '\r', line.size)) return NULL;

  size_t kept = 0;
  for (size_t i = 0; i < line.size; i++)
    if (line.data[i] != '\r') bytes_of(*record)[kept++] = line.data[i];
  ((sp_bytes *)(*record)->data)->size = kept;
  bool terminated = sp_stream_position(cursor->stream) - start > (int64_t)line.size;
  if (!kept && !terminated) sp_tensor_release_all(record, 1);
  return NULL;
}

static const file_format text_lines = {.read = read_line};

// ---- TFRecord ----

static sp_status *seek_tfrecord(const files_dataset *files, files_cursor *cursor) {
  if (!files->offsets) return NULL;
  size_t skipped;
  return sp_stream_read(cursor->stream, NULL, (size_t)files->offsets[cursor->opened - 1], &skipped);
}

static sp_status *read_tfrecord(const files_dataset *files, files_cursor *cursor,
                                sp_tensor **record) {
  (void)files;
  sp_bytes bytes;
  SP_TRY(sp_tfrecord_next(cursor->stream, &bytes));
  return bytes.data ? copy_record(bytes, record) : NULL;
}

static const file_format tfrecords = {seek_tfrecord, read_tfrecord};

// ---- Fixed-length records ----

static sp_status *wrong_length(const files_dataset *files, const sp_stream *stream, sp_code code,
                               int64_t size) {
  return sp_error(code,
                  "%s holds %" PRId64 " bytes, which is not a header of %" PRId64
                  ", a multiple of the record length %" PRId64 " and a footer of %" PRId64,
                  sp_stream_path(stream), size, files->header_bytes, files->record_bytes,
                  files->footer_bytes);
}

static sp_status *check_file_length(const files_dataset *files, const sp_stream *stream) {
  sp_file file;
  SP_TRY(sp_file_open(sp_stream_path(stream), &file));
  int64_t size = file.size;
  sp_file_close(&file);
  int64_t body = size - sp_saturating_add(files->header_bytes, files->footer_bytes);
  if (body >= 0 && body % files->record_bytes == 0) return NULL;
  return wrong_length(files, stream, SP_INVALID_ARGUMENT, size);
}

// A compressed file's length is unknown until its end, so reading stays a footer's length ahead.
static sp_status *begin_fixed_length(const files_dataset *files, files_cursor *cursor) {
  sp_stream *stream = cursor->stream;
  if (!*files->compression) SP_TRY(check_file_length(files, stream));
  size_t header;
  sp_bytes ahead;
  SP_TRY(sp_stream_read(stream, NULL, (size_t)files->header_bytes, &header));
  SP_TRY(sp_stream_take(stream, (size_t)files->footer_bytes, &ahead));
  if (header < (size_t)files->header_bytes || ahead.size < (size_t)files->footer_bytes)
    return wrong_length(files, stream, SP_DATA_LOSS, sp_stream_position(stream));
  if (!ahead.size) return NULL;
  if (!cursor->held_back) cursor->held_back = sp_memory_alloc(ahead.size);
  if (!cursor->held_back) return sp_out_of_memory();
  memcpy(cursor->held_back, ahead.data, ahead.size);
  return NULL;
}

// Passes bytes through the ring of held-back ones, starting at its oldest.
static void delay(char *bytes, size_t size, char *ring, size_t ring_size, size_t oldest) {
  for (size_t i = 0; i < size; i++) {
    char newer = bytes[i];
    bytes[i] = ring[oldest];
    ring[oldest] = newer;
    if (++oldest == ring_size) oldest = 0;
  }
}

static sp_status *read_fixed_length(const files_dataset *files, files_cursor *cursor,
                                    sp_tensor **record) {
  int64_t past_header = sp_stream_position(cursor->stream) - files->header_bytes;
  sp_bytes taken;
  SP_TRY(sp_stream_take(cursor->stream, (size_t)files->record_bytes, &taken));
  if (!taken.size) return NULL;
  if (taken.size < (size_t)files->record_bytes)
    return wrong_length(files, cursor->stream, SP_DATA_LOSS, sp_stream_position(cursor->stream));
  SP_TRY(copy_record(taken, record));
  if (files->footer_bytes)
    delay(bytes_of(*record), taken.size, cursor->held_back, (size_t)files->footer_bytes,
          (size_t)(past_header % files->footer_bytes));
  return NULL;
}

static const file_format fixed_length_records = {begin_fixed_length, read_fixed_length};

// ---- One file after another ----

static sp_status *read_from_file(const files_dataset *files, files_cursor *cursor,
                                 sp_tensor **record) {
  if (!cursor->stream) {
    SP_TRY(sp_stream_open(files->paths[cursor->opened++], files->compression, &cursor->stream));
    if (files->format->begin) SP_TRY(files->format->begin(files, cursor));
  }
  return files->format->read(files, cursor, record);
}

// After a failure, reading goes on with the next file.
static sp_status *next_record(sp_cursor *base, const sp_context *context, sp_tensor **element) {
  const files_dataset *files = (files_dataset *)base->dataset;
  files_cursor *cursor = (files_cursor *)base;
  while (cursor->stream || cursor->opened < files->count) {
    sp_status *status = read_from_file(files, cursor, &element[0]);
    if (!status && element[0]) break;
    sp_stream_close(cursor->stream);
    cursor->stream = NULL;
    SP_TRY(status ? status : sp_cancel_check(context->cancel));
  }
  return NULL;
}

static void close_files(sp_cursor *base) {
  files_cursor *cursor = (files_cursor *)base;
  sp_stream_close(cursor->stream);
  sp_memory_free(cursor->held_back);
}

static const sp_dataset_kind files_kind = {sizeof(files_dataset), sizeof(files_cursor),
                                           .next = next_record, .close = close_files};

static sp_status *set_paths(files_dataset *files, const sp_runtime *runtime,
                            const sp_tensor *names) {
  if (names->type.rank > 1)
    return sp_error(SP_INVALID_ARGUMENT, "filenames must be a scalar or a vector, but is %s",
                    sp_type_text(&names->type).text);
  files->count = sp_type_elements(&names->type);
  files->paths = SP_NEW(&files->base.arena, const char *, files->count);
  if (!files->paths) return sp_out_of_memory();
  for (int64_t i = 0; i < files->count; i++)
    SP_TRY(sp_path_to_read(runtime, ((const sp_bytes *)names->data)[i], &files->base.arena,
                           &files->paths[i]));
  return NULL;
}

static sp_status *set_compression(files_dataset *files, const sp_host_call *call) {
  static const char *const known[] = {"", "GZIP", "ZLIB"};
  int input = sp_input_range(call->node, "compression_type").first;
  sp_bytes name = sp_bytes_of("");
  if (input >= 0) SP_TRY(sp_string_argument(call, input, &name));
  for (int i = 0; i < SP_LENGTH(known); i++)
    if (sp_bytes_equal(name, sp_bytes_of(known[i]))) files->compression = known[i];
  if (files->compression) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "compression_type must be '', 'GZIP' or 'ZLIB', not '%.*s'",
                  (int)sp_min_i64((int64_t)name.size, 64), name.data);
}

static sp_status *output_files(sp_host_call *call, const file_format *format, files_dataset **out) {
  SP_TRY(sp_dataset_output(call, &files_kind, out));
  (*out)->base.reads_files = true;
  files_dataset *files = *out;
  files->format = format;
  SP_TRY(sp_structure_create(&files->base.arena, 1, &files->base.structure));
  files->base.structure.types[0] = SP_STRING;
  SP_TRY(set_paths(files, call->context->runtime, call->inputs[0]));
  return set_compression(files, call);
}

static sp_status *text_line_op(sp_host_call *call) {
  files_dataset *files;
  return output_files(call, &text_lines, &files);
}

static sp_status *tfrecord_op(sp_host_call *call) {
  files_dataset *files;
  SP_TRY(output_files(call, &tfrecords, &files));
  sp_range input = sp_input_range(call->node, "byte_offsets");
  if (input.first < 0) return NULL;

  sp_tensor **offsets;
  SP_TRY(sp_dataset_hold_inputs(&files->base, call, input, &offsets));
  files->offsets = offsets[0]->data;
  bool valid = sp_type_elements(&offsets[0]->type) == files->count;
  for (int64_t i = 0; valid && i < files->count; i++) valid = files->offsets[i] >= 0;
  if (valid) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "byte_offsets must hold one offset from 0 up for each file");
}

static sp_status *fixed_length_op(sp_host_call *call) {
  files_dataset *files;
  SP_TRY(output_files(call, &fixed_length_records, &files));
  SP_TRY(sp_size_argument(call, "header_bytes", 0, &files->header_bytes));
  SP_TRY(sp_size_argument(call, "record_bytes", 1, &files->record_bytes));
  return sp_size_argument(call, "footer_bytes", 0, &files->footer_bytes);
}

const sp_op sp_file_ops[] = {
    {"TextLineDataset", .run = text_line_op},
    {"TFRecordDataset", .run = tfrecord_op},
    {"TFRecordDatasetV2", .run = tfrecord_op},
    {"FixedLengthRecordDataset", .run = fixed_length_op},
    {"FixedLengthRecordDatasetV2", .run = fixed_length_op},
    {0},
};
