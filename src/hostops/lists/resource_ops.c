// TensorArrays and Stacks on the host. Each lives as long as a handle to it.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hostops/lists/list.h"
#include "hostops/lists/tables.h"
#include "lower/array/dims.h"
#include "lower/lists/lowerings.h"
#include "lower/lists/shapes.h"
#include "runtime/optional.h"

typedef struct {
  sp_list list;
  // The shape of each element that was ever written, as an int64 vector. A gradient starts with
  // those of its array, to know the zeros that it reads where nothing was written.
  sp_sequence shapes;
  bool closed;
} contents;

typedef struct store {
  sp_object object;
  bool dynamic_size, clear_after_read, identical_shapes;
  int order;          // How many gradients away from the array it is.
  const char *source; // NULL unless it is a gradient; then the text follows this struct.

  pthread_mutex_t mutex; // Guards what follows.
  contents contents;
  struct store *gradients, *next_gradient;
} store;

static void set_contents(store *s, const contents *next) {
  sp_sequence_retain(next->list.elements);
  sp_sequence_retain(next->shapes);
  sp_sequence_release(s->contents.list.elements);
  sp_sequence_release(s->contents.shapes);
  s->contents = *next;
}

static void destroy_store(sp_object *object) {
  store *s = (store *)object;
  for (store *gradient = s->gradients, *next; gradient; gradient = next) {
    next = gradient->next_gradient;
    sp_object_release(&gradient->object);
  }
  set_contents(s, &(contents){0});
  pthread_mutex_destroy(&s->mutex);
  free(s);
}

static const sp_object_class store_class = {"TensorArray or Stack", destroy_store};

// Sets output 0 to its handle. NULL after an error.
static store *output_new_store(sp_builder *b, sp_call *call, const contents *first,
                               const char *source) {
  size_t source_size = source ? strlen(source) + 1 : 0;
  store *s = sp_failed(b) ? NULL : malloc(sizeof *s + source_size);
  if (!s) {
    sp_fail_with(b, sp_out_of_memory());
    return NULL;
  }
  *s = (store){.source = source ? memcpy(s + 1, source, source_size) : NULL,
               .mutex = PTHREAD_MUTEX_INITIALIZER};
  sp_object_init(&s->object, &store_class);
  // One that holds objects cannot itself be held, or it could end up inside itself.
  if (sp_dtype_in(first->list.dtype, SP_OBJECTS)) s->object.depth = SP_MAX_OBJECT_DEPTH;
  set_contents(s, first);
  sp_tensor *handle = NULL;
  sp_status *status = sp_tensor_of_object(SP_RESOURCE, &s->object, &handle);
  sp_set_output(call, 0, sp_adopt_tensor(b, status, &handle));
  return sp_failed(b) ? NULL : s;
}

static void set_flow(sp_call *call, int index) {
  sp_set_output(call, index, sp_scalar(call->builder, SP_F32, 0));
}

static void new_array(sp_builder *b, sp_call *call) {
  const sp_node *node = call->node;
  contents first = {sp_host_list(b, sp_attr_type(node, "dtype"),
                                 sp_attr_shape(node, "element_shape"), sp_int_input(call, 0))};
  store *s = output_new_store(b, call, &first, NULL);
  if (!s) return;
  s->dynamic_size = sp_attr_bool(node, "dynamic_size");
  s->clear_after_read = sp_attr_bool(node, "clear_after_read");
  s->identical_shapes = sp_attr_bool(node, "identical_element_shapes");
  set_flow(call, 1);
}

static void new_stack(sp_builder *b, sp_call *call) {
  contents first = {sp_host_list(b, sp_attr_type(call->node, "elem_type"), &(sp_shape){-1}, 0)};
  first.list.bound = sp_int_input(call, 0);
  output_new_store(b, call, &first, NULL);
}

// ---- Ops on a handle. Each runs under the lock, on contents that are kept only if it succeeds.
// ----

typedef struct {
  sp_call *call;
  store *store;
  contents next;
} visit;

static sp_shape recorded_shape(sp_sequence shapes, int64_t index) {
  const sp_tensor *sizes = sp_sequence_get(shapes, index);
  sp_shape shape = {sizes ? (int)sizes->type.dims[0] : -1};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = sp_tensor_int(sizes, axis);
  return shape;
}

static void record_shape(sp_builder *b, contents *c, int64_t index, const sp_shape *shape) {
  sp_tensor *sizes = sp_require_constant(b, sp_partial_shape_value(b, shape, SP_I64), "a shape");
  if (shape->rank >= 0) c->shapes = sp_sequence_set(b, c->shapes, index, sizes);
}

static sp_value read_element(sp_builder *b, visit *a, int64_t index) {
  sp_list *list = &a->next.list;
  if (!sp_require_in_list(b, list, index)) return sp_fail_with(b, NULL);
  sp_shape shape = recorded_shape(a->next.shapes, index);
  sp_require(b, a->store->source || shape.rank < 0 || sp_sequence_get(list->elements, index),
             "element %" PRId64 " was cleared when it was first read; set clear_after_read=False",
             index);
  sp_value element = sp_list_get(b, list, index, &shape);
  if (a->store->clear_after_read) list->elements = sp_sequence_set(b, list->elements, index, NULL);
  return element;
}

// A gradient adds up what is written to it.
static void write_element(sp_builder *b, visit *a, int64_t index, sp_value element) {
  sp_list *list = &a->next.list;
  if ((index < 0 || !a->store->dynamic_size) && !sp_require_in_list(b, list, index)) return;
  sp_require(b, a->store->source || !sp_sequence_get(a->next.shapes, index),
             "element %" PRId64 " of a TensorArray can be written only once", index);
  sp_tensor *old = sp_sequence_get(list->elements, index);
  sp_list_put(b, list, index, old ? sp_add_elements(b, sp_constant(b, old), element) : element);
  sp_shape shape = sp_shape_of(&element->type);
  if (a->store->identical_shapes) list->element_shape = shape;
  record_shape(b, &a->next, index, &shape);
}

static void array_read(sp_builder *b, visit *a) {
  sp_set_output(a->call, 0, read_element(b, a, sp_int_input(a->call, 1)));
}

static void array_write(sp_builder *b, visit *a) {
  write_element(b, a, sp_int_input(a->call, 1), sp_input(a->call, 2));
  set_flow(a->call, 0);
}

static void array_gather(sp_builder *b, visit *a) {
  sp_list *list = &a->next.list;
  list->element_shape =
      sp_merge_shapes(b, &list->element_shape, sp_attr_shape(a->call->node, "element_shape"));
  sp_ints indices = sp_ints_input(a->call, 1);
  sp_value *elements = SP_SCRATCH(b, sp_value, indices.count);
  for (int64_t i = 0; i < indices.count && !sp_failed(b); i++)
    elements[i] = read_element(b, a, indices.at[i]);
  sp_set_output(a->call, 0,
                sp_stack_elements(b, elements, indices.count, list->dtype, &list->element_shape));
}

static void array_scatter(sp_builder *b, visit *a) {
  if (!sp_require_index_per_row(b, sp_input(a->call, 1), sp_input(a->call, 2))) return;
  sp_ints indices = sp_ints_input(a->call, 1);
  const sp_value *rows = sp_unstack_rows(b, sp_input(a->call, 2));
  for (int64_t i = 0; i < indices.count && !sp_failed(b); i++)
    write_element(b, a, indices.at[i], rows[i]);
  set_flow(a->call, 0);
}

static void array_concat(sp_builder *b, visit *a) {
  const sp_list *list = &a->next.list;
  sp_value *elements = SP_SCRATCH(b, sp_value, list->length);
  for (int64_t i = 0; i < list->length && !sp_failed(b); i++) elements[i] = read_element(b, a, i);
  sp_output_concatenation(a->call, elements, list->length, list->dtype,
                          sp_attr_shape(a->call->node, "element_shape_except0"));
}

static void array_split(sp_builder *b, visit *a) {
  sp_ints lengths = sp_ints_input(a->call, 2);
  int64_t size = a->next.list.length;
  sp_require(b, lengths.count == size || (a->store->dynamic_size && lengths.count > size),
             "there are %" PRId64 " lengths for %" PRId64 " elements", lengths.count, size);
  const sp_value *pieces = sp_split_rows(b, sp_input(a->call, 1), lengths);
  for (int64_t i = 0; i < lengths.count && !sp_failed(b); i++) write_element(b, a, i, pieces[i]);
  set_flow(a->call, 0);
}

static void array_size(sp_builder *b, visit *a) {
  sp_set_output(a->call, 0, sp_int_scalar(b, SP_I32, a->next.list.length));
}

static contents gradient_contents(sp_builder *b, const visit *a) {
  const sp_list *array = &a->next.list;
  contents first = {sp_host_list(b, array->dtype, &array->element_shape, array->length),
                    a->next.shapes};
  if (sp_input_count(a->call) < 3) return first;
  sp_shape prefix = sp_partial_shape_input(a->call, 2);
  first.list.element_shape = sp_concat_shapes(b, &prefix, &array->element_shape);
  for (int64_t i = 0; !sp_failed(b) && (i = sp_sequence_next(a->next.shapes, i)) >= 0; i++) {
    sp_shape own = recorded_shape(a->next.shapes, i), longer = sp_concat_shapes(b, &prefix, &own);
    record_shape(b, &first, i, &longer);
  }
  return first;
}

static void array_gradient(sp_builder *b, visit *a) {
  const char *source = sp_attr_string(a->call->node, "source");
  store *array = a->store, *gradient = array->gradients;
  while (gradient && strcmp(gradient->source, source) != 0) gradient = gradient->next_gradient;
  set_flow(a->call, 1);
  if (gradient) {
    sp_set_output(a->call, 0, sp_constant_from(b, &SP_SCALAR(SP_RESOURCE), (void *)&gradient));
    return;
  }
  sp_require(b, array->order < SP_MAX_OBJECT_DEPTH,
             "gradients of a TensorArray nest more than %d deep", SP_MAX_OBJECT_DEPTH);
  contents first = gradient_contents(b, a);
  gradient = output_new_store(b, a->call, &first, source);
  if (!gradient) return;
  gradient->order = array->order + 1;
  gradient->next_gradient = array->gradients;
  array->gradients = (store *)sp_object_retain(&gradient->object);
  array->dynamic_size = false;
}

static void stack_push(sp_builder *b, visit *a) {
  sp_list_push(b, &a->next.list, sp_input(a->call, 1));
  sp_set_output(a->call, 0, sp_input(a->call, 1));
}

static void stack_pop(sp_builder *b, visit *a) {
  sp_set_output(a->call, 0, sp_list_pop(b, &a->next.list, &(sp_shape){-1}));
}

static void close_store(sp_builder *b, visit *a) {
  (void)b;
  a->next = (contents){.closed = true};
}

enum { READ, WRITE, GATHER, SCATTER, CONCAT, SPLIT, SIZE, GRADIENT, PUSH, POP, CLOSE };

static void with_store(sp_builder *b, sp_call *call) {
  static void (*const actions[])(sp_builder *, visit *) = {
      [READ] = array_read,       [WRITE] = array_write,       [GATHER] = array_gather,
      [SCATTER] = array_scatter, [CONCAT] = array_concat,     [SPLIT] = array_split,
      [SIZE] = array_size,       [GRADIENT] = array_gradient, [PUSH] = stack_push,
      [POP] = stack_pop,         [CLOSE] = close_store};
  store *s = (store *)sp_object_input(call, 0);
  if (!s || s->object.class != &store_class) {
    sp_fail(b, SP_INVALID_ARGUMENT, "input 0 must be the handle of a TensorArray or Stack");
    return;
  }
  pthread_mutex_lock(&s->mutex);
  visit a = {call, s, s->contents};
  if (sp_require(b, !a.next.closed, "the TensorArray or Stack has been closed") &&
      sp_require_element_dtype(call, "dtype", a.next.list.dtype))
    actions[sp_variant(call)](b, &a);
  if (!sp_failed(b)) set_contents(s, &a.next);
  pthread_mutex_unlock(&s->mutex);
}

const sp_op sp_list_resource_ops[] = {
    {"StackCloseV2", sp_lower_close, CLOSE, .evaluate = with_store},
    {"StackPopV2", sp_lower_stack_pop, POP, .evaluate = with_store},
    {"StackPushV2", sp_lower_stack_push, PUSH, .evaluate = with_store},
    {"StackV2", sp_lower_new_stack, .evaluate = new_stack},
    {"TensorArrayCloseV3", sp_lower_close, CLOSE, .evaluate = with_store},
    {"TensorArrayConcatV3", sp_lower_array_concat, CONCAT, .evaluate = with_store},
    {"TensorArrayGatherV3", sp_lower_array_gather, GATHER, .evaluate = with_store},
    {"TensorArrayGradV3", sp_lower_array_gradient, GRADIENT, .evaluate = with_store},
    {"TensorArrayGradWithShape", sp_lower_array_gradient, GRADIENT, .evaluate = with_store},
    {"TensorArrayReadV3", sp_lower_array_read, READ, .evaluate = with_store},
    {"TensorArrayScatterV3", sp_lower_array_scatter, SCATTER, .evaluate = with_store},
    {"TensorArraySizeV3", sp_lower_array_size, SIZE, .evaluate = with_store},
    {"TensorArraySplitV3", sp_lower_array_split, SPLIT, .evaluate = with_store},
    {"TensorArrayV3", sp_lower_new_array, .evaluate = new_array},
    {"TensorArrayWriteV3", sp_lower_array_write, WRITE, .evaluate = with_store},
    {0},
};
