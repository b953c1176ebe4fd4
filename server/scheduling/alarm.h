// Cancels work that outlasts its time, on a thread that is too busy to look at a clock.
#pragma once

#include "base/cancel.h"

typedef struct sv_alarm {
  sp_cancel cancel; // For the work. It is requested when the time is up, or with its parent.

  // Private.
  struct timespec deadline;
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t stopped;
  bool is_stopped, has_rung;
} sv_alarm;

// The alarm stays where it is until sv_alarm_stop, which a failure here does not need.
SP_MUST_USE sp_status *sv_alarm_start(sv_alarm *alarm, int64_t milliseconds, sp_cancel *parent);
// True if the time ran out.
bool sv_alarm_stop(sv_alarm *alarm);
