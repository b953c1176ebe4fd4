#include "pjrt/engine/host_copies.h"

#include <stdlib.h>

#include "tensor/lent.h"
#include "tensor/views.h"

typedef struct copy {
  struct copy *next;
  const void *data;
  sp_type type;
  sp_residence *residence;
} copy;

// The `copies` of a whole tensor. The list only grows.
typedef struct {
  sp_object object;
  pthread_mutex_t mutex;
  copy *first;
  int count;
  int64_t input_bytes;
} shelf;

static atomic_int_least64_t kept_input_bytes;

static void destroy_shelf(sp_object *object) {
  shelf *s = (shelf *)object;
  while (s->first) {
    copy *gone = s->first;
    s->first = gone->next;
    sp_residence_release(gone->residence);
    free(gone);
  }
  atomic_fetch_sub(&kept_input_bytes, s->input_bytes);
  pthread_mutex_destroy(&s->mutex);
  free(s);
}

static const sp_object_class shelf_class = {"copies on devices", destroy_shelf};

static sp_object *attach_shelf(sp_tensor *whole) {
  shelf *fresh = calloc(1, sizeof *fresh);
  if (!fresh) return NULL;
  sp_object_init(&fresh->object, &shelf_class);
  pthread_mutex_init(&fresh->mutex, NULL);
  sp_object *earlier = NULL;
  if (atomic_compare_exchange_strong(&whole->copies, &earlier, &fresh->object))
    return &fresh->object;
  sp_object_release(&fresh->object);
  return earlier;
}

// NULL if it can have none. A pod may have used the place for its own record.
static shelf *shelf_of(sp_tensor *tensor) {
  if (sp_tensor_is_lent(tensor)) return NULL;
  sp_tensor *whole = sp_tensor_whole(tensor);
  sp_object *copies = atomic_load(&whole->copies);
  if (!copies) copies = attach_shelf(whole);
  return copies && copies->class == &shelf_class ? (shelf *)copies : NULL;
}

// ---- Under the shelf's mutex ----

static sp_residence *find(const shelf *s, const sp_pjrt_client *client, const sp_tensor *tensor) {
  for (const copy *c = s->first; c; c = c->next)
    if (c->data == tensor->data && sp_same_type(&c->type, &tensor->type) &&
        sp_residence_client(c->residence) == client)
      return c->residence;
  return NULL;
}

static bool add(shelf *s, const sp_tensor *tensor, sp_residence *residence) {
  copy *added = malloc(sizeof *added);
  if (!added) return false;
  *added = (copy){s->first, tensor->data, tensor->type, sp_residence_retain(residence)};
  s->first = added;
  s->count++;
  return true;
}

static sp_residence *add_empty(shelf *s, sp_pjrt_client *client, const sp_tensor *tensor,
                               bool is_weight) {
  int64_t bytes = is_weight ? 0 : (int64_t)sp_type_bytes(&tensor->type);
  if (s->count >= SP_MOST_KEPT_VIEWS ||
      (bytes && kept_input_bytes + bytes > SP_MOST_KEPT_INPUT_BYTES))
    return NULL;
  sp_residence *residence = sp_residence_create(client);
  if (residence && add(s, tensor, residence)) {
    s->input_bytes += bytes;
    kept_input_bytes += bytes;
  }
  return residence;
}

// ---- The interface ----

sp_residence *sp_kept_residence(sp_pjrt_client *client, sp_tensor *tensor, bool is_weight) {
  shelf *s = shelf_of(tensor);
  if (!s) return NULL;
  pthread_mutex_lock(&s->mutex);
  sp_residence *residence = sp_residence_retain(find(s, client, tensor));
  if (!residence) residence = add_empty(s, client, tensor, is_weight);
  pthread_mutex_unlock(&s->mutex);
  return residence;
}

void sp_keep_residence(sp_tensor *tensor, sp_residence *residence) {
  shelf *s = shelf_of(tensor);
  if (!s) return;
  pthread_mutex_lock(&s->mutex);
  if (!find(s, sp_residence_client(residence), tensor)) add(s, tensor, residence);
  pthread_mutex_unlock(&s->mutex);
}
