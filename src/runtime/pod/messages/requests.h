// Requests and replies between the driver and the other hosts, in either direction.
//
// Any thread may ask, and any number of requests may be under way. Each is handled on a thread of
// its own, so a handler may block, and may itself ask.
#pragma once

#include "runtime/pod/messages/packet.h"
#include "runtime/pod/pod.h"

typedef enum sp_topic {
  SP_TOPIC_FETCH,
  SP_TOPIC_HOLD,
  SP_TOPIC_LOAD,
  SP_TOPIC_LAUNCH,
  SP_TOPIC_HOST_CALL,
  SP_TOPIC_STEP,
  SP_TOPIC_NODE,
  SP_TOPIC_SAVE,
  SP_TOPIC_RESTORE,
  SP_TOPIC_COUNT
} sp_topic;

// `context` has the runtime, and a cancel that follows the asker's. The reply starts empty, and is
// sent only on success. Both packets are checked afterwards, but a handler must check the request
// before it acts on what it took.
typedef sp_status *sp_handler(const sp_context *context, int asker, sp_packet *request,
                              sp_packet *reply);

// Call it before any host can ask: sp_pod_create is the place.
void sp_pod_handle(sp_pod *pod, sp_topic topic, sp_handler *handler);

// Asks another host and waits for its handler to end, even if `cancel` is requested meanwhile. It
// frees the request. `reply` starts empty, and the caller frees it; NULL discards it. The handler's
// failure comes back with its code, as "host 2: message". Call sp_before_blocking first if the
// handler may wait for another node.
SP_MUST_USE sp_status *sp_ask(sp_pod *pod, int host, sp_topic topic, sp_packet *request,
                              sp_cancel *cancel, sp_packet *reply);

// The same in two halves, to ask several hosts at once. A question that was begun must be awaited,
// which reports any failure. `alarm`, if any, is requested as soon as the question fails.
typedef struct sp_question {
  // Private.
  sp_pod *pod;
  int host;
  uint64_t number;
  sp_cancel *alarm;
  struct sp_question *next;
  pthread_mutex_t mutex;
  pthread_cond_t answered;
  bool is_answered;
  sp_status *status;
  struct sp_transfer *transfers;
  sp_packet reply;
} sp_question;

void sp_begin_question(sp_question *question, sp_pod *pod, int host, sp_topic topic,
                       sp_packet *request, sp_cancel *alarm);
SP_MUST_USE sp_status *sp_await_answer(sp_question *question, sp_cancel *cancel, sp_packet *reply);
