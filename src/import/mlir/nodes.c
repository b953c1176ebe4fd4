// One op as one NodeDef: its name, its edges, and the names of its results.
#include <string.h>

#include "base/numbers.h"
#include "base/words.h"
#include "import/mlir/translate.h"

enum { TPU_REPLICATE, REPLICATION_INFO, COMPILE_DEVICE_TYPE, CLUSTER_ATTR_COUNT };
const char *const sp_mlir_inherited_names[MLIR_INHERITED_COUNT] = {
    "_tpu_replicate", "_replication_info", "_xla_compile_device_type", "_xla_outside_compilation",
    "device"};

static bool starts_with_any(const char *name, const char *const *prefixes) {
  for (; *prefixes; prefixes++)
    if (sp_starts_with(name, *prefixes)) return true;
  return false;
}

static const char *const cluster_boundaries[] = {"TPUReplicatedInput",   "TPUReplicatedOutput",
                                                 "TPUPartitionedInput",  "TPUPartitionedOutput",
                                                 "TPUCompilationResult", NULL};

const mlir_attr *sp_mlir_inherited(const mlir_place *place, const mlir_op *op, int index) {
  if (index < CLUSTER_ATTR_COUNT && place->body->is_inside_cluster) return NULL;
  const mlir_attr *own = sp_mlir_find(&op->attrs, sp_mlir_inherited_names[index]);
  return own && own->kind == MLIR_STRING && own->string.size ? own : place->inherited[index];
}

sp_bytes sp_mlir_cluster_of(const mlir_place *place, const mlir_op *op) {
  const mlir_attr *name = sp_mlir_inherited(place, op, TPU_REPLICATE);
  if (!name) name = sp_mlir_inherited(place, op, REPLICATION_INFO);
  return name ? name->string : (sp_bytes){"", 0};
}

mlir_place sp_mlir_place_in(const mlir_place *place, sp_bytes cluster) {
  mlir_place inside = {place->reader, place->body};
  if (cluster.size)
    inside.inherited[TPU_REPLICATE] = sp_mlir_string_attr(place->reader, MLIR_STRING, cluster);
  return inside;
}

// ---- Edges ----

static mlir_value *capture(const mlir_place *place, mlir_value *outer) {
  mlir_reader *r = place->reader;
  mlir_captures *captures = place->body->captures;
  mlir_value *inner = sp_map_get(&captures->by_address, (const void *)&outer, sizeof(void *));
  if (inner) return inner;
  inner = MLIR_NEW(r, mlir_value);
  *inner = (mlir_value){outer->type, NULL, MLIR_NEW(r, mlir_node),
                        MLIR_FORMAT(r, "capture%d", captures->inner.count)};
  mlir_value **key = MLIR_NEW(r, mlir_value *);
  *key = outer;
  sp_mlir_put(r, &captures->by_address, (sp_bytes){(const char *)key, sizeof(void *)}, inner);
  MLIR_PUSH(r, &captures->outer, outer);
  MLIR_PUSH(r, &captures->inner, inner);
  return inner;
}

mlir_value *sp_mlir_use(const mlir_place *place, const mlir_op *user, mlir_value *value) {
  if (value->owner == place->body) return value;
  if (!value->node || !place->body->captures || value->type->kind != MLIR_TENSOR)
    MLIR_FAIL(place->reader, user->at, "this op uses a value that it cannot reach");
  return capture(place, value);
}

static bool is_at_hand(const mlir_place *place, const mlir_value *value, const mlir_node *user) {
  return value->owner == place->body && sp_bytes_equal(value->node->cluster, user->cluster);
}

// Passes hoist constants out of regions and merge equal ones, whichever cluster they are marked
// for. So a constant is copied to where it is used.
static const mlir_value *operand_for(const mlir_place *place, const mlir_op *op, mlir_value *value,
                                     const mlir_node *user) {
  mlir_node *source = value->node;
  if (!source || !source->constant || is_at_hand(place, value, user))
    return sp_mlir_use(place, op, value);
  if (source->latest_copy && is_at_hand(place, source->latest_copy, user))
    return source->latest_copy;
  mlir_op copy = {op->at, op->line};
  MLIR_PUSH(place->reader, &copy.attrs, (mlir_entry){sp_bytes_of("value"), source->constant});
  sp_mlir_add_result(place->reader, &copy, value->type);
  mlir_place beside_user = sp_mlir_place_in(place, user->cluster);
  sp_mlir_add_node(&beside_user, &copy, "Const", NULL);
  return source->latest_copy = copy.results.items[0];
}

static void add_input(mlir_reader *r, mlir_node *node, char *input, mlir_node *source) {
  if (!SP_PUSH(r->arena, &node->inputs, input)) sp_mlir_out_of_memory(r);
  node->def->input = node->inputs.items;
  node->def->n_input = (size_t)node->inputs.count;
  MLIR_PUSH(r, &node->sources, source);
}

void sp_mlir_add_control(mlir_reader *r, mlir_node *node, mlir_node *source) {
  sp_mlir_spend(r, sizeof(mlir_node *));
  if (source->for_cluster && (sp_bytes_equal(node->cluster, source->for_cluster->cluster) ||
                              starts_with_any(node->def->op, cluster_boundaries)))
    source = source->for_cluster;
  if (source->def) add_input(r, node, MLIR_FORMAT(r, "^%s", source->def->name), source);
}

void sp_mlir_add_operands(const mlir_place *place, const mlir_op *op, int first, mlir_node *node) {
  mlir_reader *r = place->reader;
  for (int i = first; i < op->operands.count; i++) {
    if (op->operands.items[i]->type->kind == MLIR_CONTROL) continue;
    const mlir_value *value = operand_for(place, op, op->operands.items[i], node);
    if (value->type->kind != MLIR_TENSOR) MLIR_FAIL(r, op->at, "operand %d is not a tensor", i);
    add_input(r, node, value->input, value->node);
    if (!value->type->is_reference && value->type->dtype != SP__DATA_TYPE__DT_RESOURCE) continue;
    MLIR_PUSH(r, &node->handles, value->node);
    value->node->gives_handle = true;
  }
  for (int i = first; i < op->operands.count; i++)
    if (op->operands.items[i]->type->kind == MLIR_CONTROL)
      sp_mlir_add_control(r, node, sp_mlir_use(place, op, op->operands.items[i])->node);
}

// ---- Names ----

static bool is_node_name(const char *name) {
  for (const char *c = name; *c; c++)
    if (!sp_mlir_is_letter(*c) && !sp_mlir_is_digit(*c) && !strchr("./-", *c)) return false;
  return *name;
}

// A made-up name has the op's line in it, since later errors name only the node.
static char *choose_name(const mlir_place *place, const mlir_op *op, const char *op_name) {
  mlir_body *body = place->body;
  const char *given = sp_mlir_find_string(&op->attrs, "name").data;
  sp_mlir_spend(place->reader, strlen(given));
  if (body->is_graph && is_node_name(given) && !sp_map_get_name(&body->names, given))
    return (char *)given;
  const char *stem = is_node_name(op_name) ? op_name : "op";
  char *name = MLIR_FORMAT(place->reader, "line%d/%s", op->line, stem);
  while (sp_map_get_name(&body->names, name))
    name = MLIR_FORMAT(place->reader, "line%d/%s_%d", op->line, stem, ++body->module->serial);
  return name;
}

// A graph counts a node's outputs, and a function names them by argument.
static void bind_results(const mlir_place *place, const mlir_op *op, mlir_node *node,
                         const sp_op_signature *signature, const mlir_lengths *lengths) {
  const char *list = signature ? signature->outputs : "", *name = node->def->name;
  sp_argument_spec argument = {.name = sp_bytes_of("output")};
  int output = 0, member = 0, length = 0, next_argument = 0;
  for (int i = 0; i < op->results.count; i++) {
    mlir_value *result = op->results.items[i];
    *result = (mlir_value){result->type, place->body, node};
    if (result->type->kind != MLIR_TENSOR) continue;
    for (; member == length && next_argument < lengths->count; member = 0) {
      sp_next_argument(&list, &argument);
      length = lengths->items[next_argument++];
    }
    result->input = place->body->is_graph ? MLIR_FORMAT(place->reader, "%s:%d", name, output)
                                          : MLIR_FORMAT(place->reader, "%s:%.*s:%d", name,
                                                        MLIR_SHOW(argument.name), member);
    output++;
    member++;
  }
}

// ---- Nodes ----

static bool has_effect(const mlir_op *op, const mlir_node *node, const sp_op_signature *signature) {
  // These make or pass on a handle without touching what it refers to.
  static const char *const bystanders[] = {"VarHandleOp", "Identity", "XlaSharding", NULL};
  const char *name = node->def->op;
  if (starts_with_any(name, bystanders) || starts_with_any(name, cluster_boundaries)) return false;
  if (node->handles.count) return true;
  // TensorFlow's registry calls these stateless, whatever their functions do.
  if (!strcmp(name, "TPUPartitionedCall") || !strcmp(name, "BatchFunction")) return true;
  if (signature) return signature->stateful;
  const mlir_attr *stateless = sp_mlir_find(&op->attrs, "is_stateless");
  return !stateless || stateless->kind != MLIR_NUMBER || !stateless->number.magnitude;
}

// Ops with one shared_name give handles to one resource.
static void note_shared_name(const mlir_place *place, const mlir_op *op, mlir_node *node) {
  sp_bytes name = sp_mlir_find_string(&op->attrs, "shared_name");
  if (!name.size) return;
  sp_mlir_spend(place->reader, name.size);
  node->alias = sp_map_get(&place->body->resources, name.data, name.size);
  if (!node->alias) sp_mlir_put(place->reader, &place->body->resources, name, node);
}

mlir_node *sp_mlir_add_node(const mlir_place *place, const mlir_op *op, const char *op_name,
                            const char *name) {
  mlir_reader *r = place->reader;
  const sp_op_signature *signature = sp_find_op_signature(op_name);
  mlir_node *node = MLIR_NEW(r, mlir_node);
  node->def = sp_mlir_message(r, &sp__node_def__descriptor);
  node->def->op = signature ? (char *)signature->name : MLIR_FORMAT(r, "%s", op_name);
  node->def->name = name ? (char *)name : choose_name(place, op, op_name);
  sp_mlir_put(r, &place->body->names, sp_bytes_of(node->def->name), node);
  if (!starts_with_any(op_name, cluster_boundaries)) node->cluster = sp_mlir_cluster_of(place, op);

  sp_mlir_add_operands(place, op, 0, node);
  for (int i = 0; i < place->controls.count; i++)
    sp_mlir_add_control(r, node, place->controls.items[i]);
  // A NextIteration gets its operand later, from its sink.
  mlir_op complete = *op;
  if (sp_mlir_is(op->name, "tf_executor.NextIteration.Source")) complete.operands = op->results;
  mlir_lengths lengths = {0};
  sp_mlir_set_attrs(place, &complete, signature, node->def, &lengths);
  bind_results(place, op, node, signature, &lengths);

  node->has_effect = has_effect(op, node, signature);
  note_shared_name(place, op, node);
  MLIR_PUSH(r, &place->body->nodes, node);
  if (place->sequence) MLIR_PUSH(r, place->sequence, node);
  return node;
}

mlir_value *sp_mlir_add_helper(const mlir_place *place, const mlir_op *origin, const char *op_name,
                               const char *name, mlir_value *operand, const mlir_type *type) {
  mlir_op op = {origin->at, origin->line};
  if (operand) MLIR_PUSH(place->reader, &op.operands, operand);
  sp_mlir_add_result(place->reader, &op, type);
  sp_mlir_add_node(place, &op, op_name, name);
  return op.results.items[0];
}

mlir_node *sp_mlir_join(const mlir_place *place, const mlir_op *origin, const char *name,
                        const mlir_nodes *nodes) {
  mlir_node *join = sp_mlir_add_node(place, &(mlir_op){origin->at, origin->line}, "NoOp", name);
  for (int i = 0; i < nodes->count; i++) sp_mlir_add_control(place->reader, join, nodes->items[i]);
  return join;
}
