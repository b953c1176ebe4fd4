// Executions that have been queued, and whose outcome nobody has heard. Any thread may call any
// function, and each failure goes to one of them.
#pragma once

#include "pjrt/client.h"

// Enough that a device has work while the host wakes up and prepares more.
enum { SP_MOST_IN_FLIGHT = 3 };

typedef struct sp_flights {
  pthread_mutex_t mutex;
  struct sp_flight *oldest, *newest;
  int count;
} sp_flights;

#define SP_NO_FLIGHTS ((sp_flights){PTHREAD_MUTEX_INITIALIZER})

// The work goes on.
void sp_flights_destroy(sp_flights *flights);

// Takes over the event. Without memory it waits for it instead, and gives its outcome.
SP_MUST_USE sp_status *sp_add_flight(sp_flights *flights, sp_pjrt_event *done);
// `from` is the caller's own, and is left empty.
void sp_move_flights(sp_flights *from, sp_flights *to);

// Hears those that have ended, and waits until at most `most_left` remain. After a failure it waits
// for them all, and drops their errors, which only follow from that one.
SP_MUST_USE sp_status *sp_land_flights(sp_flights *flights, int most_left, sp_cancel *cancel);
