// The loop: one thread that accepts connections, and attends to sockets, ended calls and alarms.
#include "server/grpc/grpc.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "server/default_limits.h"
#include "server/grpc/connection.h"
#include "server/net/listen.h"

enum { EVENTS_AT_ONCE = 64, ACCEPTS_AT_ONCE = 16, ACCEPT_PAUSE_MS = 100 };
enum { OWN_DESCRIPTORS = 4 }; // The listener, epoll, the doorbell and a connection being refused.

struct sv_grpc {
  sv_front front;
  sp_listener listener; // Its socket is -1 from the drain on.
  int64_t pause_end;    // When accepting resumes, or SV_NEVER if it is not paused.
  int64_t end;          // When a drain gives up, or SV_NEVER.
  pthread_t thread;

  // Under the front's lock.
  bool is_told_to_drain;
  int64_t told_end;
};

// ---- Accepting ----

static bool watch_listener(sv_grpc *grpc, int operation, uint32_t events) {
  struct epoll_event event = {events, {.ptr = &grpc->listener}};
  return !epoll_ctl(grpc->front.epoll, operation, grpc->listener.socket, &event);
}

static void log_refusal(sv_front *front, sp_status *status) {
  sv_record(front->service, SV_GRPC, SV_NO_METHOD, (sp_bytes){"", 0}, front->now, status);
  sp_status_free(status);
}

// A client takes a closed connection for UNAVAILABLE.
static sp_status *admit(sv_front *front, int socket) {
  if (front->connection_count < front->options.max_connections)
    return sv_connection_open(front, socket);
  close(socket);
  return sp_error(SP_UNAVAILABLE, "refused a connection beyond the limit of %" PRId64,
                  front->options.max_connections);
}

static void accept_connections(sv_grpc *grpc, int most) {
  sv_front *front = &grpc->front;
  for (int i = 0; i < most; i++) {
    int socket = accept4(grpc->listener.socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
      sp_status *status = admit(front, socket);
      if (status) log_refusal(front, status);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
      // The listener stays readable, and the loop would spin.
      log_refusal(front, sp_errno_error(errno, "cannot accept a connection"));
      watch_listener(grpc, EPOLL_CTL_MOD, 0);
      grpc->pause_end = front->now + (int64_t)ACCEPT_PAUSE_MS * SV_MILLISECOND;
      return;
    } else if (errno == EAGAIN) {
      return;
    }
  }
}

// ---- The loop ----

static void begin_drain(sv_grpc *grpc) {
  // Those in the kernel's queue believe that they are connected, and may have sent a call.
  accept_connections(grpc, SOMAXCONN);
  close(grpc->listener.socket);
  grpc->listener.socket = -1;
  grpc->pause_end = SV_NEVER;
  for (sv_connection *connection = grpc->front.connections, *next; connection; connection = next) {
    next = connection->next;
    sv_connection_drain(connection);
  }
}

static void answer_doorbell(sv_grpc *grpc) {
  sv_front *front = &grpc->front;
  eventfd_t rings;
  eventfd_read(front->doorbell, &rings);
  pthread_mutex_lock(&front->lock);
  sv_stream *finished = front->finished;
  front->finished = NULL;
  bool is_told_to_drain = grpc->is_told_to_drain;
  grpc->end = grpc->told_end;
  pthread_mutex_unlock(&front->lock);

  for (sv_stream *next; finished; finished = next) {
    next = finished->next_finished;
    sv_connection *connection = sv_stream_resume(finished);
    // The calls of a batch end together, and can share a write.
    bool is_shared = next && next->connection == connection && next->state == SV_RUNNING;
    if (connection && !is_shared) sv_connection_serve(connection, 0);
  }
  if (is_told_to_drain && grpc->listener.socket >= 0) begin_drain(grpc);
}

static void answer_alarms(sv_grpc *grpc) {
  sv_front *front = &grpc->front;
  if (front->now >= grpc->pause_end) {
    watch_listener(grpc, EPOLL_CTL_MOD, EPOLLIN);
    grpc->pause_end = SV_NEVER;
  }
  if (front->now >= grpc->end) {
    while (front->connections) sv_connection_abort(front->connections);
    grpc->end = SV_NEVER;
  }
  if (front->now < front->alarm) return;
  front->alarm = SV_NEVER;
  for (sv_connection *connection = front->connections, *next; connection; connection = next) {
    next = connection->next;
    if (front->now >= connection->alarm) sv_connection_expire(connection);
    else front->alarm = sp_min_i64(front->alarm, connection->alarm);
  }
}

static int milliseconds_to_wait(const sv_grpc *grpc) {
  int64_t alarm = sp_min_i64(grpc->front.alarm, sp_min_i64(grpc->pause_end, grpc->end));
  if (alarm == SV_NEVER) return -1;
  int64_t remaining = sp_max_i64(0, alarm - sp_now());
  return (int)sp_min_i64(remaining / SV_MILLISECOND + (remaining > 0), INT_MAX);
}

static void *run_loop(void *argument) {
  sv_grpc *grpc = argument;
  sv_front *front = &grpc->front;
  while (grpc->listener.socket >= 0 || front->connections || front->submitted_count) {
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(front->epoll, events, EVENTS_AT_ONCE, milliseconds_to_wait(grpc));
    bool has_rung = false;
    for (int i = 0; i < count; i++) {
      front->now = sp_now();
      if (events[i].data.ptr == &front->doorbell) has_rung = true;
      else if (events[i].data.ptr == &grpc->listener) accept_connections(grpc, ACCEPTS_AT_ONCE);
      else sv_connection_serve(events[i].data.ptr, events[i].events);
    }
    // These come last, since they may free any connection.
    front->now = sp_now();
    if (has_rung) answer_doorbell(grpc);
    answer_alarms(grpc);
  }
  return NULL;
}

// ---- Starting and stopping ----

static void destroy(sv_grpc *grpc) {
  if (grpc->listener.socket >= 0) close(grpc->listener.socket);
  if (grpc->front.epoll >= 0) close(grpc->front.epoll);
  if (grpc->front.doorbell >= 0) close(grpc->front.doorbell);
  pthread_mutex_destroy(&grpc->front.lock);
  free(grpc);
}

static sv_grpc_options with_defaults(sv_grpc_options options) {
  if (!options.client_timeout_ms) options.client_timeout_ms = SV_CLIENT_TIMEOUT_MS;
  if (!options.max_connections) options.max_connections = SV_MAX_CONNECTIONS;
  if (!options.max_body_bytes) options.max_body_bytes = SV_MAX_BODY_BYTES;
  if (!options.max_buffered_bytes) options.max_buffered_bytes = SV_MAX_BUFFERED_BYTES;
  options.max_connections = sp_connections_allowed(options.max_connections, OWN_DESCRIPTORS);
  // No protocol buffer is larger, and times must not overflow.
  options.max_body_bytes = sp_min_i64(options.max_body_bytes, INT32_MAX);
  options.client_timeout_ms = sp_min_i64(options.client_timeout_ms, INT32_MAX);
  return options;
}

static sp_status *start(sv_grpc *grpc, const sv_grpc_options *options) {
  sv_front *front = &grpc->front;
  SP_TRY(sp_listen(options->address, options->port, &grpc->listener));
  front->epoll = epoll_create1(EPOLL_CLOEXEC);
  if (front->epoll >= 0) front->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  struct epoll_event ring = {EPOLLIN, {.ptr = &front->doorbell}};
  if (front->doorbell < 0 || epoll_ctl(front->epoll, EPOLL_CTL_ADD, front->doorbell, &ring) ||
      !watch_listener(grpc, EPOLL_CTL_ADD, EPOLLIN))
    return sp_errno_error(errno, "cannot watch %s", grpc->listener.address);
  return sp_thread_start("softpod-grpc", run_loop, grpc, &grpc->thread);
}

sp_status *sv_grpc_start(const sv_grpc_options *options, sv_service *service, sv_grpc **out) {
  sv_grpc *grpc = calloc(1, sizeof *grpc);
  if (!grpc) return sp_out_of_memory();
  sv_front *front = &grpc->front;
  front->service = service;
  front->options = with_defaults(*options);
  front->epoll = front->doorbell = grpc->listener.socket = -1;
  front->alarm = grpc->pause_end = grpc->end = grpc->told_end = SV_NEVER;
  pthread_mutex_init(&front->lock, NULL);
  sp_status *status = start(grpc, options);
  if (status) destroy(grpc);
  else *out = grpc;
  return sp_annotate(status, "gRPC");
}

int sv_grpc_port(const sv_grpc *grpc) { return grpc->listener.port; }

static void tell_to_drain(sv_grpc *grpc, int64_t end) {
  pthread_mutex_lock(&grpc->front.lock);
  grpc->is_told_to_drain = true;
  grpc->told_end = sp_min_i64(grpc->told_end, end);
  eventfd_write(grpc->front.doorbell, 1);
  pthread_mutex_unlock(&grpc->front.lock);
}

void sv_grpc_drain(sv_grpc *grpc) {
  if (grpc) tell_to_drain(grpc, SV_NEVER);
}

void sv_grpc_stop(sv_grpc *grpc, int64_t deadline) {
  if (!grpc) return;
  tell_to_drain(grpc, deadline);
  pthread_join(grpc->thread, NULL);
  destroy(grpc);
}
