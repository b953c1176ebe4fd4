// Variants in a cluster. Each is a tree whose leaves are tensors, so that loops and branches can
// carry it. A compound never changes once it is made.
//
// A list has one part: an element with one more leading axis, of `capacity` rows, on every leaf.
// So a list of lists, or of optionals, needs nothing more. A part that nothing has been written to
// is blank, a zeroed sp_item: it stands for zeros of a shape that is not known yet.
#pragma once

#include "lower/call.h"

typedef enum sp_compound_kind { SP_LIST, SP_OPTIONAL } sp_compound_kind;

typedef struct sp_compound {
  sp_compound_kind kind;
  int part_count;
  const sp_item *parts;
  // An optional's length is 1 if it has a value. `length` is an int32 leaf, or NULL for a length
  // that is known when compiling.
  sp_value length;
  int64_t known_length;

  // For a list.
  sp_dtype dtype;
  sp_shape element_shape; // As declared.
  int64_t capacity;
  // A list with no declared bound gains rows as needed. Its length is at most `reach`; in a loop,
  // that is for the first trip, and the loop makes room for the others.
  bool growable;
  int64_t reach;
} sp_compound;

static inline bool sp_is_blank(sp_item item) { return !item.value && !item.compound; }

// Copies `model` and its parts. Blank after an error.
sp_item sp_make_compound(sp_builder *b, const sp_compound *model);
// An optional without a value. It also stands in for a variant that another branch computes.
sp_item sp_nothing(void);
sp_value sp_length_of(sp_builder *b, const sp_compound *compound);
void sp_set_length(sp_compound *compound, sp_value length);

typedef struct sp_leaf_visitor {
  sp_value (*visit)(sp_builder *b, const struct sp_leaf_visitor *self, sp_value x, sp_value y);
  sp_value (*visit_length)(sp_builder *b, const struct sp_leaf_visitor *self, sp_value x,
                           sp_value y); // NULL to use `visit`.
  void *context;
} sp_leaf_visitor;

// A tree like `x` of what the visitor makes of each leaf and its match in `y`, in a fixed order.
// `y` must have every part and length that `x` has.
sp_item sp_zip_leaves(sp_builder *b, sp_item x, sp_item y, const sp_leaf_visitor *visitor);
static inline sp_item sp_map_leaves(sp_builder *b, sp_item x, const sp_leaf_visitor *visitor) {
  return sp_zip_leaves(b, x, x, visitor);
}

typedef struct sp_covering {
  sp_type leading;  // The axes that every leaf of the result begins with.
  int model_axes;   // How many such axes the model's leaves have.
  bool keeps_reach; // Otherwise a list takes the greater one.
  bool *changed;    // Set if the result has other leaves than the item. May be NULL.
} sp_covering;

// The same value in a form that could hold `model` too: blanks become zeros, lists gain rows, and a
// length on which they differ becomes a leaf. Only the model's types are used. An error if their
// kinds or the shapes of their elements differ.
sp_item sp_cover(sp_builder *b, sp_item item, sp_item model, sp_covering how);
// The list with at least this many rows.
sp_item sp_with_capacity(sp_builder *b, sp_item list, int64_t capacity);
