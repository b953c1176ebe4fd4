// Adding, joining and removing nodes, with the types that their signatures ask for.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/numbers.h"
#include "fuzz/graphs/mutation.h"

enum { MOST_PORTS = 40, TRIES = 12, NAME_BYTES = 256 };

// A node's inputs or outputs.
typedef struct {
  size_t count;
  struct {
    Sp__DataType dtype;
    sp_bytes argument;
    int64_t position; // Within the argument.
  } at[MOST_PORTS];
} ports;

static void list_argument(mutation *m, const Sp__NodeDef *node, const sp_argument_spec *argument,
                          ports *out) {
  const Sp__AttrValue *type = attr_of(node, name_in(m, argument->type));
  const Sp__AttrValue *number =
      argument->count_attr.size ? attr_of(node, name_in(m, argument->count_attr)) : NULL;
  bool is_list = type && type->value_case == SP__ATTR_VALUE__VALUE_LIST;
  int64_t length = is_list ? (int64_t)type->list->n_type : 1;
  if (!is_list && number && number->value_case == SP__ATTR_VALUE__VALUE_I) length = number->i;
  for (int64_t i = 0; i < length && out->count < MOST_PORTS; i++) {
    int dtype = (int)sp_dtype_named(argument->type.data, argument->type.size);
    if (is_list) dtype = (int)type->list->type[i];
    else if (type && type->value_case == SP__ATTR_VALUE__VALUE_TYPE) dtype = (int)type->type;
    out->at[out->count].dtype = (Sp__DataType)(argument->is_reference ? SP_RESOURCE : dtype);
    out->at[out->count].argument = argument->name;
    out->at[out->count++].position = i;
  }
}

static ports ports_of(mutation *m, const Sp__NodeDef *node, bool inputs) {
  const sp_op_signature *signature = sp_find_op_signature(node->op);
  const char *list = !signature ? "" : inputs ? signature->inputs : signature->outputs;
  ports found = {0};
  for (sp_argument_spec argument; sp_next_argument(&list, &argument);)
    list_argument(m, node, &argument, &found);
  return found;
}

static char *formatted(mutation *m, const char *text) { return name_in(m, sp_bytes_of(text)); }

char *output_name(mutation *m, const Sp__NodeDef *node, size_t index) {
  ports outputs = ports_of(m, node, false);
  char name[NAME_BYTES];
  if (m->function && index < outputs.count)
    snprintf(name, sizeof name, "%s:%.*s:%d", node->name, (int)outputs.at[index].argument.size,
             outputs.at[index].argument.data, (int)outputs.at[index].position);
  else snprintf(name, sizeof name, "%s:%zu", node->name, index);
  return formatted(m, name);
}

static sp_bytes node_name_in(const char *input) {
  input += *input == '^';
  return (sp_bytes){input, strcspn(input, ":")};
}

// 0 if it is not known.
static Sp__DataType dtype_of_input(mutation *m, const char *input) {
  const char *colon = strrchr(input, ':');
  size_t index = colon ? strtoul(colon + 1, NULL, 10) : 0;
  for (size_t i = 0; i < *m->node_count; i++) {
    if (!sp_bytes_equal(node_name_in(input), sp_bytes_of((*m->nodes)[i]->name))) continue;
    ports outputs = ports_of(m, (*m->nodes)[i], false);
    return index < outputs.count ? outputs.at[index].dtype : 0;
  }
  return 0;
}

Sp__NodeDef *any_node(mutation *m) {
  static const char plumbing[] = " Const Identity NoOp Placeholder TPUReplicatedInput "
                                 "TPUReplicatedOutput TPUReplicateMetadata TPUCompilationResult "
                                 "ConfigureDistributedTPU ";
  for (;;) {
    Sp__NodeDef *node = (*m->nodes)[below(m, *m->node_count)];
    char word[NAME_BYTES];
    snprintf(word, sizeof word, " %s ", node->op);
    if (!strstr(plumbing, word) || one_in(m, TRIES)) return node;
  }
}

Sp__NodeDef *add_node(mutation *m, const char *op) {
  Sp__NodeDef *node = NEW_MESSAGE(m, sp__node_def);
  char name[NAME_BYTES];
  snprintf(name, sizeof name, "n%zx", below(m, 1 << 24));
  node->name = formatted(m, name);
  node->op = (char *)op;
  APPEND(m, *m->nodes, *m->node_count, node);
  return node;
}

Sp__NodeDef *add_constant(mutation *m, Sp__TensorProto *value) {
  Sp__NodeDef *node = add_node(m, "Const");
  set_type(m, node, "dtype", value->dtype);
  Sp__AttrValue *attr = attr_for(m, node, "value");
  attr->value_case = SP__ATTR_VALUE__VALUE_TENSOR;
  attr->tensor = value;
  return node;
}

static const char *any_supported_op(mutation *m) {
  static size_t count;
  while (sp_supported_op(count)) count++;
  return sp_supported_op(below(m, count));
}

// NULL if none turns up.
static char *existing_value(mutation *m, const Sp__NodeDef *user, Sp__DataType dtype) {
  for (int i = 0; i < TRIES; i++) {
    const Sp__NodeDef *source = (*m->nodes)[below(m, *m->node_count)];
    ports outputs = ports_of(m, source, false);
    size_t index = below(m, outputs.count);
    if (source != user && outputs.count && outputs.at[index].dtype == dtype)
      return output_name(m, source, index);
  }
  return NULL;
}

// A handle comes from some op that needs none.
static char *new_value(mutation *m, Sp__DataType dtype) {
  if (!sp_dtype_in((sp_dtype)dtype, SP_OBJECTS))
    return output_name(m, add_constant(m, small_tensor(m, dtype)), 0);
  const char *kind = sp_dtype_name((sp_dtype)dtype);
  for (;;) {
    const sp_op_signature *signature = sp_find_op_signature(any_supported_op(m));
    if (!signature || !strstr(signature->outputs, kind) || strstr(signature->inputs, ":resource") ||
        strstr(signature->inputs, ":variant") || strchr(signature->inputs, 'T'))
      continue;
    Sp__NodeDef *maker = add_node(m, signature->name);
    complete_attrs(m, maker);
    fit_inputs(m, maker);
    return output_name(m, maker, 0);
  }
}

static char *any_value(mutation *m, const Sp__NodeDef *user, Sp__DataType dtype) {
  bool reuses = sp_dtype_in((sp_dtype)dtype, SP_OBJECTS) || one_in(m, 2);
  char *existing = reuses ? existing_value(m, user, dtype) : NULL;
  return existing ? existing : new_value(m, dtype);
}

// A number keeps its shape and value, which are likely to suit the node.
static char *fit_input(mutation *m, const Sp__NodeDef *user, char *input, Sp__DataType dtype) {
  Sp__DataType given = dtype_of_input(m, input);
  if (given == dtype || !given || !dtype) return input;
  if (!sp_dtype_in((sp_dtype)given, SP_PLAIN) || !sp_dtype_in((sp_dtype)dtype, SP_PLAIN))
    return any_value(m, user, dtype);
  Sp__NodeDef *cast = add_node(m, "Cast");
  set_type(m, cast, "SrcT", given);
  set_type(m, cast, "DstT", dtype);
  APPEND(m, cast->input, cast->n_input, input);
  return output_name(m, cast, 0);
}

void fit_inputs(mutation *m, Sp__NodeDef *node) {
  if (!sp_find_op_signature(node->op)) return;
  ports wanted = ports_of(m, node, true);
  char **old = node->input;
  size_t old_count = node->n_input;
  node->n_input = 0;
  for (size_t i = 0; i < wanted.count; i++) {
    char *input = i < old_count && *old[i] != '^' ? fit_input(m, node, old[i], wanted.at[i].dtype)
                                                  : any_value(m, node, wanted.at[i].dtype);
    APPEND(m, node->input, node->n_input, input);
  }
  for (size_t i = 0; i < old_count; i++)
    if (*old[i] == '^') APPEND(m, node->input, node->n_input, old[i]);
}

Sp__NodeDef *add_any_op(mutation *m) {
  Sp__NodeDef *node = add_node(m, any_supported_op(m));
  complete_attrs(m, node);
  fit_inputs(m, node);
  return node;
}

void rewire_input(mutation *m, Sp__NodeDef *node) {
  const Sp__NodeDef *other = any_node(m);
  if (!node->n_input || one_in(m, 6)) {
    char control[NAME_BYTES];
    snprintf(control, sizeof control, "^%s", other->name);
    APPEND(m, node->input, node->n_input, formatted(m, control));
    return;
  }
  char **input = &node->input[below(m, node->n_input)];
  Sp__DataType dtype = dtype_of_input(m, *input);
  if (dtype && !one_in(m, 6)) *input = any_value(m, node, dtype);
  else if (other->n_input) *input = other->input[below(m, other->n_input)];
}

static size_t count_arguments(const char *list) {
  size_t count = 0;
  for (sp_argument_spec argument; sp_next_argument(&list, &argument);) count++;
  return count;
}

// The longer it looks, the less alike the two need be.
void swap_op(mutation *m, Sp__NodeDef *node) {
  enum { LOOKS = 400 };
  const sp_op_signature *old = sp_find_op_signature(node->op);
  for (int i = 0; old && i < LOOKS; i++) {
    const sp_op_signature *other = sp_find_op_signature(any_supported_op(m));
    if (!other || other == old) continue;
    size_t prefix = strcspn(old->inputs, " ");
    if (i < LOOKS / 2 ? strncmp(old->inputs, other->inputs, prefix) != 0
                      : count_arguments(old->inputs) != count_arguments(other->inputs))
      continue;
    node->op = (char *)other->name;
    complete_attrs(m, node);
    fit_inputs(m, node);
    return;
  }
}

static bool mark(mutation *m, sp_map *marked, sp_bytes name) {
  if (sp_map_get(marked, name.data, name.size)) return false;
  if (!sp_map_put(marked, m->arena, name.data, name.size, marked)) abort();
  return true;
}

// Spreads the marks along edges, towards the sources or away from them.
static void spread(mutation *m, sp_map *marked, bool to_sources) {
  for (bool grew = true; grew;) {
    grew = false;
    for (size_t i = 0; i < *m->node_count; i++) {
      const Sp__NodeDef *node = (*m->nodes)[to_sources ? *m->node_count - 1 - i : i];
      for (size_t j = 0; j < node->n_input; j++) {
        sp_bytes ends[] = {node_name_in(node->input[j]), sp_bytes_of(node->name)};
        if (sp_map_get(marked, ends[to_sources].data, ends[to_sources].size))
          grew |= mark(m, marked, ends[!to_sources]);
      }
    }
  }
}

void cut_after(mutation *m, const Sp__NodeDef *node, bool everything_else) {
  if (m->function) return;
  sp_map marked = {0};
  mark(m, &marked, sp_bytes_of(node->name));
  spread(m, &marked, everything_else);
  size_t kept = 0;
  for (size_t i = 0; i < *m->node_count; i++) {
    Sp__NodeDef *other = (*m->nodes)[i];
    if (other == node || !!sp_map_get_name(&marked, other->name) == everything_else)
      (*m->nodes)[kept++] = other;
  }
  *m->node_count = kept;
}
