// Nodes and their edges, found by walking back from whatever is wanted.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/signature.h"
#include "import/contents.h"
#include "import/importer.h"
#include "proto/decode.h"

static sp_bytes annotation(const Sp__NodeDef *def, const char *name) {
  const Sp__AttrValue *value = sp_lookup_attr(def->attr, def->n_attr, sp_bytes_of(name), NULL);
  bool is_string = value && value->value_case == SP__ATTR_VALUE__VALUE_S;
  return is_string ? sp_proto_bytes(value->s) : (sp_bytes){"", 0};
}

sp_bytes sp_cluster_of_def(const Sp__NodeDef *def) {
  sp_bytes name = annotation(def, "_tpu_replicate");
  if (name.size) return name;
  if (!strcmp(def->op, "TPUReplicateMetadata")) return annotation(def, "_replication_info");
  if (!sp_bytes_equal(annotation(def, "_xla_compile_device_type"), sp_bytes_of("TPU"))) return name;
  name = annotation(def, "_replication_info");
  return name.size ? name : sp_bytes_of(def->name); // A cluster of its own, with one replica.
}

sp_status *sp_index_nodes(Sp__NodeDef *const *defs, size_t count, sp_arena *arena,
                          sp_node_source *out) {
  *out = (sp_node_source){defs, (int)count, .previous_in_cluster = SP_NEW(arena, int, count)};
  if (!out->previous_in_cluster) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    void *entry = (void *)&defs[i];
    if (sp_map_get_name(&out->by_name, defs[i]->name))
      return sp_error(SP_INVALID_ARGUMENT, "two nodes are named '%s'", defs[i]->name);
    if (!sp_map_put_name(&out->by_name, arena, defs[i]->name, entry)) return sp_out_of_memory();

    sp_bytes cluster = sp_cluster_of_def(defs[i]);
    if (!cluster.size) continue;
    Sp__NodeDef *const *last = sp_map_get(&out->last_in_cluster, cluster.data, cluster.size);
    out->previous_in_cluster[i] = last ? (int)(last - defs) : -1;
    if (!sp_map_put(&out->last_in_cluster, arena, cluster.data, cluster.size, entry))
      return sp_out_of_memory();
  }
  return NULL;
}

sp_status *sp_importer_begin(sp_importer *importer, const char *graph_name) {
  importer->imported = SP_NEW(&importer->scratch, struct sp_imported_node, importer->source->count);
  if (!importer->graph) importer->graph = SP_NEW(importer->arena, sp_graph, 1);
  if (!importer->imported || !importer->graph) return sp_out_of_memory();
  importer->graph->name = graph_name;
  return NULL;
}

int sp_find_node(const sp_importer *importer, sp_bytes name) {
  Sp__NodeDef *const *entry = sp_map_get(&importer->source->by_name, name.data, name.size);
  return entry ? (int)(entry - importer->source->defs) : -1;
}

int sp_parse_index(const char *text) {
  size_t digits = strspn(text, "0123456789");
  return digits && digits <= 9 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

// ---- Describing a node ----

static sp_status *count_tensors(const sp_node *node, const char *list, int *out) {
  sp_argument_spec argument;
  for (*out = 0; sp_next_argument(&list, &argument);) {
    int64_t length = sp_argument_length(node, &argument);
    if (length < 0 || length > SP_MAX_ARITY - *out)
      return sp_error(SP_INVALID_ARGUMENT,
                      "'%.*s' cannot be a list of %" PRId64 "; the limit is %d",
                      (int)argument.name.size, argument.name.data, length, SP_MAX_ARITY);
    *out += (int)length;
  }
  return NULL;
}

// A reference is carried as a handle to its variable.
static sp_status *type_outputs(const sp_importer *importer, sp_node *node) {
  sp_arena *arena = importer->arena;
  const char *list = node->signature->outputs;
  SP_TRY(count_tensors(node, list, &node->output_count));
  sp_dtype *next = node->output_types = SP_NEW(arena, sp_dtype, node->output_count);
  if (!next) return sp_out_of_memory();
  for (sp_argument_spec argument; sp_next_argument(&list, &argument);) {
    int64_t length = sp_argument_length(node, &argument);
    if (argument.count_attr.size) SP_TRY(sp_charge_import(importer->library, length, 0));
    for (int i = 0; i < length; i++) {
      sp_dtype dtype = sp_argument_dtype(node, &argument, i);
      if (importer->library->tolerates_types && !sp_dtype_size(dtype)) node->op = NULL;
      if (node->op) SP_TRY(sp_type_check(&SP_SCALAR(dtype)));
      *next++ = argument.is_reference ? SP_RESOURCE : dtype;
    }
  }
  return NULL;
}

// A node whose op is a function's name becomes a call of that function.
static sp_status *describe_direct_call(sp_importer *importer, const Sp__NodeDef *def,
                                       sp_node *node) {
  Sp__NameAttrList reference = {.name = def->op, .n_attr = def->n_attr, .attr = def->attr};
  sp_graph *function;
  SP_TRY(sp_import_function(importer, &reference, &function));
  sp_attr *attr = sp_add_attr(importer->arena, node, "f", SP_ATTR_FUNC, 1);
  node->output_count = function->results.count;
  node->output_types = SP_NEW(importer->arena, sp_dtype, node->output_count);
  if (!attr || !node->output_types) return sp_out_of_memory();
  attr->funcs[0] = function;
  for (int i = 0; i < node->output_count; i++)
    node->output_types[i] = sp_port_type(function->results.items[i]);
  node->op = sp_map_get_name(importer->library->ops, "StatefulPartitionedCall");
  node->stateful = function->targets.count > 0;
  return NULL;
}

// Until TensorFlow 1.11, CrossReplicaSum had its groups in an attribute.
static const sp_op_signature *signature_of(const Sp__NodeDef *def) {
  static const sp_op_signature first_cross_replica_sum = {"CrossReplicaSum", "input:T", "output:T",
                                                          "T:type group_assignment:int[]=", true};
  bool has_one_input = def->n_input == 1 || (def->n_input > 1 && def->input[1][0] == '^');
  bool is_old = has_one_input && !strcmp(def->op, first_cross_replica_sum.name);
  return is_old ? &first_cross_replica_sum : sp_find_op_signature(def->op);
}

// To ignore the mark would run the node on a whole tensor, where it expects a tile.
static sp_status *refuse_map(const Sp__NodeDef *def) {
  const Sp__AttrValue *mark =
      sp_lookup_attr(def->attr, def->n_attr, sp_bytes_of("_xla_map_outside_compilation"), NULL);
  if (!mark || mark->value_case != SP__ATTR_VALUE__VALUE_B || !mark->b) return NULL;
  return sp_error(SP_UNIMPLEMENTED,
                  "map_outside_compilation runs only under `python -m softpod`; elsewhere, use "
                  "outside_compilation in a manual region");
}

static sp_status *describe(sp_importer *importer, const Sp__NodeDef *def, sp_node *node) {
  SP_TRY(refuse_map(def));
  sp_bytes cluster = sp_cluster_of_def(def);
  if (cluster.size) {
    node->cluster_name = sp_arena_string(importer->arena, cluster.data, cluster.size);
    if (!node->cluster_name) return sp_out_of_memory();
  }
  node->device = def->device;
  bool is_function = sp_map_get_name(&importer->library->functions, def->op);
  node->signature = is_function ? NULL : signature_of(def);
  SP_TRY(sp_import_attrs(importer, def, node));
  if (is_function) return describe_direct_call(importer, def, node);
  // Nothing is known about an op that TensorFlow lacks, so it is never taken for dead.
  node->stateful = !node->signature || node->signature->stateful;
  if (!node->signature) return NULL;
  node->op = sp_map_get_name(importer->library->ops, def->op);
  return type_outputs(importer, node);
}

sp_status *sp_describe_node(sp_importer *importer, int index, sp_node **out) {
  if (!importer->imported[index].node) {
    const Sp__NodeDef *def = importer->source->defs[index];
    sp_node *node = sp_graph_add_node(importer->graph, importer->arena, def->name, def->op, 0);
    if (!node) return sp_out_of_memory();
    node->position = index;
    SP_TRY(sp_at_node(describe(importer, def, node), node));
    importer->imported[index].node = node;
  }
  *out = importer->imported[index].node;
  return NULL;
}

// ---- Reaching nodes ----

static sp_status *enqueue(sp_importer *importer, int index) {
  importer->imported[index].reached = true;
  return SP_PUSH(&importer->scratch, &importer->unwired, index) ? NULL : sp_out_of_memory();
}

sp_status *sp_reach_node(sp_importer *importer, int index, sp_node **out) {
  SP_TRY(sp_describe_node(importer, index, out));
  if (importer->imported[index].reached) return NULL;
  if (!(*out)->cluster_name) return enqueue(importer, index);

  // A cluster runs whole, and waits for every one of its inputs.
  const sp_node_source *source = importer->source;
  sp_bytes cluster = sp_cluster_of_def(source->defs[index]);
  Sp__NodeDef *const *last = sp_map_get(&source->last_in_cluster, cluster.data, cluster.size);
  for (int i = (int)(last - source->defs); i >= 0; i = source->previous_in_cluster[i]) {
    sp_node *member;
    SP_TRY(sp_describe_node(importer, i, &member));
    SP_TRY(enqueue(importer, i));
    if (!SP_PUSH(importer->arena, &importer->graph->cluster_members, member))
      return sp_out_of_memory();
  }
  return NULL;
}

sp_status *sp_reach_named(sp_importer *importer, sp_bytes name, sp_node **out) {
  int index = sp_find_node(importer, name);
  if (index < 0)
    return sp_error(SP_INVALID_ARGUMENT, "the graph has no node named '%.*s'", (int)name.size,
                    name.data);
  *out = importer->imported[index].stand_in;
  return *out ? NULL : sp_reach_node(importer, index, out);
}

sp_status *sp_push_port(sp_importer *importer, sp_port port, sp_ports *out) {
  sp_node *node = port.node;
  if (!node->signature && !node->op && !node->output_count) {
    // An unknown op gets one untyped output that stands for all, so that it lasts until reported.
    node->output_count = 1;
    node->output_types = SP_NEW(importer->arena, sp_dtype, 1);
    if (!node->output_types) return sp_out_of_memory();
  }
  if (!node->signature && !node->op) port.index = 0;
  if (port.index >= node->output_count)
    return sp_error(SP_INVALID_ARGUMENT, "node '%s' (%s) has %d outputs, so it has no output %d",
                    node->name, node->op_name, node->output_count, port.index);
  return SP_PUSH(importer->arena, out, port) ? NULL : sp_out_of_memory();
}

// ---- Wiring ----

// The type of the variable that a port refers to; SP_NO_DTYPE if it is an ordinary tensor.
static sp_dtype referenced_dtype(sp_port port) {
  if (sp_port_type(port) != SP_RESOURCE || !port.node->signature) return SP_NO_DTYPE;
  const char *list = port.node->signature->outputs;
  int64_t index = port.index;
  for (sp_argument_spec argument; sp_next_argument(&list, &argument);) {
    int64_t length = sp_argument_length(port.node, &argument);
    if (index < length)
      return argument.is_reference ? sp_argument_dtype(port.node, &argument, 0) : SP_NO_DTYPE;
    index -= length;
  }
  return SP_NO_DTYPE;
}

// Puts a read between a reference and a user of its value, which may be NULL for a fetch.
static sp_status *dereference(sp_importer *importer, const sp_node *user, sp_port *port) {
  sp_dtype dtype = referenced_dtype(*port);
  if (!dtype) return NULL;
  sp_arena *arena = importer->arena;
  sp_node *read = sp_graph_add_node(importer->graph, arena, port->node->name, "ReadVariableOp", 1);
  if (!read || !SP_PUSH(arena, &read->inputs, *port)) return sp_out_of_memory();
  read->op = sp_map_get_name(importer->library->ops, read->op_name);
  read->output_types[0] = dtype;
  read->position = user ? user->position : port->node->position;
  for (int i = 0; user && i < user->controls.count; i++)
    if (!user->controls.items[i]->cluster_name &&
        !SP_PUSH(arena, &read->controls, user->controls.items[i]))
      return sp_out_of_memory();
  *port = (sp_port){read, 0};
  return NULL;
}

static sp_status *check_input(const sp_node *node, int index, sp_dtype wanted) {
  sp_port port = node->inputs.items[index];
  sp_dtype given = sp_port_type(port);
  if (given == wanted || !given || !wanted) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "input %d must be %s, but '%s' gives %s", index,
                  sp_dtype_name(wanted), port.node->name, sp_dtype_name(given));
}

static sp_status *check_input_count(const sp_node *node, int wanted) {
  if (node->inputs.count == wanted) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "it must have %d inputs, but has %d", wanted,
                  node->inputs.count);
}

static sp_status *check_direct_call(sp_importer *importer, sp_node *node) {
  const sp_nodes *parameters = &sp_attr_func(node, "f")->parameters;
  SP_TRY(check_input_count(node, parameters->count));
  for (int i = 0; i < parameters->count; i++) {
    SP_TRY(dereference(importer, node, &node->inputs.items[i]));
    SP_TRY(check_input(node, i, parameters->items[i]->output_types[0]));
  }
  return NULL;
}

static sp_status *check_inputs(sp_importer *importer, sp_node *node) {
  if (!node->op) return NULL;
  if (!node->signature) return check_direct_call(importer, node);
  const char *list = node->signature->inputs;
  int count, index = 0;
  SP_TRY(count_tensors(node, list, &count));
  SP_TRY(check_input_count(node, count));
  for (sp_argument_spec argument; sp_next_argument(&list, &argument);) {
    for (int i = 0; i < sp_argument_length(node, &argument); i++, index++) {
      if (!argument.is_reference) SP_TRY(dereference(importer, node, &node->inputs.items[index]));
      SP_TRY(
          check_input(node, index,
                      argument.is_reference ? SP_RESOURCE : sp_argument_dtype(node, &argument, i)));
    }
  }
  return NULL;
}

static sp_status *wire(sp_importer *importer, const Sp__NodeDef *def, sp_node *node) {
  for (size_t i = 0; i < def->n_input; i++) {
    const char *input = def->input[i];
    if (input[0] != '^') {
      SP_TRY(importer->resolve(importer, input, &node->inputs));
      continue;
    }
    // In a function, a control edge may come from an argument, which is always ready.
    if (importer->bindings && sp_map_get_name(&importer->named_inputs, input + 1)) continue;
    sp_node *control;
    SP_TRY(sp_reach_named(importer, sp_bytes_of(input + 1), &control));
    if (!SP_PUSH(importer->arena, &node->controls, control)) return sp_out_of_memory();
  }
  return check_inputs(importer, node);
}

sp_status *sp_importer_finish(sp_importer *importer) {
  while (importer->unwired.count) {
    int index = importer->unwired.items[--importer->unwired.count];
    sp_node *node = importer->imported[index].node;
    SP_TRY(sp_at_node(wire(importer, importer->source->defs[index], node), node));
  }
  sp_ports *results = &importer->graph->results;
  for (int i = 0; i < results->count; i++) SP_TRY(dereference(importer, NULL, &results->items[i]));
  SP_TRY(sp_graph_finish(importer->graph));
  const sp_library *library = importer->library;
  return library->pass ? library->pass(importer->graph, library->ops, importer->arena) : NULL;
}
