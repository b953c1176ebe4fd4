#include "cut.h"

#include <stdlib.h>
#include <string.h>

#include "report.h"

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

typedef struct {
  char *text;
  name_list items;
} split_list;

static bool split(const name_list *lists, split_list *out) {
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

bool cut_model(const cut_flags *flags, bool prints_notes, sp_model **model) {
  if (!flags->outputs.count) return true;
  split_list inputs = {0}, outputs = {0};
  sp_model *cut = NULL;
  if (split(&flags->inputs, &inputs) && split(&flags->outputs, &outputs)) {
    sp_cut_options options = {sizeof options,
                              .inputs = inputs.items.items,
                              .input_count = inputs.items.count,
                              .outputs = outputs.items.items,
                              .output_count = outputs.items.count,
                              .remove_dropout = flags->remove_dropout,
                              .moving_averages = flags->moving_averages,
                              .on_note = prints_notes ? print_note : NULL};
    succeeded(sp_model_cut(*model, &options, &cut));
  }
  free(inputs.text);
  free(inputs.items.items);
  free(outputs.text);
  free(outputs.items.items);
  sp_model_free(*model);
  *model = cut;
  return cut;
}
