// A client's socket: reading, writing, timeouts, and an end that loses no answer.
#pragma once

#include "server/grpc/stream.h"

typedef enum {
  SV_GREETING, // Until the client's first frame.
  SV_OPEN,
  SV_WARNED,    // The client has been told to begin no more calls.
  SV_DISMISSED, // It has been told which was the last.
  SV_LINGERING, // All has been written. Closing beside unread input would discard some of it.
} sv_connection_state;

typedef struct sv_connection {
  sv_front *front;
  struct sv_connection *prev, *next; // In the front.
  int socket;
  sv_connection_state state;
  nghttp2_session *session; // NULL when lingering.
  sv_stream *streams;

  // What the socket has not taken yet, or NULL.
  uint8_t *backlog;
  size_t backlog_start, backlog_end;
  bool awaits_room; // Whether epoll reports that.

  int64_t last_used;
  int64_t patience; // With a backlog, or when lingering.
  int64_t grace;    // When warned or lingering: the end of a round trip.
  int64_t alarm;    // The earliest time that matters to it or its streams.
} sv_connection;

// Takes the socket, even on failure, and adds the connection to the front and its epoll.
SP_MUST_USE sp_status *sv_connection_open(sv_front *front, int socket);

// Each of these sends what it can, and may free the connection.

// `events` are epoll's, or 0.
void sv_connection_serve(sv_connection *connection, uint32_t events);
// When its alarm has come.
void sv_connection_expire(sv_connection *connection);
// Begins a graceful end.
void sv_connection_drain(sv_connection *connection);
// Fails its calls with UNAVAILABLE, and frees it.
void sv_connection_abort(sv_connection *connection);
