// softpod check: what a TPU's compiler would refuse or treat differently.
#include "cli/commands/commands.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/common_flags.h"
#include "cli/common/interrupt.h"
#include "cli/common/report.h"
#include "cli/common/text.h"
#include "cli/steps/feeds.h"
#include "cli/steps/paths.h"
#include "softpod/tools.h"

enum { MOST_AXES = 12 };

typedef struct {
  run_options run; // For the flags that it shares with softpod run.
  name_list shapes;
  const char *tpu;

  run_paths paths;
  npz_arrays feeds;
  // Those of --shape come first, and own their names.
  char **names;
  sp_tensor_spec *specs;
  int64_t (*dims)[MOST_AXES];
  sp_model *model;
} command;

typedef struct {
  flag rows[24];
} flag_table;

static flag_table flags_of(command *c) {
  run_options *o = &c->run;
  return (flag_table){{
      FLAG_GROUP("What is checked"),
      {"signature", "NAME", "only this signature", .text = &o->signature},
      {"fetch", "TENSOR", "only what this needs; repeatable", .list = &o->fetches},
      {"target", "NODE", "the same for a node; repeatable", .list = &o->targets},
      TAGS_FLAG(&o->tags),
      MAP_PATH_FLAG(&o->path_mappings),
      {"tpu", "v2|v3|v4|v5e|v5p|v6e", "each core's memory must fit this generation",
       .text = &c->tpu},

      FLAG_GROUP("Inputs"),
      {"shape", "NAME=2,3", "the shape of an input; repeatable", .list = &c->shapes,
       .is_pair = true},
      {"feeds", "FILE.npz", "inputs, of which only the shapes count", .text = &o->feeds},
      {"feed", "NAME=VALUE", "one such input, as for 'softpod run'; repeatable",
       .list = &o->typed_feeds, .is_pair = true},
      {"batch-size", "N", "the sizes that are still unknown (default: 8)", .number = &o->batch_size,
       1, INT_MAX},

      FLAG_GROUP("Results"),
      {"json", "", "print the findings as JSON", .is_given = &o->json},

      LIMIT_FLAGS(&o->memory_limit, &o->timeout),
      {NULL},
  }};
}

static void print_help(void) {
  puts("Usage: softpod check MODEL [flags]\n\n"
       "Lists what a TPU's compiler would refuse or treat differently, and exits with 1\n"
       "if there are errors. A model with no TPU cluster is checked as if it were one.\n"
       "It needs no weights. The rules come from TensorFlow's source, not from a TPU.");
  flags_print(flags_of(&(command){0}).rows);
  puts("\nExamples:\n"
       "  softpod check saved_model --shape images=128,224,224,3 --tpu v4\n"
       "  softpod check model.ckpt.meta --json");
}

// NAME=2,3 or NAME=[2,3]. A question mark or -1 leaves a size open.
static bool parse_shape(const char *word, int64_t *dims, sp_tensor_spec *out) {
  const char *at = strchr(word, '=') + 1;
  at += *at == '[';
  *out = (sp_tensor_spec){.dims = dims};
  while (*at && strcmp(at, "]") != 0) {
    char *end = (char *)at + 1;
    errno = 0;
    int64_t size = *at == '?' ? -1 : strtoll(at, &end, 10);
    if (end == at || errno || size < -1 || out->rank == MOST_AXES || !strchr(",]", *end))
      return FAIL_USAGE("--shape takes up to %d sizes, as in x=8,128, not '%s'", MOST_AXES, word);
    dims[out->rank++] = size;
    at = end + (*end == ',');
  }
  return true;
}

static bool parse(command *c, char *const *words) {
  name_list operands = {0};
  bool ok = flags_parse(flags_of(c).rows, words, &operands);
  if (ok && !operands.count) ok = FAIL_USAGE("name the model, as in 'softpod check MODEL'");
  if (ok && operands.count > 1)
    ok = FAIL_USAGE("unexpected '%s' after the model '%s'", operands.items[1], operands.items[0]);
  if (ok) c->run.model = operands.items[0];
  free(operands.items);
  int64_t dims[MOST_AXES];
  for (size_t i = 0; ok && i < c->shapes.count; i++)
    ok = parse_shape(c->shapes.items[i], dims, &(sp_tensor_spec){0});
  return ok;
}

static bool list_inputs(command *c) {
  size_t typed = c->shapes.count, count = typed + c->feeds.count;
  if (!(c->names = allocate(count, sizeof *c->names)) ||
      !(c->specs = allocate(count, sizeof *c->specs)) ||
      !(c->dims = allocate(typed, sizeof *c->dims)))
    return false;
  for (size_t i = 0; i < typed; i++) {
    const char *word = c->shapes.items[i];
    c->names[i] = strndup(word, strcspn(word, "="));
    if (!c->names[i]) return FAIL_NO_MEMORY();
    parse_shape(word, c->dims[i], &c->specs[i]);
  }
  for (size_t i = 0; i < c->feeds.count; i++) {
    const sp_tensor *tensor = c->feeds.tensors[i];
    c->names[typed + i] = c->feeds.keys[i];
    c->specs[typed + i] = (sp_tensor_spec){.rank = sp_tensor_rank(tensor), sp_tensor_dims(tensor)};
  }
  return true;
}

static bool check(command *c) {
  const run_options *o = &c->run;
  sp_set_memory_limit(o->memory_limit);
  if (!interrupt_start(NULL, o->timeout, false) || !paths_prepare(o, &c->paths) ||
      !feeds_read(o, &c->feeds) || !list_inputs(c))
    return false;
  sp_model_options loading = {sizeof loading, .tags = o->tags, .path_mappings = c->paths.mappings,
                              .path_mapping_count = c->paths.mapping_count};
  if (!succeeded(sp_model_load(o->model, &loading, &c->model))) return false;
  sp_check_options options = {sizeof options,
                              .signature = o->signature,
                              .fetches = o->fetches.items,
                              .fetch_count = o->fetches.count,
                              .targets = o->targets.items,
                              .target_count = o->targets.count,
                              .inputs = (const char *const *)c->names,
                              .input_specs = c->specs,
                              .input_count = c->shapes.count + c->feeds.count,
                              .batch_size = o->batch_size,
                              .tpu = c->tpu};
  sp_check_report *found;
  if (!succeeded(sp_model_check(c->model, &options, &found))) return false;
  if (o->json) fputs(found->json, stdout);
  else put_escaped_lines(found->text, stdout);
  bool is_clean = !found->error_count;
  sp_check_report_free(found);
  return is_clean;
}

int check_main(char *const *words) {
  if (flags_ask_for_help(words)) {
    print_help();
    return EXIT_SUCCESS;
  }
  command c = {0};
  int exit_status;
  if (parse(&c, words)) exit_status = check(&c) ? EXIT_SUCCESS : EXIT_FAILURE;
  else exit_status = refuse_usage("check");
  sp_model_free(c.model);
  for (size_t i = 0; c.names && i < c.shapes.count; i++) free(c.names[i]);
  free(c.names);
  free(c.specs);
  free(c.dims);
  free(c.shapes.items);
  npz_arrays_free(&c.feeds);
  paths_free(&c.paths);
  run_options_free(&c.run);
  interrupt_stop();
  return exit_status;
}
