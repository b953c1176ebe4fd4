// Chooses how a forward pass that was built for one batch size serves others.
#include <inttypes.h>

#include "cut/layouts.h"

static sp_batch_layout layout_at(const sp_layouts *l, const sp_cut_end *end) {
  return sp_layout_of(l, (sp_outlet){end->vertex});
}

static const char *describe(const sp_vertex *v) {
  return sp_editor_format(v->body->editor, "'%s' (%s)", v->name, v->op);
}

// Why the batch size must stay, or NULL.
static const char *reason_to_stay(const sp_layouts *l) {
  const sp_cutter *c = l->cutter;
  if (l->mixer)
    return sp_editor_format(c->editor, "%s combines the rows of the inputs", describe(l->mixer));
  if (!l->obstacle) return NULL;
  if (l->pooler)
    return sp_editor_format(c->editor, "%s may depend on it, and padding would change %s",
                            describe(l->obstacle), describe(l->pooler));
  for (int i = 0; i < c->outputs.count; i++) {
    const sp_cut_end *output = &c->outputs.items[i];
    sp_batching kind = layout_at(l, output).kind;
    const sp_type *type = sp_survey_type(l->survey, (sp_outlet){output->vertex});
    if (kind == SP_LOST || (kind == SP_BATCHED && (!type || !sp_type_elements(type))))
      return sp_editor_format(c->editor, "after %s, nothing shows which axis of '%s' is the batch",
                              describe(l->obstacle), output->key);
  }
  return NULL;
}

// Not every runtime compares a feed with its placeholder.
static void keep_size(const sp_cutter *c, const char *reason) {
  sp_cut_note(c, true, "the model takes only the batch size that it was built for: %s", reason);
  for (int i = 0; i < c->inputs.count; i++) {
    const sp_cut_end *input = &c->inputs.items[i];
    if (input->shape.rank < 1) continue;
    sp_outlet given = {input->vertex};
    sp_outlet checked = SP_APPLY(c->graph, sp_editor_format(c->editor, "%s/checked", input->key),
                                 "EnsureShape", given);
    sp_vertex_set_shape(checked.vertex, "shape", sp_end_shape(input));
    sp_outlet_replace(given, checked);
  }
  sp_body_sweep(c->graph);
}

static void widen(const sp_layouts *l, sp_cut_ends ends) {
  for (int i = 0; i < ends.count; i++) {
    sp_cut_end *end = &ends.items[i];
    sp_batch_layout layout = layout_at(l, end);
    if (layout.kind != SP_BATCHED) continue;
    end->shape.dims[layout.axis] = -1;
    if (sp_vertex_is(end->vertex, "Placeholder"))
      sp_vertex_set_shape(end->vertex, "shape", sp_end_shape(end));
  }
}

static void free_size(sp_layouts *l) {
  const sp_cutter *c = l->cutter;
  if (l->obstacle) {
    sp_cut_note(c, false,
                "any batch size works, in padded chunks of %" PRId64 ", because %s may depend on "
                "that size; this assumes that examples do not affect each other",
                l->batch, describe(l->obstacle));
    sp_run_in_chunks(l);
  } else {
    sp_cut_note(c, false,
                "any batch size works: the graph's %" PRId64 " was traced through every op and "
                "taken out",
                l->batch);
    if (l->pooler)
      sp_cut_note(c, false, "%s works on the whole of whatever batch is given",
                  describe(l->pooler));
    sp_follow_batch(l, true);
  }
  if (c->editor->status) return;
  widen(l, c->inputs);
  widen(l, c->outputs);
}

sp_status *sp_cut_free_batch(sp_cutter *c) {
  sp_layouts l = {c};
  SP_TRY(sp_survey_graph(c, &l.survey));
  for (int i = 0; i < c->outputs.count; i++)
    c->outputs.items[i].shape = sp_survey_shape(l.survey, (sp_outlet){c->outputs.items[i].vertex});
  const char *reason = NULL;
  bool is_open = true;
  for (int i = 0; i < c->inputs.count; i++) {
    const sp_shape *shape = &c->inputs.items[i].shape;
    if (!shape->rank) continue;
    int64_t size = shape->rank < 0 ? -1 : shape->dims[0];
    is_open &= size < 0;
    if (size < 1 || (l.batch && size != l.batch)) reason = "the inputs differ in their first sizes";
    l.batch = size;
  }
  if (is_open) {
    sp_cut_note(c, false, "the inputs have no fixed batch size, so shapes are left as they are");
    return sp_editor_check(c->editor);
  }
  if (!reason) sp_follow_batch(&l, false);
  SP_TRY(sp_editor_check(c->editor));
  if (!reason) reason = reason_to_stay(&l);
  if (reason) keep_size(c, reason);
  else free_size(&l);
  return sp_editor_check(c->editor);
}
