#include "runtime/optional.h"

#include "base/memory.h"

sp_status *sp_deepen(const sp_tensor *tensor, int *depth) {
  if (!sp_dtype_in(tensor->type.dtype, SP_OBJECTS)) return NULL;
  sp_object *const *objects = tensor->data;
  for (int64_t i = sp_type_elements(&tensor->type); i-- > 0;)
    if (objects[i] && objects[i]->depth >= *depth) *depth = objects[i]->depth + 1;
  if (*depth <= SP_MAX_OBJECT_DEPTH) return NULL;
  return sp_error(SP_RESOURCE_EXHAUSTED, "lists, optionals and datasets nest more than %d deep",
                  SP_MAX_OBJECT_DEPTH);
}

static void destroy_optional(sp_object *object) {
  sp_optional *optional = (sp_optional *)object;
  sp_tensor_release_all(optional->components, optional->width);
  sp_memory_free(optional);
}

const sp_object_class sp_optional_class = {"optional", destroy_optional};

sp_status *sp_optional_of(sp_tensor *const *components, int width, sp_tensor **out) {
  int depth = 1;
  for (int i = 0; i < width; i++) SP_TRY(sp_deepen(components[i], &depth));
  sp_optional *optional = sp_memory_alloc(sizeof *optional + (size_t)width * sizeof(sp_tensor *));
  if (!optional) return sp_out_of_memory();
  sp_object_init(&optional->object, &sp_optional_class);
  optional->object.depth = depth;
  optional->width = width;
  for (int i = 0; i < width; i++) optional->components[i] = sp_tensor_retain(components[i]);
  return sp_tensor_of_object(SP_VARIANT, &optional->object, out);
}
