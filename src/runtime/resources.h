// The table behind the resource and service functions of host.h.
#pragma once

#include "runtime/host.h"

typedef struct sp_resources {
  pthread_mutex_t mutex;
  struct sp_resource_entry *by_name, *by_object;
  uint64_t published; // Numbers the published names.

  pthread_mutex_t services_mutex;
  struct sp_service *services;
} sp_resources;

void sp_resources_init(sp_resources *resources);
void sp_resources_destroy(sp_resources *resources);

// State that belongs to the calling node, whichever step runs it. *handle is borrowed from the
// session. A node can use only one of this and sp_named_resource.
SP_MUST_USE sp_status *sp_private_resource(const sp_host_call *call, const sp_object_class *class,
                                           sp_resource_maker *make, sp_tensor **handle);
