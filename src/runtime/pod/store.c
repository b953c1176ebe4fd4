#include "runtime/pod/store.h"

#include <inttypes.h>
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct sp_stored {
  sp_tensor_id id;
  sp_tensor *tensor;
  UT_hash_handle hh;
} entry;

void sp_store_init(sp_store *store) {
  *store = (sp_store){0};
  pthread_mutex_init(&store->mutex, NULL);
}

static void free_entry(entry *gone) {
  if (gone) sp_tensor_release(gone->tensor);
  free(gone);
}

void sp_store_clear(sp_store *store) {
  pthread_mutex_lock(&store->mutex);
  entry *next = store->entries;
  HASH_CLEAR(hh, store->entries);
  pthread_mutex_unlock(&store->mutex);
  while (next) {
    entry *gone = next;
    next = gone->hh.next;
    free_entry(gone);
  }
}

void sp_store_destroy(sp_store *store) {
  sp_store_clear(store);
  pthread_mutex_destroy(&store->mutex);
}

sp_status *sp_store_add(sp_store *store, sp_tensor_id id, sp_tensor *tensor) {
  entry *added = calloc(1, sizeof *added);
  if (!added) return sp_out_of_memory();
  *added = (entry){id, sp_tensor_retain(tensor)};
  pthread_mutex_lock(&store->mutex);
  HASH_ADD(hh, store->entries, id, sizeof id, added);
  bool ok = added->hh.tbl;
  pthread_mutex_unlock(&store->mutex);
  if (ok) return NULL;
  free_entry(added);
  return sp_out_of_memory();
}

static entry *look_up(sp_store *store, sp_tensor_id id, bool removes) {
  entry *found;
  pthread_mutex_lock(&store->mutex);
  HASH_FIND(hh, store->entries, &id, sizeof id, found);
  if (found && removes) HASH_DELETE(hh, store->entries, found);
  pthread_mutex_unlock(&store->mutex);
  return found;
}

sp_status *sp_store_find(sp_store *store, sp_tensor_id id, sp_tensor **out) {
  entry *found = look_up(store, id, false);
  if (!found)
    return sp_error(SP_DATA_LOSS, "tensor %" PRId64 " is missing; there was no memory to keep it",
                    id);
  SP_TRY(sp_tensor_fetch_once(found->tensor, out));
  if (*out == found->tensor) return NULL;
  sp_tensor_release(found->tensor);
  found->tensor = sp_tensor_retain(*out);
  return NULL;
}

void sp_store_drop(sp_store *store, sp_tensor_id id) { free_entry(look_up(store, id, true)); }

int64_t sp_store_count(sp_store *store) {
  pthread_mutex_lock(&store->mutex);
  int64_t count = HASH_COUNT(store->entries);
  pthread_mutex_unlock(&store->mutex);
  return count;
}
