#include "server/grpc/session.h"

#include <string.h>
#include <utlist.h>

#include "server/default_limits.h"

// ---- Streams ----

static sv_stream *find_stream(nghttp2_session *session, int32_t id) {
  return nghttp2_session_get_stream_user_data(session, id);
}

static bool is_request(const nghttp2_frame *frame) {
  return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static void close_stream(sv_connection *connection, sv_stream *stream) {
  DL_DELETE(connection->streams, stream);
  sv_stream_close(stream);
  connection->last_used = connection->front->now;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
  sv_connection *connection = context;
  if (!is_request(frame)) return 0;
  sv_stream *stream = sv_stream_open(connection->front, connection, session, frame->hd.stream_id);
  if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  DL_APPEND(connection->streams, stream);
  return nghttp2_session_set_stream_user_data(session, stream->id, stream)
             ? NGHTTP2_ERR_CALLBACK_FAILURE
             : 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
  (void)flags, (void)context;
  sv_stream *stream = find_stream(session, frame->hd.stream_id);
  return stream && sv_stream_take_header(stream, (sp_bytes){(const char *)name, name_size},
                                         (sp_bytes){(const char *)value, value_size})
             ? 0
             : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context) {
  (void)flags, (void)context;
  sv_stream *stream = find_stream(session, id);
  if (stream) sv_stream_take_data(stream, (sp_bytes){(const char *)data, size});
  return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
  sv_connection *connection = context;
  if (connection->state == SV_GREETING) connection->state = SV_OPEN;
  if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
      connection->state == SV_WARNED)
    sv_session_dismiss(connection);
  sv_stream *stream = find_stream(session, frame->hd.stream_id);
  if (stream && is_request(frame)) sv_stream_end_headers(stream);
  if (stream && ends_stream(frame)) sv_stream_end_request(stream);
  return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
  (void)context;
  // The echo of a PING shows that a warning has arrived. Queued sooner, it would overtake that.
  if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX)
    return nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL);
  // An answer that comes before the request's end tells the client to stop sending.
  int32_t id = frame->hd.stream_id;
  if (!ends_stream(frame) || nghttp2_session_get_stream_remote_close(session, id)) return 0;
  return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t error, void *context) {
  (void)error;
  sv_stream *stream = find_stream(session, id);
  if (!stream) return 0;
  nghttp2_session_set_stream_user_data(session, id, NULL);
  close_stream(context, stream);
  return 0;
}

// ---- Output ----

// Gathers frames, so that the answers to many calls take one system call.
static ssize_t on_output(nghttp2_session *session, const uint8_t *data, size_t size, int flags,
                         void *context) {
  (void)session, (void)flags;
  sv_front *front = ((sv_connection *)context)->front;
  size_t room = sizeof front->output - front->output_size;
  if (!room) return NGHTTP2_ERR_WOULDBLOCK;
  if (size > room) size = room;
  memcpy(front->output + front->output_size, data, size);
  front->output_size += size;
  return (ssize_t)size;
}

ssize_t sv_session_produce(sv_connection *connection) {
  connection->front->output_size = 0;
  return nghttp2_session_send(connection->session) ? -1 : (ssize_t)connection->front->output_size;
}

// ---- Beginning and ending ----

static bool submit_settings(nghttp2_session *session) {
  const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, SV_GRPC_MAX_STREAMS},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, SV_MAX_HEADER_BYTES},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, SV_GRPC_WINDOW_BYTES},
  };
  return !nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings,
                                  sizeof settings / sizeof *settings) &&
         !nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0,
                                                SV_GRPC_WINDOW_BYTES);
}

nghttp2_session *sv_session_create(sv_connection *connection) {
  nghttp2_session_callbacks *callbacks = NULL;
  nghttp2_option *options = NULL;
  nghttp2_session *session = NULL;
  if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options)) goto done;
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
  nghttp2_session_callbacks_set_send_callback(callbacks, on_output);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_stream_reset_rate_limit(options, SV_GRPC_RESET_BURST,
                                             SV_GRPC_RESETS_PER_SECOND);
  if (nghttp2_session_server_new2(&session, callbacks, connection, options)) session = NULL;
  if (session && !submit_settings(session)) {
    nghttp2_session_del(session);
    session = NULL;
  }
done:
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  return session;
}

void sv_session_destroy(sv_connection *connection) {
  nghttp2_session_del(connection->session);
  connection->session = NULL;
  while (connection->streams) close_stream(connection, connection->streams);
}

// If a frame of these two cannot be queued, the connection's timeouts end it.

void sv_session_warn(sv_connection *connection) {
  nghttp2_submit_shutdown_notice(connection->session);
  connection->state = SV_WARNED;
  connection->grace = connection->front->now + (int64_t)SV_GRPC_GRACE_MS * SV_MILLISECOND;
}

void sv_session_dismiss(sv_connection *connection) {
  nghttp2_session *session = connection->session;
  nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session), NGHTTP2_NO_ERROR, NULL,
                        0);
  connection->state = SV_DISMISSED;
}
