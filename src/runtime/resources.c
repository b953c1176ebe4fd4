#include "runtime/resources.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "base/text.h"
#include "graph/op_families.h"
#include "runtime/runtime.h"

// A name is a letter for its origin, so that the three kinds cannot collide, and then the rest.
typedef struct sp_resource_entry {
  sp_text name;
  sp_tensor *handle;
  sp_object *object;
  UT_hash_handle hh, hh_object; // Only published entries are in the second table.
} entry;

struct sp_service {
  struct sp_service *next;
  sp_object *object;
};

void sp_resources_init(sp_resources *resources) {
  *resources = (sp_resources){0};
  pthread_mutex_init(&resources->mutex, NULL);
  pthread_mutex_init(&resources->services_mutex, NULL);
}

static void free_entry(entry *gone) {
  if (!gone) return;
  sp_tensor_release(gone->handle);
  sp_text_free(&gone->name);
  free(gone);
}

void sp_resources_destroy(sp_resources *resources) {
  for (struct sp_service *service = resources->services; service; service = service->next)
    sp_object_release(service->object);
  while (resources->services) {
    struct sp_service *service = resources->services;
    resources->services = service->next;
    free(service);
  }
  entry *next = resources->by_name;
  HASH_CLEAR(hh_object, resources->by_object);
  HASH_CLEAR(hh, resources->by_name);
  while (next) {
    entry *gone = next;
    next = gone->hh.next;
    free_entry(gone);
  }
  pthread_mutex_destroy(&resources->services_mutex);
  pthread_mutex_destroy(&resources->mutex);
}

static entry *find_by_name(const sp_resources *resources, const char *name) {
  entry *found;
  HASH_FIND(hh, resources->by_name, name, strlen(name), found);
  return found;
}

static entry *find_by_object(const sp_resources *resources, const sp_object *object) {
  entry *found;
  HASH_FIND(hh_object, resources->by_object, (const void *)&object, sizeof(void *), found);
  return found;
}

// Takes over the name's text and the reference to the object, even on failure, when it gives NULL.
static entry *add_entry(sp_resources *resources, sp_text *name, sp_object *object) {
  entry *added = calloc(1, sizeof *added);
  if (!added) {
    sp_object_release(object);
    return NULL;
  }
  *added = (entry){*name, .object = object};
  *name = (sp_text){0};
  sp_status *status = sp_tensor_of_object(SP_RESOURCE, object, &added->handle);
  if (!status && !added->name.failed)
    HASH_ADD_KEYPTR(hh, resources->by_name, added->name.data, added->name.size, added);
  sp_status_free(status);
  if (added->hh.tbl) return added;
  free_entry(added);
  return NULL;
}

static sp_status *find_or_make_locked(const sp_host_call *call, sp_text *key, const char *name,
                                      const sp_object_class *class, sp_resource_maker *make) {
  sp_resources *resources = &call->context->runtime->resources;
  SP_TRY(sp_text_check(key));
  entry *found = find_by_name(resources, key->data);
  if (!found) {
    sp_object *object;
    SP_TRY(make(call, name, &object));
    found = add_entry(resources, key, object);
    if (!found) return sp_out_of_memory();
  }
  if (found->object->class != class)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the name '%s' already belongs to a %s, so it cannot name a %s", name,
                    found->object->class->name, class->name);
  // Such an entry lasts as long as the session, so a steady step need not look it up again.
  atomic_store_explicit(call->memo, found->handle, memory_order_release);
  return NULL;
}

// Sets the node's memo, and frees the key.
static sp_status *find_or_make(const sp_host_call *call, sp_text *key, const char *name,
                               const sp_object_class *class, sp_resource_maker *make) {
  pthread_mutex_t *mutex = &call->context->runtime->resources.mutex;
  pthread_mutex_lock(mutex);
  sp_status *status = find_or_make_locked(call, key, name, class, make);
  pthread_mutex_unlock(mutex);
  sp_text_free(key);
  return status;
}

static sp_tensor *memo_of(const sp_host_call *call) {
  return atomic_load_explicit(call->memo, memory_order_acquire);
}

sp_status *sp_private_resource(const sp_host_call *call, const sp_object_class *class,
                               sp_resource_maker *make, sp_tensor **handle) {
  if (!memo_of(call)) {
    sp_text key = {0};
    sp_text_format(&key, "n%zu:%s%s", strlen(call->graph->name), call->graph->name,
                   call->node->name);
    SP_TRY(find_or_make(call, &key, call->node->name, class, make));
  }
  *handle = memo_of(call);
  return NULL;
}

static const char *optional_string(const sp_node *node, const char *name) {
  return sp_find_attr(node, name) ? sp_attr_string(node, name) : "";
}

sp_status *sp_named_resource(sp_host_call *call, const sp_object_class *class,
                             sp_resource_maker *make) {
  if (!memo_of(call)) {
    const char *name = optional_string(call->node, "shared_name");
    if (!strcmp(name, SP_ANONYMOUS_NAME)) {
      sp_object *object;
      SP_TRY(make(call, call->node->name, &object));
      return sp_tensor_of_object(SP_RESOURCE, object, &call->outputs[0]);
    }
    if (!*name) name = call->node->name;
    const char *container = optional_string(call->node, "container");
    if (!*container) container = "localhost";
    sp_text key = {0};
    sp_text_format(&key, "s%zu:%s%s", strlen(container), container, name);
    SP_TRY(find_or_make(call, &key, name, class, make));
  }
  call->outputs[0] = sp_tensor_retain(memo_of(call));
  return NULL;
}

static entry *publish(sp_resources *resources, sp_object *object) {
  sp_text name = {0};
  sp_text_format(&name, "p%" PRIu64, resources->published++);
  entry *added = add_entry(resources, &name, sp_object_retain(object));
  sp_text_free(&name);
  if (!added) return NULL;
  HASH_ADD(hh_object, resources->by_object, object, sizeof(void *), added);
  if (added->hh_object.tbl) return added;
  HASH_DELETE(hh, resources->by_name, added);
  free_entry(added);
  return NULL;
}

sp_status *sp_publish_resource(sp_runtime *runtime, sp_object *object, char **name) {
  sp_resources *resources = &runtime->resources;
  pthread_mutex_lock(&resources->mutex);
  entry *found = find_by_object(resources, object);
  if (!found) found = publish(resources, object);
  *name = found ? strdup(found->name.data) : NULL;
  pthread_mutex_unlock(&resources->mutex);
  return *name ? NULL : sp_out_of_memory();
}

void sp_forget_resource(sp_runtime *runtime, sp_object *object) {
  sp_resources *resources = &runtime->resources;
  pthread_mutex_lock(&resources->mutex);
  entry *found = find_by_object(resources, object);
  if (found) {
    HASH_DELETE(hh_object, resources->by_object, found);
    HASH_DELETE(hh, resources->by_name, found);
  }
  pthread_mutex_unlock(&resources->mutex);
  free_entry(found);
}

static sp_status *find_or_start_service(sp_runtime *runtime, const sp_object_class *class,
                                        sp_service_maker *make, sp_object **out) {
  struct sp_service *service = runtime->resources.services;
  while (service && service->object->class != class) service = service->next;
  if (!service) {
    service = malloc(sizeof *service);
    sp_status *status = service ? make(runtime, &service->object) : sp_out_of_memory();
    if (status || !service) {
      free(service);
      return status;
    }
    service->next = runtime->resources.services;
    runtime->resources.services = service;
  }
  *out = service->object;
  return NULL;
}

sp_status *sp_runtime_service(sp_runtime *runtime, const sp_object_class *class,
                              sp_service_maker *make, sp_object **out) {
  pthread_mutex_lock(&runtime->resources.services_mutex);
  sp_status *status = find_or_start_service(runtime, class, make, out);
  pthread_mutex_unlock(&runtime->resources.services_mutex);
  return status;
}
