#include "scheduling/alarm.h"

#include "base/clock.h"
#include "base/thread.h"

static void *watch(void *context) {
  sv_alarm *alarm = context;
  pthread_mutex_lock(&alarm->mutex);
  int timed_out = 0;
  while (!alarm->is_stopped && !timed_out)
    timed_out = pthread_cond_timedwait(&alarm->stopped, &alarm->mutex, &alarm->deadline);
  alarm->has_rung = !alarm->is_stopped;
  pthread_mutex_unlock(&alarm->mutex);
  if (alarm->has_rung) sp_cancel_request(&alarm->cancel);
  return NULL;
}

static void destroy(sv_alarm *alarm) {
  sp_cancel_destroy(&alarm->cancel);
  pthread_cond_destroy(&alarm->stopped);
  pthread_mutex_destroy(&alarm->mutex);
}

sp_status *sv_alarm_start(sv_alarm *alarm, int64_t milliseconds, sp_cancel *parent) {
  int64_t deadline = sp_now() + milliseconds * 1000000;
  *alarm = (sv_alarm){.deadline = {deadline / 1000000000, deadline % 1000000000},
                      .mutex = PTHREAD_MUTEX_INITIALIZER};
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&alarm->stopped, &monotonic);
  pthread_condattr_destroy(&monotonic);
  sp_cancel_init(&alarm->cancel, parent);
  sp_status *status = sp_thread_start("softpod-alarm", watch, alarm, &alarm->thread);
  if (status) destroy(alarm);
  return status;
}

bool sv_alarm_stop(sv_alarm *alarm) {
  pthread_mutex_lock(&alarm->mutex);
  alarm->is_stopped = true;
  pthread_cond_signal(&alarm->stopped);
  pthread_mutex_unlock(&alarm->mutex);
  pthread_join(alarm->thread, NULL);
  destroy(alarm);
  return alarm->has_rung;
}
