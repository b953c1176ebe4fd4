// Gives a graph to one of the tools: inspect, check, convert or cut.
#include <softpod/tools.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/graphs/plan.h"

// The low bits of the choices. The others are flags, whose meaning depends on the tool.
enum { CONVERT, CHECK, INSPECT, CUT, TOOLS };
enum { FIRST_FLAG = 4, SECOND_FLAG = 8 };

static void ignore_note(void *context, int is_warning, const char *message) {
  (void)context, (void)is_warning;
  REQUIRE(*message);
}

static void inspect(const char *path) {
  sp_inspection *inspection;
  if (accepted(sp_inspect(path, NULL, &inspection))) sp_inspection_free(inspection);
}

static void check(const sp_model *model, const plan *p, unsigned choices) {
  sp_check_options options = {.struct_size = sizeof options,
                              .targets = p->ends,
                              .target_count = choices & FIRST_FLAG ? 0 : p->end_count,
                              .tpu = choices & SECOND_FLAG ? "v4" : NULL};
  sp_check_report *report;
  if (accepted(sp_model_check(model, &options, &report))) sp_check_report_free(report);
}

static void convert(const sp_model *model, unsigned choices, sp_arena *arena) {
  sp_convert_options options = {.struct_size = sizeof options,
                                .format = choices & FIRST_FLAG ? SP_CONVERT_META : SP_CONVERT_GRAPH,
                                .float32 = (choices & SECOND_FLAG) != 0,
                                .force = true,
                                .on_note = ignore_note,
                                .cancel = start_deadline()};
  const char *path = sp_arena_format(arena, "%s/converted", fuzz_folder());
  REQUIRE(path);
  if (accepted(sp_model_convert(model, &options, path))) unlink(path);
  sp_cancel_free(options.cancel);
}

// It asks for a node somewhere in the graph, as an end is seldom inside a cluster.
static void cut(const sp_model *model, unsigned choices) {
  size_t count = model->graph->n_node;
  if (!count) return;
  const char *output = model->graph->node[count - 1 - (choices >> 4) % count]->name;
  sp_cut_options options = {.struct_size = sizeof options,
                            .outputs = &output,
                            .output_count = 1,
                            .remove_dropout = (choices & FIRST_FLAG) != 0,
                            .moving_averages = (choices & SECOND_FLAG) != 0,
                            .on_note = ignore_note};
  sp_model *part;
  if (accepted(sp_model_cut(model, &options, &part))) sp_model_free(part);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  const char *path;
  sp_model *model = load_input(data, size, &arena, &path);
  unsigned choices = model ? choices_of(model) : INSPECT;
  plan p = model ? plan_for(model) : (plan){0};
  switch (choices % TOOLS) {
  case CONVERT: convert(model, choices, &arena); break;
  case CHECK: check(model, &p, choices); break;
  case CUT: cut(model, choices); break;
  default: inspect(path);
  }
  sp_model_free(model);
  sp_arena_free(&arena);
  return 0;
}
