// A file's module as a model: one function becomes the graph, and the others its library.
#include "import/mlir/mlir.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/tensor_proto.h"
#include "import/mlir/translate.h"

// A GraphDef version from after the last change in how graphs are read.
enum { GRAPH_VERSION = 1000 };

// ---- Choosing a module ----

static sp_bytes without_byte_order_mark(sp_bytes text) {
  sp_mlir_strip(&text, "\xef\xbb\xbf");
  return text;
}

// Without its indentation and its end.
static sp_bytes take_line(sp_bytes *text) {
  const char *at = text->data, *end = at + text->size;
  while (at < end && (*at == ' ' || (*at >= '\t' && *at <= '\r'))) at++;
  const char *first = at;
  while (at < end && *at != '\n' && *at != '\r') at++;
  *text = (sp_bytes){at, (size_t)(end - at)};
  return (sp_bytes){first, (size_t)(at - first)};
}

static bool mentions(sp_bytes text, const char *word) {
  return memmem(text.data, text.size, word, strlen(word));
}

bool sp_is_mlir_text(sp_bytes text) {
  static const char *const starts[] = {"module",     "func",    "builtin.module",
                                       "\"builtin.", "\"func.", "!"};
  text = without_byte_order_mark(text);
  while (text.size) {
    sp_bytes line = take_line(&text);
    // '#' starts an alias in MLIR, and a comment in a protocol buffer.
    if (!line.size || sp_mlir_strip(&line, "//") || sp_mlir_strip(&line, "#")) continue;
    for (int i = 0; i < SP_LENGTH(starts); i++)
      if (sp_mlir_strip(&line, starts[i])) return true;
    return (*line.data == '%' || *line.data == '"') && mentions(line, "\"tf");
  }
  return false;
}

// A longer rule is an ordinary comment.
static bool is_separator(sp_bytes line) {
  return sp_mlir_strip(&line, "// -----") && !sp_mlir_strip(&line, "-");
}

// Up to the next separator, without the comments at either end. Empty if there is nothing else.
static sp_mlir_part take_part(sp_bytes *text) {
  sp_mlir_part part = {0};
  while (text->size) {
    sp_bytes line = take_line(text);
    if (is_separator(line)) break;
    if (!line.size || sp_mlir_strip(&line, "//")) continue;
    if (!part.text.data) part.text.data = line.data;
    part.text.size = (size_t)(text->data - part.text.data);
    part.has_main |= mentions(line, "@main(") || mentions(line, "sym_name = \"main\"");
  }
  return part;
}

sp_status *sp_split_mlir(sp_bytes text, sp_arena *arena, sp_mlir_parts *out) {
  text = without_byte_order_mark(text);
  mlir_reader lines = {.start = text.data, .counted = text.data, .end = text.data + text.size};
  while (text.size) {
    sp_mlir_part part = take_part(&text);
    if (!part.text.size) continue;
    for (; part.text.data > lines.start && strchr(" \t", part.text.data[-1]); part.text.size++)
      part.text.data--;
    part.first_line = sp_mlir_line(&lines, part.text.data);
    part.last_line = sp_mlir_line(&lines, part.text.data + part.text.size);
    if (!SP_PUSH(arena, out, part)) return sp_out_of_memory();
  }
  return out->count ? NULL : sp_error(SP_DATA_LOSS, "the file holds only comments");
}

int sp_default_mlir_part(const sp_mlir_parts *parts) {
  for (int i = 0; i < parts->count; i++)
    if (parts->items[i].has_main) return i;
  return 0;
}

// ---- Choosing a function ----

typedef SP_VECTOR(const mlir_op *) function_list;

// Only those with bodies. Recursion is as deep as the text's nesting.
static void collect_functions(mlir_module *module, const mlir_region *region, function_list *out) {
  mlir_reader *r = module->reader;
  for (int i = 0; i < region->ops.count; i++) {
    const mlir_op *op = region->ops.items[i];
    if (!op->regions.count || !op->regions.items[0]->ops.count) continue;
    if (sp_mlir_is(op->name, "builtin.module"))
      collect_functions(module, op->regions.items[0], out);
    if (!sp_mlir_is(op->name, "func.func")) continue;
    sp_bytes name = sp_mlir_find_string(&op->attrs, "sym_name");
    if (!name.size) MLIR_FAIL(r, op->at, "this function has no name");
    if (sp_map_get(&module->functions, name.data, name.size))
      MLIR_FAIL(r, op->at, "two functions are named @%.*s", MLIR_SHOW(name));
    sp_mlir_put(r, &module->functions, name, op);
    MLIR_PUSH(r, out, op);
  }
}

static const mlir_op *choose_entry(const mlir_module *module, const function_list *functions) {
  const mlir_op *entry = sp_map_get_name(&module->functions, "main");
  for (int i = 0; !entry && i < functions->count; i++) {
    sp_bytes visibility = sp_mlir_find_string(&functions->items[i]->attrs, "sym_visibility");
    if (!visibility.size || sp_mlir_is(visibility, "public")) entry = functions->items[i];
  }
  return entry ? entry : functions->items[0];
}

// ---- The graph ----

// PREFIX0, PREFIX1 and so on, which no other node may then be called.
static const char **reserve_names(mlir_body *body, const char *prefix, int count) {
  mlir_reader *r = body->module->reader;
  const char **names = MLIR_KEEP(r, const char *, count);
  for (int i = 0; i < count; i++) {
    names[i] = MLIR_FORMAT(r, "%s%d", prefix, i);
    sp_mlir_put(r, &body->names, sp_bytes_of(names[i]), body);
  }
  return names;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_names(const char **names, int count) {
  qsort((void *)names, (size_t)count, sizeof *names, compare_names);
}

// In the order of `names`, each of which ends in the index of its value.
static const sp_tensor_spec *list_specs(mlir_reader *r, const char *const *names,
                                        const mlir_values *values) {
  sp_tensor_spec *specs = MLIR_KEEP(r, sp_tensor_spec, values->count);
  for (int i = 0; i < values->count; i++) {
    const mlir_type *type = values->items[strtol(strpbrk(names[i], "0123456789"), NULL, 10)]->type;
    specs[i] = (sp_tensor_spec){SP_NO_DTYPE, type->is_unranked ? -1 : type->dims.count};
    sp_status_free(sp_dtype_from_proto(type->dtype, &specs[i].dtype));
    int64_t *dims = MLIR_KEEP(r, int64_t, type->dims.count);
    for (int axis = 0; axis < type->dims.count; axis++) dims[axis] = type->dims.items[axis];
    specs[i].dims = dims;
  }
  return specs;
}

static sp_signature translate_entry(mlir_body *body, const mlir_op *function) {
  mlir_reader *r = body->module->reader;
  const mlir_region *region = function->regions.items[0];
  const mlir_values *arguments = &region->arguments;
  const mlir_values *results = &sp_mlir_terminator(r, function, region, "func.return")->operands;
  const char **inputs = reserve_names(body, "arg", arguments->count);
  const char **outputs = reserve_names(body, "result", results->count);
  sp_mlir_put(r, &body->names, sp_bytes_of("main"), body);

  mlir_place place = {r, body};
  for (int i = 0; i < arguments->count; i++)
    *arguments->items[i] = *sp_mlir_add_helper(&place, function, "Placeholder", inputs[i], NULL,
                                               arguments->items[i]->type);
  const mlir_op *last = sp_mlir_translate_body(body, function, region, "func.return");
  mlir_node *effects = sp_mlir_join(&place, last, "main", &body->targets);
  if (body->targets.count) MLIR_PUSH(r, &place.controls, effects);
  for (int i = 0; i < results->count; i++)
    sp_mlir_add_helper(&place, last, "Identity", outputs[i], results->items[i],
                       results->items[i]->type);

  sort_names(inputs, arguments->count);
  sort_names(outputs, results->count);
  return (sp_signature){"serving_default",
                        (size_t)arguments->count,
                        inputs,
                        inputs,
                        (size_t)results->count,
                        outputs,
                        outputs,
                        list_specs(r, inputs, arguments),
                        list_specs(r, outputs, results)};
}

static Sp__GraphDef *assemble_graph(const mlir_body *body) {
  mlir_reader *r = body->module->reader;
  Sp__GraphDef *graph = sp_mlir_message(r, &sp__graph_def__descriptor);
  graph->n_node = (size_t)body->nodes.count;
  graph->node = sp_mlir_node_defs(body);
  graph->library = sp_mlir_message(r, &sp__function_def_library__descriptor);
  graph->library->n_function = (size_t)body->module->library.count;
  graph->library->function = body->module->library.items;
  graph->versions = sp_mlir_message(r, &sp__version_def__descriptor);
  graph->versions->producer = GRAPH_VERSION;
  return graph;
}

static void import_module(mlir_reader *r, sp_model *model) {
  const char *start = sp_mlir_here(r);
  mlir_module module = {r};
  function_list functions = {0};
  collect_functions(&module, sp_mlir_parse_file(r), &functions);
  if (!functions.count) MLIR_FAIL(r, start, "this module has no function with a body");

  const mlir_op *entry = choose_entry(&module, &functions);
  mlir_body graph = {&module, .is_graph = true};
  sp_signature *signature = MLIR_KEEP(r, sp_signature, 1);
  *signature = translate_entry(&graph, entry);
  for (int i = 0; i < functions.count; i++)
    if (functions.items[i] != entry) sp_mlir_add_function(&module, functions.items[i]);
  if (sp_map_get_name(&module.called, sp_mlir_find_string(&entry->attrs, "sym_name").data))
    sp_mlir_add_function(&module, entry);

  model->graph = assemble_graph(&graph);
  model->entry_function = sp_mlir_find_string(&entry->attrs, "sym_name").data;
  model->signatures = signature;
  model->signature_count = 1;
}

// The reader belongs to the caller, so its contents are still defined after a jump.
static void import_or_escape(mlir_reader *r, sp_model *model) {
  if (!setjmp(r->escape)) import_module(r, model);
}

sp_status *sp_import_mlir_part(sp_model *model, const sp_mlir_part *part) {
  mlir_reader reader = {.arena = &model->arena,
                        .start = part->text.data,
                        .counted = part->text.data,
                        .lines_before = part->first_line - 1,
                        .at = part->text.data,
                        .end = part->text.data + part->text.size};
  import_or_escape(&reader, model);
  sp_arena_free(&reader.scratch);
  return reader.status;
}

sp_status *sp_import_mlir(sp_model *model, sp_bytes text) {
  sp_mlir_parts parts = {0};
  SP_TRY(sp_split_mlir(text, &model->arena, &parts));
  if (parts.count > 1) {
    model->all_modules =
        (sp_bytes){sp_arena_string(&model->arena, text.data, text.size), text.size};
    if (!model->all_modules.data) return sp_out_of_memory();
  }
  return sp_import_mlir_part(model, &parts.items[sp_default_mlir_part(&parts)]);
}
