// The tensors that a serving host keeps for the driver, by number. Any thread may add one, but only
// the thread that receives messages may find or drop them.
#pragma once

#include <pthread.h>

#include "tensor/tensor.h"

// Unique in the pod: host h of H picks those that leave h when divided by H. Zero is no tensor.
typedef int64_t sp_tensor_id;

typedef struct sp_store {
  pthread_mutex_t mutex;
  struct sp_stored *entries;
} sp_store;

void sp_store_init(sp_store *store);
void sp_store_clear(sp_store *store);
void sp_store_destroy(sp_store *store);

// Takes a reference of its own. An absent tensor is a promise, fetched when it is first found.
SP_MUST_USE sp_status *sp_store_add(sp_store *store, sp_tensor_id id, sp_tensor *tensor);
// A new reference.
SP_MUST_USE sp_status *sp_store_find(sp_store *store, sp_tensor_id id, sp_tensor **out);
// Does nothing for a number that it lacks, such as a result of a launch that failed.
void sp_store_drop(sp_store *store, sp_tensor_id id);
int64_t sp_store_count(sp_store *store);
