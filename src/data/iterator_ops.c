// Plain iterators, whose readers take turns to run the cursor on their own threads.
#include <stdlib.h>

#include "data/iterator.h"
#include "data/tables.h"
#include "runtime/optional.h"

// A flag guards the cursor, and not the mutex itself, so that the wait for a turn is cancellable.
typedef struct {
  sp_object object;
  sp_cursor *cursor;
  pthread_mutex_t mutex;
  pthread_cond_t vacated;
  bool busy;
} shared_cursor;

static void destroy_shared_cursor(sp_object *object) {
  shared_cursor *shared = (shared_cursor *)object;
  sp_cursor_close(shared->cursor);
  pthread_cond_destroy(&shared->vacated);
  pthread_mutex_destroy(&shared->mutex);
  free(shared);
}

static const sp_object_class shared_cursor_class = {"cursor", destroy_shared_cursor};

static sp_status *open_shared(const sp_iterator *iterator, const sp_tensor *dataset,
                              sp_object **out) {
  shared_cursor *shared = calloc(1, sizeof *shared);
  if (!shared) return sp_out_of_memory();
  sp_object_init(&shared->object, &shared_cursor_class);
  pthread_mutex_init(&shared->mutex, NULL);
  pthread_cond_init(&shared->vacated, NULL);
  sp_status *status = sp_iterator_open(iterator, dataset, &shared->cursor);
  if (status) sp_object_release(&shared->object);
  else *out = &shared->object;
  return status;
}

static sp_status *begin_turn(shared_cursor *shared, const sp_context *context) {
  pthread_mutex_lock(&shared->mutex);
  bool busy = shared->busy;
  shared->busy = true;
  pthread_mutex_unlock(&shared->mutex);
  if (!busy) return NULL;

  sp_before_blocking(context);
  sp_watcher watcher;
  sp_cancel_watch(context->cancel, &watcher, &shared->mutex, &shared->vacated);
  pthread_mutex_lock(&shared->mutex);
  while (shared->busy && !sp_is_cancelled(context->cancel))
    pthread_cond_wait(&shared->vacated, &shared->mutex);
  busy = shared->busy;
  shared->busy = true;
  pthread_mutex_unlock(&shared->mutex);
  sp_cancel_unwatch(&watcher);
  return busy ? sp_cancel_check(context->cancel) : NULL;
}

static void end_turn(shared_cursor *shared) {
  pthread_mutex_lock(&shared->mutex);
  shared->busy = false;
  pthread_cond_broadcast(&shared->vacated);
  pthread_mutex_unlock(&shared->mutex);
}

// `element` has a component for each of the node's output_types. The caller releases them.
static sp_status *read_element(sp_host_call *call, sp_tensor **element) {
  sp_iterator *iterator;
  SP_TRY(sp_iterator_input(call, 0, &iterator));
  sp_structure declared;
  SP_TRY(sp_iterator_check_reader(iterator, call->node, &declared));

  sp_object *source;
  int64_t incarnation;
  SP_TRY(sp_iterator_source(iterator, &source, &incarnation));
  shared_cursor *shared = (shared_cursor *)source;
  sp_status *status = begin_turn(shared, call->context);
  if (!status) {
    status = sp_cursor_next(shared->cursor, call->context, element);
    end_turn(shared);
  }
  sp_object_release(source);
  return element[0] ? sp_check_element(&declared, element, declared.width) : status;
}

static sp_status *get_next(sp_host_call *call) {
  SP_TRY(read_element(call, call->outputs));
  return call->outputs[0] ? NULL : sp_end_of_sequence();
}

static sp_status *get_next_as_optional(sp_host_call *call) {
  sp_structure declared;
  SP_TRY(sp_node_structure(call->node, &declared));
  sp_tensor **element = calloc((size_t)declared.width, sizeof(sp_tensor *));
  if (!element) return sp_out_of_memory();
  sp_status *status = read_element(call, element);
  if (!status) status = sp_optional_of(element, element[0] ? declared.width : 0, &call->outputs[0]);
  sp_tensor_release_all(element, declared.width);
  free(element);
  return status;
}

static sp_status *make_iterator(sp_host_call *call) {
  sp_iterator *iterator;
  SP_TRY(sp_iterator_input(call, 1, &iterator));
  sp_object *source = NULL;
  SP_TRY(open_shared(iterator, call->inputs[0], &source));
  int64_t incarnation;
  return sp_iterator_restart(iterator, call->context, source, &incarnation);
}

static sp_status *one_shot_iterator(sp_host_call *call) {
  SP_TRY(sp_named_iterator_kernel(call));
  sp_iterator *iterator = *(sp_iterator **)call->outputs[0]->data;
  if (sp_iterator_has_started(iterator)) return NULL;

  const sp_graph *factory = sp_attr_func(call->node, "dataset_factory");
  if (factory->results.count != 1)
    return sp_error(SP_INVALID_ARGUMENT, "dataset_factory '%s' must return one dataset",
                    factory->name);
  sp_tensor *dataset;
  SP_TRY(sp_run_graph(call->context, factory, NULL, 0, &dataset));
  sp_object *source = NULL;
  sp_status *status = open_shared(iterator, dataset, &source);
  sp_tensor_release(dataset);
  if (!status) sp_iterator_start_once(iterator, source);
  return status;
}

const sp_op sp_iterator_ops[] = {
    {"Iterator", .run = sp_named_iterator_kernel},
    {"IteratorV2", .run = sp_named_iterator_kernel},
    {"OneShotIterator", .run = one_shot_iterator},
    {"AnonymousIterator", .run = sp_lasting_iterator_kernel},
    {"AnonymousIteratorV2", .run = sp_anonymous_iterator_kernel},
    {"AnonymousIteratorV3", .run = sp_anonymous_iterator_kernel},
    {"MakeIterator", .run = make_iterator},
    {"IteratorGetNext", .flags = SP_OP_SLOW, .run = get_next},
    {"IteratorGetNextSync", .flags = SP_OP_SLOW, .run = get_next},
    {"IteratorGetNextAsOptional", .flags = SP_OP_SLOW, .run = get_next_as_optional},
    {"IteratorToStringHandle", .run = sp_to_string_handle_kernel},
    {"IteratorFromStringHandle", .run = sp_from_string_handle_kernel},
    {"IteratorFromStringHandleV2", .run = sp_from_string_handle_kernel},
    {"DeleteIterator", .run = sp_delete_iterator_kernel},
    {0},
};
