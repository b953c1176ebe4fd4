// Reading a node's attributes.
#include <assert.h>
#include <string.h>

#include "graph/graph.h"

const sp_attr *sp_find_attr(const sp_node *node, const char *name) {
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    if (attr->name[0] == name[0] && !strcmp(attr->name, name)) return attr;
  }
  return NULL;
}

const sp_attr *sp_attr_list(const sp_node *node, const char *name) {
  const sp_attr *attr = sp_find_attr(node, name);
  assert(attr);
  return attr;
}

static const sp_attr *single(const sp_node *node, const char *name, sp_attr_kind kind) {
  const sp_attr *attr = sp_attr_list(node, name);
  assert(attr->kind == kind && attr->count == 1);
  return attr;
}

int64_t sp_attr_int(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_INT)->ints;
}

float sp_attr_float(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_FLOAT)->floats;
}

bool sp_attr_bool(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_BOOL)->bools;
}

sp_bytes sp_attr_bytes(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_STRING)->strings;
}

const char *sp_attr_string(const sp_node *node, const char *name) {
  return sp_attr_bytes(node, name).data;
}

bool sp_attr_is(const sp_node *node, const char *name, const char *value) {
  return sp_bytes_equal(sp_attr_bytes(node, name), sp_bytes_of(value));
}

sp_dtype sp_attr_type(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_TYPE)->types;
}

const sp_shape *sp_attr_shape(const sp_node *node, const char *name) {
  return single(node, name, SP_ATTR_SHAPE)->shapes;
}

sp_tensor *sp_attr_tensor(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_TENSOR)->tensors;
}

const sp_graph *sp_attr_func(const sp_node *node, const char *name) {
  return *single(node, name, SP_ATTR_FUNC)->funcs;
}
