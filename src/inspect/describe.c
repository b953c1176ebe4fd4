// Describes each part of a model in turn.
#include <stdlib.h>
#include <string.h>

#include "check/structure/structure.h"
#include "graph/advice.h"
#include "graph/op_index.h"
#include "graph/signature.h"
#include "inspect/describer.h"
#include "io/file.h"

// ---- What callers see ----

static int by_name(const void *a, const void *b) {
  return strverscmp(((const sp_value_info *)a)->name, ((const sp_value_info *)b)->name);
}

static sp_value_list list_keys(sp_notebook *book, size_t count, const char *const *keys,
                               const char *const *tensors, const sp_tensor_spec *specs) {
  sp_value_list values = {0};
  for (size_t i = 0; i < count; i++) {
    const char *dtype = specs[i].dtype ? sp_dtype_name(specs[i].dtype) : NULL;
    SP_NOTE_PUSH(book, &values,
                 (sp_value_info){keys[i], tensors[i], dtype, specs[i].rank, specs[i].dims, -1});
  }
  if (values.count) qsort(values.items, (size_t)values.count, sizeof *values.items, by_name);
  return values;
}

static void describe_interface(sp_describer *s) {
  const sp_model *model = s->model;
  if (model->graph->versions && !model->entry_function)
    s->part->producer = model->graph->versions->producer;
  if (model->meta && model->meta->meta_info_def && *model->meta->meta_info_def->tensorflow_version)
    s->part->tensorflow_version = model->meta->meta_info_def->tensorflow_version;
  for (int i = 0; i < model->signature_count; i++) {
    const sp_signature *g = &model->signatures[i];
    sp_signature_info info = {
        g->name,
        list_keys(s->book, g->input_count, g->input_keys, g->input_tensors, g->input_specs),
        list_keys(s->book, g->output_count, g->output_keys, g->output_tensors, g->output_specs)};
    SP_NOTE_PUSH(s->book, &s->part->signatures, info);
  }
  for (int i = 0; i < model->asset_count; i++) {
    const sp_asset *asset = &model->assets[i];
    bool exists = sp_may_be_file(asset->path) || sp_is_folder(asset->path);
    SP_NOTE_PUSH(s->book, &s->part->assets, (sp_asset_info){asset->path, asset->tensor, exists});
  }
}

// ---- Nodes ----

static void add_body(sp_describer *s, sp_map *seen, sp_body *function) {
  if (sp_map_get_name(seen, function->name)) return;
  sp_note_put(s->book, seen, function->name, strlen(function->name), function);
  SP_NOTE_PUSH(s->book, &s->bodies, function);
}

// Callers come before their callees. TensorFlow 2 saves many functions that only Python can call.
// In MLIR, or beside an empty graph, any function may be the point of the file.
static void list_bodies(sp_describer *s) {
  const sp_bodies *functions = &s->editor->functions;
  bool wants_all = s->model->entry_function || !s->editor->graph->vertices.count;
  sp_map seen = {0};
  SP_NOTE_PUSH(s->book, &s->bodies, s->editor->graph);
  for (int i = 0, next = 0; i < s->bodies.count && !s->book->failed; i++) {
    const sp_vertices *vertices = &s->bodies.items[i]->vertices;
    for (int id = 0; id < vertices->count; id++) {
      sp_bodies callees = sp_vertex_functions(vertices->items[id]);
      for (int k = 0; k < callees.count; k++) {
        const char *name = callees.items[k]->name;
        if (!sp_map_get_name(&seen, name))
          sp_note_put(s->book, &s->callers, name, strlen(name), vertices->items[id]);
        add_body(s, &seen, callees.items[k]);
      }
    }
    while (wants_all && i + 1 == s->bodies.count && next < functions->count)
      add_body(s, &seen, functions->items[next++]);
  }
}

// NULL if softpod has the op.
static const char *why_unsupported(const sp_describer *s, const sp_vertex *vertex) {
  if (sp_map_get_name(s->ops, vertex->op) || sp_vertex_callee(vertex)) return NULL;
  if (sp_vertex_is(vertex, SP_ELIDED_OP)) return "the file leaves out its value; print it in full";
  const char *advice = sp_advice_for_missing_op(vertex->op);
  if (advice) return advice;
  return sp_find_op_signature(vertex->op) ? "softpod does not implement it"
                                          : "TensorFlow has no such op";
}

static void describe_node(sp_describer *s, sp_vertex *vertex) {
  sp_part_info *part = s->part;
  if (sp_vertex_is(vertex, SP_MISSING_OP) && !part->problem)
    part->problem =
        sp_note_format(s->book, "an input names '%s', but %s has no such node", vertex->name,
                       vertex->body->name ? vertex->body->name : "the graph");
  if (!vertex->origin) return;
  part->node_count++;
  sp_count_node(s->book, &part->ops, vertex, NULL);
  const char *why = why_unsupported(s, vertex);
  sp_tally *tally = why ? sp_count_node(s->book, &part->unsupported, vertex, NULL) : NULL;
  if (tally) tally->note = why;
  if (!vertex->body->name && sp_vertex_among(vertex, SP_PLACEHOLDER_OPS))
    SP_NOTE_PUSH(s->book, &part->placeholders, sp_trace_value(s, (sp_outlet){vertex, 0}));
}

// ---- Faults ----

static void free_findings(void *findings) { sp_arena_free(&((sp_findings *)findings)->arena); }

static void list_faults(sp_describer *s) {
  sp_findings *findings = SP_NOTE_NEW(s->book, sp_findings, 1);
  if (!findings || !sp_arena_defer(&s->book->arena, free_findings, findings) ||
      sp_note_status(s->book, sp_find_structural_faults(s->editor, findings))) {
    s->book->failed = true;
    return;
  }
  for (int i = 0; i < findings->list.count; i++) {
    const sp_found *f = findings->list.items[i];
    if (f->rule->severity == SP_SEVERITY_ERROR)
      SP_NOTE_PUSH(
          s->book, &s->part->faults,
          (sp_fault_info){f->rule->name, f->place.node, f->place.function, f->message, f->remedy});
  }
}

// ---- Parts ----

static void free_editor(void *editor) { sp_editor_free(editor); }

static void describe_part(sp_describer *s) {
  describe_interface(s);
  s->part->problem = sp_note_status(s->book, sp_editor_open(s->model, &s->editor));
  if (s->part->problem) return;
  if (!sp_arena_defer(&s->book->arena, free_editor, s->editor)) s->book->failed = true;
  if (s->book->failed) return;

  list_bodies(s);
  s->part->function_count = s->bodies.count - 1;
  for (int i = 0; i < s->bodies.count; i++)
    for (int id = 0; id < s->bodies.items[i]->vertices.count; id++)
      describe_node(s, s->bodies.items[i]->vertices.items[id]);
  sp_describe_variables(s);
  sp_describe_clusters(s);
  sp_describe_host(s);
  list_faults(s);
  if (!s->book->failed) sp_describe_command(s);
  if (!s->book->failed && !s->part->problem) sp_describe_forward_pass(s);
  const char *problem = sp_note_status(s->book, sp_editor_check(s->editor));
  if (!s->part->problem) s->part->problem = problem;
}

static sp_status *check_something_is_readable(const sp_contents *contents) {
  for (int i = 0; i < contents->part_count; i++)
    if (contents->parts[i].model) return NULL;
  return sp_annotate(sp_status_copy(contents->parts[0].problem), "%s", contents->path);
}

sp_status *sp_describe(const sp_inspector *inspector, const char *path,
                       const sp_model_options *options, sp_notebook *book, sp_description *out) {
  const sp_contents *contents = &out->contents;
  SP_TRY(sp_read_contents(path, options, &book->arena, &out->contents));
  SP_TRY(check_something_is_readable(contents));
  out->path = sp_note_format(book, "%s", path);
  out->format = contents->format.descriptor ? contents->format.descriptor->short_name : "MLIR";
  out->parts = SP_NOTE_NEW(book, sp_part_info, contents->part_count);
  sp_map ops = {0};
  book->failed |= !sp_index_ops(inspector->op_tables, &book->arena, &ops);
  for (int i = 0; i < contents->part_count && !book->failed; i++) {
    const sp_part *source = &contents->parts[i];
    sp_part_info *part = &out->parts[i];
    part->source = source;
    if (source->problem) part->problem = sp_status_message(source->problem);
    else
      describe_part(
          &(sp_describer){inspector, out, options, &ops, book, source->model, .part = part});
    if (!part->command.line && !part->command.obstacle) part->command.obstacle = part->problem;
  }
  return book->failed ? sp_out_of_memory() : NULL;
}
