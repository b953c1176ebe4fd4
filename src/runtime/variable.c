#include "runtime/variable.h"

#include <string.h>

#include "base/memory.h"
#include "runtime/pod/placement/homes.h"

static void destroy(sp_object *object) {
  sp_variable *variable = (sp_variable *)object;
  sp_tensor_release(variable->value);
  pthread_cond_destroy(&variable->returned);
  pthread_mutex_destroy(&variable->mutex);
  sp_memory_free(variable);
}

const sp_object_class sp_variable_class = {"variable", destroy};

sp_status *sp_variable_object_create(const char *name, sp_dtype dtype, sp_object **out) {
  size_t name_size = strlen(name) + 1;
  sp_variable *variable = sp_memory_zeroed(sizeof *variable + name_size);
  if (!variable) return sp_out_of_memory();
  sp_object_init(&variable->object, &sp_variable_class);
  variable->dtype = dtype;
  variable->home = -1;
  pthread_mutex_init(&variable->mutex, NULL);
  pthread_cond_init(&variable->returned, NULL);
  memcpy(variable->name, name, name_size);
  *out = &variable->object;
  return NULL;
}

sp_status *sp_make_variable(const sp_host_call *call, const char *name, sp_object **out) {
  SP_TRY(sp_variable_object_create(name, sp_attr_type(call->node, "dtype"), out));
  ((sp_variable *)*out)->home = sp_home_of_handle(call->context->runtime, call->node);
  return NULL;
}

sp_status *sp_variable_of(const sp_tensor *handle, sp_variable **out) {
  sp_object *object = NULL;
  sp_status *status = sp_tensor_object(handle, &sp_variable_class, &object);
  *out = (sp_variable *)object;
  return status;
}

sp_variable *sp_variable_in(const sp_tensor *tensor) {
  if (tensor->type.dtype != SP_RESOURCE || sp_type_elements(&tensor->type) != 1) return NULL;
  sp_object *object = *(sp_object **)tensor->data;
  return object && object->class == &sp_variable_class ? (sp_variable *)object : NULL;
}

void sp_variable_await_return(sp_variable *variable) {
  while (sp_variable_is_withheld(variable))
    pthread_cond_wait(&variable->returned, &variable->mutex);
}

static void wake_readers(sp_variable *variable) {
  atomic_store(&variable->donor, NULL);
  pthread_cond_broadcast(&variable->returned);
}

sp_tensor *sp_variable_read(sp_variable *variable) {
  pthread_mutex_lock(&variable->mutex);
  sp_variable_await_return(variable);
  sp_tensor *value = sp_tensor_retain(variable->value);
  pthread_mutex_unlock(&variable->mutex);
  return value;
}

static void replace(sp_variable *variable, const sp_tensor *only_if, sp_tensor *value) {
  sp_tensor *unwanted = sp_tensor_retain(value);
  pthread_mutex_lock(&variable->mutex);
  if (!only_if || variable->value == only_if) {
    unwanted = variable->value;
    if (sp_variable_is_withheld(variable)) wake_readers(variable);
    variable->value = value;
  }
  pthread_mutex_unlock(&variable->mutex);
  sp_tensor_release(unwanted);
}

void sp_variable_write(sp_variable *variable, sp_tensor *value) { replace(variable, NULL, value); }

void sp_variable_share(sp_variable *variable, const sp_tensor *current, sp_tensor *equal) {
  replace(variable, current, equal);
}

bool sp_variable_withhold(sp_variable *variable, const sp_tensor *current, const void *donor) {
  pthread_mutex_lock(&variable->mutex);
  bool can = variable->value == current && !sp_variable_is_withheld(variable);
  if (can) atomic_store(&variable->donor, donor);
  pthread_mutex_unlock(&variable->mutex);
  return can;
}

void sp_variable_give_back(sp_variable *variable, const void *donor) {
  pthread_mutex_lock(&variable->mutex);
  if (atomic_load(&variable->donor) == donor) wake_readers(variable);
  pthread_mutex_unlock(&variable->mutex);
}
