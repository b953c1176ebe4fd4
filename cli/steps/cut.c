#include "cli/steps/cut.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"

bool cut_flags_check(const cut_flags *flags) {
  const char *given = flags->inputs.count      ? "inputs"
                      : flags->remove_dropout  ? "remove-dropout"
                      : flags->moving_averages ? "moving-averages"
                                               : NULL;
  return !given || flags->outputs.count ||
         FAIL_USAGE("--%s needs --outputs; 'softpod inspect' suggests some", given);
}

void cut_flags_free(cut_flags *flags) {
  free(flags->inputs.items);
  free(flags->outputs.items);
}

static bool split(const name_list *lists, struct split_list *out) {
  if (!lists->count) return true;
  out->text = names_join(lists, ',');
  for (char *rest = out->text; rest;)
    if (!names_add(&out->items, strsep(&rest, ","))) return false;
  return out->text;
}

static void print_note(void *context, int is_warning, const char *message) {
  (void)context;
  report(SP_OK, "%s%s", is_warning ? "warning: " : "", message);
}

bool cut_request_prepare(const cut_flags *flags, cut_request *out) {
  if (!split(&flags->inputs, &out->inputs) || !split(&flags->outputs, &out->outputs)) return false;
  out->options = (sp_cut_options){sizeof out->options,
                                  .inputs = out->inputs.items.items,
                                  .input_count = out->inputs.items.count,
                                  .outputs = out->outputs.items.items,
                                  .output_count = out->outputs.items.count,
                                  .remove_dropout = flags->remove_dropout,
                                  .moving_averages = flags->moving_averages,
                                  .on_note = print_note};
  return true;
}

void cut_request_free(cut_request *request) {
  free(request->inputs.text);
  free(request->inputs.items.items);
  free(request->outputs.text);
  free(request->outputs.items.items);
}

bool cut_model(const cut_flags *flags, bool prints_notes, sp_model **model) {
  if (!flags->outputs.count) return true;
  cut_request request = {0};
  sp_model *cut = NULL;
  if (cut_request_prepare(flags, &request)) {
    if (!prints_notes) request.options.on_note = NULL;
    succeeded(sp_model_cut(*model, &request.options, &cut));
  }
  cut_request_free(&request);
  sp_model_free(*model);
  *model = cut;
  return cut;
}
