#include "step_watch.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define CPU "/job:localhost/replica:0/task:0/device:CPU:0"

typedef struct {
  char *text;
  uint32_t size;
} rendezvous_key;

typedef struct {
  void *device_context;
  uint32_t allocator_attributes[2];
  void *cancellation_manager;
} rendezvous_arguments;

typedef struct {
  void *context;
  const TF_Status *status;
  const TF_Tensor *tensor;
  bool is_dead;
} receipt;

struct tf_send {
  const rendezvous_key *key;
  const rendezvous_arguments *arguments;
  TF_Tensor *tensor;
  bool is_dead;
  TF_Status *status;
};

struct tf_receive {
  void *unused;
  const rendezvous_key *key;
  const rendezvous_arguments *arguments;
  void *context;
  void (*on_receipt)(void *context, receipt *outcome);
};

struct step_watch {
  atomic_int references; // The launch's, and the rendezvous's until the receipt.
  sp_cancel *cancel;
  TF_RendezvousThunk rendezvous;
  rendezvous_key key;
  char key_text[160];
};

// TensorFlow insists on a table of functions that copy to a device, and calls none on the CPU.
static void *no_device_functions[32];
static const rendezvous_arguments arguments = {no_device_functions};

static void release(step_watch *watch) {
  if (atomic_fetch_sub(&watch->references, 1) > 1) return;
  sp_cancel_free(watch->cancel);
  free(watch);
}

static void on_receipt(void *context, receipt *outcome) {
  step_watch *watch = context;
  if (!tf_ok(outcome->status)) sp_cancel_request(watch->cancel);
  release(watch);
}

step_watch *start_step_watch(TF_OpKernelContext *context, TF_Status *status) {
  step_watch *watch = calloc(1, sizeof *watch);
  if (!watch) tf_out_of_memory(status);
  if (!watch || !tf_check(sp_cancel_create(&watch->cancel), status)) {
    free(watch);
    return NULL;
  }
  watch->rendezvous = tf.GetRendezvous(context);
  atomic_init(&watch->references, watch->rendezvous.self ? 2 : 1);
  if (!watch->rendezvous.self) return watch;

  int size = snprintf(watch->key_text, sizeof watch->key_text,
                      CPU ";0000000000000001;" CPU ";softpod_%p;0:0", (void *)watch);
  watch->key = (rendezvous_key){watch->key_text, (uint32_t)size};
  watch->rendezvous.receive(watch->rendezvous.self,
                            &(struct tf_receive){NULL, &watch->key, &arguments, watch, on_receipt});
  return watch;
}

sp_cancel *cancel_of(const step_watch *watch) { return watch->cancel; }

// Sending fails only after an abort, which delivers the receipt instead.
void end_step_watch(step_watch *watch) {
  if (!watch) return;
  if (watch->rendezvous.self) {
    struct tf_send send = {&watch->key, &arguments, tf_empty_tensor(SP_F32), false, tf.NewStatus()};
    watch->rendezvous.send(watch->rendezvous.self, &send);
    tf.DeleteStatus(send.status);
    tf.DeleteTensor(send.tensor);
  }
  release(watch);
}
