// FunctionDefs as graphs, one for each set of attribute values that a function is used with.
#include <string.h>

#include "graph/signature.h"
#include "import/importer.h"
#include "proto/decode.h"

typedef struct {
  sp_graph graph;
  const Sp__OpDef *signature;
  sp_range *output_ranges;
  bool importing, complete;
  int height; // The longest chain of calls that starts here, this function included.
} instance;

// Where an output argument lies among the results of a function that was imported.
static sp_range function_output_range(const sp_graph *function, const char *argument) {
  const instance *self = (const instance *)function;
  for (size_t i = 0; i < self->signature->n_output_arg; i++)
    if (!strcmp(self->signature->output_arg[i]->name, argument)) return self->output_ranges[i];
  return (sp_range){-1, 0};
}

// ---- Inputs: "argument", "argument:i", "node:output" or "node:output:i" ----

// Pushes the whole range, or the one member that `suffix`, ":i", picks.
static sp_status *push_members(sp_importer *importer, sp_node *node, sp_range range,
                               const char *suffix, sp_ports *out) {
  if (*suffix) {
    int index = sp_parse_index(suffix + 1);
    if (index < 0 || index >= range.count)
      return sp_error(SP_INVALID_ARGUMENT, "the list has %d members", range.count);
    range = (sp_range){range.first + index, 1};
  }
  if (range.count > 1) SP_TRY(sp_charge_import(importer->library, range.count, 0));
  for (int i = range.first; i < range.first + range.count; i++) {
    sp_port port = node ? (sp_port){node, i} : (sp_port){importer->graph->parameters.items[i], 0};
    SP_TRY(sp_push_port(importer, port, out));
  }
  return NULL;
}

static sp_status *resolve_parts(sp_importer *importer, const char *text, sp_ports *out) {
  const char *rest = strchrnul(text, ':');
  sp_bytes name = {text, (size_t)(rest - text)};
  const sp_range *argument = sp_map_get(&importer->named_inputs, name.data, name.size);
  if (argument && (!*rest || sp_parse_index(rest + 1) >= 0))
    return push_members(importer, NULL, *argument, rest, out);

  sp_node *node;
  SP_TRY(sp_reach_named(importer, name, &node));
  if (!node->signature && !node->op) return sp_push_port(importer, (sp_port){node, 0}, out);
  rest += *rest == ':';
  const char *suffix = strchrnul(rest, ':');
  const char *output = sp_arena_string(&importer->scratch, rest, (size_t)(suffix - rest));
  if (!output) return sp_out_of_memory();
  sp_range range = node->signature ? sp_output_range(node, output)
                                   : function_output_range(sp_attr_func(node, "f"), output);
  if (range.first < 0)
    return sp_error(SP_INVALID_ARGUMENT, "%s has no output named '%s'", node->op_name, output);
  return push_members(importer, node, range, suffix, out);
}

static sp_status *resolve(sp_importer *importer, const char *text, sp_ports *out) {
  return sp_annotate(resolve_parts(importer, text, out), "input '%s'", text);
}

// ---- The signature ----

static const Sp__AttrValue *bound(const sp_importer *importer, const char *name,
                                  Sp__AttrValue__ValueCase kind) {
  const Sp__NameAttrList *bindings = importer->bindings;
  const Sp__AttrValue *value =
      sp_lookup_attr(bindings->attr, bindings->n_attr, sp_bytes_of(name), NULL);
  return value && value->value_case == kind ? value : NULL;
}

// `types` has `count` entries if `is_list`, else one for all.
typedef struct {
  const Sp__DataType *types;
  int64_t count;
  bool is_list;
} argument_types;

static sp_status *type_argument(const sp_importer *importer, const Sp__OpDef__ArgDef *argument,
                                argument_types *out) {
  *out = (argument_types){&argument->type, 1, false};
  if (*argument->type_list_attr) {
    const Sp__AttrValue *list =
        bound(importer, argument->type_list_attr, SP__ATTR_VALUE__VALUE_LIST);
    *out = list ? (argument_types){list->list->type, (int64_t)list->list->n_type, true}
                : (argument_types){.count = -1};
  } else if (*argument->type_attr) {
    const Sp__AttrValue *type = bound(importer, argument->type_attr, SP__ATTR_VALUE__VALUE_TYPE);
    *out = type ? (argument_types){&type->type, 1, false} : (argument_types){.count = -1};
  }
  if (*argument->number_attr && out->count >= 0 && !out->is_list) {
    const Sp__AttrValue *number = bound(importer, argument->number_attr, SP__ATTR_VALUE__VALUE_I);
    out->count = number ? number->i : -1;
  }
  if (out->count >= 0 && out->count <= SP_MAX_ARITY) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the call's attributes do not give the type and length of argument '%s'",
                  argument->name);
}

static sp_status *add_parameters(sp_importer *importer, const Sp__OpDef__ArgDef *argument) {
  argument_types types;
  SP_TRY(type_argument(importer, argument, &types));
  if (*argument->number_attr) SP_TRY(sp_charge_import(importer->library, 0, types.count));
  sp_range *range = SP_NEW(&importer->scratch, sp_range, 1);
  if (!range ||
      !sp_map_put_name(&importer->named_inputs, &importer->scratch, argument->name, range))
    return sp_out_of_memory();
  *range = (sp_range){importer->graph->parameters.count, (int)types.count};
  if (range->count > SP_MAX_ARITY - range->first)
    return sp_error(SP_INVALID_ARGUMENT, "it has more than %d arguments", SP_MAX_ARITY);
  for (int i = 0; i < range->count; i++) {
    sp_dtype dtype = (sp_dtype)types.types[types.is_list ? i : 0];
    if (!sp_graph_add_parameter(importer->graph, importer->arena, argument->name, dtype))
      return sp_out_of_memory();
  }
  return NULL;
}

static sp_status *add_results(sp_importer *importer, const Sp__FunctionDef *def, instance *self) {
  sp_map returns = {0};
  for (size_t i = 0; i < def->n_ret; i++)
    if (!sp_map_put_name(&returns, &importer->scratch, def->ret[i]->key, def->ret[i]->value))
      return sp_out_of_memory();
  self->output_ranges = SP_NEW(importer->arena, sp_range, self->signature->n_output_arg);
  if (!self->output_ranges) return sp_out_of_memory();

  sp_ports *results = &self->graph.results;
  for (size_t i = 0; i < self->signature->n_output_arg; i++) {
    const char *name = self->signature->output_arg[i]->name;
    const char *source = sp_map_get_name(&returns, name);
    if (!source) return sp_error(SP_INVALID_ARGUMENT, "nothing gives its result '%s'", name);
    int first = results->count;
    SP_TRY(resolve(importer, source, results));
    self->output_ranges[i] = (sp_range){first, results->count - first};
  }
  return NULL;
}

static sp_status *add_targets(sp_importer *importer, const Sp__FunctionDef *def) {
  sp_node *node;
  for (size_t i = 0; i < def->n_control_ret; i++) {
    SP_TRY(sp_reach_named(importer, sp_bytes_of(def->control_ret[i]->value), &node));
    if (!SP_PUSH(importer->arena, &importer->graph->targets, node)) return sp_out_of_memory();
  }
  // Functions from before control_ret existed rely on every stateful node running.
  for (int i = 0; i < importer->source->count; i++) {
    const sp_op_signature *signature = sp_find_op_signature(def->node_def[i]->op);
    bool is_call = sp_map_get_name(&importer->library->functions, def->node_def[i]->op);
    if (signature ? !signature->stateful : !is_call) continue;
    SP_TRY(sp_describe_node(importer, i, &node));
    if (!node->stateful) continue;
    SP_TRY(sp_reach_node(importer, i, &node));
    if (!SP_PUSH(importer->arena, &importer->graph->targets, node)) return sp_out_of_memory();
  }
  return NULL;
}

static sp_status *import_body(sp_importer *importer, const Sp__FunctionDef *def, instance *self,
                              sp_node_source *source) {
  if (def->signature->n_attr)
    SP_TRY(sp_charge_import(importer->library, 0,
                            (int64_t)(def->signature->n_attr + def->n_node_def)));
  SP_TRY(sp_index_nodes(def->node_def, def->n_node_def, &importer->scratch, source));
  SP_TRY(sp_importer_begin(importer, def->signature->name));
  for (size_t i = 0; i < def->signature->n_input_arg; i++)
    SP_TRY(add_parameters(importer, def->signature->input_arg[i]));
  SP_TRY(add_results(importer, def, self));
  SP_TRY(add_targets(importer, def));
  return sp_importer_finish(importer);
}

static sp_status *instantiate(sp_library *library, const Sp__FunctionDef *def,
                              const Sp__NameAttrList *bindings, instance *self) {
  *self = (instance){.signature = def->signature, .importing = true};
  sp_node_source source;
  sp_importer importer = {.library = library,
                          .arena = library->arena,
                          .graph = &self->graph,
                          .source = &source,
                          .bindings = bindings,
                          .resolve = resolve};
  library->depth++;
  sp_status *status = import_body(&importer, def, self, &source);
  library->depth--;
  sp_arena_free(&importer.scratch);
  self->importing = false;
  self->complete = !status;
  self->height = importer.height + 1 + self->graph.nesting;
  return status;
}

// ---- Instances ----

// Whether a function in `value` is given a placeholder. The decoder limits the nesting.
static bool holds_placeholder(const Sp__AttrValue *value) {
  bool is_list = value->value_case == SP__ATTR_VALUE__VALUE_LIST;
  size_t count = is_list ? value->list->n_func : value->value_case == SP__ATTR_VALUE__VALUE_FUNC;
  for (size_t f = 0; f < count; f++) {
    const Sp__NameAttrList *function = is_list ? value->list->func[f] : value->func;
    for (size_t i = 0; i < function->n_attr; i++)
      if (function->attr[i]->value && holds_placeholder(function->attr[i]->value)) return true;
  }
  return value->value_case == SP__ATTR_VALUE__VALUE_PLACEHOLDER;
}

// The value of each attribute that the function declares, with the caller's placeholders filled in.
static sp_status *bind(sp_importer *caller, const Sp__NameAttrList *reference,
                       const Sp__OpDef *signature, Sp__NameAttrList *out) {
  sp__name_attr_list__init(out);
  out->name = signature->name;
  out->attr = SP_NEW(&caller->scratch, Sp__AttrEntry *, signature->n_attr);
  Sp__AttrEntry *entries = SP_NEW(&caller->scratch, Sp__AttrEntry, signature->n_attr);
  if (!out->attr || !entries) return sp_out_of_memory();
  for (size_t i = 0; i < signature->n_attr; i++) {
    const Sp__OpDef__AttrDef *declared = signature->attr[i];
    const Sp__AttrValue *value;
    SP_TRY(sp_resolve_attr(reference->attr, reference->n_attr, sp_bytes_of(declared->name),
                           caller->bindings, &value));
    if (!value) value = declared->default_value;
    if (!value) continue;
    // It is the caller's, and would be mistaken for one of the callee's.
    if (holds_placeholder(value))
      return sp_error(SP_UNIMPLEMENTED,
                      "attribute '%s' of function '%s' holds a function with a placeholder; give "
                      "that function a value instead",
                      declared->name, signature->name);
    sp__attr_entry__init(&entries[i]);
    entries[i].key = declared->name;
    entries[i].value = (Sp__AttrValue *)value;
    out->attr[out->n_attr++] = &entries[i];
  }
  return NULL;
}

static sp_status *find_instance(sp_importer *caller, const Sp__NameAttrList *bindings,
                                instance **out) {
  sp_library *library = caller->library;
  sp_bytes key;
  SP_TRY(sp_proto_encode(bindings, &caller->scratch, &key));
  *out = sp_map_get(&library->instances, key.data, key.size);
  if (*out) return NULL;
  *out = SP_NEW(library->arena, instance, 1);
  void *kept_key = sp_arena_copy(library->arena, key.data, key.size, 1);
  bool added =
      *out && kept_key && sp_map_put(&library->instances, library->arena, kept_key, key.size, *out);
  return added ? NULL : sp_out_of_memory();
}

sp_status *sp_import_function(sp_importer *caller, const Sp__NameAttrList *reference,
                              sp_graph **out) {
  sp_library *library = caller->library;
  const Sp__FunctionDef *def = sp_map_get_name(&library->functions, reference->name);
  if (!def)
    return sp_error(SP_NOT_FOUND, "the graph's library has no function '%s'", reference->name);
  Sp__NameAttrList bindings;
  instance *self;
  SP_TRY(bind(caller, reference, def->signature, &bindings));
  SP_TRY(find_instance(caller, &bindings, &self));
  if (self->importing)
    return sp_error(SP_UNIMPLEMENTED, "function '%s' calls itself; write the recursion as a loop",
                    reference->name);
  if (!self->complete && library->depth < SP_MAX_CALL_DEPTH)
    SP_TRY(
        sp_annotate(instantiate(library, def, &bindings, self), "function '%s'", reference->name));
  if (!self->complete || library->depth + self->height > SP_MAX_CALL_DEPTH)
    return sp_error(SP_INVALID_ARGUMENT, "functions nest more than %d deep at '%s'",
                    SP_MAX_CALL_DEPTH, reference->name);
  if (self->height > caller->height) caller->height = self->height;
  *out = &self->graph;
  return NULL;
}
