// Summaries and the event files that TensorBoard reads: TFRecords of these messages.
//
//   Event       { double wall_time = 1, int64 step = 2, file_version = 3, Summary summary = 5 }
//   Summary     { repeated Value value = 1 }
//   Value       { tag = 1, float simple_value = 2, TensorProto tensor = 8, metadata = 9 }
//   TensorProto { dtype = 1, shape = 2 { dim = 2 { size = 1 } }, content = 4, string_val = 8 }
//
// TensorBoard follows a file while it grows, so each event is appended in place, in one write.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "hostops/strings.h"
#include "hostops/tables.h"
#include "io/crc32c.h"
#include "io/output.h"
#include "proto/encode.h"
#include "runtime/paths.h"

enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_NUMBER = 2, VALUE_TENSOR = 8, VALUE_METADATA = 9 };
enum { TENSOR_DTYPE = 1, TENSOR_SHAPE = 2, TENSOR_CONTENT = 4, TENSOR_STRING = 8 };
enum { SHAPE_DIM = 2, DIM_SIZE = 1 };

// ---- Messages ----

static void put_int(sp_text *out, uint32_t number, int64_t value) {
  sp_put_varint(out, number << 3 | SP_WIRE_VARINT);
  sp_put_varint(out, (uint64_t)value);
}

static void put_fixed(sp_text *out, uint32_t number, const void *data, size_t size) {
  sp_put_varint(out, number << 3 | (size == 4 ? SP_WIRE_32_BITS : SP_WIRE_64_BITS));
  sp_text_append(out, data, size);
}

// Frees `message`.
static void put_message(sp_text *out, uint32_t number, sp_text *message) {
  sp_put_bytes_field(out, number, (sp_bytes){sp_text_string(message), message->size});
  out->failed |= message->failed;
  sp_text_free(message);
}

static void put_tensor(sp_text *out, uint32_t number, const sp_tensor *tensor) {
  const sp_type *type = &tensor->type;
  sp_text proto = {0}, shape = {0};
  for (int axis = 0; axis < type->rank; axis++) {
    sp_text dim = {0};
    put_int(&dim, DIM_SIZE, type->dims[axis]);
    put_message(&shape, SHAPE_DIM, &dim);
  }
  put_int(&proto, TENSOR_DTYPE, type->dtype);
  put_message(&proto, TENSOR_SHAPE, &shape);
  if (type->dtype != SP_STRING)
    sp_put_bytes_field(&proto, TENSOR_CONTENT, (sp_bytes){tensor->data, sp_type_bytes(type)});
  for (int64_t i = 0; type->dtype == SP_STRING && i < sp_type_elements(type); i++)
    sp_put_bytes_field(&proto, TENSOR_STRING, sp_string_at(tensor, i));
  put_message(out, number, &proto);
}

static sp_status *put_scalars(sp_text *summary, const sp_tensor *tags, const sp_tensor *numbers) {
  if (!sp_dtype_in(numbers->type.dtype, SP_REALS) ||
      sp_type_elements(&tags->type) != sp_type_elements(&numbers->type))
    return sp_error(SP_INVALID_ARGUMENT, "each tag needs one real number, but got %s and %s",
                    sp_type_text(&tags->type).text, sp_type_text(&numbers->type).text);
  for (int64_t i = 0; i < sp_type_elements(&tags->type); i++) {
    sp_text value = {0};
    float number = (float)sp_tensor_real(numbers, i);
    sp_put_bytes_field(&value, VALUE_TAG, sp_string_at(tags, i));
    put_fixed(&value, VALUE_NUMBER, &number, sizeof number);
    put_message(summary, SUMMARY_VALUE, &value);
  }
  return NULL;
}

// ---- TensorFlow 1's summaries, which are strings ----

static sp_status *make_scalars(sp_host_call *call, const void *options, int64_t index,
                               sp_text *summary) {
  (void)options;
  SP_TRY(put_scalars(summary, call->inputs[0], call->inputs[1]));
  return sp_store_text(call, index, summary);
}

static sp_status *scalar_summary(sp_host_call *call) {
  return sp_make_each(call, SP_SCALAR(SP_STRING), make_scalars, NULL);
}

static bool find_tag(sp_bytes value, sp_bytes *tag) {
  for (sp_wire_field field; value.size;) {
    if (sp_take_field(&value, &field)) return false;
    if (field.number == VALUE_TAG) *tag = field.value;
  }
  return true;
}

static sp_status *note_tags(sp_bytes summary, sp_map *seen, sp_arena *arena) {
  for (sp_wire_field field; summary.size;) {
    sp_bytes tag = {"", 0};
    if (sp_take_field(&summary, &field) ||
        (field.number == SUMMARY_VALUE && !find_tag(field.value, &tag)))
      return sp_error(SP_INVALID_ARGUMENT, "an input is not a serialised Summary");
    if (!tag.size) continue;
    if (sp_map_get(seen, tag.data, tag.size))
      return sp_error(SP_INVALID_ARGUMENT, "two summaries have the tag '%.*s'", (int)tag.size,
                      tag.data);
    if (!sp_map_put(seen, arena, tag.data, tag.size, seen)) return sp_out_of_memory();
  }
  return NULL;
}

// Messages that are joined end to end read as one.
static sp_status *join_summaries(sp_text *out, sp_tensor *const *tensors, int count) {
  sp_arena arena = {0};
  sp_map seen = {0};
  sp_status *status = NULL;
  for (int i = 0; i < count; i++) {
    for (int64_t j = 0; j < sp_type_elements(&tensors[i]->type) && !status; j++) {
      sp_bytes summary = sp_string_at(tensors[i], j);
      sp_text_append(out, summary.data, summary.size);
      status = note_tags(summary, &seen, &arena);
    }
  }
  sp_arena_free(&arena);
  return status;
}

static sp_status *make_merged(sp_host_call *call, const void *options, int64_t index,
                              sp_text *summary) {
  (void)options;
  SP_TRY(join_summaries(summary, call->inputs, call->node->inputs.count));
  return sp_store_text(call, index, summary);
}

static sp_status *merge_summary(sp_host_call *call) {
  return sp_make_each(call, SP_SCALAR(SP_STRING), make_merged, NULL);
}

// ---- Event files ----

typedef struct {
  sp_object object;
  pthread_mutex_t mutex;
  sp_arena arena;
  const char *path;
  int descriptor; // -1 unless a file is open.
} event_writer;

static void destroy_writer(sp_object *object) {
  event_writer *writer = (event_writer *)object;
  if (writer->descriptor >= 0) close(writer->descriptor);
  pthread_mutex_destroy(&writer->mutex);
  sp_arena_free(&writer->arena);
  free(writer);
}

static const sp_object_class writer_class = {"summary writer", destroy_writer};

static sp_status *make_writer(const sp_host_call *call, const char *name, sp_object **out) {
  (void)call;
  (void)name;
  event_writer *writer = malloc(sizeof *writer);
  if (!writer) return sp_out_of_memory();
  *writer = (event_writer){.mutex = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};
  sp_object_init(*out = &writer->object, &writer_class);
  return NULL;
}

static sp_status *summary_writer(sp_host_call *call) {
  return sp_named_resource(call, &writer_class, make_writer);
}

static void put_checksummed(sp_text *out, const void *data, size_t size) {
  uint32_t checksum = sp_crc32c_mask(sp_crc32c(0, data, size));
  sp_text_append(out, data, size);
  sp_text_append(out, (const char *)&checksum, sizeof checksum);
}

static sp_status *append_record(const event_writer *writer, const sp_text *record) {
  SP_TRY(sp_text_check(record));
  return sp_append_whole(writer->descriptor, writer->path, (sp_bytes){record->data, record->size});
}

// `content` becomes the event's field `number`, and is freed.
static sp_status *append_event(const event_writer *writer, int64_t step, uint32_t number,
                               sp_text *content) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
  sp_text event = {0}, record = {0};
  put_fixed(&event, EVENT_TIME, &seconds, sizeof seconds);
  put_int(&event, EVENT_STEP, step);
  put_message(&event, number, content);

  uint64_t size = event.size;
  put_checksummed(&record, &size, sizeof size);
  put_checksummed(&record, sp_text_string(&event), event.size);
  record.failed |= event.failed;
  sp_status *status = append_record(writer, &record);
  sp_text_free(&event);
  sp_text_free(&record);
  return status;
}

// These run under the writer's lock.
typedef sp_status *writer_action(const sp_host_call *call, event_writer *writer, sp_text *scratch);

static sp_status *open_file(const sp_host_call *call, event_writer *writer, sp_text *text) {
  if (writer->descriptor >= 0) return NULL;
  sp_bytes folder, suffix;
  SP_TRY(sp_string_argument(call, 1, &folder));
  SP_TRY(sp_string_argument(call, 4, &suffix));
  for (int attempt = 0; writer->descriptor < 0; attempt++) {
    sp_text_append(text, folder.data, folder.size);
    sp_text_format(text, "%sevents.out.tfevents.%010lld.softpod.%d.%d", folder.size ? "/" : "",
                   (long long)time(NULL), (int)getpid(), attempt);
    sp_text_append(text, suffix.data, suffix.size);
    SP_TRY(sp_text_check(text));
    sp_arena_free(&writer->arena);
    SP_TRY(sp_path_to_write(call->context->runtime, (sp_bytes){text->data, text->size},
                            &writer->arena, &writer->path));
    SP_TRY(sp_make_folders_for(writer->path));
    writer->descriptor =
        open(writer->path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->descriptor < 0 && errno != EEXIST)
      return sp_errno_error(errno, "cannot create %s", writer->path);
    text->size = 0;
  }
  sp_text_format(text, "brain.Event:2");
  sp_status *status = append_event(writer, 0, EVENT_VERSION, text);
  if (status) {
    unlink(writer->path);
    close(writer->descriptor);
    writer->descriptor = -1;
  }
  return status;
}

static sp_status *flush_file(const sp_host_call *call, event_writer *writer, sp_text *scratch) {
  (void)call;
  (void)scratch;
  return fdatasync(writer->descriptor) ? sp_errno_error(errno, "cannot write to %s", writer->path)
                                       : NULL;
}

static sp_status *close_file(const sp_host_call *call, event_writer *writer, sp_text *scratch) {
  sp_status *status = flush_file(call, writer, scratch);
  close(writer->descriptor);
  writer->descriptor = -1;
  return status;
}

static sp_status *append_summary(const sp_host_call *call, event_writer *writer, sp_text *summary) {
  int64_t step;
  SP_TRY(sp_int_argument(call, 1, &step));
  return append_event(writer, step, EVENT_SUMMARY, summary);
}

static sp_status *write_scalar(const sp_host_call *call, event_writer *writer, sp_text *summary) {
  SP_TRY(put_scalars(summary, call->inputs[2], call->inputs[3]));
  return append_summary(call, writer, summary);
}

static sp_status *write_serialised(const sp_host_call *call, event_writer *writer,
                                   sp_text *summary) {
  SP_TRY(join_summaries(summary, &call->inputs[2], 1));
  return append_summary(call, writer, summary);
}

static sp_status *write_tensor(const sp_host_call *call, event_writer *writer, sp_text *summary) {
  const sp_tensor *tensor = call->inputs[2];
  if (sp_dtype_in(tensor->type.dtype, SP_OBJECTS))
    return sp_error(SP_INVALID_ARGUMENT, "a summary cannot hold a %s",
                    sp_dtype_name(tensor->type.dtype));
  sp_bytes tag, metadata;
  SP_TRY(sp_string_argument(call, 3, &tag));
  SP_TRY(sp_string_argument(call, 4, &metadata));
  sp_text value = {0};
  sp_put_bytes_field(&value, VALUE_TAG, tag);
  put_tensor(&value, VALUE_TENSOR, tensor);
  if (metadata.size) sp_put_bytes_field(&value, VALUE_METADATA, metadata);
  put_message(summary, SUMMARY_VALUE, &value);
  return append_summary(call, writer, summary);
}

enum { OPEN, FLUSH, CLOSE, SCALAR, SERIALISED, TENSOR };

static sp_status *use_writer(sp_host_call *call) {
  static writer_action *const actions[] = {[OPEN] = open_file,
                                           [FLUSH] = flush_file,
                                           [CLOSE] = close_file,
                                           [SCALAR] = write_scalar,
                                           [SERIALISED] = write_serialised,
                                           [TENSOR] = write_tensor};
  sp_object *object;
  SP_TRY(sp_tensor_object(call->inputs[0], &writer_class, &object));
  event_writer *writer = (event_writer *)object;
  int action = call->node->op->variant;
  sp_text scratch = {0};
  pthread_mutex_lock(&writer->mutex);
  sp_status *status =
      action == OPEN || writer->descriptor >= 0
          ? actions[action](call, writer, &scratch)
          : sp_error(SP_NOT_FOUND,
                     "the summary writer is not open; run its CreateSummaryFileWriter node first");
  pthread_mutex_unlock(&writer->mutex);
  sp_text_free(&scratch);
  return status;
}

const sp_op sp_summary_ops[] = {
    {"ScalarSummary", .run = scalar_summary},
    {"MergeSummary", .run = merge_summary},
    {"SummaryWriter", .run = summary_writer},
    {"CreateSummaryFileWriter", .variant = OPEN, .run = use_writer},
    {"FlushSummaryWriter", .variant = FLUSH, .run = use_writer},
    {"CloseSummaryWriter", .variant = CLOSE, .run = use_writer},
    {"WriteScalarSummary", .variant = SCALAR, .run = use_writer},
    {"WriteRawProtoSummary", .variant = SERIALISED, .run = use_writer},
    {"WriteSummary", .variant = TENSOR, .run = use_writer},
    {0},
};
