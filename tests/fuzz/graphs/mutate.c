// The changes that the fuzzer makes to a graph, and how often it makes each.
#include <string.h>

#include "base/numbers.h"
#include "fuzz/graphs/mutation.h"
#include "fuzz/graphs/plan.h"

static Sp__TensorProto *value_of(const Sp__NodeDef *node) {
  const Sp__AttrValue *value = attr_of(node, "value");
  return value && value->value_case == SP__ATTR_VALUE__VALUE_TENSOR ? value->tensor : NULL;
}

// Integers mostly, as they decide sizes. NULL if none turns up.
static Sp__NodeDef *any_constant(mutation *m) {
  enum { TRIES = 40 };
  for (int i = 0; i < TRIES; i++) {
    Sp__NodeDef *node = (*m->nodes)[below(m, *m->node_count)];
    const Sp__TensorProto *value = value_of(node);
    if (value && (!sp_dtype_in((sp_dtype)value->dtype, SP_FLOATS) || one_in(m, 3))) return node;
  }
  return NULL;
}

static Sp__TensorShapeProto *shape_of(mutation *m, Sp__TensorProto *value) {
  retype_tensor(m, value, value->dtype); // A list of values, unlike bytes, suits any shape.
  if (!value->tensor_shape) value->tensor_shape = NEW_MESSAGE(m, sp__tensor_shape_proto);
  return value->tensor_shape;
}

static void change_constant(mutation *m) {
  const Sp__NodeDef *node = any_constant(m);
  if (node) change_element(m, value_of(node));
}

static void reshape_constant(mutation *m) {
  const Sp__NodeDef *node = any_constant(m);
  if (node) change_shape(m, shape_of(m, value_of(node)));
}

// Every axis of one size gets another, so that shapes still agree.
static void resize_everywhere(mutation *m) {
  const Sp__NodeDef *node = any_constant(m);
  const Sp__TensorShapeProto *model = node ? value_of(node)->tensor_shape : NULL;
  if (!model || !model->n_dim) return;
  int64_t old = model->dim[below(m, model->n_dim)]->size;
  int64_t size = one_in(m, 2) ? (int64_t)below(m, 2) : awkward_int(m, old);
  for (size_t i = 0; i < *m->node_count; i++) {
    Sp__TensorProto *value = value_of((*m->nodes)[i]);
    for (size_t axis = 0; value && value->tensor_shape && axis < value->tensor_shape->n_dim; axis++)
      if (value->tensor_shape->dim[axis]->size == old) shape_of(m, value)->dim[axis]->size = size;
  }
}

static void retype_value(mutation *m, Sp__AttrValue *value, Sp__DataType old, Sp__DataType dtype) {
  if (value->value_case == SP__ATTR_VALUE__VALUE_TYPE && value->type == old) value->type = dtype;
  if (value->value_case == SP__ATTR_VALUE__VALUE_TENSOR && value->tensor->dtype == old)
    retype_tensor(m, value->tensor, dtype);
  for (size_t i = 0; value->value_case == SP__ATTR_VALUE__VALUE_LIST && i < value->list->n_type;
       i++)
    if (value->list->type[i] == old) value->list->type[i] = dtype;
}

static void retype_everywhere(mutation *m) {
  const Sp__NodeDef *node = any_constant(m);
  if (!node) return;
  Sp__DataType old = value_of(node)->dtype;
  Sp__DataType dtype =
      (sp_dtype)old == SP_I32 && one_in(m, 2) ? (Sp__DataType)SP_I64 : any_dtype(m);
  size_t count = *m->node_count;
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < (*m->nodes)[i]->n_attr; j++)
      retype_value(m, (*m->nodes)[i]->attr[j]->value, old, dtype);
  for (size_t i = 0; i < count && count < 32; i++) fit_inputs(m, (*m->nodes)[i]);
}

// A Fill costs no memory until something needs it whole, and a feed is not known when compiling.
static void disguise_constant(mutation *m) {
  Sp__NodeDef *node = any_constant(m);
  if (!node || m->function) return;
  Sp__TensorProto *value = value_of(node);
  Sp__TensorShapeProto *shape = shape_of(m, value);
  if (one_in(m, 3)) {
    node->op = "Placeholder";
    Sp__AttrValue *attr = attr_for(m, node, "shape");
    attr->value_case = SP__ATTR_VALUE__VALUE_SHAPE;
    attr->shape = shape;
    return;
  }
  Sp__TensorProto *sizes = small_tensor(m, (Sp__DataType)SP_I64);
  sizes->tensor_shape->n_dim = 0;
  change_shape(m, sizes->tensor_shape);
  sizes->tensor_shape->dim[0]->size = (int64_t)shape->n_dim;
  RESIZE(m, sizes->int64_val, sizes->n_int64_val, shape->n_dim);
  for (size_t axis = 0; axis < shape->n_dim; axis++) {
    int64_t size = shape->dim[axis]->size;
    sizes->int64_val[axis] = one_in(m, shape->n_dim) ? awkward_int(m, size) : size;
  }
  Sp__TensorProto *element = copy_message(m, value);
  element->tensor_shape = NULL;
  node->op = "Fill";
  set_type(m, node, "T", value->dtype);
  set_type(m, node, "index_type", sizes->dtype);
  set_text(m, node, "value", "");
  RESIZE(m, node->input, node->n_input, 2);
  node->input[0] = output_name(m, add_constant(m, sizes), 0);
  node->input[1] = output_name(m, add_constant(m, element), 0);
}

// What follows a node seldom survives a change to its outputs.
static void change_some_attr(mutation *m) {
  Sp__NodeDef *node = any_node(m);
  change_attr(m, node);
  if (!one_in(m, 8)) fit_inputs(m, node);
  if (one_in(m, 6)) cut_after(m, node, false);
}

static void swap_some_op(mutation *m) {
  Sp__NodeDef *node = any_node(m);
  swap_op(m, node);
  if (one_in(m, 2)) cut_after(m, node, false);
}

static void add_op(mutation *m) {
  const Sp__NodeDef *neighbour = *m->node_count ? any_node(m) : NULL;
  const Sp__AttrValue *cluster = neighbour ? attr_of(neighbour, "_tpu_replicate") : NULL;
  Sp__NodeDef *node = add_any_op(m);
  if (cluster) *attr_for(m, node, "_tpu_replicate") = *cluster;
  else if (one_in(m, 3)) set_text(m, node, "_xla_compile_device_type", "TPU");
}

static void start_afresh(mutation *m) {
  if (m->function) return;
  *m->node_count = 0;
  m->graph->library = NULL;
  add_op(m);
}

static void rewire(mutation *m) { rewire_input(m, any_node(m)); }
static void annotate(mutation *m) { change_annotation(m, any_node(m)); }
static void cut(mutation *m) { cut_after(m, any_node(m), !one_in(m, 4)); }

static void drop_something(mutation *m) {
  size_t at = below(m, *m->node_count);
  Sp__NodeDef *node = (*m->nodes)[at];
  if (node->n_input && one_in(m, 3)) {
    node->n_input--;
  } else if (node->n_attr && !one_in(m, 4)) {
    size_t attr = below(m, node->n_attr);
    node->attr[attr] = node->attr[--node->n_attr];
  } else {
    (*m->nodes)[at] = (*m->nodes)[--*m->node_count];
  }
}

static void duplicate_node(mutation *m) {
  const Sp__NodeDef *model = copy_message(m, any_node(m));
  Sp__NodeDef *node = add_node(m, model->op);
  char *name = node->name;
  *node = *model;
  node->name = name;
}

static void change_interface(mutation *m) {
  Sp__FunctionDef *function = m->function;
  Sp__OpDef *signature = function ? function->signature : NULL;
  if (!signature) return;
  bool is_input = one_in(m, 2);
  Sp__OpDef__ArgDef ***arguments = is_input ? &signature->input_arg : &signature->output_arg;
  size_t *count = is_input ? &signature->n_input_arg : &signature->n_output_arg;
  const Sp__NodeDef *node = any_node(m);
  if (function->n_ret && node->n_input && one_in(m, 2))
    function->ret[below(m, function->n_ret)]->value = node->input[below(m, node->n_input)];
  else if (*count && one_in(m, 2)) (*arguments)[below(m, *count)]->type = any_dtype(m);
  else if (*count) RESIZE(m, *arguments, *count, *count + 2 * below(m, 2) - 1);
}

static void change_choices(mutation *m) {
  if (!m->graph->versions) m->graph->versions = NEW_MESSAGE(m, sp__version_def);
  m->graph->versions->min_consumer = (int32_t)below(m, 1 << CHOICE_BITS);
}

static const struct {
  void (*apply)(mutation *m);
  size_t weight;
} changes[] = {
    {change_some_attr, 22}, {change_constant, 20},
    {reshape_constant, 10}, {resize_everywhere, 6},
    {retype_everywhere, 6}, {disguise_constant, 5},
    {swap_some_op, 5},      {add_op, 4},
    {start_afresh, 5},      {rewire, 6},
    {annotate, 4},          {cut, 2},
    {drop_something, 2},    {duplicate_node, 1},
    {change_interface, 4},  {change_choices, 4},
};

static void choose_body(mutation *m) {
  const Sp__FunctionDefLibrary *library = m->graph->library;
  bool in_function = library && library->n_function && one_in(m, 2);
  m->function = in_function ? library->function[below(m, library->n_function)] : NULL;
  m->nodes = m->function ? &m->function->node_def : &m->graph->node;
  m->node_count = m->function ? &m->function->n_node_def : &m->graph->n_node;
}

void mutate_graph(Sp__GraphDef *graph, sp_arena *arena, unsigned seed) {
  mutation m = {arena, seed, graph};
  size_t total = 0;
  for (int i = 0; i < SP_LENGTH(changes); i++) total += changes[i].weight;
  do {
    choose_body(&m);
    int chosen = 0;
    for (size_t lot = below(&m, total); lot >= changes[chosen].weight;)
      lot -= changes[chosen++].weight;
    (*m.node_count ? changes[chosen].apply : add_op)(&m);
  } while (one_in(&m, 3));
}
