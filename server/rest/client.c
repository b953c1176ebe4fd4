#include "server/rest/client.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "server/default_limits.h"
#include "server/rest/gzip.h"

enum { SMALL_REPLY_BYTES = 16 << 10 };

static const int64_t millisecond = 1000000;

// A draining server waits this long for a request that may be on its way, and a stopping one for a
// reply to leave.
static const int64_t grace = 200 * millisecond;

static int64_t patience(const sv_client *c) {
  return c->front->options.client_timeout_ms * millisecond;
}

static int64_t time_to_transfer(size_t bytes) {
  return (int64_t)bytes * (1000 * millisecond / SV_MIN_CLIENT_BYTES_PER_SECOND);
}

static void enter(sv_client *c, sv_phase phase) {
  c->phase = phase;
  c->phase_start = sp_now();
  c->deadline = c->phase_start + patience(c);
}

static bool has_unread_input(const sv_client *c) {
  int size = 0;
  return !ioctl(c->socket, FIONREAD, &size) && size > 0;
}

// ---- Replying ----

// Ends the connection, since the rest of the request will not be read. Consumes `reason`.
static enum MHD_Result refuse(sv_client *c, unsigned code, sp_status *reason) {
  sv_send_refusal(c->socket, code, reason, c->front->options.cors);
  sv_exchange_fail(&c->request.exchange, reason);
  sv_exchange_record(&c->request.exchange);
  c->phase = SV_REFUSED;
  return MHD_NO;
}

static enum MHD_Result refuse_body(sv_client *c, sp_status *reason) {
  switch (sp_status_code(reason)) {
  case SP_OUT_OF_RANGE: return refuse(c, MHD_HTTP_CONTENT_TOO_LARGE, reason);
  case SP_INVALID_ARGUMENT: return refuse(c, MHD_HTTP_BAD_REQUEST, reason);
  default: return refuse(c, MHD_HTTP_SERVICE_UNAVAILABLE, reason);
  }
}

// The work is done by now, so a reply is dropped only when others have spent the whole budget, and
// never the metrics, which show why, or one so small that the socket takes it at once.
static bool claim_reply(sv_request *request) {
  size_t size = request->exchange.reply.body.size;
  return sv_claim_set(&request->claim, (int64_t)size) < request->claim.budget->limit ||
         size <= SMALL_REPLY_BYTES || request->exchange.resource == SV_METRICS;
}

static enum MHD_Result reply(sv_client *c) {
  sv_request *request = &c->request;
  sv_exchange *e = &request->exchange;
  if (request->is_cut_off && sp_status_code(e->call.status) == SP_CANCELLED)
    sv_exchange_fail(e, sp_error(SP_UNAVAILABLE, "The server is shutting down"));
  sv_exchange_finish(e);
  sv_reply_options options = {
      .allows_cors = c->front->options.cors,
      .is_gzip = request->headers.accepts_gzip && sv_gzip(&e->reply.body),
      .closes = c->front->drain_start != 0,
  };
  if (!claim_reply(request)) {
    sv_exchange_fail(e, sv_budget_error(request->claim.budget));
    sv_claim_set(&request->claim, 0);
    options.is_gzip = false;
  }
  sv_exchange_record(e);
  enter(c, SV_SENDING);
  c->deadline += time_to_transfer(e->reply.body.size);
  return sv_queue_reply(c->http, &e->reply, options) ? MHD_YES : MHD_NO;
}

// ---- Reading a request ----

void *sv_on_request_line(void *unused, const char *target, struct MHD_Connection *http) {
  (void)unused;
  sv_client *c = MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
  enter(c, SV_READING_HEADERS);
  c->request = (sv_request){
      .exchange = {.service = c->front->service, .start = c->phase_start},
      .body = {.limit = c->front->options.max_body_bytes, .claim = &c->request.claim},
      .claim = {.budget = &c->front->budget},
  };
  sv_exchange *e = &c->request.exchange;
  sp_arena_lend(&e->arena, c->scratch, sizeof c->scratch);
  // Only here is the target whole and undecoded. A request line may lack one.
  e->target = target ? sp_arena_string(&e->arena, target, strlen(target)) : "";
  return c;
}

static enum MHD_Result read_headers(sv_client *c, const char *verb) {
  sv_request *request = &c->request;
  sv_exchange *e = &request->exchange;
  if (!e->target) return refuse(c, MHD_HTTP_SERVICE_UNAVAILABLE, sp_out_of_memory());
  e->verb = verb;
  sv_exchange_route(e, c->front->options.metrics_path);

  unsigned code = 0;
  sp_status *status = sv_read_headers(c->http, &request->headers, &code);
  if (status) return refuse(c, code, status);
  e->origin = request->headers.origin;
  status = sv_body_begin(&request->body, request->headers.body_size, request->headers.is_gzip);
  if (status) return refuse_body(c, status);
  c->phase = SV_READING_BODY;
  return MHD_YES;
}

// Bytes buy time, so a trickle runs out of it, but they cannot buy a long silence.
static enum MHD_Result read_body(sv_client *c, sp_bytes bytes) {
  int64_t bought = c->deadline + time_to_transfer(bytes.size), most = sp_now() + patience(c);
  c->deadline = bought < most ? bought : most;
  sp_status *status = sv_body_append(&c->request.body, bytes);
  return status ? refuse_body(c, status) : MHD_YES;
}

static enum MHD_Result run(sv_client *c) {
  sv_body *body = &c->request.body;
  sv_exchange *e = &c->request.exchange;
  sp_status *status = sv_body_end(body);
  if (status) sv_exchange_fail(e, status);

  int64_t timeout = c->front->options.timeout_ms * millisecond;
  e->start = sp_now();
  e->call = (sv_call){
      .deadline = timeout > 0 ? e->start + timeout : 0, .on_done = c->on_done, .context = c};
  bool has_ended = sv_exchange_start(e, (sp_bytes){sp_text_string(&body->text), body->text.size});
  sv_body_free(body);
  if (has_ended) return reply(c);

  // The call's end comes through this thread, so it cannot overtake the suspension.
  c->phase = SV_RUNNING;
  MHD_suspend_connection(c->http);
  if (c->has_hung_up) sv_cancel(&e->call);
  return MHD_YES;
}

enum MHD_Result sv_on_request_progress(void *unused, struct MHD_Connection *http, const char *path,
                                       const char *verb, const char *version, const char *bytes,
                                       size_t *size, void **connection) {
  (void)unused, (void)http, (void)path, (void)version;
  sv_client *c = *connection;
  sp_bytes piece = {bytes, *size};
  *size = 0;
  switch (c->phase) {
  case SV_READING_HEADERS: return read_headers(c, verb);
  case SV_READING_BODY: return piece.size ? read_body(c, piece) : run(c);
  case SV_RESUMED: return reply(c);
  default: return MHD_NO;
  }
}

static void record_loss(sv_client *c, bool has_timed_out) {
  sv_exchange *e = &c->request.exchange;
  if (c->phase == SV_RESUMED) {
    sv_exchange_fail(e, sp_error(SP_CANCELLED, "the client left before its answer was ready"));
  } else if (c->phase == SV_READING_HEADERS || c->phase == SV_READING_BODY) {
    sv_exchange_fail(e, sp_error(has_timed_out ? SP_DEADLINE_EXCEEDED : SP_INVALID_ARGUMENT,
                                 "the request is incomplete, or is not valid HTTP"));
  } else {
    return; // It has been counted.
  }
  sv_exchange_record(e);
}

void sv_on_request_end(void *unused, struct MHD_Connection *http, void **connection,
                       enum MHD_RequestTerminationCode reason) {
  (void)unused, (void)http;
  sv_client *c = *connection;
  if (!c) return;
  *connection = NULL;
  record_loss(c, reason == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED);
  sv_exchange_free(&c->request.exchange);
  sv_body_free(&c->request.body);
  sv_claim_set(&c->request.claim, 0);
  enter(c, c->phase == SV_SENDING ? SV_IDLE : SV_REFUSED);
}

// ---- Events from the loop ----

void sv_client_open(sv_client *c, struct MHD_Connection *http) {
  c->http = http;
  enter(c, SV_IDLE);
}

void sv_client_resume(sv_client *c) {
  enter(c, SV_RESUMED);
  MHD_resume_connection(c->http);
}

void sv_client_hang_up(sv_client *c) {
  c->has_hung_up = true;
  if (c->phase == SV_RUNNING) sv_cancel(&c->request.exchange.call);
}

// libmicrohttpd notices, and closes the connection.
static void drop(sv_client *c) { shutdown(c->socket, SHUT_RDWR); }

// libmicrohttpd misses an end of input that comes together with the last bytes.
static bool has_ended_input(const sv_client *c) { return c->has_hung_up && !has_unread_input(c); }

static void check_idle(sv_client *c, int64_t now) {
  int64_t drain_start = c->front->drain_start;
  bool is_drained = drain_start && now > drain_start + grace && now > c->phase_start + grace;
  if (has_ended_input(c) || (is_drained && !has_unread_input(c))) drop(c);
}

static void check_reading(sv_client *c, int64_t now, bool must_stop) {
  if (must_stop)
    refuse(c, MHD_HTTP_SERVICE_UNAVAILABLE,
           sp_error(SP_UNAVAILABLE, "The server is shutting down"));
  else if (now > c->deadline)
    refuse(c, MHD_HTTP_REQUEST_TIMEOUT,
           sp_error(SP_DEADLINE_EXCEEDED, "the request came too slowly; send it faster, or raise "
                                          "--client_timeout_ms"));
  else if (!has_ended_input(c)) return;
  drop(c);
}

void sv_client_check(sv_client *c, int64_t now) {
  int64_t stop_deadline = c->front->stop_deadline;
  bool must_stop = stop_deadline && now > stop_deadline;
  if (c->phase == SV_READING_HEADERS || c->phase == SV_READING_BODY) {
    check_reading(c, now, must_stop);
  } else if (c->phase == SV_RUNNING) {
    c->request.is_cut_off = must_stop;
    if (must_stop) sv_cancel(&c->request.exchange.call);
  } else if (now > c->deadline || (must_stop && now > c->phase_start + grace)) {
    drop(c);
  } else if (c->phase == SV_IDLE) {
    check_idle(c, now);
  }
}

void sv_client_close(sv_client *c) {
  if (c->phase != SV_REFUSED && !has_unread_input(c)) return;
  int copy = fcntl(c->socket, F_DUPFD_CLOEXEC, 0);
  if (copy >= 0) sv_door_see_off(c->door, copy);
}
