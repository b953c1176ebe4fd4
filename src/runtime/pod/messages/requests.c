// One thread at a time listens. When it gets a request it hands the listening to another thread and
// runs the handler itself, so that no waking stands between a request and its work.
#include "runtime/pod/messages/requests.h"

#include <assert.h>

#include "runtime/pod/messages/wire.h"
#include "runtime/pod/state.h"

// A request that is being handled. It lives on its thread's stack.
typedef struct sp_job {
  struct sp_job *next;
  int asker;
  uint64_t number;
  sp_cancel cancel;
} job;

void sp_pod_handle(sp_pod *pod, sp_topic topic, sp_handler *handler) {
  pod->handlers[topic] = handler;
}

// For a message without tensors. If even that cannot be sent, nothing more can be done.
static void tell(sp_pod *pod, int host, sp_heading heading, const char *text) {
  sp_packet packet = {0};
  sp_transfer *none = NULL;
  if (text) sp_put_string(&packet, text);
  sp_status_free(sp_send_message(pod, host, heading, &packet, &none));
}

// ---- Asking ----

static sp_status *departure_of(int host) {
  return sp_error(SP_CANCELLED, "host %d has ended its session", host);
}

// The caller holds the pod's mutex, which keeps the question and its alarm alive.
static void settle(sp_question **link, sp_status *status) {
  sp_question *question = *link;
  *link = question->next;
  question->status = status;
  if (status && question->alarm) sp_cancel_request(question->alarm);
  pthread_mutex_lock(&question->mutex);
  question->is_answered = true;
  pthread_cond_signal(&question->answered);
  pthread_mutex_unlock(&question->mutex);
}

// Takes over the status and the reply.
static void answer(sp_pod *pod, int host, uint64_t number, sp_status *status, sp_packet *reply) {
  pthread_mutex_lock(&pod->mutex);
  sp_question **link = &pod->peers[host].questions;
  while (*link && (*link)->number != number) link = &(*link)->next;
  if (*link && !status) {
    (*link)->reply = *reply;
    *reply = (sp_packet){0};
  }
  if (*link) settle(link, status);
  else sp_status_free(status);
  pthread_mutex_unlock(&pod->mutex);
  sp_packet_free(reply);
}

void sp_begin_question(sp_question *question, sp_pod *pod, int host, sp_topic topic,
                       sp_packet *request, sp_cancel *alarm) {
  assert((host == SP_DRIVER) != (sp_pod_host(pod) == SP_DRIVER));
  sp_peer *peer = &pod->peers[host];
  *question = (sp_question){pod, host, .alarm = alarm};
  pthread_mutex_init(&question->mutex, NULL);
  pthread_cond_init(&question->answered, NULL);
  pthread_mutex_lock(&pod->mutex);
  question->number = ++pod->question_count;
  question->next = peer->questions;
  peer->questions = question;
  sp_status *status = peer->has_left ? departure_of(host) : NULL;
  pthread_mutex_unlock(&pod->mutex);

  sp_heading heading = {SP_MESSAGE_REQUEST, question->number, (int)topic};
  if (!status) status = sp_send_message(pod, host, heading, request, &question->transfers);
  if (status) answer(pod, host, question->number, status, request);
}

static bool wait_for(sp_question *question, const sp_cancel *cancel) {
  pthread_mutex_lock(&question->mutex);
  while (!question->is_answered && !sp_is_cancelled(cancel))
    pthread_cond_wait(&question->answered, &question->mutex);
  bool is_answered = question->is_answered;
  pthread_mutex_unlock(&question->mutex);
  return is_answered;
}

sp_status *sp_await_answer(sp_question *question, sp_cancel *cancel, sp_packet *reply) {
  sp_watcher watcher;
  question->pod->transport->expect(question->pod->transport);
  sp_cancel_watch(cancel, &watcher, &question->mutex, &question->answered);
  bool is_answered = wait_for(question, cancel);
  sp_cancel_unwatch(&watcher);
  if (!is_answered) {
    tell(question->pod, question->host, (sp_heading){SP_MESSAGE_CANCEL, question->number}, NULL);
    wait_for(question, NULL);
  }
  pthread_cond_destroy(&question->answered);
  pthread_mutex_destroy(&question->mutex);
  sp_end_transfers(question->pod, question->transfers, !question->status);
  if (reply) *reply = question->reply;
  else sp_packet_free(&question->reply);
  return question->status;
}

sp_status *sp_ask(sp_pod *pod, int host, sp_topic topic, sp_packet *request, sp_cancel *cancel,
                  sp_packet *reply) {
  sp_question question;
  sp_begin_question(&question, pod, host, topic, request, NULL);
  return sp_await_answer(&question, cancel, reply);
}

// ---- Handling ----

static void begin_job(sp_pod *pod, job *j) {
  sp_cancel_init(&j->cancel, &pod->stopping);
  pthread_mutex_lock(&pod->mutex);
  j->next = pod->peers[j->asker].jobs;
  pod->peers[j->asker].jobs = j;
  pod->job_count++;
  pthread_mutex_unlock(&pod->mutex);
}

static void end_job(sp_pod *pod, job *j) {
  pthread_mutex_lock(&pod->mutex);
  job **link = &pod->peers[j->asker].jobs;
  while (*link != j) link = &(*link)->next;
  *link = j->next;
  sp_cancel_destroy(&j->cancel);
  if (!--pod->job_count && pod->is_stopped) pthread_cond_broadcast(&pod->changed);
  pthread_mutex_unlock(&pod->mutex);
}

static void cancel_job(sp_pod *pod, int asker, uint64_t number) {
  pthread_mutex_lock(&pod->mutex);
  for (job *j = pod->peers[asker].jobs; j; j = j->next)
    if (j->number == number) sp_cancel_request(&j->cancel);
  pthread_mutex_unlock(&pod->mutex);
}

// Frees the request first, so that this host holds none of its tensors when the asker goes on.
static sp_status *handle(sp_pod *pod, job *j, sp_handler *handler, sp_packet *request) {
  sp_packet reply = {0};
  sp_transfer *transfers = NULL;
  sp_status *status = handler(&(sp_context){pod->runtime, &j->cancel}, j->asker, request, &reply);
  if (!status) status = sp_packet_check(request);
  sp_packet_free(request);
  sp_heading heading = {SP_MESSAGE_REPLY, j->number};
  if (!status) status = sp_send_message(pod, j->asker, heading, &reply, &transfers);
  sp_packet_free(&reply);
  sp_end_transfers(pod, transfers, !status);
  return status;
}

static void keep_listening(void *pod);

// Takes over the status, which is that of opening the request. True if another thread now listens.
static bool serve(sp_pod *pod, int asker, sp_heading heading, sp_status *status,
                  sp_packet *request) {
  sp_handler *handler = heading.detail < SP_TOPIC_COUNT ? pod->handlers[heading.detail] : NULL;
  if (!status && !handler) status = sp_error(SP_INTERNAL, "topic %d is unknown", heading.detail);
  job j = {NULL, asker, heading.number};
  begin_job(pod, &j);
  if (!status) status = sp_standby_run(pod->threads, keep_listening, pod);
  bool is_relieved = !status;
  if (!status) status = handle(pod, &j, handler, request);
  sp_packet_free(request);
  if (status)
    tell(pod, asker, (sp_heading){SP_MESSAGE_FAILURE, j.number, (int)sp_status_code(status)},
         sp_status_message(status));
  sp_status_free(status);
  pod->transport->expect(pod->transport); // One request usually follows another.
  end_job(pod, &j);
  return is_relieved;
}

// ---- Listening ----

// The caller holds the pod's mutex.
static void see_off(sp_pod *pod, int host) {
  sp_peer *peer = &pod->peers[host];
  pod->peers_left -= !peer->has_left;
  peer->has_left = true;
  while (peer->questions) settle(&peer->questions, departure_of(host));
}

// Whether any other host may still send.
static bool note_farewell(sp_pod *pod, int host) {
  pthread_mutex_lock(&pod->mutex);
  see_off(pod, host);
  bool any = pod->peers_left > 0;
  pthread_mutex_unlock(&pod->mutex);
  return any;
}

static void fall_silent(sp_pod *pod) {
  pthread_mutex_lock(&pod->mutex);
  for (int host = 0; host < sp_pod_host_count(pod); host++) see_off(pod, host);
  pod->is_listening = false;
  pthread_cond_broadcast(&pod->changed);
  pthread_mutex_unlock(&pod->mutex);
}

static void keep_listening(void *argument) {
  sp_pod *pod = argument;
  for (bool goes_on = true; goes_on;) {
    sp_message message;
    sp_status *status = pod->transport->next(pod->transport, &pod->stopping, &message);
    if (status) {
      sp_status_free(status);
      break;
    }
    sp_heading heading;
    sp_packet packet;
    status = sp_open_message(pod, message, &heading, &packet);
    if (heading.kind == SP_MESSAGE_REQUEST) {
      if (serve(pod, message.host, heading, status, &packet)) return;
    } else if (heading.kind == SP_MESSAGE_REPLY || heading.kind == SP_MESSAGE_FAILURE) {
      if (!status && heading.kind == SP_MESSAGE_FAILURE)
        status =
            sp_error((sp_code)heading.detail, "host %d: %s", message.host, sp_take_string(&packet));
      answer(pod, message.host, heading.number, status, &packet);
    } else {
      if (heading.kind == SP_MESSAGE_CANCEL) cancel_job(pod, message.host, heading.number);
      else goes_on = note_farewell(pod, message.host);
      sp_status_free(status);
      sp_packet_free(&packet);
    }
  }
  fall_silent(pod);
}

sp_status *sp_start_listening(sp_pod *pod) {
  pthread_mutex_lock(&pod->mutex);
  pod->peers_left = sp_pod_host(pod) == SP_DRIVER ? sp_pod_host_count(pod) - 1 : 1;
  sp_status *status = pod->peers_left ? sp_standby_run(pod->threads, keep_listening, pod) : NULL;
  pod->is_listening = pod->peers_left && !status;
  pthread_mutex_unlock(&pod->mutex);
  return status;
}

static void await_silence(sp_pod *pod, bool and_jobs) {
  pthread_mutex_lock(&pod->mutex);
  while (pod->is_listening || (and_jobs && pod->job_count))
    pthread_cond_wait(&pod->changed, &pod->mutex);
  pthread_mutex_unlock(&pod->mutex);
}

// The driver hears every host out, so that no message is left for a later pod on this transport.
void sp_stop_listening(sp_pod *pod) {
  pthread_mutex_lock(&pod->mutex);
  bool was_stopped = pod->is_stopped;
  pod->is_stopped = true;
  pthread_mutex_unlock(&pod->mutex);
  if (was_stopped) return;
  bool drives = sp_pod_host(pod) == SP_DRIVER;
  for (int host = 1; drives && host < sp_pod_host_count(pod); host++)
    tell(pod, host, (sp_heading){SP_MESSAGE_FAREWELL}, NULL);
  if (drives) await_silence(pod, false);
  sp_cancel_request(&pod->stopping);
  await_silence(pod, true);
  if (!drives) tell(pod, SP_DRIVER, (sp_heading){SP_MESSAGE_FAREWELL}, NULL);
}
