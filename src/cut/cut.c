// The stages of a cut, in order, and the reading of --inputs and --outputs.
#include <string.h>

#include "base/text.h"
#include "cut/survey.h"
#include "edit/calls.h"

enum { MOST_LISTED = 4 };

// ---- Names ----

static bool ends_with_scope(const char *name, const char *end) {
  size_t size = strlen(name), end_size = strlen(end);
  return size > end_size && name[size - end_size - 1] == '/' &&
         !strcmp(name + size - end_size, end);
}

// Inlining puts its callers' names before a node's, and those may be left out.
static sp_status *find_by_ending(const sp_cutter *c, const char *tensor, sp_outlet *out) {
  size_t size = strcspn(tensor, ":");
  const char *node = sp_editor_format(c->editor, "%.*s", (int)size, tensor), *listed = "";
  int count = 0;
  for (int i = 0; i < c->graph->vertices.count; i++) {
    const char *name = c->graph->vertices.items[i]->name;
    if (!ends_with_scope(name, node) || ++count > MOST_LISTED) continue;
    *out = sp_body_find_tensor(c->graph, sp_editor_format(c->editor, "%s%s", name, tensor + size));
    listed = sp_editor_format(c->editor, "%s%s'%s'", listed, *listed ? ", " : "", name);
  }
  if (count > 1)
    return sp_error(SP_INVALID_ARGUMENT,
                    "'%s' is the end of %d names; give one in full, such as %s", node, count,
                    listed);
  if (count && out->vertex) return NULL;
  return sp_error(SP_NOT_FOUND, "the graph has no tensor '%s'; 'softpod inspect' suggests some",
                  tensor);
}

static sp_status *read_end(const sp_cutter *c, const char *text, const char **key, sp_outlet *out) {
  const char *equals = text ? strchr(text, '=') : NULL, *tensor = equals ? equals + 1 : text;
  if (!text || equals == text || !*tensor)
    return sp_error(SP_INVALID_ARGUMENT, "'%s' is neither KEY=TENSOR nor TENSOR", text ? text : "");
  *out = sp_body_find_tensor(c->graph, tensor);
  if (!out->vertex) *out = sp_find_feature(c->graph, tensor);
  if (!out->vertex) SP_TRY(find_by_ending(c, tensor, out));
  sp_dtype dtype = out->index < 0 ? SP_NO_DTYPE : (sp_dtype)sp_outlet_type(*out);
  if (!sp_dtype_in(dtype, SP_PLAIN | SP_STRINGS))
    return sp_vertex_error(out->vertex, SP_INVALID_ARGUMENT,
                           "'%s' is not one of its tensors of numbers or strings", tensor);
  *key = equals ? sp_editor_format(c->editor, "%.*s", (int)(equals - text), text) : NULL;
  return NULL;
}

static sp_status *claim(sp_editor *editor, sp_map *names, const char *name, const char *what) {
  if (sp_map_get_name(names, name))
    return sp_error(SP_INVALID_ARGUMENT, "the %s '%s' is given twice", what, name);
  return sp_map_put_name(names, &editor->arena, name, editor) ? NULL : sp_out_of_memory();
}

// ---- Ends ----

static sp_status *add_outputs(sp_cutter *c) {
  sp_map keys = {0};
  for (size_t i = 0; i < c->options->output_count; i++) {
    const char *key = NULL;
    sp_outlet tensor;
    SP_TRY(read_end(c, c->options->outputs[i], &key, &tensor));
    if (!key) key = sp_editor_format(c->editor, "%s", c->options->outputs[i]);
    SP_TRY(claim(c->editor, &keys, key, "output"));
    sp_outlet end = SP_APPLY(c->graph, sp_cut_node_name(c->editor, key), "Identity", tensor);
    SP_EDIT_PUSH(c->editor, &c->outputs, (sp_cut_end){key, end.vertex});
  }
  return sp_editor_check(c->editor);
}

static bool is_whole(const sp_shape *shape) {
  for (int i = 0; i < shape->rank; i++)
    if (shape->dims[i] < 0) return false;
  return shape->rank >= 0;
}

static sp_status *add_inputs(sp_cutter *c, sp_outlets tensors, const char *const *keys) {
  sp_survey *survey = NULL;
  sp_map taken_keys = {0}, taken_tensors = {0};
  for (int i = 0; i < tensors.count; i++) {
    sp_outlet tensor = tensors.items[i];
    sp_cut_end end = {keys[i]};
    SP_TRY(claim(c->editor, &taken_keys, end.key, "input"));
    SP_TRY(claim(c->editor, &taken_tensors, sp_outlet_name(tensor), "input"));
    end.shape = sp_recorded_shape(tensor);
    if (!is_whole(&end.shape) && !survey) SP_TRY(sp_survey_graph(c, &survey));
    if (survey) end.shape = sp_survey_shape(survey, tensor);
    end.vertex = sp_body_add(c->graph, sp_cut_node_name(c->editor, end.key), "Placeholder");
    sp_vertex_set_type(end.vertex, "dtype", sp_outlet_type(tensor));
    sp_vertex_set_shape(end.vertex, "shape", sp_end_shape(&end));
    sp_outlet_replace(tensor, (sp_outlet){end.vertex});
    SP_EDIT_PUSH(c->editor, &c->inputs, end);
  }
  sp_body_sweep(c->graph);
  return sp_editor_check(c->editor);
}

static sp_status *add_named_inputs(sp_cutter *c) {
  const char **keys = SP_EDIT_NEW(c->editor, const char *, c->options->input_count + 1);
  if (!keys) return sp_out_of_memory();
  sp_outlets tensors = {0};
  for (size_t i = 0; i < c->options->input_count; i++) {
    sp_outlet tensor;
    SP_TRY(read_end(c, c->options->inputs[i], &keys[i], &tensor));
    SP_EDIT_PUSH(c->editor, &tensors, tensor);
  }
  sp_cut_choose_keys(c, tensors, keys);
  return add_inputs(c, tensors, keys);
}

// Data can be an input without being named, unless some was. The state of a loop never can.
static sp_status *add_needed_inputs(sp_cutter *c, sp_outlets needed) {
  const char **keys = SP_EDIT_NEW(c->editor, const char *, needed.count + 1);
  if (!keys) return sp_out_of_memory();
  sp_cut_choose_keys(c, needed, keys);
  bool must_be_named = c->inputs.count;
  for (int i = 0; i < needed.count; i++) must_be_named |= sp_is_carried(needed.items[i].vertex);
  if (!needed.count || !must_be_named) return add_inputs(c, needed, keys);
  sp_text text = {0};
  sp_text_format(&text, "the outputs need tensors that are not among the inputs:");
  for (int i = 0; i < needed.count; i++) {
    sp_outlet tensor = needed.items[i];
    sp_shape shape = sp_recorded_shape(tensor);
    sp_text_format(&text, "%s %s (%s%s)", i ? "," : "", sp_outlet_name(tensor),
                   sp_cut_type_text(tensor, &shape),
                   sp_is_carried(tensor.vertex) ? ", which the training loop changes" : "");
  }
  sp_text_format(&text, "; add --inputs ");
  for (int i = 0; i < needed.count; i++)
    sp_text_format(&text, "%s%s=%s", i ? "," : "", keys[i], sp_outlet_name(needed.items[i]));
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

// ---- Training mode ----

static void leave_training_mode(const sp_cutter *c) {
  if (c->options->moving_averages) sp_use_moving_averages(c->graph);
  sp_body *body;
  for (int i = 0; c->options->remove_dropout && (body = sp_editor_body(c->editor, i)); i++)
    if (sp_remove_dropout(body) && body->name) sp_body_prune(body, NULL, 0);
}

static void warn_of(const sp_cutter *c, bool (*test)(const sp_vertex *), const char *what,
                    const char *remedy) {
  sp_vertices all = sp_cut_cone(c);
  sp_map seen = {0};
  const sp_vertex *first = NULL;
  int count = 0;
  for (int i = 0; i < all.count; i++) {
    if (test(all.items[i]) && !count++) first = all.items[i];
    sp_bodies functions = sp_vertex_functions(all.items[i]);
    for (int f = 0; f < functions.count; f++) {
      const sp_body *function = functions.items[f];
      if (sp_map_get_name(&seen, function->name) ||
          !sp_editor_note(c->editor, claim(c->editor, &seen, function->name, "function")))
        continue;
      for (int k = 0; k < function->vertices.count; k++)
        SP_EDIT_PUSH(c->editor, &all, function->vertices.items[k]);
    }
  }
  if (first)
    sp_cut_note(c, true, "%s in %d node%s, such as '%s'; %s", what, count, count > 1 ? "s" : "",
                first->name, remedy);
}

static void warn_of_training_mode(const sp_cutter *c) {
  warn_of(c, sp_draws_random_numbers, "the outputs still depend on random numbers, drawn",
          c->options->remove_dropout ? "that is no form of dropout that softpod knows"
                                     : "if that is dropout, add --remove-dropout");
  warn_of(c, sp_takes_batch_statistics, "the outputs still depend on the batch's own statistics,",
          c->options->moving_averages ? "no moving averages were found for it"
                                      : "to normalise as in inference, add --moving-averages");
}

sp_status *sp_make_cut(sp_editor *editor, const sp_cut_options *options,
                       const sp_op *const *const *ops, const char **init_op) {
  if (!options->output_count)
    return sp_error(SP_INVALID_ARGUMENT,
                    "name the tensors to compute with --outputs; 'softpod inspect' suggests some");
  sp_cutter c = {editor, editor->graph, options, ops};
  sp_outlets needed = {0};
  SP_TRY(sp_cut_flatten(editor));
  SP_TRY(add_outputs(&c));
  SP_TRY(add_named_inputs(&c));
  leave_training_mode(&c);
  SP_TRY(sp_cut_extract(&c, &needed));
  SP_TRY(add_needed_inputs(&c, needed));
  sp_cut_trim_loops(&c);
  warn_of_training_mode(&c);
  SP_TRY(sp_cut_free_batch(&c));
  SP_TRY(sp_cut_package(&c));
  *init_op = c.init_op;
  return NULL;
}
