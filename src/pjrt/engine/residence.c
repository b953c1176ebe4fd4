#include "pjrt/engine/residence.h"

#include <stdlib.h>

#include "pjrt/engine/counts.h"

typedef struct {
  sp_pjrt_buffer *buffer;
  int users;
} place;

struct sp_residence {
  sp_object object;
  sp_pjrt_client *client;
  int device_count;
  pthread_mutex_t mutex; // Held while a transfer is begun, so that each device gets one.
  place places[];
};

static void destroy(sp_object *object) {
  sp_residence *residence = (sp_residence *)object;
  for (int device = 0; device < residence->device_count; device++)
    sp_pjrt_buffer_free(residence->client, residence->places[device].buffer);
  pthread_mutex_destroy(&residence->mutex);
  free(residence);
}

static const sp_object_class residence_class = {"buffers on devices", destroy};

sp_residence *sp_residence_create(sp_pjrt_client *client) {
  int count = sp_pjrt_device_count(client);
  sp_residence *residence = calloc(1, sizeof *residence + (size_t)count * sizeof(place));
  if (!residence) return NULL;
  sp_object_init(&residence->object, &residence_class);
  residence->client = client;
  residence->device_count = count;
  pthread_mutex_init(&residence->mutex, NULL);
  return residence;
}

sp_residence *sp_residence_retain(sp_residence *residence) {
  return (sp_residence *)sp_object_retain((sp_object *)residence);
}

void sp_residence_release(sp_residence *residence) { sp_object_release((sp_object *)residence); }

sp_pjrt_client *sp_residence_client(const sp_residence *residence) { return residence->client; }

void sp_residence_add(sp_residence *residence, int device, sp_pjrt_buffer *buffer) {
  pthread_mutex_lock(&residence->mutex);
  bool is_wanted = !residence->places[device].buffer;
  if (is_wanted) residence->places[device].buffer = buffer;
  pthread_mutex_unlock(&residence->mutex);
  if (!is_wanted) sp_pjrt_buffer_free(residence->client, buffer);
}

void sp_residence_absorb(sp_residence *residence, sp_residence *other) {
  for (int device = 0; device < other->device_count; device++) {
    if (other->places[device].buffer)
      sp_residence_add(residence, device, other->places[device].buffer);
    other->places[device].buffer = NULL;
  }
}

// ---- Uses. The static functions run under the mutex. ----

// -1 if there is none.
static int first_holder(const sp_residence *residence) {
  for (int device = 0; device < residence->device_count; device++)
    if (residence->places[device].buffer) return device;
  return -1;
}

static sp_status *transfer(sp_residence *residence, sp_tensor *source, int device) {
  sp_pjrt_buffer *buffer = NULL;
  int holder = first_holder(residence);
  if (!source && holder < 0) return NULL;
  SP_TRY(source ? sp_pjrt_upload(residence->client, source, device, &buffer)
                : sp_pjrt_copy_to_device(residence->client, residence->places[holder].buffer,
                                         device, &buffer));
  sp_count_one(source ? SP_UPLOADS : SP_DEVICE_COPIES);
  residence->places[device].buffer = buffer;
  return NULL;
}

static sp_buffer_use begin_use(sp_residence *residence, int device) {
  if (device < 0 || !residence->places[device].buffer) return (sp_buffer_use){0};
  residence->places[device].users++;
  return (sp_buffer_use){residence->places[device].buffer, sp_residence_retain(residence), device};
}

sp_status *sp_use_residence(sp_residence *residence, sp_tensor *source, int device,
                            sp_buffer_use *out) {
  pthread_mutex_lock(&residence->mutex);
  sp_status *status = residence->places[device].buffer ? NULL : transfer(residence, source, device);
  *out = begin_use(residence, device);
  pthread_mutex_unlock(&residence->mutex);
  return status;
}

sp_buffer_use sp_use_any_buffer(sp_residence *residence) {
  pthread_mutex_lock(&residence->mutex);
  sp_buffer_use use = begin_use(residence, first_holder(residence));
  pthread_mutex_unlock(&residence->mutex);
  return use;
}

bool sp_take_buffer(sp_buffer_use *use) {
  sp_residence *residence = use->residence;
  pthread_mutex_lock(&residence->mutex);
  use->is_taken = residence->places[use->device].users == 1;
  if (use->is_taken) residence->places[use->device] = (place){0};
  pthread_mutex_unlock(&residence->mutex);
  return use->is_taken;
}

void sp_end_use(sp_buffer_use *use, bool is_donated) {
  sp_residence *residence = use->residence;
  if (!residence) return;
  if (!use->is_taken) {
    pthread_mutex_lock(&residence->mutex);
    residence->places[use->device].users--;
    pthread_mutex_unlock(&residence->mutex);
  } else if (is_donated) {
    sp_count_one(SP_DONATIONS);
    sp_pjrt_buffer_free(residence->client, use->buffer);
  } else {
    sp_residence_add(residence, use->device, use->buffer);
  }
  sp_residence_release(residence);
  *use = (sp_buffer_use){0};
}
