// Variables. A tensor never changes while anything else holds it, so a read is a snapshot and
// replicas can share one.
#pragma once

#include <pthread.h>

#include "runtime/host.h"

typedef struct sp_variable {
  sp_object object;
  sp_dtype dtype;
  int home; // In a pod: the host that keeps its values, or -1. It is set before any use.
  pthread_mutex_t mutex;
  sp_tensor *value;            // NULL until it is initialised.
  _Atomic(const void *) donor; // The launch that withholds the value, or NULL.
  pthread_cond_t returned;
  uint64_t free_since;             // It belongs to writers.c.
  _Atomic(uintptr_t) last_scanned; // The address of a value without NaNs; see numerics/nan_check.c.
  char name[];
} sp_variable;

extern const sp_object_class sp_variable_class;

SP_MUST_USE sp_status *sp_variable_object_create(const char *name, sp_dtype dtype, sp_object **out);
// An sp_resource_maker for the nodes that make a variable's handle.
SP_MUST_USE sp_status *sp_make_variable(const sp_host_call *call, const char *name,
                                        sp_object **out);
// Borrowed from the handle.
SP_MUST_USE sp_status *sp_variable_of(const sp_tensor *handle, sp_variable **out);
// The same, or NULL if the tensor is anything else.
sp_variable *sp_variable_in(const sp_tensor *tensor);

// A new reference, or NULL if it is not initialised. It waits while the value is withheld.
sp_tensor *sp_variable_read(sp_variable *variable);
// Takes a reference of its own. NULL makes it uninitialised.
void sp_variable_write(sp_variable *variable, sp_tensor *value);
// Swaps in an equal tensor, to share its memory, unless the value is no longer `current`.
void sp_variable_share(sp_variable *variable, const sp_tensor *current, sp_tensor *equal);

// Keeps readers from the value, whose memory a launch is about to reuse, until the next write or
// until it is given back. False if the value is no longer `current`, or is withheld already.
bool sp_variable_withhold(sp_variable *variable, const sp_tensor *current, const void *donor);
// Does nothing unless that donor withholds it.
void sp_variable_give_back(sp_variable *variable, const void *donor);

// For a caller that holds this variable's mutex, and must hold no other's while it waits.
static inline bool sp_variable_is_withheld(const sp_variable *variable) {
  return atomic_load_explicit(&variable->donor, memory_order_relaxed);
}
void sp_variable_await_return(sp_variable *variable);
