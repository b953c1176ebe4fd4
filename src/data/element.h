// An element of a dataset is an array of one or more tensors, its components.
#pragma once

#include "graph/graph.h"

// What all elements of a dataset have in common. It owns nothing.
typedef struct sp_structure {
  int width; // The number of components.
  sp_dtype *types;
  sp_shape *shapes;
} sp_structure;

// The node's output_types and output_shapes, which live as long as it does.
SP_MUST_USE sp_status *sp_node_structure(const sp_node *node, sp_structure *out);
// Room for `width` components, for the caller to fill in.
SP_MUST_USE sp_status *sp_structure_create(sp_arena *arena, int64_t width, sp_structure *out);
SP_MUST_USE sp_status *sp_structure_copy(sp_arena *arena, const sp_structure *from,
                                         sp_structure *out);

// Each gives INVALID_ARGUMENT, naming the first component that differs.
SP_MUST_USE sp_status *sp_check_types(const sp_structure *want, const sp_structure *got);
SP_MUST_USE sp_status *sp_check_shapes(const sp_structure *want, const sp_structure *got);
SP_MUST_USE sp_status *sp_check_structure(const sp_structure *want, const sp_structure *got);
SP_MUST_USE sp_status *sp_check_element(const sp_structure *want, sp_tensor *const *element,
                                        int width);

// Leaves the components of `from` NULL.
static inline void sp_element_move(sp_tensor **to, sp_tensor **from, int width) {
  for (int i = 0; i < width; i++) {
    to[i] = from[i];
    from[i] = NULL;
  }
}

// Gives `to` references of its own.
static inline void sp_element_share(sp_tensor **to, sp_tensor *const *from, int width) {
  for (int i = 0; i < width; i++) to[i] = sp_tensor_retain(from[i]);
}

// The bytes of a tensor's elements, and of the strings that they point to.
size_t sp_tensor_footprint(const sp_tensor *tensor);

// A growing list that owns its elements. Set `width` and zero the rest to start one.
typedef struct sp_elements {
  int width;
  int64_t count, capacity;
  sp_tensor **components;
} sp_elements;

static inline sp_tensor **sp_element_at(const sp_elements *list, int64_t index) {
  return list->components + index * list->width;
}

// Makes room for an element at index `count`, with NULL components. The caller counts it.
SP_MUST_USE sp_status *sp_elements_reserve(sp_elements *list);
// Releases the elements and keeps the memory.
void sp_elements_clear(sp_elements *list);
void sp_elements_free(sp_elements *list);
