// Replicas that run in step: a program counter and an arena.
#pragma once

#include "base/pool.h"
#include "cpu/executable.h"

typedef struct sp_gang {
  const sp_executable *executable;
  const sp_replica_run *replicas; // One for each lane.
  int first_replica;
  sp_pool *pool;
  sp_cancel *cancel;

  int next_step;
  struct sp_transport *polled; // Between steps, unless it is NULL.
  char *memory;                // One block that holds the arena and the three arrays below.
  char **bases;                // By buffer, for those that are bound.
  sp_tensor **results;         // The same; NULL for an argument.
  void **pointers;             // Room for the places of one step.
} sp_gang;

// The caller sets the first five fields and zeroes the rest, and calls sp_gang_free whatever
// happens.
SP_MUST_USE sp_status *sp_gang_start(sp_gang *gang);
// Runs to the end, or up to a host call or a collective that involves another gang.
SP_MUST_USE sp_status *sp_gang_advance(sp_gang *gang);
// Does the host call that it has stopped at, for each lane in turn.
SP_MUST_USE sp_status *sp_gang_call_host(sp_gang *gang);
// The step that it has stopped at; NULL at the end.
const sp_cpu_step *sp_gang_waiting_at(const sp_gang *gang);
// Gives each replica its results.
SP_MUST_USE sp_status *sp_gang_deliver(const sp_gang *gang);
void sp_gang_free(sp_gang *gang);

// A lane's number in the whole program.
static inline int sp_gang_replica(const sp_gang *gang, int lane) {
  const sp_itinerary *itinerary = gang->executable->itinerary;
  return itinerary ? itinerary->replica_of[gang->first_replica + lane] : gang->first_replica + lane;
}

static inline void *sp_gang_address(const sp_gang *gang, const sp_place *place, int64_t lane) {
  const sp_buffer *buffer = place->buffer;
  char *base = buffer->storage == SP_IN_ARENA      ? gang->memory + buffer->offset
               : buffer->storage == SP_IN_CONSTANT ? (char *)buffer->source->value->data
                                                   : gang->bases[buffer->index];
  return base + place->offset + (size_t)lane * place->lane_stride;
}
