// Finds the tensors that someone would want out of a training graph, by working back from its loss.
#include <string.h>

#include "cut/cutter.h"

enum { MOST_OF_A_KIND = 4 };

typedef struct {
  sp_cutter cutter;
  sp_map taken; // The names of the tensors that are outputs already.
} search;

static bool is_in(const sp_vertex *v, const char *scope) { return strstr(v->name, scope); }

static bool is_forward(const sp_vertex *v) {
  return !is_in(v, "gradients") && !is_in(v, "gradient_tape");
}

// What the loss's own wrapper was given, before it flattened or widened it.
static sp_outlet unwrapped(sp_outlet x) {
  for (int i = 0; i < MOST_OF_A_KIND; i++) {
    const sp_vertex *v = x.vertex;
    if (!sp_vertex_among(v, "Reshape Cast Identity") ||
        (!is_in(v, "ntropy") && !is_in(v, "logistic_loss")))
      break;
    x = sp_input_of(v, 0);
  }
  return x;
}

// Each finder gives the tensor that the node points to, or no vertex.

static sp_outlet find_logits(const search *s, sp_vertex *v) {
  (void)s;
  if (sp_vertex_among(v, "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits "
                         "LogSoftmax") ||
      (sp_vertex_is(v, "GreaterEqual") && is_in(v, "logistic_loss")))
    return unwrapped(sp_input_of(v, 0));
  return (sp_outlet){0};
}

static sp_outlet find_predictions(const search *s, sp_vertex *v) {
  (void)s;
  bool is_loss = sp_vertex_is(v, "SquaredDifference") && is_in(v, "squared_error");
  return is_loss ? sp_input_of(v, 0) : (sp_outlet){0};
}

static sp_outlet find_probabilities(const search *s, sp_vertex *v) {
  bool follows_logits = sp_vertex_among(v, "Softmax Sigmoid") &&
                        sp_map_get_name(&s->taken, sp_outlet_name(sp_input_of(v, 0)));
  return (sp_outlet){follows_logits ? v : NULL};
}

// BERT's pooler, or a mean over an image's height and width.
static sp_outlet find_pooled(const search *s, sp_vertex *v) {
  (void)s;
  if (sp_vertex_is(v, "Tanh") && is_in(v, "pooler")) return (sp_outlet){v};
  const sp_tensor *axes = sp_vertex_is(v, "Mean") ? sp_outlet_constant(sp_input_of(v, 1)) : NULL;
  bool is_spatial = axes && axes->type.dtype == SP_I32 && sp_type_elements(&axes->type) == 2 &&
                    sp_tensor_int(axes, 0) == 1 && sp_tensor_int(axes, 1) == 2;
  return (sp_outlet){is_spatial ? v : NULL};
}

static void add_candidate(const sp_cutter *c, sp_arena *arena, sp_cut_candidates *list,
                          const char *key, sp_outlet tensor) {
  sp_shape shape = sp_recorded_shape(tensor);
  sp_cut_candidate next = {sp_arena_format(arena, "%s", key),
                           sp_arena_format(arena, "%s", sp_outlet_name(tensor)),
                           sp_arena_format(arena, "%s", sp_cut_type_text(tensor, &shape))};
  if (!next.key || !next.tensor || !next.type || !SP_PUSH(arena, list, next))
    sp_editor_note(c->editor, sp_out_of_memory());
}

// Takes the last few, which are the nearest to the loss, and numbers them in the graph's order.
static void add_outputs(search *s, const char *kind, sp_outlet (*find)(const search *, sp_vertex *),
                        int most, sp_arena *arena, sp_cut_candidates *out) {
  sp_cutter *c = &s->cutter;
  sp_outlet chosen[MOST_OF_A_KIND];
  int found = 0;
  for (int i = c->graph->vertices.count; i-- > 0 && found < most;) {
    sp_vertex *v = c->graph->vertices.items[i];
    sp_outlet tensor = is_forward(v) ? find(s, v) : (sp_outlet){0};
    if (!tensor.vertex || tensor.vertex->body != c->graph) continue;
    const char *name = sp_outlet_name(tensor);
    if (sp_map_get_name(&s->taken, name)) continue;
    if (!sp_map_put_name(&s->taken, &c->editor->arena, name, s))
      sp_editor_note(c->editor, sp_out_of_memory());
    chosen[found++] = tensor;
  }
  for (int i = 1; i <= found; i++) {
    sp_outlet tensor = chosen[found - i];
    const char *key = found > 1 ? sp_editor_format(c->editor, "%s_%d", kind, i) : kind;
    add_candidate(c, arena, out, key, tensor);
    SP_EDIT_PUSH(c->editor, &c->outputs,
                 (sp_cut_end){key, SP_APPLY(c->graph, key, "Identity", tensor).vertex});
  }
}

static sp_status *suggest(sp_editor *editor, sp_arena *arena, sp_cut_suggestion *out) {
  const sp_cut_options defaults = {0};
  search s = {{editor, editor->graph, &defaults}};
  sp_cutter *c = &s.cutter;
  SP_TRY(sp_cut_flatten(editor));
  add_outputs(&s, "logits", find_logits, MOST_OF_A_KIND, arena, &out->outputs);
  add_outputs(&s, "predictions", find_predictions, MOST_OF_A_KIND, arena, &out->outputs);
  if (!out->outputs.count) return sp_editor_check(editor);
  add_outputs(&s, "probabilities", find_probabilities, MOST_OF_A_KIND, arena, &out->outputs);
  add_outputs(&s, "pooled", find_pooled, 1, arena, &out->outputs);
  out->has_batch_statistics = sp_use_moving_averages(c->graph);
  out->has_dropout = sp_remove_dropout(c->graph);
  sp_outlets needed = {0};
  SP_TRY(sp_cut_extract(c, &needed));
  const char **keys = SP_EDIT_NEW(editor, const char *, needed.count + 1);
  if (!keys) return sp_out_of_memory();
  sp_cut_choose_keys(c, needed, keys);
  for (int i = 0; i < needed.count; i++)
    add_candidate(c, arena, &out->inputs, keys[i], needed.items[i]);
  return sp_editor_check(editor);
}

sp_status *sp_suggest_cut(const sp_model *model, sp_arena *arena, sp_cut_suggestion *out) {
  *out = (sp_cut_suggestion){0};
  sp_editor *editor = NULL;
  sp_status *status = sp_editor_open(model, &editor);
  if (!status) status = suggest(editor, arena, out);
  sp_editor_free(editor);
  if (!status || sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  // What cannot be cut has no suggestion.
  sp_status_free(status);
  *out = (sp_cut_suggestion){0};
  return NULL;
}
