// Choosing the steps of a model to check, and the shapes of their inputs.
#include <string.h>

#include "check/check.h"
#include "check/host.h"
#include "check/memory.h"
#include "check/roots.h"
#include "check/sources.h"
#include "check/structure/structure.h"
#include "import/library.h"
#include "import/mlir/mlir.h"
#include "rewrite/control_flow.h"

enum { DEFAULT_GUESS = 8 };

static const sp_rule invalid_graph = {"invalid-graph", SP_SEVERITY_ERROR,
                                      .remedy = "correct the graph, and check it again"};
static const sp_rule no_cluster = {
    "no-cluster", SP_SEVERITY_NOTE, true,
    "if only a part will run on the TPU, name its ends with --fetch and --shape"};

typedef struct {
  sp_survey survey;
  const sp_model *model;
  const sp_check_options *options;
  sp_library *library;
  sp_map nodes;    // The names of the graph's.
  bool *is_placed; // By input of the options: whether some step has taken it.
  bool has_structural_errors;
} checker;

// ---- The inputs of a step ----

typedef struct {
  SP_VECTOR(const char *) names;
  SP_VECTOR(sp_shape) shapes;
} feeds;

// "x" and "x:0" are one tensor.
static sp_bytes canonical(const char *tensor) {
  size_t size = strlen(tensor);
  return (sp_bytes){tensor, size > 2 && !strcmp(tensor + size - 2, ":0") ? size - 2 : size};
}

static sp_status *add_feed(checker *c, feeds *f, sp_map *fed, const char *tensor,
                           const sp_tensor_spec *spec) {
  sp_bytes key = canonical(tensor);
  if (sp_map_get(fed, key.data, key.size)) return NULL;
  if (spec->rank > SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT, "'%s' has more than %d axes", tensor, SP_MAX_RANK);
  sp_shape shape = {spec->rank < 0 ? -1 : spec->rank};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = sp_max_i64(-1, spec->dims[axis]);
  sp_arena *arena = &c->survey.arena;
  bool ok = sp_map_put(fed, arena, key.data, key.size, c) && SP_PUSH(arena, &f->names, tensor) &&
            SP_PUSH(arena, &f->shapes, shape);
  return ok ? NULL : sp_out_of_memory();
}

// A name that is no key is taken for a tensor.
static const char *look_up(const char *key, const char *const *keys, const char *const *tensors,
                           size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(key, keys[i])) return tensors[i];
  return key;
}

static bool names_a_tensor(const checker *c, const char *name) {
  return sp_map_get(&c->nodes, name, strcspn(name, ":"));
}

static sp_status *gather_feeds(checker *c, const sp_signature *s, feeds *out) {
  const sp_check_options *o = c->options;
  sp_map fed = {0};
  for (size_t i = 0; i < o->input_count; i++) {
    const char *tensor =
        s ? look_up(o->inputs[i], s->input_keys, s->input_tensors, s->input_count) : o->inputs[i];
    if (tensor == o->inputs[i] && !names_a_tensor(c, tensor)) continue;
    c->is_placed[i] = true;
    SP_TRY(add_feed(c, out, &fed, tensor, &o->input_specs[i]));
  }
  for (size_t i = 0; s && i < s->input_count; i++)
    if (sp_dtype_in(s->input_specs[i].dtype, SP_PLAIN | SP_STRINGS))
      SP_TRY(add_feed(c, out, &fed, s->input_tensors[i], &s->input_specs[i]));
  return NULL;
}

// A placeholder may know sizes that were not given.
static sp_status *complete_shapes(const sp_graph *step, sp_shape *shapes) {
  for (int i = 0; i < step->parameters.count; i++) {
    const sp_node *parameter = step->parameters.items[i];
    const sp_attr *attr = sp_find_attr(parameter, "shape");
    if (!attr || attr->shapes->rank < 0) continue;
    if (!sp_shapes_compatible(attr->shapes, &shapes[i]))
      return sp_error(SP_INVALID_ARGUMENT, "'%s' cannot have the shape %s; the graph says %s",
                      parameter->name, sp_shape_text(&shapes[i]).text,
                      sp_shape_text(attr->shapes).text);
    if (shapes[i].rank < 0) shapes[i] = *attr->shapes;
    for (int axis = 0; axis < shapes[i].rank; axis++)
      shapes[i].dims[axis] = sp_max_i64(shapes[i].dims[axis], attr->shapes->dims[axis]);
  }
  return NULL;
}

// ---- Steps ----

// A graph that cannot be read is a finding, unless the rules of structure have explained it.
static sp_status *blame_graph(checker *c, sp_status *status) {
  sp_code code = sp_status_code(status);
  if (code != SP_INVALID_ARGUMENT && code != SP_NOT_FOUND) return status;
  if (!c->has_structural_errors)
    sp_find(c->survey.findings, &invalid_graph, (sp_place){0}, "%s", sp_status_message(status));
  sp_status_free(status);
  c->survey.cluster_count++;
  return NULL;
}

static sp_status *check_step(checker *c, const sp_signature *signature, sp_step_spec spec,
                             bool as_cluster) {
  feeds f = {0};
  SP_TRY(gather_feeds(c, signature, &f));
  spec.feeds = f.names.items;
  spec.feed_count = (size_t)f.names.count;
  sp_graph *step;
  sp_status *status = sp_import_step(c->library, &spec, &c->survey.arena, &step);
  if (status) return blame_graph(c, status);
  SP_TRY(complete_shapes(step, f.shapes.items));
  if (!as_cluster) return blame_graph(c, sp_check_launches(&c->survey, step, f.shapes.items));
  const char *name = signature ? signature->name : NULL;
  return blame_graph(c, sp_check_as_cluster(&c->survey, step, f.shapes.items, name));
}

static sp_status *check_signature(checker *c, const sp_signature *s, bool as_cluster) {
  sp_step_spec spec = {.fetches = s->output_tensors, .fetch_count = s->output_count};
  return check_step(c, s, spec, as_cluster);
}

static sp_status *require_tensors(const checker *c, const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!names_a_tensor(c, names[i] + (names[i][0] == '^')))
      return sp_error(SP_NOT_FOUND, "the graph has no node named '%s'", names[i]);
  return NULL;
}

static sp_status *check_named(checker *c, bool as_cluster) {
  const sp_check_options *o = c->options;
  const sp_signature *s = NULL;
  if (o->signature) SP_TRY(sp_model_find_signature(c->model, o->signature, &s));
  if (s && !o->fetch_count && !o->target_count) return check_signature(c, s, as_cluster);
  const char **fetches = SP_NEW(&c->survey.arena, const char *, o->fetch_count);
  if (!fetches) return sp_out_of_memory();
  for (size_t i = 0; i < o->fetch_count; i++)
    fetches[i] = s ? look_up(o->fetches[i], s->output_keys, s->output_tensors, s->output_count)
                   : o->fetches[i];
  SP_TRY(require_tensors(c, fetches, o->fetch_count));
  SP_TRY(require_tensors(c, o->targets, o->target_count));
  sp_step_spec spec = {.fetches = fetches,
                       .fetch_count = o->fetch_count,
                       .targets = o->targets,
                       .target_count = o->target_count};
  return check_step(c, s, spec, as_cluster);
}

static sp_status *check_chosen(checker *c, const sp_roots *roots, bool as_cluster) {
  const sp_check_options *o = c->options;
  if (o->signature || o->fetch_count || o->target_count) return check_named(c, as_cluster);
  for (int i = 0; i < c->model->signature_count; i++)
    SP_TRY(check_signature(c, &c->model->signatures[i], as_cluster));
  if (c->model->signature_count && as_cluster) return NULL;
  c->survey.skips_known_clusters = c->model->signature_count;
  sp_step_spec spec = {.targets = as_cluster ? roots->outputs.items : roots->clusters.items,
                       .target_count =
                           (size_t)(as_cluster ? roots->outputs.count : roots->clusters.count)};
  if (spec.target_count || !as_cluster) return check_step(c, NULL, spec, as_cluster);
  if (c->has_structural_errors) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "%s has no cluster, no signature and no outputs; name what to check with --fetch "
                  "or --target",
                  c->model->path);
}

static sp_status *check_structure(checker *c) {
  sp_findings *findings = c->survey.findings;
  int first = findings->list.count;
  sp_status *status = sp_check_model_structure(c->model, findings);
  for (int i = first; !status && i < findings->list.count; i++) {
    sp_found *found = findings->list.items[i];
    if (found->rule->severity != SP_SEVERITY_ERROR) continue;
    c->has_structural_errors = true;
    if (found->place.node &&
        !sp_map_put_name(&c->survey.misplaced, &c->survey.arena, found->place.node, found))
      status = sp_out_of_memory();
  }
  return status;
}

static sp_status *check(checker *c) {
  const sp_check_options *o = c->options;
  const Sp__GraphDef *graph = c->model->graph;
  sp_survey *survey = &c->survey;
  if (o->tpu) SP_TRY(sp_find_generation(o->tpu, &survey->hardware));
  SP_TRY(sp_begin_survey(survey, graph));
  SP_TRY(check_structure(c));

  c->is_placed = SP_NEW(&survey->arena, bool, o->input_count);
  if (!c->is_placed) return sp_out_of_memory();
  for (size_t i = 0; i < graph->n_node; i++)
    if (!sp_map_put_name(&c->nodes, &survey->arena, graph->node[i]->name, c))
      return sp_out_of_memory();
  sp_roots roots;
  sp_status *status = sp_find_roots(graph, &survey->arena, &roots);
  if (!status)
    status = sp_library_create(graph, survey->ops, sp_structure_control_flow, &survey->arena,
                               &c->library);
  if (status) return blame_graph(c, status);
  sp_library_tolerate_types(c->library);

  if (roots.clusters.count) SP_TRY(check_chosen(c, &roots, false));
  if (!survey->cluster_count) {
    sp_find(survey->findings, &no_cluster, (sp_place){0},
            "nothing here runs on a TPU, so all of it was checked as if it were one cluster");
    SP_TRY(check_chosen(c, &roots, true));
  }
  for (size_t i = 0; i < o->input_count; i++)
    if (!c->is_placed[i])
      return sp_error(SP_NOT_FOUND, "the model has no input or tensor named '%s'", o->inputs[i]);
  return NULL;
}

static sp_status *check_alone(const sp_model *model, const sp_check_options *options,
                              const sp_map *ops, sp_findings *findings) {
  checker c = {{findings, ops, options->batch_size ? options->batch_size : DEFAULT_GUESS,
                .estimates_memory = true},
               model,
               options};
  sp_status *status = check(&c);
  sp_arena_free(&c.survey.arena);
  if (!status) status = sp_find_sources(model, findings);
  return !status && findings->out_of_memory ? sp_out_of_memory() : status;
}

// ---- MLIR files of several modules ----

// Whatever stops one module's check is a finding, so that it does not hide the others.
static sp_status *check_module(const char *path, const sp_mlir_part *part,
                               const sp_check_options *options, const sp_map *ops,
                               sp_findings *findings) {
  int first = findings->list.count;
  findings->seen = (sp_map){0}; // Its nodes may have the names of another's.
  sp_model module = {.path = path};
  sp_status *status = sp_import_mlir_part(&module, part);
  if (!status) status = check_alone(&module, options, ops, findings);
  sp_arena_free(&module.arena);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  if (status) sp_find(findings, &invalid_graph, (sp_place){0}, "%s", sp_status_message(status));
  sp_status_free(status);

  const char *source = sp_arena_format(&findings->arena, "%s:%d", path, part->first_line);
  for (int i = first; i < findings->list.count; i++) findings->list.items[i]->source = source;
  return source && !findings->out_of_memory ? NULL : sp_out_of_memory();
}

sp_status *sp_check_model(const sp_model *model, const sp_check_options *options, const sp_map *ops,
                          sp_findings *findings) {
  const sp_generation *generation;
  if (options->tpu) SP_TRY(sp_find_generation(options->tpu, &generation));
  if (options->batch_size < 0)
    return sp_error(SP_INVALID_ARGUMENT, "the batch size cannot be negative");
  // Names refer to the module that was loaded.
  bool has_names =
      options->signature || options->fetch_count || options->target_count || options->input_count;
  if (has_names || !model->all_modules.size) return check_alone(model, options, ops, findings);

  sp_arena scratch = {0};
  sp_mlir_parts parts = {0};
  sp_status *status = sp_split_mlir(model->all_modules, &scratch, &parts);
  for (int i = 0; !status && i < parts.count; i++)
    status = check_module(model->path, &parts.items[i], options, ops, findings);
  sp_arena_free(&scratch);
  return status;
}
