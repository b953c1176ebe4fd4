#include "server/grpc/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/numbers.h"
#include "server/default_limits.h"
#include "server/grpc/session.h"

// The functions here that return a bool say whether the connection is still of use.

static void destroy(sv_connection *connection) {
  sv_front *front = connection->front;
  sv_session_destroy(connection);
  close(connection->socket);
  DL_DELETE(front->connections, connection);
  front->connection_count--;
  free(connection->backlog);
  free(connection);
}

static bool watch(sv_connection *connection, int operation) {
  connection->awaits_room = connection->backlog != NULL;
  struct epoll_event event = {EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0),
                              {.ptr = connection}};
  return !epoll_ctl(connection->front->epoll, operation, connection->socket, &event);
}

// ---- Writing ----

// How many bytes the socket took, or -1 if it is broken.
static ssize_t write_some(sv_connection *connection, const void *data, size_t size) {
  ssize_t written = send(connection->socket, data, size, MSG_NOSIGNAL);
  return written < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : written;
}

static bool write_backlog(sv_connection *connection) {
  ssize_t written = write_some(connection, connection->backlog + connection->backlog_start,
                               connection->backlog_end - connection->backlog_start);
  if (written < 0) return false;
  connection->backlog_start += (size_t)written;
  if (connection->backlog_start == connection->backlog_end) {
    free(connection->backlog);
    connection->backlog = NULL;
  }
  connection->patience =
      sv_front_extend_patience(connection->front, connection->patience, (size_t)written);
  return true;
}

static bool write_output(sv_connection *connection, size_t size) {
  sv_front *front = connection->front;
  ssize_t written = write_some(connection, front->output, size);
  if (written < 0 || (size_t)written == size) return written >= 0;
  connection->backlog_start = 0;
  connection->backlog_end = size - (size_t)written;
  connection->backlog = malloc(connection->backlog_end);
  if (!connection->backlog) return false;
  memcpy(connection->backlog, front->output + written, connection->backlog_end);
  connection->patience = sv_front_patience(front);
  return true;
}

static bool flush(sv_connection *connection) {
  if (connection->backlog && !write_backlog(connection)) return false;
  while (!connection->backlog) {
    ssize_t size = sv_session_produce(connection);
    if (size <= 0) return size == 0;
    if (!write_output(connection, (size_t)size)) return false;
  }
  // A client that provokes frames and reads none would fill memory with them.
  return nghttp2_session_get_outbound_queue_size(connection->session) <= SV_GRPC_MAX_QUEUED_FRAMES;
}

static bool linger(sv_connection *connection) {
  sv_session_destroy(connection);
  connection->state = SV_LINGERING;
  connection->patience = sv_front_patience(connection->front);
  connection->grace = connection->front->now + (int64_t)SV_GRPC_GRACE_MS * SV_MILLISECOND;
  return !shutdown(connection->socket, SHUT_WR);
}

// ---- Reading ----

static bool redirect_old_http(sv_connection *connection) {
  static const char answer[] =
      "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
      "This port takes gRPC over HTTP/2, without TLS. REST is on --rest_api_port.\n";
  return write_some(connection, answer, strlen(answer)) > 0 && linger(connection);
}

// Reads once, so that no client keeps the loop from the others.
static bool receive(sv_connection *connection) {
  uint8_t *input = connection->front->input;
  ssize_t size = recv(connection->socket, input, sizeof connection->front->input, 0);
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  if (connection->state == SV_LINGERING) return true;
  ssize_t result = nghttp2_session_mem_recv(connection->session, input, (size_t)size);
  if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC) return redirect_old_http(connection);
  return result >= 0;
}

// ---- Time ----

// When the connection's state has lasted too long.
static int64_t state_alarm(const sv_connection *connection) {
  int64_t timeout = connection->front->options.client_timeout_ms * SV_MILLISECOND;
  if (connection->state == SV_WARNED || connection->state == SV_LINGERING) return connection->grace;
  if (connection->streams || connection->backlog) return SV_NEVER;
  return connection->last_used + timeout * (connection->state == SV_OPEN ? SV_GRPC_IDLE_RATIO : 1);
}

static void set_alarm(sv_connection *connection) {
  int64_t alarm = state_alarm(connection);
  if (connection->backlog) alarm = sp_min_i64(alarm, connection->patience);
  for (const sv_stream *stream = connection->streams; stream; stream = stream->next)
    alarm = sp_min_i64(alarm, sv_stream_alarm(stream));
  connection->alarm = alarm;
  connection->front->alarm = sp_min_i64(connection->front->alarm, alarm);
}

// Goes on for as long as the client has answers to collect, within the front's patience.
static bool keep_lingering(sv_connection *connection) {
  int unacknowledged = 0;
  connection->grace = connection->front->now + (int64_t)SV_GRPC_GRACE_MS * SV_MILLISECOND;
  return connection->front->now < connection->patience &&
         !ioctl(connection->socket, SIOCOUTQ, &unacknowledged) && unacknowledged;
}

static bool expire(sv_connection *connection) {
  int64_t now = connection->front->now;
  if (connection->backlog && now >= connection->patience) return false;
  for (sv_stream *stream = connection->streams; stream; stream = stream->next)
    if (now >= sv_stream_alarm(stream)) sv_stream_expire(stream);
  if (now < state_alarm(connection)) return true;
  switch (connection->state) {
  case SV_OPEN: sv_session_warn(connection); return true;
  case SV_WARNED: sv_session_dismiss(connection); return true;
  case SV_LINGERING: return keep_lingering(connection);
  default: return false;
  }
}

// ---- Events ----

static bool respond(sv_connection *connection) {
  if (connection->state == SV_LINGERING) return true;
  if (!flush(connection)) return false;
  if (connection->awaits_room != (connection->backlog != NULL) && !watch(connection, EPOLL_CTL_MOD))
    return false;
  return connection->backlog || nghttp2_session_want_read(connection->session) ||
         nghttp2_session_want_write(connection->session) || linger(connection);
}

static void settle(sv_connection *connection, bool is_of_use) {
  if (is_of_use && respond(connection)) set_alarm(connection);
  else destroy(connection);
}

sp_status *sv_connection_open(sv_front *front, int socket) {
  sv_connection *connection = malloc(sizeof *connection);
  if (!connection) {
    close(socket);
    return sp_out_of_memory();
  }
  *connection = (sv_connection){.front = front, .socket = socket, .last_used = front->now};
  DL_APPEND(front->connections, connection);
  front->connection_count++;
  connection->session = sv_session_create(connection);
  if (!connection->session || !watch(connection, EPOLL_CTL_ADD)) {
    destroy(connection);
    return sp_out_of_memory();
  }
  set_alarm(connection);
  return NULL;
}

void sv_connection_serve(sv_connection *connection, uint32_t events) {
  settle(connection, !(events & (EPOLLIN | EPOLLERR | EPOLLHUP)) || receive(connection));
}

void sv_connection_expire(sv_connection *connection) { settle(connection, expire(connection)); }

void sv_connection_drain(sv_connection *connection) {
  if (connection->state < SV_WARNED) sv_session_warn(connection);
  settle(connection, true);
}

void sv_connection_abort(sv_connection *connection) {
  for (sv_stream *stream = connection->streams; stream; stream = stream->next)
    sv_stream_fail(stream, sp_error(SP_UNAVAILABLE, "the server stopped before the call ended"));
  if (connection->session) flush(connection);
  destroy(connection);
}
