// One unary call as an HTTP/2 stream: it gathers the request, runs the method and queues the answer
// on the session. Its connection does the writing.
#pragma once

#include <nghttp2/nghttp2.h>

#include "server/grpc/framing.h"
#include "server/grpc/front.h"
#include "server/grpc/rpc.h"

typedef enum {
  SV_RECEIVING,
  SV_RUNNING,
  SV_ANSWERED, // The reply or the failure is queued.
  SV_RESET,    // Nothing more can be said on it.
} sv_stream_state;

typedef enum { SV_IDENTITY, SV_DEFLATED, SV_UNKNOWN_ENCODING } sv_stream_encoding;

typedef struct sv_stream {
  sv_front *front;
  // Both are NULL once the stream has closed, which its call may outlast.
  struct sv_connection *connection;
  nghttp2_session *session;
  struct sv_stream *prev, *next; // In the connection.
  struct sv_stream *next_finished;
  int32_t id;

  sv_stream_state state;
  bool is_submitted;
  int64_t start, deadline, patience;
  size_t share; // Of the front's buffered bytes.

  // From the headers.
  size_t header_bytes;
  bool is_post, is_grpc;
  sv_stream_encoding encoding;
  sp_status *refusal;

  sv_grpc_reader reader;
  sv_rpc rpc;
  uint8_t *reply; // With its prefix.
  size_t reply_size, sent_size;
} sv_stream;

// NULL when memory runs out.
sv_stream *sv_stream_open(sv_front *front, struct sv_connection *connection,
                          nghttp2_session *session, int32_t id);
// Cancels its call, and frees the stream now or when that has ended.
void sv_stream_close(sv_stream *stream);

// The parts of the request, in order. False if the headers are too large, which resets the stream.
SP_MUST_USE bool sv_stream_take_header(sv_stream *stream, sp_bytes name, sp_bytes value);
void sv_stream_end_headers(sv_stream *stream);
void sv_stream_take_data(sv_stream *stream, sp_bytes data);
void sv_stream_end_request(sv_stream *stream);

// For a stream from the front's `finished`. Returns the connection that now has something to send,
// or NULL.
struct sv_connection *sv_stream_resume(sv_stream *stream);

// When the call's deadline or the front's patience runs out, or SV_NEVER; and what to do then.
int64_t sv_stream_alarm(const sv_stream *stream);
void sv_stream_expire(sv_stream *stream);
// Answers with `status`, unless there has been an answer, and frees it.
void sv_stream_fail(sv_stream *stream, sp_status *status);
