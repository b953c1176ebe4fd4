#include "data/iterator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/dealer.h"
#include "proto/decode.h"
#include "proto/tensor.pb-c.h"
#include "runtime/pod/pod.h"
#include "runtime/runtime.h"

// ---- Sources ----

static bool is_dealer(const sp_object *source) {
  return source && source->class == &sp_dealer_class;
}

static void drop_source(sp_object *source) {
  if (is_dealer(source)) sp_dealer_stop((sp_dealer *)source);
  sp_object_release(source);
}

static sp_status *was_deleted(void) { return sp_error(SP_NOT_FOUND, "the iterator was deleted"); }

sp_status *sp_iterator_open(const sp_iterator *iterator, const sp_tensor *variant,
                            sp_cursor **out) {
  sp_dataset *dataset;
  SP_TRY(sp_dataset_in(variant, &dataset));
  SP_TRY(sp_annotate(sp_check_structure(&iterator->structure, &dataset->structure),
                     "the dataset does not suit the iterator"));
  if (!iterator->member.session) return was_deleted();
  return sp_cursor_open(iterator->member.session, dataset, out);
}

sp_status *sp_iterator_restart(sp_iterator *iterator, const sp_context *context, sp_object *source,
                               int64_t *incarnation) {
  pthread_mutex_lock(&iterator->mutex);
  bool deleted = iterator->deleted;
  sp_object *old = deleted ? source : iterator->source;
  if (!deleted) iterator->source = source;
  *incarnation = ++iterator->incarnation;
  pthread_mutex_unlock(&iterator->mutex);

  sp_status *status = NULL;
  if (is_dealer(old)) {
    // Once this returns, the old dataset's functions can have no more effects.
    sp_dealer_stop((sp_dealer *)old);
    status = sp_dealer_await_stop((sp_dealer *)old, context);
  }
  sp_object_release(old);
  return deleted && !status ? was_deleted() : status;
}

void sp_iterator_start_once(sp_iterator *iterator, sp_object *source) {
  pthread_mutex_lock(&iterator->mutex);
  bool first = !iterator->source && !iterator->deleted;
  if (first) iterator->source = source;
  pthread_mutex_unlock(&iterator->mutex);
  if (!first) drop_source(source);
}

bool sp_iterator_has_started(sp_iterator *iterator) {
  pthread_mutex_lock(&iterator->mutex);
  bool started = iterator->source;
  pthread_mutex_unlock(&iterator->mutex);
  return started;
}

sp_status *sp_iterator_source(sp_iterator *iterator, sp_object **source, int64_t *incarnation) {
  pthread_mutex_lock(&iterator->mutex);
  *source = sp_object_retain(iterator->source);
  *incarnation = iterator->incarnation;
  bool deleted = iterator->deleted;
  pthread_mutex_unlock(&iterator->mutex);
  if (*source) return NULL;
  if (deleted) return was_deleted();
  return sp_error(SP_FAILED_PRECONDITION,
                  "the iterator has not been initialized; run its %s node before reading from it",
                  iterator->shards ? "MultiDeviceIteratorInit" : "MakeIterator");
}

sp_status *sp_iterator_check_reader(const sp_iterator *iterator, const sp_node *node,
                                    sp_structure *declared) {
  SP_TRY(sp_node_structure(node, declared));
  return sp_check_types(declared, &iterator->structure);
}

sp_status *sp_end_of_sequence(void) { return sp_error(SP_OUT_OF_RANGE, "End of sequence"); }

// ---- Making and deleting ----

static void mark_deleted(sp_member *member) {
  sp_iterator *iterator = (sp_iterator *)member;
  pthread_mutex_lock(&iterator->mutex);
  sp_object *source = iterator->source;
  iterator->source = NULL;
  iterator->deleted = true;
  pthread_mutex_unlock(&iterator->mutex);
  drop_source(source);
}

static void destroy_iterator(sp_object *object) {
  sp_iterator *iterator = (sp_iterator *)object;
  sp_member_leave(&iterator->member);
  drop_source(iterator->source);
  pthread_mutex_destroy(&iterator->mutex);
  sp_arena_free(&iterator->arena);
  free(iterator);
}

static const sp_object_class classes[] = {
    [SP_PLAIN_ITERATOR] = {"iterator", destroy_iterator},
    [SP_MULTI_DEVICE_ITERATOR] = {"multi-device iterator", destroy_iterator},
};

static const sp_object_class *class_for(const sp_host_call *call) {
  return &classes[call->node->op->variant];
}

static sp_status *iterator_in(const sp_host_call *call, const sp_tensor *handle,
                              sp_iterator **out) {
  sp_object *object;
  SP_TRY(sp_tensor_object(handle, class_for(call), &object));
  *out = (sp_iterator *)object;
  return NULL;
}

sp_status *sp_iterator_input(const sp_host_call *call, int index, sp_iterator **out) {
  return iterator_in(call, call->inputs[index], out);
}

static int shards_for(const sp_host_call *call) {
  if (call->node->op->variant == SP_PLAIN_ITERATOR) return 0;
  return sp_attr_list(call->node, "devices")->count;
}

// `name` is NULL for an anonymous one.
static sp_status *make_iterator(const sp_host_call *call, const char *name, sp_object **out) {
  if (call->node->op->variant == SP_MULTI_DEVICE_ITERATOR && !shards_for(call))
    return sp_error(SP_INVALID_ARGUMENT, "devices is empty; list one device for each shard");
  sp_structure declared;
  SP_TRY(sp_node_structure(call->node, &declared));
  sp_data_session *session;
  SP_TRY(sp_data_session_of(call->context->runtime, &session));

  sp_iterator *iterator = calloc(1, sizeof *iterator);
  if (!iterator) return sp_out_of_memory();
  sp_object_init(&iterator->member.object, class_for(call));
  iterator->member.reset = mark_deleted;
  iterator->shards = shards_for(call);
  iterator->anonymous = !name;
  pthread_mutex_init(&iterator->mutex, NULL);
  sp_status *status = sp_structure_copy(&iterator->arena, &declared, &iterator->structure);
  if (status) {
    sp_object_release(&iterator->member.object);
    return status;
  }
  sp_member_join(&iterator->member, session);
  *out = &iterator->member.object;
  return NULL;
}

sp_status *sp_named_iterator_kernel(sp_host_call *call) {
  SP_TRY(sp_named_resource(call, class_for(call), make_iterator));
  sp_iterator *iterator;
  SP_TRY(iterator_in(call, call->outputs[0], &iterator));
  sp_structure declared;
  SP_TRY(sp_node_structure(call->node, &declared));
  sp_status *status = sp_check_structure(&declared, &iterator->structure);
  if (!status && iterator->shards != shards_for(call))
    status = sp_error(SP_INVALID_ARGUMENT, "expected %d devices, but it has %d", shards_for(call),
                      iterator->shards);
  return sp_annotate(status, "another iterator has the same shared_name");
}

sp_status *sp_anonymous_iterator_kernel(sp_host_call *call) {
  sp_object *iterator = NULL;
  SP_TRY(make_iterator(call, NULL, &iterator));
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, iterator, &call->outputs[0]));
  // Handles count references, which leaves a deleter nothing to hold.
  bool has_deleter = call->node->output_count > 1;
  return has_deleter ? sp_tensor_create(&SP_SCALAR(SP_VARIANT), &call->outputs[1]) : NULL;
}

sp_status *sp_lasting_iterator_kernel(sp_host_call *call) {
  sp_object *iterator = NULL;
  SP_TRY(make_iterator(call, call->node->name, &iterator));
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, iterator, &call->outputs[0]));
  char *name;
  SP_TRY(sp_publish_resource(call->context->runtime, iterator, &name));
  free(name);
  return NULL;
}

// As in TensorFlow, an anonymous iterator stays usable until its last handle goes.
sp_status *sp_delete_iterator_kernel(sp_host_call *call) {
  sp_iterator *iterator;
  SP_TRY(sp_iterator_input(call, 0, &iterator));
  if (iterator->anonymous) return NULL;
  sp_forget_resource(call->context->runtime, &iterator->member.object);
  mark_deleted(&iterator->member);
  return NULL;
}

// ---- String handles, which do not keep an iterator alive ----

typedef struct {
  char text[64];
} device_name;

// In a pod, it tells the driver where to send the handle.
static device_name own_device(const sp_host_call *call) {
  const sp_pod *pod = call->context->runtime->pod;
  device_name name;
  (void)snprintf(name.text, sizeof name.text, "/job:localhost/replica:0/task:%d/device:CPU:0",
                 pod ? sp_pod_host(pod) : SP_DRIVER);
  return name;
}

sp_status *sp_to_string_handle_kernel(sp_host_call *call) {
  sp_iterator *iterator;
  SP_TRY(sp_iterator_input(call, 0, &iterator));
  Sp__ResourceHandleProto handle = SP__RESOURCE_HANDLE_PROTO__INIT;
  device_name device = own_device(call);
  handle.device = device.text;
  handle.container = "localhost";
  handle.name = iterator->member.name;
  handle.maybe_type_name = (char *)class_for(call)->name;

  sp_arena arena = {0};
  sp_bytes bytes;
  sp_status *status = sp_proto_encode(&handle, &arena, &bytes);
  if (!status) status = sp_tensor_of_string(bytes, &call->outputs[0]);
  sp_arena_free(&arena);
  return status;
}

static sp_status *output_handle(sp_host_call *call, sp_bytes bytes, sp_arena *arena) {
  Sp__ResourceHandleProto *handle;
  sp_status *malformed =
      sp_proto_decode(&sp__resource_handle_proto__descriptor, bytes, arena, &handle);
  if (sp_status_code(malformed) == SP_RESOURCE_EXHAUSTED) return malformed;
  bool valid = !malformed && !strcmp(handle->device, own_device(call).text);
  sp_status_free(malformed);
  if (!valid)
    return sp_error(SP_INVALID_ARGUMENT, "Could not parse string_handle as a valid ResourceHandle; "
                                         "it must come from a ToStringHandle node");
  sp_data_session *session;
  SP_TRY(sp_data_session_of(call->context->runtime, &session));
  sp_member *found = sp_member_find(session, handle->name);
  if (!found)
    return sp_error(SP_NOT_FOUND, "the string handle's iterator is gone, or another session's");
  return sp_tensor_of_object(SP_RESOURCE, &found->object, &call->outputs[0]);
}

sp_status *sp_from_string_handle_kernel(sp_host_call *call) {
  sp_bytes bytes;
  SP_TRY(sp_string_argument(call, 0, &bytes));
  sp_arena arena = {0};
  sp_status *status = output_handle(call, bytes, &arena);
  sp_arena_free(&arena);
  SP_TRY(status);

  sp_iterator *iterator;
  SP_TRY(iterator_in(call, call->outputs[0], &iterator));
  pthread_mutex_lock(&iterator->mutex);
  bool deleted = iterator->deleted;
  pthread_mutex_unlock(&iterator->mutex);
  if (deleted) return was_deleted();

  // Either list may be left empty.
  const sp_attr *types = sp_attr_list(call->node, "output_types");
  const sp_attr *shapes = sp_attr_list(call->node, "output_shapes");
  sp_structure typed = {types->count, .types = types->types};
  sp_structure shaped = {shapes->count, .shapes = shapes->shapes};
  if (typed.width) SP_TRY(sp_check_types(&typed, &iterator->structure));
  return shaped.width ? sp_check_shapes(&shaped, &iterator->structure) : NULL;
}
