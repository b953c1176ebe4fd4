#include "pjrt/engine/flights.h"

#include <stdlib.h>

typedef struct sp_flight {
  sp_object object;
  struct sp_flight *next;
  sp_pjrt_event *done;
} flight;

static void destroy_flight(sp_object *object) {
  sp_pjrt_event_free(((flight *)object)->done);
  free(object);
}

static const sp_object_class flight_class = {"execution", destroy_flight};

// The list's reference goes. False if another thread has removed it already.
static bool remove_oldest(sp_flights *flights, flight *oldest) {
  pthread_mutex_lock(&flights->mutex);
  bool is_there = flights->oldest == oldest;
  if (is_there) {
    flights->oldest = oldest->next;
    flights->count--;
  }
  pthread_mutex_unlock(&flights->mutex);
  if (is_there) sp_object_release(&oldest->object);
  return is_there;
}

void sp_flights_destroy(sp_flights *flights) {
  while (flights->oldest) remove_oldest(flights, flights->oldest);
  pthread_mutex_destroy(&flights->mutex);
}

static void append(sp_flights *flights, flight *first, flight *last, int count) {
  pthread_mutex_lock(&flights->mutex);
  *(flights->oldest ? &flights->newest->next : &flights->oldest) = first;
  flights->newest = last;
  flights->count += count;
  pthread_mutex_unlock(&flights->mutex);
}

sp_status *sp_add_flight(sp_flights *flights, sp_pjrt_event *done) {
  flight *added = calloc(1, sizeof *added);
  if (!added) {
    sp_status *outcome = sp_pjrt_event_wait(done, NULL);
    sp_pjrt_event_free(done);
    return outcome;
  }
  sp_object_init(&added->object, &flight_class);
  added->done = done;
  append(flights, added, added, 1);
  return NULL;
}

void sp_move_flights(sp_flights *from, sp_flights *to) {
  if (from->oldest) append(to, from->oldest, from->newest, from->count);
  from->oldest = NULL;
  from->count = 0;
}

// A new reference, or NULL if there is no reason to attend to any.
static flight *next_to_land(sp_flights *flights, int most_left) {
  pthread_mutex_lock(&flights->mutex);
  flight *oldest = flights->oldest;
  bool is_due = oldest && (flights->count > most_left || sp_pjrt_event_is_ready(oldest->done));
  if (is_due) sp_object_retain(&oldest->object);
  pthread_mutex_unlock(&flights->mutex);
  return is_due ? oldest : NULL;
}

sp_status *sp_land_flights(sp_flights *flights, int most_left, sp_cancel *cancel) {
  sp_status *failure = NULL;
  for (flight *oldest; (oldest = next_to_land(flights, failure ? 0 : most_left));) {
    sp_status *outcome = sp_pjrt_event_wait(oldest->done, cancel);
    bool gives_up = sp_status_code(outcome) == SP_CANCELLED && sp_is_cancelled(cancel);
    bool is_news = gives_up || remove_oldest(flights, oldest);
    sp_object_release(&oldest->object);
    if (is_news && !failure) failure = outcome;
    else sp_status_free(outcome);
    if (gives_up) break;
  }
  return failure;
}
