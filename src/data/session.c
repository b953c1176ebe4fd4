#include "data/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

// ---- Members ----

void sp_member_join(sp_member *member, sp_data_session *session) {
  // Counted for the whole process, so that a name never finds another session's member.
  static atomic_uint_least64_t joined;
  snprintf(member->name, sizeof member->name, "_iterator_%" PRIu64, atomic_fetch_add(&joined, 1));

  pthread_mutex_lock(&session->mutex);
  member->session = session;
  member->next = session->members;
  member->link = &session->members;
  if (member->next) member->next->link = &member->next;
  session->members = member;
  pthread_mutex_unlock(&session->mutex);
}

void sp_member_leave(sp_member *member) {
  sp_data_session *session = member->session;
  if (!session) return;
  pthread_mutex_lock(&session->mutex);
  *member->link = member->next;
  if (member->next) member->next->link = member->link;
  member->session = NULL;
  pthread_mutex_unlock(&session->mutex);
}

// False if its destructor has begun.
static bool retain_if_alive(sp_object *object) {
  int references = atomic_load(&object->references);
  while (references > 0)
    if (atomic_compare_exchange_weak(&object->references, &references, references + 1)) return true;
  return false;
}

sp_member *sp_member_find(sp_data_session *session, const char *name) {
  pthread_mutex_lock(&session->mutex);
  sp_member *member = session->members;
  while (member && strcmp(member->name, name) != 0) member = member->next;
  if (member && !retain_if_alive(&member->object)) member = NULL;
  pthread_mutex_unlock(&session->mutex);
  return member;
}

// ---- Threads ----

typedef struct {
  sp_data_session *session;
  void (*run)(void *);
  void *argument;
} thread_job;

// Each thread joins the one that ended before it, so joining the last one joins them all.
static void *run_job(void *argument) {
  thread_job job = *(thread_job *)argument;
  free(argument);
  job.run(job.argument);

  sp_data_session *session = job.session;
  pthread_mutex_lock(&session->mutex);
  pthread_t previous = session->unjoined;
  bool has_previous = session->has_unjoined;
  session->unjoined = pthread_self();
  session->has_unjoined = true;
  session->threads--;
  pthread_cond_signal(&session->thread_ended);
  pthread_mutex_unlock(&session->mutex);
  if (has_previous) pthread_join(previous, NULL);
  return NULL;
}

sp_status *sp_data_thread_start(sp_data_session *session, void (*run)(void *), void *argument) {
  thread_job *job = malloc(sizeof *job);
  if (!job) return sp_out_of_memory();
  *job = (thread_job){session, run, argument};

  pthread_t thread;
  pthread_mutex_lock(&session->mutex);
  sp_status *status = sp_thread_start("softpod-data", run_job, job, &thread);
  if (status) free(job);
  else session->threads++;
  pthread_mutex_unlock(&session->mutex);
  return status;
}

static void join_threads(sp_data_session *session) {
  sp_cancel_request(&session->ending);
  pthread_mutex_lock(&session->mutex);
  while (session->threads) pthread_cond_wait(&session->thread_ended, &session->mutex);
  pthread_mutex_unlock(&session->mutex);
  if (session->has_unjoined) pthread_join(session->unjoined, NULL);
}

// ---- The session ----

static void destroy_session(sp_object *object) {
  sp_data_session *session = (sp_data_session *)object;
  join_threads(session);
  while (session->members) {
    sp_member *member = (sp_member *)sp_object_retain(&session->members->object);
    sp_member_leave(member);
    member->reset(member);
    sp_object_release(&member->object);
  }
  sp_cancel_destroy(&session->ending);
  pthread_cond_destroy(&session->thread_ended);
  pthread_mutex_destroy(&session->mutex);
  free(session);
}

static const sp_object_class session_class = {"tf.data session", destroy_session};

sp_status *sp_data_session_create(sp_runtime *runtime, sp_data_session **out) {
  sp_data_session *session = calloc(1, sizeof *session);
  if (!session) return sp_out_of_memory();
  sp_object_init(&session->object, &session_class);
  session->runtime = runtime;
  sp_cancel_init(&session->ending, NULL);
  pthread_mutex_init(&session->mutex, NULL);
  pthread_cond_init(&session->thread_ended, NULL);
  *out = session;
  return NULL;
}

static sp_status *make_session(sp_runtime *runtime, sp_object **out) {
  return sp_data_session_create(runtime, (sp_data_session **)out);
}

sp_status *sp_data_session_of(sp_runtime *runtime, sp_data_session **out) {
  return sp_runtime_service(runtime, &session_class, make_session, (sp_object **)out);
}
