// softpod inspect.
#include "cli/commands/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/common/common_flags.h"
#include "cli/common/interrupt.h"
#include "cli/common/output_file.h"
#include "cli/common/report.h"
#include "cli/common/text.h"
#include "cli/steps/paths.h"
#include "softpod/tools.h"

typedef struct {
  run_options common; // The model, its tags, the mapped paths and the limits.
  const char *html;
  bool json;
} inspect_options;

static bool is_same_file(const char *a, const char *b) {
  struct stat x, y;
  return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

// A folder's model may be in a numbered folder within it, so the name decides.
static bool is_part_of_model(const char *page, const char *model) {
  struct stat status;
  return is_same_file(page, model) ||
         (!stat(page, &status) &&
          (ends_with(page, "saved_model.pb") || ends_with(page, "saved_model.pbtxt")));
}

static bool check_usage(inspect_options *o, const name_list *operands) {
  if (!operands->count) return FAIL_USAGE("name a model, as in 'softpod inspect MODEL'");
  if (operands->count > 1)
    return FAIL_USAGE("unexpected '%s'; inspect takes one model", operands->items[1]);
  o->common.model = operands->items[0];
  if (o->html && is_part_of_model(o->html, o->common.model))
    return FAIL_USAGE("--html would overwrite a model, %s", o->html);
  return true;
}

static bool write_page(const char *path, const sp_inspection *inspection) {
  output_file file;
  if (!output_file_open(path, &file)) return false;
  fputs(inspection->html, file.stream);
  return output_file_commit(&file);
}

static bool inspect(const inspect_options *o) {
  run_paths paths = {0};
  sp_inspection *inspection = NULL;
  sp_set_memory_limit(o->common.memory_limit);
  bool ok = interrupt_start(NULL, o->common.timeout, false) && paths_prepare(&o->common, &paths);
  sp_model_options options = {sizeof options, o->common.tags, paths.mappings, paths.mapping_count};
  ok = ok && succeeded(sp_inspect(o->common.model, &options, &inspection)) &&
       (!o->html || write_page(o->html, inspection));
  if (ok) fputs(o->json ? inspection->json : inspection->text, stdout);
  sp_inspection_free(inspection);
  paths_free(&paths);
  interrupt_stop();
  return ok;
}

int inspect_main(char *const *words) {
  inspect_options o = {0};
  const flag flags[] = {
      FLAG_GROUP("What is described"),
      {"tags", "A,B", "which meta graph (default: all of them)", .text = &o.common.tags},
      MAP_PATH_FLAG(&o.common.path_mappings),
      FLAG_GROUP("Results"),
      {"json", "", "print everything as JSON, for scripts", .is_given = &o.json},
      {"html", "FILE.html", "also write a page that draws the pod", .text = &o.html},
      LIMIT_FLAGS(&o.common.memory_limit, &o.common.timeout),
      {NULL},
  };
  if (flags_ask_for_help(words)) {
    puts("Usage: softpod inspect MODEL [flags]\n\n"
         "Describes a model, and suggests how to run it. It needs no weights.");
    flags_print(flags);
    puts("\nExamples:\n"
         "  softpod inspect saved_model\n"
         "  softpod inspect model.ckpt.meta --html pod.html");
    return EXIT_SUCCESS;
  }
  name_list operands = {0};
  int exit_status;
  if (flags_parse(flags, words, &operands) && check_usage(&o, &operands))
    exit_status = inspect(&o) ? EXIT_SUCCESS : EXIT_FAILURE;
  else exit_status = refuse_usage("inspect");
  free(operands.items);
  run_options_free(&o.common);
  return exit_status;
}
