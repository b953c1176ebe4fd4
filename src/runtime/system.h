// The TPU system: its cores, who is using them, and the selector that shares them out.
#pragma once

#include "base/arena.h"
#include "base/cancel.h"

typedef struct sp_system sp_system;

// It starts on first use.
SP_MUST_USE sp_status *sp_system_create(int cores, sp_system **out);
void sp_system_free(sp_system *system);

int sp_system_cores(const sp_system *system);
int64_t sp_system_launches(sp_system *system, int core);
// In nanoseconds, with the launch that is under way.
int64_t sp_system_busy_time(sp_system *system, int core);
// Variables and compiled programs survive both.
void sp_system_start(sp_system *system);
void sp_system_shut_down(sp_system *system);
// A serialised TopologyProto, in `arena`. Each host is a task, unless their shares are unequal.
SP_MUST_USE sp_status *sp_system_topology(const sp_system *system, int hosts, sp_arena *arena,
                                          sp_bytes *out);

// Distinct cores: those in `ids`, or if that is NULL, `count` consecutive ones from `first`.
typedef struct sp_core_set {
  const int *ids;
  int first, count;
} sp_core_set;

// A core runs one launch at a time. Waits until all of the set are free, and takes them.
// Launches that wait for the same cores get them in order of arrival.
// FAILED_PRECONDITION if the system has been shut down.
SP_MUST_USE sp_status *sp_system_occupy(sp_system *system, sp_core_set cores, sp_cancel *cancel);
// Takes them only if that needs no waiting, and would not fail.
bool sp_system_try_occupy(sp_system *system, sp_core_set cores);
void sp_system_vacate(sp_system *system, sp_core_set cores);

// What TPUOrdinalSelector gives: leave the choice to the call.
enum { SP_CHOOSE_LATER = -8193 };

// A call's place in the queue of some consecutive cores.
typedef struct sp_reservation {
  int first, count;
  bool was_chosen; // By the selector, not by the graph.
} sp_reservation;

// Reserves `count` cores from `ordinal` on for a call that should take `nanoseconds`. For
// SP_CHOOSE_LATER it picks the group that will be idle soonest, and takes turns among equals.
SP_MUST_USE sp_status *sp_system_reserve(sp_system *system, int64_t ordinal, int count,
                                         int64_t nanoseconds, sp_reservation *out);
// `nanoseconds` is what the reservation was made with.
void sp_system_release(sp_system *system, const sp_reservation *reservation, int64_t nanoseconds);
