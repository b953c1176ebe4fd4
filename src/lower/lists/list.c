#include "lower/lists/list.h"

#include "lower/array/dims.h"
#include "lower/flow/repeated_rows.h"
#include "lower/lists/shapes.h"
#include "lower/outside.h"

static const sp_item blank;

static sp_item with_rows(sp_builder *b, sp_item list, sp_item rows) {
  if (sp_failed(b)) return blank;
  sp_compound changed = *list.compound;
  changed.parts = &rows;
  return sp_make_compound(b, &changed);
}

static sp_item with_length(sp_builder *b, sp_item list, sp_value length) {
  if (sp_failed(b)) return blank;
  sp_compound changed = *list.compound;
  sp_set_length(&changed, length);
  return sp_make_compound(b, &changed);
}

// The list's rows in a form that can hold this element.
static sp_item rows_for(sp_builder *b, const sp_compound *list, sp_item element, int element_axes) {
  return sp_cover(b, list->parts[0], element,
                  (sp_covering){SP_TYPE(SP_I32, list->capacity), element_axes});
}

// ---- Making lists ----

sp_item sp_new_list(sp_builder *b, sp_dtype dtype, const sp_shape *element_shape, int64_t length,
                    int64_t bound) {
  sp_require(b, sp_dtype_in(dtype, SP_PLAIN) || dtype == SP_VARIANT,
             "a list on a TPU core cannot hold elements of type %s", sp_dtype_name(dtype));
  sp_require(b, length >= 0 && length <= INT32_MAX, "a list cannot have %" PRId64 " elements",
             length);
  sp_item list = sp_make_compound(b, &(sp_compound){SP_LIST, 1, &blank, .known_length = length,
                                                    .dtype = dtype, .element_shape = *element_shape,
                                                    .capacity = bound < 0 ? length : bound,
                                                    .growable = bound < 0, .reach = length});
  return sp_shape_elements(b, list, element_shape);
}

sp_item sp_list_of_rows(sp_builder *b, sp_value x) {
  sp_type row = sp_row_type(b, x);
  sp_shape shape = sp_shape_of(&row);
  return with_rows(b, sp_new_list(b, row.dtype, &shape, x->type.dims[0], -1),
                   (sp_item){.value = x});
}

sp_item sp_list_of_pieces(sp_builder *b, sp_value x, sp_ints lengths) {
  if (!sp_require_piece_lengths(b, x, lengths)) return blank;
  for (int64_t i = 1; i < lengths.count; i++)
    sp_require(b, lengths.at[i] == lengths.at[0], "on a TPU core the lengths must all be equal");
  sp_type shape = x->type;
  shape.dims[0] = lengths.count ? lengths.at[0] : 0;
  sp_insert_dim(b, &shape, 0, lengths.count);
  return sp_list_of_rows(b, sp_reshape(b, x, &shape));
}

// ---- Whole lists ----

sp_shape sp_element_shape_of(sp_item list) {
  if (!list.compound) return (sp_shape){-1};
  sp_value rows = list.compound->parts[0].value;
  if (!rows) return list.compound->element_shape;
  sp_shape shape = {rows->type.rank - 1};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = rows->type.dims[axis + 1];
  return shape;
}

sp_item sp_shape_elements(sp_builder *b, sp_item list, const sp_shape *hint) {
  if (sp_failed(b)) return blank;
  const sp_compound *old = list.compound;
  if (old->dtype == SP_VARIANT) return list;
  sp_shape known = sp_element_shape_of(list), shape = sp_merge_shapes(b, &known, hint);
  sp_type rows;
  if (old->parts[0].value || !sp_complete_type(b, &shape, old->dtype, &rows)) return list;
  sp_insert_dim(b, &rows, 0, old->capacity);
  return with_rows(b, list, (sp_item){.value = sp_full(b, &rows, 0)});
}

sp_value sp_rows_of(sp_builder *b, sp_item list) {
  if (sp_failed(b)) return sp_fail_with(b, NULL);
  if (list.compound->parts[0].value) return list.compound->parts[0].value;
  if (list.compound->dtype == SP_VARIANT)
    return sp_fail(b, SP_UNIMPLEMENTED, "on a TPU core, variants leave a list only one at a time");
  return sp_fail(b, SP_INVALID_ARGUMENT,
                 "the list is read before it is written, and its element shape, %s, is not fully "
                 "known; set element_shape where the list or TensorArray is made",
                 sp_shape_text(&list.compound->element_shape).text);
}

// Rows from the length on may hold anything.
static sp_value clear_unused(sp_builder *b, const sp_leaf_visitor *self, sp_value rows,
                             sp_value y) {
  (void)y;
  sp_value used = sp_less(b, sp_count_up(b, SP_I32, rows->type.dims[0]), self->context);
  return sp_select(b, sp_spread_along(b, used, &rows->type, 0), rows, sp_full_like(b, rows, 0));
}

// Where the length depends on the run, XLA takes every row.
sp_value sp_stack_list(sp_builder *b, sp_item list, int64_t count) {
  sp_value rows = sp_rows_of(b, list);
  if (sp_failed(b)) return rows;
  const sp_compound *all = list.compound;
  if (!all->length) {
    sp_require(b, count < 0 || count == all->known_length,
               "%" PRId64 " elements are wanted, but the list has %" PRId64, count,
               all->known_length);
    count = all->known_length;
  } else if (count < 0) {
    sp_require(b, !all->growable,
               "the list's length must be known when the cluster is compiled, but it depends on a "
               "loop or branch; give the list a fixed size");
    count = all->capacity;
  }
  sp_require(b, count <= all->capacity,
             "the list has %" PRId64 " elements, but room for only %" PRId64, count, all->capacity);
  if (all->length) rows = clear_unused(b, &(sp_leaf_visitor){.context = all->length}, rows, NULL);
  return sp_slice_axis(b, rows, 0, 0, count);
}

sp_value sp_concat_list(sp_builder *b, sp_item list, sp_value *lengths) {
  sp_value rows = *lengths = sp_stack_list(b, list, -1);
  if (!sp_require(b, rows->type.rank > 1, "scalars cannot be concatenated; stack them"))
    return rows;
  *lengths = sp_broadcast_to(b, sp_int_scalar(b, SP_I64, rows->type.dims[1]),
                             &SP_TYPE(SP_I64, rows->type.dims[0]));
  return sp_merge_leading_axes(b, rows, 2);
}

// ---- Single elements ----

static sp_value row_starts(sp_builder *b, sp_value index, int rank) {
  return sp_pad(b, sp_reshape(b, index, &SP_TYPE(SP_I32, 1)), sp_int_scalar(b, SP_I32, 0),
                (int64_t[]){0}, (int64_t[]){rank - 1}, NULL);
}

static sp_value read_row(sp_builder *b, const sp_leaf_visitor *self, sp_value rows, sp_value y) {
  (void)y;
  if (sp_repeated_row(rows)) return sp_repeated_row(rows);
  sp_type row = sp_row_type(b, rows), one = rows->type;
  if (!rows->type.dims[0]) return sp_full(b, &row, 0);
  one.dims[0] = 1;
  return sp_reshape(b, sp_dynamic_slice(b, rows, row_starts(b, self->context, one.rank), one.dims),
                    &row);
}

static sp_value write_row(sp_builder *b, const sp_leaf_visitor *self, sp_value rows, sp_value row) {
  if (!rows->type.dims[0]) return rows;
  return sp_dynamic_update_slice(b, rows, sp_insert_axis(b, row, 0),
                                 row_starts(b, self->context, rows->type.rank));
}

// Inside a loop or branch the access may never happen, so only one outside them is refused.
static bool check_index(sp_builder *b, const sp_compound *list, sp_value index) {
  if (b->depth || index->op != SP_OP_CONSTANT) return !sp_failed(b);
  int64_t at = sp_tensor_int(index->value, 0);
  int64_t length = list->length ? list->capacity : list->known_length;
  return sp_require(b, at >= 0 && at < length && at < list->capacity,
                    "index %" PRId64 " is out of range for a list of %" PRId64 " elements", at,
                    length < list->capacity ? length : list->capacity);
}

sp_item sp_get_element(sp_builder *b, sp_item list, sp_value index) {
  if (sp_failed(b) || !check_index(b, list.compound, index)) return blank;
  if (list.compound->dtype != SP_VARIANT) sp_rows_of(b, list);
  sp_item element =
      sp_map_leaves(b, list.compound->parts[0], &(sp_leaf_visitor){read_row, NULL, index});
  if (!element.compound) return element.value ? element : sp_nothing();
  // It may have been stored on any trip of a loop.
  sp_compound inner = *element.compound;
  inner.reach = inner.capacity;
  return sp_make_compound(b, &inner);
}

sp_item sp_set_element(sp_builder *b, sp_item list, sp_value index, sp_item element) {
  if (sp_failed(b) || !check_index(b, list.compound, index)) return blank;
  const sp_compound *old = list.compound;
  sp_require(b, !sp_is_blank(element), "a list on a TPU core cannot hold a value of the host's");
  if (element.value) sp_require_element(b, old->dtype, &old->element_shape, &element.value->type);
  sp_item rows = rows_for(b, old, element, 0);
  element = sp_cover(b, element, rows, (sp_covering){.model_axes = 1});
  return with_rows(b, list,
                   sp_zip_leaves(b, rows, element, &(sp_leaf_visitor){write_row, NULL, index}));
}

static sp_item with_reach(sp_builder *b, sp_item list, int64_t reach) {
  if (!sp_require(b, reach <= INT32_MAX, "a list cannot have %" PRId64 " elements", reach))
    return blank;
  sp_compound changed = *list.compound;
  if (reach > changed.reach) changed.reach = reach;
  // Doubling keeps a long run of pushes linear. In a loop it would look like growth on every trip.
  bool doubles = !b->depth && reach == changed.capacity + 1;
  return sp_with_capacity(b, sp_make_compound(b, &changed), doubles ? 2 * reach : reach);
}

sp_item sp_push_element(sp_builder *b, sp_item list, sp_item element) {
  if (sp_failed(b)) return blank;
  const sp_compound *old = list.compound;
  if (old->growable) list = with_reach(b, list, (old->length ? old->reach : old->known_length) + 1);
  else
    sp_require(b, b->depth || old->length || old->known_length < old->capacity,
               "the list is full: its maximum size is %" PRId64, old->capacity);
  sp_value end = sp_length_of(b, old);
  list = with_length(b, list, sp_add(b, end, sp_int_scalar(b, SP_I32, 1)));
  return sp_set_element(b, list, end, element);
}

sp_item sp_pop_element(sp_builder *b, sp_item list, sp_item *element) {
  *element = blank;
  if (sp_failed(b)) return blank;
  const sp_compound *old = list.compound;
  sp_require(b, b->depth || old->length || old->known_length, "the list is empty");
  sp_value last = sp_add(b, sp_length_of(b, old), sp_int_scalar(b, SP_I32, -1));
  *element = sp_get_element(b, list, last);
  return with_length(b, list, last);
}

// ---- Several elements ----

// Whether the indices are known to be 0, 1, ..., count - 1, as in stacking and unstacking.
static bool counts_up_to(sp_builder *b, sp_value indices, int64_t count) {
  if (!sp_is_constant(indices) || indices->type.dims[0] != count) return false;
  const sp_tensor *known = sp_require_constant(b, indices, "indices");
  for (int64_t i = 0; known && i < count; i++)
    if (sp_tensor_int(known, i) != i) return false;
  return true;
}

sp_value sp_gather_elements(sp_builder *b, sp_item list, sp_value indices) {
  sp_value rows = sp_rows_of(b, list);
  if (!sp_require_rank(b, indices, 1, "indices") || counts_up_to(b, indices, rows->type.dims[0]))
    return rows;
  return sp_gather(b, rows, sp_insert_axis(b, indices, 1), 0, 0);
}

sp_item sp_scatter_elements(sp_builder *b, sp_item list, sp_function combine, sp_value indices,
                            sp_value rows) {
  if (!sp_require_index_per_row(b, indices, rows)) return blank;
  const sp_compound *old = list.compound;
  sp_type row = sp_row_type(b, rows);
  sp_require_element(b, old->dtype, &old->element_shape, &row);
  sp_value all = rows_for(b, old, (sp_item){.value = rows}, 1).value;
  if (sp_failed(b)) return blank;
  if (!counts_up_to(b, indices, old->capacity))
    all = sp_scatter(b, combine, all, sp_insert_axis(b, indices, 1), rows);
  else all = combine == SP_FN_REPLACE ? rows : sp_binary(b, combine, all, rows);
  return with_rows(b, list, (sp_item){.value = all});
}

// ---- Changing the length ----

sp_item sp_resize_list(sp_builder *b, sp_item list, sp_value length) {
  if (sp_failed(b)) return blank;
  const sp_compound *old = list.compound;
  int64_t size = -1;
  if (length->stage != SP_STAGE_RUNNING) {
    const sp_tensor *known = sp_require_constant(b, length, "the size");
    size = known ? sp_tensor_int(known, 0) : 0;
    if (!sp_require(b, size >= 0, "a list cannot have %" PRId64 " elements", size)) return blank;
    length = sp_int_scalar(b, SP_I32, size);
  }
  if (size < 0 || old->length || size > old->known_length) {
    sp_leaf_visitor clear = {clear_unused, NULL, sp_length_of(b, old)};
    list = with_rows(b, list, sp_map_leaves(b, old->parts[0], &clear));
  }
  return with_length(b, with_reach(b, list, size < 0 ? old->capacity : size), length);
}

sp_item sp_extend_list(const sp_call *call, sp_item list, sp_value indices) {
  static const char cannot_grow[] =
      "on a TPU core a list cannot grow to an index that is only known at run time; give "
      "the TensorArray its full size instead of dynamic_size=True";
  sp_builder *b = call->builder;
  if (sp_failed(b)) return blank;
  const sp_compound *old = list.compound;
  if (indices->stage == SP_STAGE_RUNNING || old->length) {
    if (sp_require(b, old->capacity > 0, "%s", cannot_grow))
      sp_require_at_run_time(call, sp_less(b, indices, sp_length_of(b, old)), cannot_grow);
    return list;
  }
  const sp_tensor *known = sp_require_constant(b, indices, "indices");
  int64_t size = old->known_length;
  for (int64_t i = 0; known && i < sp_type_elements(&known->type); i++)
    if (sp_tensor_int(known, i) >= size) size = sp_tensor_int(known, i) + 1;
  return size == old->known_length ? list : sp_resize_list(b, list, sp_int_scalar(b, SP_I32, size));
}
