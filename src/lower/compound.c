#include "lower/compound.h"

#include <string.h>

#include "lower/array/dims.h"

sp_item sp_make_compound(sp_builder *b, const sp_compound *model) {
  sp_compound *compound = SP_SCRATCH(b, sp_compound, 1);
  sp_item *parts = SP_SCRATCH(b, sp_item, model->part_count);
  if (sp_failed(b)) return (sp_item){0};
  for (int i = 0; i < model->part_count; i++) parts[i] = model->parts[i];
  *compound = *model;
  compound->parts = parts;
  return (sp_item){.compound = compound};
}

sp_item sp_nothing(void) {
  static const sp_compound nothing = {SP_OPTIONAL};
  return (sp_item){.compound = &nothing};
}

sp_value sp_length_of(sp_builder *b, const sp_compound *compound) {
  return compound->length ? compound->length : sp_int_scalar(b, SP_I32, compound->known_length);
}

void sp_set_length(sp_compound *compound, sp_value length) {
  bool known = length->op == SP_OP_CONSTANT && !length->type.rank;
  compound->length = known ? NULL : length;
  compound->known_length = known ? sp_tensor_int(length->value, 0) : 0;
  if (compound->known_length < 0) compound->known_length = 0;
}

sp_item sp_zip_leaves(sp_builder *b, sp_item x, sp_item y, const sp_leaf_visitor *visitor) {
  if (sp_failed(b) || sp_is_blank(x)) return (sp_item){0};
  if (x.value) return (sp_item){.value = visitor->visit(b, visitor, x.value, y.value)};

  sp_compound result = *x.compound;
  if (result.length)
    sp_set_length(&result, (visitor->visit_length ? visitor->visit_length : visitor->visit)(
                               b, visitor, result.length, y.compound->length));
  sp_item *parts = SP_SCRATCH(b, sp_item, result.part_count);
  for (int i = 0; parts && i < result.part_count; i++)
    parts[i] = sp_zip_leaves(b, x.compound->parts[i], y.compound->parts[i], visitor);
  result.parts = parts;
  return parts ? sp_make_compound(b, &result) : (sp_item){0};
}

// ---- Covering ----

static void note_change(const sp_covering *how) {
  if (how->changed) *how->changed = true;
}

static sp_type leaf_type(sp_builder *b, const sp_covering *how, const sp_type *like, int first) {
  sp_type type = how->leading;
  type.dtype = like->dtype;
  sp_append_dims(b, &type, like, first, like->rank);
  return type;
}

static sp_type without_axes(const sp_type *type, int count) {
  sp_type rest = {type->dtype, type->rank - count};
  memcpy(rest.dims, type->dims + count, (size_t)rest.rank * sizeof *rest.dims);
  return rest;
}

static sp_value pad_leading_axes(sp_builder *b, sp_value x, const sp_covering *how) {
  int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0};
  bool grows = false;
  for (int axis = 0; axis < how->leading.rank; axis++) {
    high[axis] = how->leading.dims[axis] - x->type.dims[axis];
    grows |= high[axis] != 0;
  }
  if (!grows) return x;
  note_change(how);
  return sp_pad(b, x, sp_scalar(b, x->type.dtype, 0), low, high, NULL);
}

static sp_value cover_tensor(sp_builder *b, sp_value x, sp_value model, const sp_covering *how) {
  if (!x) {
    note_change(how);
    sp_type type = leaf_type(b, how, &model->type, how->model_axes);
    return sp_full(b, &type, 0);
  }
  sp_type own = without_axes(&x->type, how->leading.rank);
  sp_type other = model ? without_axes(&model->type, how->model_axes) : own;
  if (!sp_same_type(&own, &other))
    return sp_fail(b, SP_INVALID_ARGUMENT,
                   "a list or optional holds both %s and %s, but on a TPU core its elements must "
                   "have one shape",
                   sp_type_text(&own).text, sp_type_text(&other).text);
  return pad_leading_axes(b, x, how);
}

static sp_value cover_length(sp_builder *b, const sp_compound *x, const sp_compound *model,
                             const sp_covering *how) {
  if (x->length) return pad_leading_axes(b, x->length, how);
  if (!model || (!model->length && model->known_length == x->known_length)) return NULL;
  note_change(how);
  return sp_broadcast_to(b, sp_length_of(b, x), &how->leading);
}

static sp_item part_or_blank(const sp_compound *compound, int index) {
  return compound && index < compound->part_count ? compound->parts[index] : (sp_item){0};
}

// `model` is NULL or of the same kind.
static sp_item cover_compound(sp_builder *b, const sp_compound *x, const sp_compound *model,
                              sp_covering how) {
  sp_compound result = *x;
  result.length = cover_length(b, x, model, &how);
  if (model) {
    if (model->part_count > x->part_count) result.part_count = model->part_count;
    if (model->capacity > x->capacity) result.capacity = model->capacity;
    if (model->reach > x->reach && !how.keeps_reach) result.reach = model->reach;
  }
  if (result.capacity != x->capacity) note_change(&how);
  if (x->kind == SP_LIST) {
    how.leading.dtype = SP_I32;
    sp_append_dim(b, &how.leading, result.capacity);
    how.model_axes++;
  }
  sp_item *parts = SP_SCRATCH(b, sp_item, result.part_count);
  for (int i = 0; parts && i < result.part_count; i++)
    parts[i] = sp_cover(b, part_or_blank(x, i), part_or_blank(model, i), how);
  result.parts = parts;
  return parts ? sp_make_compound(b, &result) : (sp_item){0};
}

static bool stands_in_for_list(sp_item item, sp_item other) {
  return item.compound && item.compound->kind == SP_OPTIONAL && !item.compound->part_count &&
         other.compound && other.compound->kind == SP_LIST;
}

sp_item sp_cover(sp_builder *b, sp_item item, sp_item model, sp_covering how) {
  if (stands_in_for_list(item, model)) item = (sp_item){0};
  if (stands_in_for_list(model, item)) model = (sp_item){0};
  const sp_compound *x = item.compound, *y = model.compound;
  bool alike = x && y ? x->kind == y->kind : !(x && model.value) && !(y && item.value);
  if (!sp_require(b, alike, "a list, an optional and a tensor cannot take each other's place") ||
      (sp_is_blank(item) && sp_is_blank(model)))
    return (sp_item){0};
  if (!x && !y) return (sp_item){.value = cover_tensor(b, item.value, model.value, &how)};
  if (x) return cover_compound(b, x, y, how);

  note_change(&how);
  sp_compound empty = *y;
  empty.length = NULL;
  empty.part_count = 0;
  return cover_compound(b, &empty, y, how);
}

sp_item sp_with_capacity(sp_builder *b, sp_item list, int64_t capacity) {
  if (sp_failed(b) || capacity <= list.compound->capacity) return list;
  sp_compound model = *list.compound;
  model.capacity = capacity;
  model.part_count = 0;
  return cover_compound(b, list.compound, &model, (sp_covering){0});
}
