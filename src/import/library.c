// The library, and the import of a step from the GraphDef's own nodes.
#include <string.h>

#include "base/words.h"
#include "import/importer.h"

enum { FREE_TENSORS = 1 << 22, TENSORS_PER_NODE = 32 };

sp_status *sp_charge_import(sp_library *library, int64_t tensors, int64_t nodes) {
  library->allowance -= tensors + nodes * TENSORS_PER_NODE;
  if (library->allowance >= 0) return NULL;
  return sp_error(SP_RESOURCE_EXHAUSTED,
                  "attributes make the graph larger than its file by more than %d tensors or %d "
                  "nodes",
                  FREE_TENSORS, FREE_TENSORS / TENSORS_PER_NODE);
}

sp_status *sp_library_create(const Sp__GraphDef *definition, const sp_map *ops, sp_graph_pass *pass,
                             sp_arena *arena, sp_library **out) {
  sp_library *library = SP_NEW(arena, sp_library, 1);
  if (!library) return sp_out_of_memory();
  library->arena = arena;
  library->ops = ops;
  library->pass = pass;
  library->producer = definition->versions ? definition->versions->producer : 0;
  library->defined_nodes = (int64_t)definition->n_node;
  SP_TRY(sp_index_nodes(definition->node, definition->n_node, arena, &library->nodes));
  for (size_t i = 0; definition->library && i < definition->library->n_function; i++) {
    Sp__FunctionDef *function = definition->library->function[i];
    library->defined_nodes += (int64_t)function->n_node_def;
    if (function->signature &&
        !sp_map_put_name(&library->functions, arena, function->signature->name, function))
      return sp_out_of_memory();
  }
  *out = library;
  return NULL;
}

// The key of a feed.
typedef struct {
  int node, output;
} tensor_id;

// "node" or "node:output".
static sp_status *find_tensor(const sp_importer *importer, const char *text, tensor_id *out) {
  const char *colon = strrchr(text, ':');
  int output = colon ? sp_parse_index(colon + 1) : -1;
  sp_bytes name = {text, output < 0 ? strlen(text) : (size_t)(colon - text)};
  *out = (tensor_id){sp_find_node(importer, name), output < 0 ? 0 : output};
  if (out->node >= 0) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "the graph has no node named '%.*s'", (int)name.size,
                  name.data);
}

static sp_status *resolve(sp_importer *importer, const char *text, sp_ports *out) {
  tensor_id id;
  SP_TRY(find_tensor(importer, text, &id));
  sp_port port = {sp_map_get(&importer->named_inputs, &id, sizeof id), 0};
  if (!port.node) {
    SP_TRY(sp_reach_node(importer, id.node, &port.node));
    port.index = id.output;
  }
  return sp_push_port(importer, port, out);
}

static sp_status *copy_placeholder_shape(sp_importer *importer, const sp_node *placeholder,
                                         sp_node *parameter) {
  // Until this version, a scalar shape also stood for an unknown one.
  enum { LAST_AMBIGUOUS_PRODUCER = 21 };
  const sp_shape *shape = sp_attr_shape(placeholder, "shape");
  if (!shape->rank && importer->library->producer <= LAST_AMBIGUOUS_PRODUCER) return NULL;
  sp_attr *attr = sp_add_attr(importer->arena, parameter, "shape", SP_ATTR_SHAPE, 1);
  if (!attr) return sp_out_of_memory();
  attr->shapes[0] = *shape;
  return NULL;
}

static sp_status *add_feed(sp_importer *importer, const char *text) {
  tensor_id *id = SP_NEW(&importer->scratch, tensor_id, 1);
  if (!id) return sp_out_of_memory();
  SP_TRY(find_tensor(importer, text, id));
  if (sp_map_get(&importer->named_inputs, id, sizeof *id))
    return sp_error(SP_INVALID_ARGUMENT, "that tensor is fed twice");
  sp_node *fed;
  sp_ports port = {0};
  SP_TRY(sp_describe_node(importer, id->node, &fed));
  SP_TRY(sp_push_port(importer, (sp_port){fed, id->output}, &port));
  sp_dtype dtype = sp_port_type(port.items[0]);
  bool takes_an_object = sp_dtype_in(dtype, SP_OBJECTS) && sp_node_is(fed, "Placeholder");
  if (!sp_dtype_in(dtype, SP_PLAIN | SP_STRINGS) && !takes_an_object)
    return sp_node_error(fed, SP_INVALID_ARGUMENT, "only numbers and strings can be fed");

  const char *name = sp_arena_string(importer->arena, text, strlen(text));
  sp_node *parameter = sp_graph_add_parameter(importer->graph, importer->arena, name, dtype);
  if (!parameter ||
      !sp_map_put(&importer->named_inputs, &importer->scratch, id, sizeof *id, parameter))
    return sp_out_of_memory();
  if (!sp_starts_with(fed->op_name, "Placeholder") || !fed->signature) return NULL;
  importer->imported[id->node].stand_in = parameter;
  return copy_placeholder_shape(importer, fed, parameter);
}

// A target may also be spelled as one of its tensors, or as a control input.
static sp_status *add_target(sp_importer *importer, const char *text) {
  tensor_id id;
  SP_TRY(find_tensor(importer, text + (text[0] == '^'), &id));
  sp_node *node;
  SP_TRY(sp_reach_named(importer, sp_bytes_of(importer->source->defs[id.node]->name), &node));
  return SP_PUSH(importer->arena, &importer->graph->targets, node) ? NULL : sp_out_of_memory();
}

static sp_status *import_step(sp_importer *importer, const sp_step_spec *spec) {
  SP_TRY(sp_importer_begin(importer, ""));
  for (size_t i = 0; i < spec->feed_count; i++)
    SP_TRY(sp_annotate(add_feed(importer, spec->feeds[i]), "feed '%s'", spec->feeds[i]));
  for (size_t i = 0; i < spec->fetch_count; i++)
    SP_TRY(sp_annotate(resolve(importer, spec->fetches[i], &importer->graph->results), "fetch '%s'",
                       spec->fetches[i]));
  for (size_t i = 0; i < spec->target_count; i++)
    SP_TRY(sp_annotate(add_target(importer, spec->targets[i]), "target '%s'", spec->targets[i]));
  return sp_importer_finish(importer);
}

void sp_library_tolerate_types(sp_library *library) { library->tolerates_types = true; }

sp_status *sp_import_step(sp_library *library, const sp_step_spec *spec, sp_arena *arena,
                          sp_graph **out) {
  sp_importer importer = {
      .library = library, .arena = arena, .source = &library->nodes, .resolve = resolve};
  library->allowance = FREE_TENSORS + 2 * library->defined_nodes * TENSORS_PER_NODE;
  sp_status *status = import_step(&importer, spec);
  sp_arena_free(&importer.scratch);
  if (!status) *out = importer.graph;
  return status;
}
