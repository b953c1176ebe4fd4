// softpod convert.
#include "cli/commands/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/common_flags.h"
#include "cli/common/interrupt.h"
#include "cli/common/report.h"
#include "cli/steps/cut.h"
#include "cli/steps/paths.h"

typedef struct {
  const char *model, *out, *format, *tags, *signature, *restore;
  name_list operands, inits, path_mappings, readable_folders;
  cut_flags cut;
  bool float32, force;
  size_t memory_limit;
  double timeout;
} convert_flags;

typedef struct {
  flag rows[32];
} flag_table;

static flag_table flags_of(convert_flags *f) {
  return (flag_table){{
      FLAG_GROUP("The result"),
      {"out", "PATH", "where it goes", .text = &f->out},
      {"format", "saved_model|meta|graph|frozen", "what it is (default: by PATH)",
       .text = &f->format},
      {"float32", "", "turn bfloat16 into float32", .is_given = &f->float32},
      {"force", "", "replace what is at PATH", .is_given = &f->force},

      FLAG_GROUP("What is converted"),
      {"signature", "NAME", "only what this signature needs", .text = &f->signature},
      TAGS_FLAG(&f->tags),
      {"restore", "PREFIX", "take variables from a checkpoint, or a folder's latest",
       .text = &f->restore},
      {"init", "NODE", "run it to set variables, in order; repeatable", .list = &f->inits},
      MAP_PATH_FLAG(&f->path_mappings),
      ALLOW_READ_FLAG(&f->readable_folders),

      CUT_FLAGS(&f->cut),
      LIMIT_FLAGS(&f->memory_limit, &f->timeout),
      {NULL},
  }};
}

static void print_help(void) {
  puts("Usage: softpod convert MODEL --out PATH [flags]\n\n"
       "Writes a model that stock TensorFlow runs without a TPU. MODEL is as for\n"
       "'softpod run', and is never changed.");
  flags_print(flags_of(&(convert_flags){0}).rows);
  puts("\nNAME.meta is a MetaGraphDef. NAME.pb is a GraphDef, frozen if NAME has 'frozen'\n"
       "in it. Any other PATH is a SavedModel folder with the tag 'serve'.\n\n"
       "Examples:\n"
       "  softpod convert tpu_model --out cpu_model --float32\n"
       "  softpod convert tpu_model --out frozen.pb --signature serving_default\n"
       "  softpod convert model.ckpt.meta --restore model.ckpt --outputs logits --out m");
}

static bool settle_format(const char *name, sp_convert_format *out) {
  static const char *const names[] = {[SP_CONVERT_SAVED_MODEL] = "saved_model",
                                      [SP_CONVERT_META] = "meta",
                                      [SP_CONVERT_GRAPH] = "graph",
                                      [SP_CONVERT_FROZEN] = "frozen"};
  if (!name) return true;
  for (*out = SP_CONVERT_SAVED_MODEL; *out <= SP_CONVERT_FROZEN; ++*out)
    if (!strcmp(name, names[*out])) return true;
  return FAIL_USAGE("--format takes saved_model, meta, graph or frozen, not '%s'", name);
}

static bool parse(char *const *words, convert_flags *f, sp_convert_format *format) {
  if (!flags_parse(flags_of(f).rows, words, &f->operands)) return false;
  if (!f->operands.count)
    return FAIL_USAGE("name the model, as in 'softpod convert MODEL --out PATH'");
  f->model = f->operands.items[0];
  if (f->operands.count > 1)
    return FAIL_USAGE("unexpected '%s' after the model '%s'; the result's path follows --out",
                      f->operands.items[1], f->model);
  if (!f->out) return FAIL_USAGE("say where the result goes, with --out PATH");
  if (f->signature && f->cut.outputs.count)
    return FAIL_USAGE("give either --signature or --outputs, not both");
  return settle_format(f->format, format) && cut_flags_check(&f->cut);
}

static bool convert(const convert_flags *f, sp_convert_format format, sp_cancel *cancel) {
  run_paths paths;
  cut_request cut = {0};
  sp_model *model = NULL;
  bool ok = paths_prepare(&(run_options){.path_mappings = f->path_mappings}, &paths) &&
            cut_request_prepare(&f->cut, &cut);
  sp_model_options load = {sizeof load, f->tags, paths.mappings, paths.mapping_count};
  sp_convert_options options = {sizeof options,
                                .format = format,
                                .signature = f->signature,
                                .cut = f->cut.outputs.count ? &cut.options : NULL,
                                .restore = f->restore,
                                .inits = f->inits.items,
                                .init_count = f->inits.count,
                                .float32 = f->float32,
                                .force = f->force,
                                .path_mappings = paths.mappings,
                                .path_mapping_count = paths.mapping_count,
                                .readable_folders = f->readable_folders.items,
                                .readable_folder_count = f->readable_folders.count,
                                .on_note = cut.options.on_note,
                                .cancel = cancel};
  ok = ok && succeeded(sp_model_load(f->model, &load, &model)) &&
       succeeded(sp_model_convert(model, &options, f->out));
  sp_model_free(model);
  cut_request_free(&cut);
  paths_free(&paths);
  return ok;
}

static int convert_within_limits(const convert_flags *f, sp_convert_format format) {
  sp_cancel *cancel;
  sp_set_memory_limit(f->memory_limit);
  if (!succeeded(sp_cancel_create(&cancel))) return EXIT_FAILURE;
  bool ok = interrupt_start(cancel, f->timeout, false) && convert(f, format, cancel);
  interrupt_stop();
  sp_cancel_free(cancel);
  return ok ? EXIT_SUCCESS : interrupt_exit_status();
}

int convert_main(char *const *words) {
  if (flags_ask_for_help(words)) {
    print_help();
    return EXIT_SUCCESS;
  }
  convert_flags f = {0};
  sp_convert_format format = SP_CONVERT_BY_PATH;
  int exit_status;
  if (parse(words, &f, &format)) exit_status = convert_within_limits(&f, format);
  else exit_status = refuse_usage("convert");
  free(f.operands.items);
  free(f.inits.items);
  free(f.path_mappings.items);
  free(f.readable_folders.items);
  cut_flags_free(&f.cut);
  return exit_status;
}
