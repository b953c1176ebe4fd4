#include "pjrt/engine/device_tensor.h"

#include <stdlib.h>

#include "pjrt/engine/counts.h"
#include "pjrt/engine/host_copies.h"

typedef struct {
  sp_tensor *tensor; // NULL until it has been started.
  sp_pjrt_event *done;
} download;

typedef struct {
  sp_absence absence;
  sp_residence *residence;
  atomic_bool is_weight, has_arrived;
  pthread_mutex_t mutex; // Guards the start of `home`.
  download home;
} resident;

static sp_status *fetch(sp_tensor *tensor, bool remembers, sp_tensor **out);

// NULL for any other kind of tensor.
static resident *resident_of(const sp_tensor *tensor) {
  resident *self = sp_tensor_is_absent(tensor) ? tensor->owner : NULL;
  return self && self->absence.fetch == fetch ? self : NULL;
}

// ---- Downloads ----

static void end_download(download *d) {
  sp_tensor_release(d->tensor);
  sp_pjrt_event_free(d->done);
  *d = (download){0};
}

static sp_status *begin_download(const resident *self, const sp_type *type, download *out) {
  sp_buffer_use use = sp_use_any_buffer(self->residence);
  if (!use.buffer)
    return sp_error(SP_DATA_LOSS,
                    "a variable of %s was lost with a launch that failed on its device; restore a "
                    "checkpoint, or initialise the variables again",
                    sp_type_text(type).text);
  sp_status *status = sp_tensor_create(type, &out->tensor);
  if (!status)
    status =
        sp_pjrt_download(sp_residence_client(self->residence), use.buffer, out->tensor, &out->done);
  sp_end_use(&use, false);
  if (status) end_download(out);
  else sp_count_one(SP_DOWNLOADS);
  return status;
}

// Unless the one that it remembers has begun, whose tensor may give the buffers away.
static sp_status *start(resident *self, const sp_type *type, download *out) {
  pthread_mutex_lock(&self->mutex);
  sp_status *status = self->home.tensor ? NULL : begin_download(self, type, out);
  pthread_mutex_unlock(&self->mutex);
  return status;
}

void sp_start_download(sp_tensor *tensor) {
  resident *self = resident_of(tensor);
  if (self) sp_status_free(start(self, &tensor->type, &self->home));
}

sp_status *sp_await_download(sp_tensor *tensor, sp_cancel *cancel) {
  resident *self = resident_of(tensor);
  if (!self || self->has_arrived) return NULL;
  SP_TRY(start(self, &tensor->type, &self->home));
  SP_TRY(sp_pjrt_event_wait(self->home.done, cancel));
  if (self->is_weight) sp_keep_residence(self->home.tensor, self->residence);
  self->has_arrived = true;
  return NULL;
}

static sp_status *fetch(sp_tensor *tensor, bool remembers, sp_tensor **out) {
  resident *self = tensor->owner;
  download own = {0};
  if (!remembers) SP_TRY(start(self, &tensor->type, &own));
  sp_status *status =
      own.tensor ? sp_pjrt_event_wait(own.done, NULL) : sp_await_download(tensor, NULL);
  if (!status) *out = sp_tensor_retain(own.tensor ? own.tensor : self->home.tensor);
  end_download(&own);
  return status;
}

// ---- Beginning and end ----

static void destroy(void *absence) {
  resident *self = absence;
  end_download(&self->home);
  sp_residence_release(self->residence);
  pthread_mutex_destroy(&self->mutex);
  free(self);
}

sp_status *sp_device_tensor_create(sp_pjrt_client *client, const sp_type *type, int device,
                                   sp_pjrt_buffer *buffer, sp_tensor **out) {
  sp_residence *residence = sp_residence_create(client);
  resident *self = residence ? malloc(sizeof *self) : NULL;
  if (!self) {
    sp_residence_release(residence);
    sp_pjrt_buffer_free(client, buffer);
    return sp_out_of_memory();
  }
  *self = (resident){{fetch}, residence, .mutex = PTHREAD_MUTEX_INITIALIZER};
  sp_residence_add(residence, device, buffer);
  sp_status *status = sp_tensor_create_absent(type, &self->absence, destroy, out);
  if (status) destroy(self);
  return status;
}

void sp_absorb_tensor(sp_tensor *tensor, sp_tensor *other) {
  resident *self = resident_of(tensor), *giver = resident_of(other);
  // A weight's residence may be shared with its copy on the host.
  if (self && giver && atomic_load(&other->references) == 1 && !giver->is_weight)
    sp_residence_absorb(self->residence, giver->residence);
  sp_tensor_release(other);
}

void sp_mark_as_weight(sp_tensor *tensor) {
  if (resident_of(tensor)) resident_of(tensor)->is_weight = true;
}

// ---- Arguments ----

static sp_status *use_present(sp_pjrt_client *client, sp_tensor *tensor, int device,
                              sp_buffer_use *out) {
  sp_residence *residence = sp_kept_residence(client, tensor, false);
  if (!residence) residence = sp_residence_create(client);
  if (!residence) return sp_out_of_memory();
  sp_status *status = sp_use_residence(residence, tensor, device, out);
  sp_residence_release(residence);
  return status;
}

sp_status *sp_use_tensor(sp_pjrt_client *client, sp_tensor *tensor, int device,
                         sp_buffer_use *out) {
  *out = (sp_buffer_use){0};
  if (!sp_tensor_is_absent(tensor)) return use_present(client, tensor, device, out);
  const resident *self = resident_of(tensor);
  if (self && sp_residence_client(self->residence) == client)
    SP_TRY(sp_use_residence(self->residence, NULL, device, out));
  if (out->buffer) return NULL;
  // It is another client's, or its copy on the host has given its buffers away.
  sp_tensor *present;
  SP_TRY(sp_tensor_fetch(tensor, &present));
  sp_status *status = use_present(client, present, device, out);
  sp_tensor_release(present);
  return status;
}
