// What the parts of a pod share. Only they include it.
#pragma once

#include "runtime/pod/copies.h"
#include "runtime/pod/messages/requests.h"
#include "runtime/pod/store.h"
#include "runtime/runtime.h"

// Another host, as this one sees it.
typedef struct sp_peer {
  // Held while a message is made and posted, so that what it assumes the host has is what earlier
  // messages gave it. It guards the next two fields.
  pthread_mutex_t sending;
  uint64_t messages;
  bool is_dismissed; // It has been sent its last message.
  // The pod's mutex guards these.
  bool has_left;
  sp_question *questions; // Those that it has yet to answer.
  struct sp_job *jobs;    // Its requests that are being handled.
} sp_peer;

struct sp_pod {
  sp_runtime *runtime;
  sp_transport *transport;
  sp_handler *handlers[SP_TOPIC_COUNT];
  sp_ledger *ledger; // The driver's.
  sp_store store;    // Another host's.
  sp_standby *threads;
  sp_cancel stopping;
  atomic_int_least64_t id_count;
  sp_system *network; // Its one core is taken by the launch that spans hosts,
  uint64_t epoch;     // which alone may use this.

  pthread_mutex_t mutex; // Guards all that follows.
  pthread_cond_t changed;
  bool is_listening, is_stopped;
  int peers_left, job_count;
  uint64_t question_count;
  struct sp_relay *relays; // Of the launches whose replicas may call the driver.
  uint64_t relay_count;

  sp_peer peers[];
};

static inline sp_tensor_id sp_new_tensor_id(sp_pod *pod) {
  return ++pod->id_count * pod->transport->host_count + pod->transport->host;
}

// Starts the thread that receives messages.
SP_MUST_USE sp_status *sp_start_listening(sp_pod *pod);
// Takes leave of the other hosts, fails the open questions, and waits for the handlers to end.
void sp_stop_listening(sp_pod *pod);
