#include "data/dataset.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/stack.h"
#include "data/compose.h"

static sp_status *too_deep(void) {
  return sp_error(SP_RESOURCE_EXHAUSTED, "datasets and optionals may nest at most %d deep",
                  SP_MAX_DATA_DEPTH);
}

// ---- Datasets ----

static void destroy_dataset(sp_object *object) {
  sp_arena_free(&((sp_dataset *)object)->arena);
  sp_memory_free(object);
}

const sp_object_class sp_dataset_class = {"dataset", destroy_dataset};

sp_status *sp_dataset_create(const sp_dataset_kind *kind, void *out) {
  sp_dataset *dataset = sp_memory_zeroed(kind->dataset_size);
  if (!dataset) return sp_out_of_memory();
  *dataset = (sp_dataset){.kind = kind, .cardinality = SP_UNCOUNTED};
  sp_object_init(&dataset->object, &sp_dataset_class);
  dataset->object.depth = 1;
  memcpy(out, &dataset, sizeof(sp_dataset *));
  return NULL;
}

sp_status *sp_dataset_output(sp_host_call *call, const sp_dataset_kind *kind, void *out) {
  sp_dataset *dataset = NULL;
  SP_TRY(sp_dataset_create(kind, &dataset));
  memcpy(out, &dataset, sizeof(sp_dataset *));
  return sp_tensor_of_object(SP_VARIANT, &dataset->object, &call->outputs[0]);
}

sp_status *sp_dataset_derive(sp_host_call *call, const sp_dataset_kind *kind, void *out) {
  sp_dataset *input, *dataset = NULL;
  SP_TRY(sp_dataset_in(call->inputs[0], &input));
  SP_TRY(sp_dataset_output(call, kind, &dataset));
  memcpy(out, &dataset, sizeof(sp_dataset *));
  return sp_dataset_set_input(dataset, input);
}

sp_status *sp_compose_datasets(sp_host_call *call, sp_dataset_kernel *first,
                               sp_dataset_kernel *second) {
  SP_TRY(first(call));
  int count = call->node->inputs.count;
  sp_tensor **inputs = malloc((size_t)count * sizeof(sp_tensor *));
  if (!inputs) return sp_out_of_memory();
  memcpy(inputs, call->inputs, (size_t)count * sizeof(sp_tensor *));
  sp_element_move(inputs, call->outputs, 1);
  sp_host_call next = *call;
  next.inputs = inputs;
  sp_status *status = second(&next);
  sp_tensor_release(inputs[0]);
  free(inputs);
  return status;
}

static sp_status *nest_around(const sp_object *object, int *depth) {
  int inner = object ? object->depth : 0;
  if (inner >= SP_MAX_DATA_DEPTH) return too_deep();
  if (*depth <= inner) *depth = inner + 1;
  return NULL;
}

sp_status *sp_nest_around(const sp_tensor *tensor, int *depth) {
  if (tensor->type.dtype != SP_VARIANT) return NULL;
  sp_object *const *objects = tensor->data;
  for (int64_t i = sp_type_elements(&tensor->type); i-- > 0;)
    SP_TRY(nest_around(objects[i], depth));
  return NULL;
}

static void release_object(void *object) { sp_object_release(object); }

sp_status *sp_dataset_hold(sp_dataset *dataset, sp_object *object) {
  SP_TRY(nest_around(object, &dataset->object.depth));
  if (object && object->class == &sp_dataset_class) {
    const sp_dataset *part = (sp_dataset *)object;
    if (dataset->inner_cursors <= part->inner_cursors)
      dataset->inner_cursors = part->inner_cursors + 1;
    dataset->reads_files |= part->reads_files;
    dataset->takes_seeds |= part->takes_seeds;
    dataset->has_effects |= part->has_effects;
  }
  bool held = sp_arena_defer(&dataset->arena, release_object, sp_object_retain(object));
  return held ? NULL : sp_out_of_memory();
}

sp_status *sp_dataset_hold_inputs(sp_dataset *dataset, const sp_host_call *call, sp_range inputs,
                                  sp_tensor ***out) {
  sp_tensor **held = SP_NEW(&dataset->arena, sp_tensor *, inputs.count);
  if (!held) return sp_out_of_memory();
  for (int i = 0; i < inputs.count; i++) {
    held[i] = call->inputs[inputs.first + i];
    dataset->has_effects |= sp_dtype_in(held[i]->type.dtype, SP_OBJECTS);
    SP_TRY(sp_nest_around(held[i], &dataset->object.depth));
    if (!sp_arena_hold_tensor(&dataset->arena, sp_tensor_retain(held[i])))
      return sp_out_of_memory();
  }
  *out = held;
  return NULL;
}

sp_status *sp_dataset_set_input(sp_dataset *dataset, sp_dataset *input) {
  dataset->input = input;
  dataset->structure = input->structure;
  dataset->batch_size = input->batch_size;
  return sp_dataset_hold(dataset, &input->object);
}

sp_status *sp_dataset_declare(sp_dataset *dataset, const sp_node *node) {
  sp_structure declared;
  SP_TRY(sp_node_structure(node, &declared));
  return sp_structure_copy(&dataset->arena, &declared, &dataset->structure);
}

sp_status *sp_dataset_in(const sp_tensor *tensor, sp_dataset **out) {
  sp_object *object;
  SP_TRY(sp_tensor_object(tensor, &sp_dataset_class, &object));
  *out = (sp_dataset *)object;
  return NULL;
}

sp_status *sp_size_argument(const sp_host_call *call, const char *name, int64_t least,
                            int64_t *out) {
  SP_TRY(sp_int_argument(call, sp_input_range(call->node, name).first, out));
  if (*out >= least) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "%s must be at least %" PRId64 ", but is %" PRId64, name,
                  least, *out);
}

sp_status *sp_helper_resource(const sp_host_call *call, const char *name,
                              const sp_object_class *class, sp_object **out) {
  *out = NULL;
  int index = sp_input_range(call->node, name).first;
  if (index < 0) return NULL;
  const sp_tensor *handle = call->inputs[index];
  if (sp_type_elements(&handle->type) == 1 && !*(sp_object **)handle->data) return NULL;
  SP_TRY(sp_tensor_object(handle, class, out));
  sp_object_retain(*out);
  return NULL;
}

// ---- Cursors ----

static sp_status *open_at(int depth, sp_data_session *session, sp_dataset *dataset,
                          sp_cursor **out) {
  // A function can return a dataset of any depth, so the depth of datasets is no bound on this.
  if (depth > SP_MAX_DATA_DEPTH) return too_deep();
  SP_TRY(sp_check_stack());
  const sp_dataset_kind *kind = dataset->kind;
  size_t incoming = dataset->input ? (size_t)dataset->input->structure.width : 0;
  sp_cursor *cursor = sp_memory_zeroed(kind->cursor_size + incoming * sizeof(sp_tensor *));
  if (!cursor) return sp_out_of_memory();
  *cursor = (sp_cursor){.dataset = (sp_dataset *)sp_object_retain(&dataset->object),
                        .session = session,
                        .incoming = (sp_tensor **)((char *)cursor + kind->cursor_size),
                        .depth = depth};

  sp_status *status = NULL;
  if (kind->open) status = kind->open(cursor);
  else if (dataset->input) status = sp_cursor_open_input(cursor, dataset->input);
  if (status) sp_cursor_close(cursor);
  else *out = cursor;
  return status;
}

sp_status *sp_cursor_open(sp_data_session *session, sp_dataset *dataset, sp_cursor **out) {
  return open_at(1, session, dataset, out);
}

sp_status *sp_cursor_open_nested(const sp_cursor *parent, sp_dataset *dataset, sp_cursor **out) {
  return open_at(parent->depth + 1, parent->session, dataset, out);
}

sp_status *sp_cursor_open_input(sp_cursor *cursor, sp_dataset *dataset) {
  sp_cursor_close(cursor->input);
  cursor->input = NULL;
  return sp_cursor_open_nested(cursor, dataset, &cursor->input);
}

// Gives back files, buffers and threads as soon as they can be of no more use.
static void finish(sp_cursor *cursor) {
  if (cursor->dataset->kind->close) cursor->dataset->kind->close(cursor);
  sp_cursor_close(cursor->input);
  cursor->input = NULL;
  cursor->ended = true;
}

void sp_cursor_close(sp_cursor *cursor) {
  if (!cursor) return;
  if (!cursor->ended) finish(cursor);
  sp_object_release(&cursor->dataset->object);
  sp_memory_free(cursor);
}

// OUT_OF_RANGE would pass for the end of the data, so TensorFlow changes its code.
static sp_status *disguise_out_of_range(sp_status *status) {
  if (sp_status_code(status) != SP_OUT_OF_RANGE) return status;
  sp_status *changed =
      sp_error(SP_INTERNAL, "only a map or a generator may end a dataset with OUT_OF_RANGE: %s",
               sp_status_message(status));
  sp_status_free(status);
  return changed;
}

sp_status *sp_cursor_next(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  if (cursor->ended) return NULL;
  if (sp_is_cancelled(context->cancel)) return sp_cancel_check(context->cancel);
  SP_TRY(sp_check_stack());
  sp_status *status = cursor->dataset->kind->next(cursor, context, element);
  if (status) {
    sp_tensor_release_all(element, sp_cursor_width(cursor));
    return disguise_out_of_range(status);
  }
  if (!element[0]) finish(cursor);
  return NULL;
}

sp_status *sp_cursor_next_early(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  const sp_dataset *dataset = cursor->dataset;
  if (!dataset->has_effects) return sp_cursor_next(cursor, context, element);
  if (cursor->ended || !dataset->kind->next_early) return NULL;
  sp_status *status = dataset->kind->next_early(cursor, context, element);
  if (status) sp_tensor_release_all(element, sp_cursor_width(cursor));
  return status;
}

sp_status *sp_cursor_append(sp_cursor *cursor, const sp_context *context, sp_elements *list) {
  SP_TRY(sp_elements_reserve(list));
  SP_TRY(sp_cursor_next(cursor, context, sp_element_at(list, list->count)));
  list->count += !cursor->ended;
  return NULL;
}
