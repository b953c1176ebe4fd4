#include "data/element.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { MAX_WIDTH = 1 << 16, FIRST_CAPACITY = 16 };

static sp_status *check_width(int64_t width) {
  if (width >= 1 && width <= MAX_WIDTH) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "an element must have 1 to %d components, not %" PRId64,
                  MAX_WIDTH, width);
}

sp_status *sp_node_structure(const sp_node *node, sp_structure *out) {
  const sp_attr *types = sp_attr_list(node, "output_types");
  const sp_attr *shapes = sp_attr_list(node, "output_shapes");
  if (types->count != shapes->count)
    return sp_error(SP_INVALID_ARGUMENT, "there are %d output_types but %d output_shapes",
                    types->count, shapes->count);
  SP_TRY(check_width(types->count));
  *out = (sp_structure){types->count, types->types, shapes->shapes};
  return NULL;
}

sp_status *sp_structure_create(sp_arena *arena, int64_t width, sp_structure *out) {
  SP_TRY(check_width(width));
  *out = (sp_structure){(int)width, SP_NEW(arena, sp_dtype, width), SP_NEW(arena, sp_shape, width)};
  return out->types && out->shapes ? NULL : sp_out_of_memory();
}

sp_status *sp_structure_copy(sp_arena *arena, const sp_structure *from, sp_structure *out) {
  sp_structure copy;
  SP_TRY(sp_structure_create(arena, from->width, &copy));
  for (int i = 0; i < copy.width; i++) {
    copy.types[i] = from->types[i];
    copy.shapes[i] = from->shapes[i];
  }
  *out = copy;
  return NULL;
}

static sp_status *check_same_width(int want, int got) {
  if (want == got) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "expected elements of %d components, but got %d", want, got);
}

sp_status *sp_check_types(const sp_structure *want, const sp_structure *got) {
  SP_TRY(check_same_width(want->width, got->width));
  for (int i = 0; i < want->width; i++)
    if (want->types[i] != got->types[i])
      return sp_error(SP_INVALID_ARGUMENT,
                      "Data type mismatch at component %d: expected %s but got %s", i,
                      sp_dtype_name(want->types[i]), sp_dtype_name(got->types[i]));
  return NULL;
}

sp_status *sp_check_shapes(const sp_structure *want, const sp_structure *got) {
  SP_TRY(check_same_width(want->width, got->width));
  for (int i = 0; i < want->width; i++)
    if (!sp_shapes_compatible(&want->shapes[i], &got->shapes[i]))
      return sp_error(SP_INVALID_ARGUMENT,
                      "Incompatible shapes at component %d: expected %s but got %s", i,
                      sp_shape_text(&want->shapes[i]).text, sp_shape_text(&got->shapes[i]).text);
  return NULL;
}

sp_status *sp_check_structure(const sp_structure *want, const sp_structure *got) {
  SP_TRY(sp_check_types(want, got));
  return sp_check_shapes(want, got);
}

sp_status *sp_check_element(const sp_structure *want, sp_tensor *const *element, int width) {
  SP_TRY(check_same_width(want->width, width));
  for (int i = 0; i < width; i++) {
    const sp_type *got = &element[i]->type;
    if (got->dtype != want->types[i] || !sp_shape_accepts(&want->shapes[i], got))
      return sp_error(SP_INVALID_ARGUMENT, "component %d of the element is %s, but should be %s%s",
                      i, sp_type_text(got).text, sp_dtype_name(want->types[i]),
                      sp_shape_text(&want->shapes[i]).text);
  }
  return NULL;
}

size_t sp_tensor_footprint(const sp_tensor *tensor) {
  size_t bytes = sp_type_bytes(&tensor->type);
  if (tensor->type.dtype == SP_STRING)
    for (size_t i = bytes / sizeof(sp_bytes); i-- > 0;) bytes += ((sp_bytes *)tensor->data)[i].size;
  return bytes;
}

sp_status *sp_elements_reserve(sp_elements *list) {
  size_t element_size = (size_t)list->width * sizeof(sp_tensor *);
  if (list->count == list->capacity) {
    int64_t capacity = list->capacity ? 2 * list->capacity : FIRST_CAPACITY;
    void *grown = sp_memory_resize(list->components, (size_t)capacity * element_size);
    if (!grown) return sp_out_of_memory();
    list->components = grown;
    list->capacity = capacity;
  }
  memset(sp_element_at(list, list->count), 0, element_size);
  return NULL;
}

void sp_elements_clear(sp_elements *list) {
  for (int64_t i = 0; i < list->count; i++)
    sp_tensor_release_all(sp_element_at(list, i), list->width);
  list->count = 0;
}

void sp_elements_free(sp_elements *list) {
  sp_elements_clear(list);
  sp_memory_free(list->components);
  *list = (sp_elements){.width = list->width};
}
