#include "server/rest/loop.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "server/default_limits.h"

enum { CHECK_MS = 50, MOST_EVENTS = 64 };

struct sv_loop {
  sv_rest_front *front;
  struct MHD_Daemon *daemon;
  pthread_t thread;
  int events, bell;
  atomic_int connection_count; // With those that are still arriving.
  atomic_bool is_finishing;

  pthread_mutex_t lock;
  sv_client *posted, **posted_end; // Each is arriving, or its call has ended.

  sv_client *connections, *arriving;
  int64_t next_check;
};

// ---- From other threads ----

static void post(sv_loop *loop, sv_client *c) {
  // The bell rings under the lock, because the loop may end as soon as it has the connection.
  pthread_mutex_lock(&loop->lock);
  bool was_empty = !loop->posted;
  c->next_posted = NULL;
  *loop->posted_end = c;
  loop->posted_end = &c->next_posted;
  if (was_empty) eventfd_write(loop->bell, 1);
  pthread_mutex_unlock(&loop->lock);
}

static void on_call_done(sv_call *call) {
  sv_client *c = call->context;
  post(c->loop, c);
}

int sv_loop_connection_count(const sv_loop *loop) { return loop->connection_count; }

sp_status *sv_loop_adopt(sv_loop *loop, sv_door *door, int socket) {
  sv_client *c = malloc(sizeof *c);
  if (!c) return sp_out_of_memory();
  *c = (sv_client){
      .front = loop->front, .door = door, .socket = socket, .loop = loop, .on_done = on_call_done};
  loop->connection_count++;
  post(loop, c);
  return NULL;
}

void sv_loop_finish(sv_loop *loop) {
  loop->is_finishing = true;
  eventfd_write(loop->bell, 1);
}

// ---- Connections ----

static bool watch(sv_loop *loop, int descriptor, uint32_t events, void *subject) {
  struct epoll_event event = {events, {.ptr = subject}};
  return !epoll_ctl(loop->events, EPOLL_CTL_ADD, descriptor, &event);
}

static void forget(sv_loop *loop, sv_client *c) {
  free(c);
  loop->connection_count--;
}

static void attach(sv_loop *loop, sv_client *c) {
  c->next = loop->connections;
  if (c->next) c->next->previous = c;
  loop->connections = c;
  // If this fails, the client's calls just run to their end.
  watch(loop, c->socket, EPOLLRDHUP | EPOLLONESHOT, c);
}

static void detach(sv_loop *loop, sv_client *c) {
  epoll_ctl(loop->events, EPOLL_CTL_DEL, c->socket, NULL);
  if (c->next) c->next->previous = c->previous;
  *(c->previous ? &c->previous->next : &loop->connections) = c->next;
}

static void on_connection(void *context, struct MHD_Connection *http, void **connection,
                          enum MHD_ConnectionNotificationCode event) {
  sv_loop *loop = context;
  if (event == MHD_CONNECTION_NOTIFY_STARTED) {
    attach(loop, loop->arriving);
    sv_client_open(loop->arriving, http);
    *connection = loop->arriving;
    loop->arriving = NULL;
  } else {
    detach(loop, *connection);
    sv_client_close(*connection);
    forget(loop, *connection);
  }
}

// libmicrohttpd takes the socket in any case, and calls on_connection if it has the memory.
static void admit(sv_loop *loop, sv_client *c) {
  const struct sockaddr unknown = {.sa_family = AF_UNSPEC};
  loop->arriving = c;
  MHD_add_connection(loop->daemon, c->socket, &unknown, sizeof unknown);
  if (loop->arriving) MHD_run(loop->daemon); // Version 1.0 puts it off until then.
  if (loop->arriving) forget(loop, c);
  loop->arriving = NULL;
}

// ---- The thread ----

static void answer_bell(sv_loop *loop) {
  eventfd_t rings;
  eventfd_read(loop->bell, &rings);
  pthread_mutex_lock(&loop->lock);
  sv_client *posted = loop->posted;
  loop->posted = NULL;
  loop->posted_end = &loop->posted;
  pthread_mutex_unlock(&loop->lock);

  for (sv_client *c = posted, *next; c; c = next) {
    next = c->next_posted;
    if (c->phase == SV_ARRIVING) admit(loop, c);
    else sv_client_resume(c);
  }
}

static int wait_ms(sv_loop *loop) {
  MHD_UNSIGNED_LONG_LONG timeout;
  if (MHD_get_timeout(loop->daemon, &timeout) && timeout < CHECK_MS) return (int)timeout;
  return loop->connections ? CHECK_MS : -1;
}

static void await_events(sv_loop *loop) {
  struct epoll_event events[MOST_EVENTS];
  int count = epoll_wait(loop->events, events, MOST_EVENTS, wait_ms(loop));
  bool has_rung = false;
  for (int i = 0; i < count; i++) {
    if (events[i].data.ptr == loop) has_rung = true;
    else if (events[i].data.ptr) sv_client_hang_up(events[i].data.ptr);
  }
  if (has_rung) answer_bell(loop);
}

static void check_connections(sv_loop *loop) {
  int64_t now = sp_now();
  if (now < loop->next_check) return;
  loop->next_check = now + CHECK_MS * INT64_C(1000000);
  for (sv_client *c = loop->connections; c; c = c->next) sv_client_check(c, now);
}

static void *run_loop(void *argument) {
  sv_loop *loop = argument;
  while (!loop->is_finishing || loop->connection_count) {
    await_events(loop);
    MHD_run(loop->daemon);
    check_connections(loop);
  }
  return NULL;
}

// ---- Starting and ending ----

// The routes decode the target themselves. Version 1.0 would refuse some, and not in JSON.
static size_t leave_escaped(void *unused, struct MHD_Connection *http, char *text) {
  (void)unused, (void)http;
  return strlen(text);
}

static struct MHD_Daemon *start_daemon(sv_loop *loop) {
  const unsigned flags =
      MHD_USE_EPOLL | MHD_USE_TURBO | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
  // Only libmicrohttpd can tell that a reply has stalled. Our own deadlines come first otherwise.
  unsigned stall_seconds = (unsigned)((loop->front->options.client_timeout_ms + 1999) / 1000);
  // clang-format off
  return MHD_start_daemon(flags, 0, NULL, NULL, sv_on_request_progress, NULL,
      MHD_OPTION_URI_LOG_CALLBACK, sv_on_request_line, NULL,
      MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
      MHD_OPTION_NOTIFY_COMPLETED, sv_on_request_end, NULL,
      MHD_OPTION_NOTIFY_CONNECTION, on_connection, loop,
      MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)2 * SV_MAX_HEADER_BYTES,
      MHD_OPTION_CONNECTION_TIMEOUT, stall_seconds,
      MHD_OPTION_END);
  // clang-format on
}

static sp_status *prepare(sv_loop *loop) {
  loop->events = epoll_create1(EPOLL_CLOEXEC);
  loop->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  if (loop->events < 0 || loop->bell < 0 || !watch(loop, loop->bell, EPOLLIN, loop))
    return sp_errno_error(errno, "cannot create an event loop");
  loop->daemon = start_daemon(loop);
  const union MHD_DaemonInfo *info =
      loop->daemon ? MHD_get_daemon_info(loop->daemon, MHD_DAEMON_INFO_EPOLL_FD) : NULL;
  if (!info || !watch(loop, info->epoll_fd, EPOLLIN, NULL))
    return sp_errno_error(errno, "cannot start libmicrohttpd %s", MHD_get_version());
  return NULL;
}

sp_status *sv_loop_start(sv_rest_front *front, sv_loop **out) {
  sv_loop *loop = malloc(sizeof *loop);
  if (!loop) return sp_out_of_memory();
  *loop = (sv_loop){.front = front, .lock = PTHREAD_MUTEX_INITIALIZER, .posted_end = &loop->posted};
  sp_status *status = prepare(loop);
  if (!status) status = sp_thread_start("rest", run_loop, loop, &loop->thread);
  if (status) sv_loop_free(loop);
  else *out = loop;
  return status;
}

void sv_loop_join(sv_loop *loop) { pthread_join(loop->thread, NULL); }

// No connection is left, so none is suspended, which MHD_stop_daemon would not allow.
void sv_loop_free(sv_loop *loop) {
  if (loop->daemon) MHD_stop_daemon(loop->daemon);
  if (loop->events >= 0) close(loop->events);
  if (loop->bell >= 0) close(loop->bell);
  pthread_mutex_destroy(&loop->lock);
  free(loop);
}
