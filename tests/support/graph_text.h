// Small TPU graphs as text, written with string literals.
#pragma once

#include <string.h>

#include "base/numbers.h"
#include "support/files.h"

#define TYPE(key, type) "attr { key: '" key "' value { type: " type " } } "
#define SHAPE(dims) "attr { key: 'shape' value { shape { " dims " } } } "
#define NUMBER(key, n) "attr { key: '" key "' value { i: " #n " } } "
#define NODE(name, op, rest) "node { name: '" name "' op: '" op "' " rest "}\n"
#define INPUTS(a, b) "input: '" a "' input: '" b "' "
#define IN(cluster) "attr { key: '_tpu_replicate' value { s: '" cluster "' } } "

// `nodes` is an array of NODEs.
#define LOAD_NODES(nodes) load_nodes(nodes, SP_LENGTH(nodes))

static inline sp_model *load_nodes(const char *const *nodes, int count) {
  sp_bytes graph = BYTES("");
  for (int i = 0; i < count; i++) graph = joined(graph, (sp_bytes){nodes[i], strlen(nodes[i])});
  sp_model *model = NULL;
  assert_ok(sp_model_load(write_scratch("graph.pbtxt", graph), NULL, &model));
  return model;
}
