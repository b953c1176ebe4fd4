// What the loop, its connections and their streams share. It belongs to the loop's thread.
#pragma once

#include <pthread.h>

#include "server/grpc/grpc.h"

#define SV_NEVER INT64_MAX

enum { SV_MILLISECOND = 1000000 };

typedef struct sv_front {
  sv_service *service;
  sv_grpc_options options; // With the defaults filled in.
  int epoll;
  int64_t now;   // When the present event began.
  int64_t alarm; // No connection needs attention sooner.
  struct sv_connection *connections;
  int connection_count;
  size_t buffered_bytes;
  int submitted_count; // Of calls that the service has, or that are in `finished`.

  // For any thread.
  pthread_mutex_t lock;
  int doorbell;               // An eventfd, rung under the lock, that wakes the loop.
  struct sv_stream *finished; // Streams whose calls have ended.

  // What passes to and from a socket. Every connection uses them in turn.
  uint8_t input[256 << 10], output[64 << 10];
  size_t output_size;
} sv_front;

// When the front gives up on a client that does nothing from now on.
int64_t sv_front_patience(const sv_front *front);
// What `patience` becomes when the client has moved some bytes. A trickle earns too little.
int64_t sv_front_extend_patience(const sv_front *front, int64_t patience, size_t bytes);

// Changes a stream's share of the buffered bytes to `bytes` and its own records. UNAVAILABLE if the
// others leave no room for it.
SP_MUST_USE sp_status *sv_front_reserve(sv_front *front, size_t *share, size_t bytes);
void sv_front_release(sv_front *front, size_t *share);
