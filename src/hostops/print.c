// Tensors as text, in the two layouts of TensorFlow's Print and tf.print.
#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "base/numbers.h"
#include "base/quote.h"
#include "base/words.h"
#include "hostops/strings.h"
#include "hostops/tables.h"
#include "io/file.h"
#include "io/output.h"
#include "runtime/paths.h"

// ---- Elements ----

static void append_escaped(sp_text *text, sp_bytes string) {
  static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
  for (size_t i = 0; i < string.size; i++) {
    unsigned char byte = (unsigned char)string.data[i];
    const char *found = byte ? strchr(special, byte) : NULL;
    if (found) sp_text_format(text, "\\%c", letters[found - special]);
    else if (byte < ' ' || byte == 0x7f) sp_text_format(text, "\\%03o", byte);
    else sp_text_append(text, string.data + i, 1);
  }
}

// With few digits if they give the value back.
static void append_real(sp_text *text, double value, bool is_double) {
  char brief[32];
  snprintf(brief, sizeof brief, "%.*g", is_double ? DBL_DIG : FLT_DIG, value);
  if (value != value) sp_text_format(text, "nan");
  else if ((is_double ? strtod(brief, NULL) : strtof(brief, NULL)) == value)
    sp_text_format(text, "%s", brief);
  else sp_text_format(text, "%.*g", is_double ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG, value);
}

static void append_element(sp_text *text, const sp_tensor *tensor, int64_t index,
                           const char *quote) {
  sp_dtype dtype = tensor->type.dtype;
  if (dtype == SP_STRING) {
    sp_text_format(text, "%s", quote);
    append_escaped(text, sp_string_at(tensor, index));
    sp_text_format(text, "%s", quote);
  } else if (dtype == SP_C64) {
    const float *parts = (const float *)tensor->data + 2 * index;
    sp_text_format(text, "(%g,%g)", parts[0], parts[1]);
  } else if (sp_dtype_in(dtype, SP_FLOATS)) {
    append_real(text, sp_tensor_real(tensor, index), dtype == SP_F64);
  } else if (sp_dtype_in(dtype, SP_OBJECTS)) {
    sp_text_format(text, "<%s>", sp_dtype_name(dtype));
  } else {
    sp_text_format(text, dtype == SP_U64 ? "%" PRIu64 : "%" PRId64, sp_tensor_int(tensor, index));
  }
}

// The attribute `summarize`; a negative one asks for everything.
static int64_t shown_of(const sp_host_call *call, const sp_tensor *tensor) {
  int64_t count = sp_type_elements(&tensor->type), limit = sp_attr_int(call->node, "summarize");
  return limit < 0 ? count : sp_min_i64(limit, count);
}

// ---- StringFormat, which shows both ends of each axis ----

static void append_gap(sp_text *text, int axis, int rank) {
  for (int i = axis + 1; i < rank; i++) sp_text_append(text, "\n", 1);
  sp_text_format(text, "%*s", axis + 1 < rank ? axis + 1 : 1, "");
}

static void append_ends(sp_text *text, const sp_tensor *tensor, int64_t shown, int axis,
                        int64_t first) {
  const sp_type *type = &tensor->type;
  if (axis == type->rank) {
    append_element(text, tensor, first, "\"");
    return;
  }
  int64_t size = type->dims[axis], stride = sp_type_span(type, axis + 1, type->rank);
  sp_text_append(text, "[", 1);
  for (int64_t i = 0; i < size; i++) {
    bool skips = i == shown && size > 2 * shown;
    if (i || skips) append_gap(text, axis, type->rank);
    if (skips) {
      sp_text_format(text, "...");
      i = size - shown - 1;
    } else {
      append_ends(text, tensor, shown, axis + 1, first + i * stride);
    }
  }
  sp_text_append(text, "]", 1);
}

static sp_status *fill_template(sp_host_call *call, const void *options, int64_t index,
                                sp_text *text) {
  (void)options;
  sp_bytes rest = sp_attr_bytes(call->node, "template");
  sp_bytes mark = sp_attr_bytes(call->node, "placeholder");
  int count = call->node->inputs.count, marks = 0;
  for (const char *at; mark.size && (at = memmem(rest.data, rest.size, mark.data, mark.size));
       marks++) {
    size_t before = (size_t)(at - rest.data);
    sp_text_append(text, rest.data, before);
    if (marks < count)
      append_ends(text, call->inputs[marks], shown_of(call, call->inputs[marks]), 0, 0);
    rest = (sp_bytes){at + mark.size, rest.size - before - mark.size};
  }
  if (marks != count)
    return sp_error(SP_INVALID_ARGUMENT, "the template has %d placeholders for %d inputs", marks,
                    count);
  sp_text_append(text, rest.data, rest.size);
  return sp_store_text(call, index, text);
}

static sp_status *string_format(sp_host_call *call) {
  return sp_make_each(call, SP_SCALAR(SP_STRING), fill_template, NULL);
}

// ---- PrintV2 ----

// Nobody listening is no reason to stop a model.
static sp_status *show_line(FILE *stream, sp_bytes line, sp_bytes end) {
  sp_text text = {0};
  sp_text_append_harmless(&text, line);
  sp_text_append_harmless(&text, end);
  sp_status *status = sp_text_check(&text);
  if (!status && text.size && fwrite(text.data, text.size, 1, stream)) fflush(stream);
  sp_text_free(&text);
  return status;
}

static sp_status *append_to_file(const sp_host_call *call, const char *name, sp_bytes line,
                                 sp_arena *arena) {
  const char *path;
  SP_TRY(sp_path_to_write(call->context->runtime, sp_bytes_of(name), arena, &path));
  SP_TRY(sp_make_folders_for(path));
  if (!access(path, F_OK) && !sp_is_file(path))
    return sp_error(SP_FAILED_PRECONDITION, "cannot write %s: it is a folder, pipe or device",
                    path);
  sp_bytes end = sp_attr_bytes(call->node, "end");
  char *whole = SP_NEW(arena, char, line.size + end.size);
  if (!whole) return sp_out_of_memory();
  if (line.size) memcpy(whole, line.data, line.size);
  if (end.size) memcpy(whole + line.size, end.data, end.size);
  int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return sp_errno_error(errno, "cannot open %s", path);
  sp_status *status = sp_append_whole(file, path, (sp_bytes){whole, line.size + end.size});
  return close(file) && !status ? sp_errno_error(errno, "cannot write to %s", path) : status;
}

static sp_status *print_v2(sp_host_call *call) {
  static const char file_scheme[] = "file://";
  sp_bytes line;
  SP_TRY(sp_string_argument(call, 0, &line));
  const char *name = sp_attr_string(call->node, "output_stream");
  if (sp_starts_with(name, file_scheme)) {
    sp_arena arena = {0};
    sp_status *status = append_to_file(call, name + strlen(file_scheme), line, &arena);
    sp_arena_free(&arena);
    return status;
  }
  bool is_stdout = !strcmp(name, "stdout");
  if (!is_stdout && strcmp(name, "stderr") != 0 && strncmp(name, "log(", 4) != 0)
    return sp_error(SP_INVALID_ARGUMENT,
                    "output_stream must be stdout, stderr, log(LEVEL) or file://PATH, not '%s'",
                    name);
  return show_line(is_stdout ? stdout : stderr, line, sp_attr_bytes(call->node, "end"));
}

// ---- Print, which shows the first elements ----

// How often each node with a `first_n` has run in this session.
typedef struct {
  sp_object object;
  pthread_mutex_t mutex;
  sp_arena arena;
  sp_map runs;
} tally;

static void destroy_tally(sp_object *object) {
  tally *counts = (tally *)object;
  pthread_mutex_destroy(&counts->mutex);
  sp_arena_free(&counts->arena);
  free(counts);
}

static const sp_object_class tally_class = {"count of prints", destroy_tally};

static sp_status *make_tally(sp_runtime *runtime, sp_object **out) {
  (void)runtime;
  tally *counts = malloc(sizeof *counts);
  if (!counts) return sp_out_of_memory();
  *counts = (tally){.mutex = PTHREAD_MUTEX_INITIALIZER};
  sp_object_init(*out = &counts->object, &tally_class);
  return NULL;
}

static int64_t *find_runs(tally *counts, const sp_text *key) {
  int64_t *runs = sp_map_get_name(&counts->runs, key->data);
  if (runs) return runs;
  const char *name = sp_arena_string(&counts->arena, key->data, key->size);
  runs = SP_NEW(&counts->arena, int64_t, 1);
  return name && runs && sp_map_put_name(&counts->runs, &counts->arena, name, runs) ? runs : NULL;
}

static sp_status *count_run(const sp_host_call *call, int64_t *earlier) {
  sp_object *object;
  SP_TRY(sp_runtime_service(call->context->runtime, &tally_class, make_tally, &object));
  tally *counts = (tally *)object;
  sp_text key = {0};
  sp_text_format(&key, "%s:%s", call->graph->name, call->node->name);
  pthread_mutex_lock(&counts->mutex);
  int64_t *runs = key.failed ? NULL : find_runs(counts, &key);
  if (runs) *earlier = (*runs)++;
  pthread_mutex_unlock(&counts->mutex);
  sp_text_free(&key);
  return runs ? NULL : sp_out_of_memory();
}

static void append_start(sp_text *text, const sp_tensor *tensor, int64_t shown) {
  const sp_type *type = &tensor->type;
  int64_t row = type->rank ? type->dims[type->rank - 1] : 1;
  for (int64_t i = 0; i < shown; i++) {
    if (i % row) sp_text_append(text, " ", 1);
    for (int axis = 1; axis < type->rank; axis++)
      if (i % sp_type_span(type, axis, type->rank) == 0) sp_text_append(text, "[", 1);
    append_element(text, tensor, i, "");
    if (i + 1 == shown && shown % row && type->rank > 1) sp_text_format(text, "...");
    for (int axis = 1; axis < type->rank; axis++)
      if (i + 1 == shown || (i + 1) % sp_type_span(type, axis, type->rank) == 0)
        sp_text_append(text, "]", 1);
  }
  if (shown < sp_type_elements(type)) sp_text_format(text, "...");
}

static sp_status *print_data(sp_host_call *call, sp_text *text) {
  sp_text_format(text, "%s", sp_attr_string(call->node, "message"));
  for (int i = 1; i < call->node->inputs.count; i++) {
    sp_text_append(text, "[", 1);
    append_start(text, call->inputs[i], shown_of(call, call->inputs[i]));
    sp_text_append(text, "]", 1);
  }
  SP_TRY(sp_text_check(text));
  return show_line(stderr, (sp_bytes){text->data, text->size}, sp_bytes_of("\n"));
}

static sp_status *print(sp_host_call *call) {
  call->outputs[0] = sp_tensor_retain(call->inputs[0]);
  int64_t first_n = sp_attr_int(call->node, "first_n"), earlier = 0;
  if (first_n < 0) return sp_in_c_locale(call, print_data);
  SP_TRY(count_run(call, &earlier));
  return earlier < first_n ? sp_in_c_locale(call, print_data) : NULL;
}

const sp_op sp_print_ops[] = {
    {"StringFormat", .run = string_format},
    {"Print", .run = print},
    {"PrintV2", .run = print_v2},
    {0},
};
