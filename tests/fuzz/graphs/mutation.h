// Changing a GraphDef so that it stays nearly valid, which changing its bytes seldom does.
#pragma once

#include "graph/signature.h"
#include "proto/decode.h"
#include "proto/saved_model.pb-c.h"

typedef struct mutation {
  sp_arena *arena;
  uint64_t random;
  Sp__GraphDef *graph;
  // The body that is being changed: the graph's own, or that of `function`.
  Sp__FunctionDef *function;
  Sp__NodeDef ***nodes;
  size_t *node_count;
} mutation;

// ---- values.c ----

// From 0 up to, but not including, `end`; 0 if that is 0.
size_t below(mutation *m, size_t end);
static inline bool one_in(mutation *m, size_t count) { return !below(m, count); }
#define ANY_OF(m, array) ((array)[below(m, sizeof(array) / sizeof((array)[0]))])

// Zeroed. It aborts without memory.
void *allocate(mutation *m, size_t count, size_t size);
#define NEW_MESSAGE(m, name) new_message(m, &name##__descriptor)
void *new_message(mutation *m, const ProtobufCMessageDescriptor *descriptor);
void *copy_message(mutation *m, const void *message);
// Changes the length of a repeated field. New items repeat the last, or are zero.
#define RESIZE(m, items, count, length)                                                            \
  resize(m, &(items), &(count), sizeof(__typeof__(*(items))), length)
void resize(mutation *m, void *items, size_t *count, size_t size, size_t length);
#define APPEND(m, items, count, item)                                                              \
  (RESIZE(m, items, count, (count) + 1), (items)[(count)-1] = (item))

// Often an edge of some range, and often near `old`.
int64_t awkward_int(mutation *m, int64_t old);
Sp__DataType any_dtype(mutation *m);
ProtobufCBinaryData text_bytes(const char *text);
void change_bytes(mutation *m, ProtobufCBinaryData *bytes);
Sp__TensorShapeProto *small_shape(mutation *m);
void change_shape(mutation *m, Sp__TensorShapeProto *shape);
Sp__TensorProto *small_tensor(mutation *m, Sp__DataType dtype);
// Moves the elements of a tensor to the list of another type, or of its own.
void retype_tensor(mutation *m, Sp__TensorProto *tensor, Sp__DataType dtype);
void change_element(mutation *m, Sp__TensorProto *tensor);

// ---- attrs.c ----

// NULL if the node has none.
Sp__AttrValue *attr_of(const Sp__NodeDef *node, const char *name);
// Adds an empty one if the node has none.
Sp__AttrValue *attr_for(mutation *m, Sp__NodeDef *node, const char *name);
void set_type(mutation *m, Sp__NodeDef *node, const char *name, Sp__DataType dtype);
void set_text(mutation *m, Sp__NodeDef *node, const char *name, const char *text);
char *name_in(mutation *m, sp_bytes name);
// Gives the node a likely value for each attribute that it needs and lacks.
void complete_attrs(mutation *m, Sp__NodeDef *node);
// One of its op's, whether or not the node has it yet.
void change_attr(mutation *m, Sp__NodeDef *node);
// Such as a sharding, a device or a cluster.
void change_annotation(mutation *m, Sp__NodeDef *node);

// ---- nodes.c ----

// Mostly one that does some work. The body must have a node.
Sp__NodeDef *any_node(mutation *m);
Sp__NodeDef *add_node(mutation *m, const char *op);
Sp__NodeDef *add_constant(mutation *m, Sp__TensorProto *value);
// How another node names one of this node's outputs.
char *output_name(mutation *m, const Sp__NodeDef *node, size_t index);
// Adds a node of any supported op, on values that the body has or on new ones.
Sp__NodeDef *add_any_op(mutation *m);
// Makes the number and types of the node's inputs fit its attributes.
void fit_inputs(mutation *m, Sp__NodeDef *node);
void rewire_input(mutation *m, Sp__NodeDef *node);
// For another supported op, with a like signature if there is one.
void swap_op(mutation *m, Sp__NodeDef *node);
// Removes what depends on the node, or with `everything_else` all that it does not depend on.
void cut_after(mutation *m, const Sp__NodeDef *node, bool everything_else);

// ---- mutate.c ----

void mutate_graph(Sp__GraphDef *graph, sp_arena *arena, unsigned seed);

// ---- metadata.c ----

// NULL if the message is a GraphDef, or an empty SavedModel.
Sp__MetaGraphDef *meta_graph_in(ProtobufCMessage *message);
// It must have a graph, which may change too.
void mutate_meta_graph(Sp__MetaGraphDef *meta, sp_arena *arena, unsigned seed);

// Each target has one.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
