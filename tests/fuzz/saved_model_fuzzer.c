// Restores, runs and converts a SavedModel or a meta graph, with real variables and assets.
// The first byte picks a model, and the rest, if there is any, replaces its main file.
#include <softpod/tools.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "fuzz/fuzz.h"
#include "fuzz/graphs/mutation.h"
#include "fuzz/graphs/plan.h"
#include "import/format.h"
#include "io/file.h"
#include "support/files.h"

#define CASE(name) TESTS_FOLDER "/conformance/cases/" name

typedef struct {
  const char *folder, *file;
  const char *checkpoint; // NULL for a SavedModel.
} original;

static const original originals[] = {
    {FIXTURE("models/tf1"), "saved_model.pbtxt"},
    {FIXTURE("models/tf2"), "saved_model.pb"},
    {FIXTURE("saving/counter"), "saved_model.pb"},
    {FIXTURE("serving/several/1"), "saved_model.pb"},
    {FIXTURE("serving/batched/1"), "saved_model.pb"},
    {FIXTURE("serving_alone/defaults/1"), "saved_model.pb"},
    {CASE("files/checkpoint_partitioned"), "model.meta", "model.ckpt-100"},
    {CASE("models/tf1_metagraph"), "model.meta", "model.ckpt"},
};

static const char *const readable = TESTS_FOLDER;

static const char *path_in(const char *folder, const char *name, sp_arena *arena) {
  const char *path = sp_arena_format(arena, "%s/%s", folder, name);
  REQUIRE(path);
  return path;
}

static const original *take_original(sp_bytes *input, sp_arena *arena) {
  const original *from = &originals[take_byte(input) % SP_LENGTH(originals)];
  if (!input->size)
    REQUIRE_OK(sp_read_file(path_in(from->folder, from->file, arena), INT32_MAX, arena, input));
  return from;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  sp_set_memory_limit(0);
  sp_arena arena = {0};
  sp_bytes bytes = {(const char *)data, size};
  take_original(&bytes, &arena);
  ProtobufCMessage *message;
  sp_format format;
  Sp__MetaGraphDef *meta = NULL;
  if (accepted(sp_detect_format("input", bytes, &format)) && format.descriptor &&
      accepted(sp_decode_format("input", format, bytes, &arena, &message)))
    meta = meta_graph_in(message);
  bytes.size = 0;
  if (meta && meta->graph_def) {
    mutate_meta_graph(meta, &arena, seed);
    REQUIRE_OK(sp_proto_encode(message, &arena, &bytes));
  }
  size = bytes.size < room ? bytes.size : 0;
  if (size) memcpy(data + 1, bytes.data, size);
  sp_arena_free(&arena);
  return size + 1;
}

static const char *write_model(const original *from, sp_bytes content, sp_arena *arena) {
  if (from->checkpoint) return write_fuzz_file("model.meta", content, arena);
  static const char *const parts[] = {"variables", "assets"};
  for (int i = 0; i < SP_LENGTH(parts); i++) {
    const char *link = path_in(fuzz_folder(), parts[i], arena);
    const char *target = path_in(from->folder, parts[i], arena);
    unlink(link);
    REQUIRE(!sp_is_folder(target) || !symlink(target, link));
  }
  return write_fuzz_file("saved_model.pb", content, arena);
}

static void run_signature(sp_session *session, const sp_signature *s, sp_cancel *deadline) {
  if (s->input_count > MOST_NAMES || s->output_count > MOST_NAMES) return;
  sp_step_spec spec = {sizeof spec, s->input_tensors, s->input_count, s->output_tensors,
                       s->output_count};
  sp_step *step;
  if (!accepted(sp_step_create(session, &spec, &step))) return;
  sp_tensor *feeds[MOST_NAMES] = {0}, *results[MOST_NAMES] = {0};
  bool runs = true;
  for (size_t i = 0; i < s->input_count && runs; i++)
    runs = (feeds[i] = make_up(s->input_specs[i])) != NULL;
  if (runs) accepted(sp_step_run(step, feeds, results, deadline));
  sp_tensor_release_all(feeds, MOST_NAMES);
  sp_tensor_release_all(results, MOST_NAMES);
  sp_step_free(step);
}

static void run(const sp_model *model, const char *checkpoint, sp_cancel *deadline) {
  sp_session_options options = {.struct_size = sizeof options,
                                .threads = 1,
                                .cancel = deadline,
                                .readable_folders = &readable,
                                .readable_folder_count = 1};
  sp_session *session;
  if (!accepted(sp_session_create(model, &options, &session))) return;
  if (checkpoint) accepted(sp_session_restore(session, checkpoint, deadline));
  for (size_t i = 0; i < sp_model_signature_count(model); i++)
    run_signature(session, sp_model_signature(model, i), deadline);
  sp_session_free(session);
}

static void convert(const sp_model *model, const char *checkpoint, int way, sp_cancel *deadline,
                    sp_arena *arena) {
  static const char *const names[] = {"out", "out.meta", "out.pb", "frozen.pb"};
  const sp_signature *first = sp_model_signature(model, 0);
  sp_convert_options options = {.struct_size = sizeof options,
                                .signature = first && way & 4 ? first->name : NULL,
                                .restore = checkpoint,
                                .float32 = way & 8,
                                .force = true,
                                .readable_folders = &readable,
                                .readable_folder_count = 1,
                                .cancel = deadline};
  accepted(sp_model_convert(model, &options, path_in(fuzz_folder(), names[way % 4], arena)));
}

static void describe(const sp_model *model, const char *path) {
  sp_inspection *inspection;
  sp_check_report *report;
  if (accepted(sp_inspect(path, NULL, &inspection))) sp_inspection_free(inspection);
  if (accepted(sp_model_check(model, &(sp_check_options){sizeof(sp_check_options)}, &report)))
    sp_check_report_free(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_set_memory_limit(32 << 20);
  sp_arena arena = {0};
  sp_bytes input = {(const char *)data, size};
  const original *from = take_original(&input, &arena);
  const char *path = write_model(from, input, &arena);
  const char *checkpoint =
      from->checkpoint ? path_in(from->folder, from->checkpoint, &arena) : NULL;
  sp_model *model;
  if (accepted(sp_model_load(path, NULL, &model))) {
    sp_cancel *deadline = start_deadline();
    // Nearly every change alters the size, and with it the work.
    if (size % 3 == 1) run(model, checkpoint, deadline);
    else if (size % 3 == 2) convert(model, checkpoint, (int)(size / 3 % 16), deadline, &arena);
    else describe(model, path);
    sp_cancel_free(deadline);
    sp_model_free(model);
  }
  sp_arena_free(&arena);
  return 0;
}
