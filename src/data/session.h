// What tf.data keeps for one session: its background threads and its iterators.
//
// The last reference to an iterator can go on any thread, even its own producer, so no destructor
// here waits for a thread. The session does, once, when it ends. It outlives every cursor.
#pragma once

#include "runtime/host.h"

typedef struct sp_data_session sp_data_session;

// An object that can be found by name for as long as something else keeps it alive.
typedef struct sp_member {
  sp_object object;
  // Drops what the object holds. The session calls it at its end, which breaks any cycle.
  void (*reset)(struct sp_member *member);
  char name[32];

  // Private.
  sp_data_session *session;
  struct sp_member *next, **link;
} sp_member;

struct sp_data_session {
  sp_object object;
  sp_runtime *runtime;
  sp_cancel ending; // The parent of every background thread's cancellation.

  // Private.
  pthread_mutex_t mutex;
  pthread_cond_t thread_ended;
  int threads;
  pthread_t unjoined; // The thread that ended last.
  bool has_unjoined;
  sp_member *members;
};

// Releasing it cancels and joins its threads.
SP_MUST_USE sp_status *sp_data_session_create(sp_runtime *runtime, sp_data_session **out);
// The runtime's own, borrowed.
SP_MUST_USE sp_status *sp_data_session_of(sp_runtime *runtime, sp_data_session **out);

// Calls run(argument) on a new thread. It must return soon after `ending` is requested.
SP_MUST_USE sp_status *sp_data_thread_start(sp_data_session *session, void (*run)(void *),
                                            void *argument);

// Gives the member its name. Its destructor must start with sp_member_leave.
void sp_member_join(sp_member *member, sp_data_session *session);
void sp_member_leave(sp_member *member);
// A new reference, or NULL.
sp_member *sp_member_find(sp_data_session *session, const char *name);
