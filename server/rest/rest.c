#include "server/rest/rest.h"

#include <stdlib.h>

#include "base/allowance.h"
#include "base/clock.h"
#include "server/default_limits.h"
#include "server/net/listen.h"
#include "server/rest/loop.h"

struct sv_rest {
  sv_rest_front front;
  int port;
  sv_door *door;
  int loop_count;
  sv_loop *loops[];
};

static void turn_away(sv_rest *rest, sv_door *door, int socket, sp_status *reason) {
  sv_send_refusal(socket, MHD_HTTP_SERVICE_UNAVAILABLE, reason, rest->front.options.cors);
  sv_door_see_off(door, socket);
  sv_record(rest->front.service, SV_REST, SV_NO_METHOD, (sp_bytes){"", 0}, sp_now(), reason);
  sp_status_free(reason);
}

static sp_status *assign(sv_rest *rest, sv_door *door, int socket) {
  sv_loop *emptiest = rest->loops[0];
  int total = 0;
  for (int i = 0; i < rest->loop_count; i++) {
    int count = sv_loop_connection_count(rest->loops[i]);
    if (count < sv_loop_connection_count(emptiest)) emptiest = rest->loops[i];
    total += count;
  }
  if (total < rest->front.options.max_connections) return sv_loop_adopt(emptiest, door, socket);
  return sp_error(SP_UNAVAILABLE,
                  "the server has %d connections, which is its limit; try again later, or raise "
                  "--max_connections and the limit on open files",
                  total);
}

static void on_accept(void *context, sv_door *door, int socket) {
  sp_status *status = assign(context, door, socket);
  if (status) turn_away(context, door, socket, status);
}

static void finish_loops(void *context) {
  sv_rest *rest = context;
  for (int i = 0; i < rest->loop_count; i++) sv_loop_finish(rest->loops[i]);
}

static sv_rest_options with_defaults(sv_rest_options options) {
  if (!options.threads) options.threads = sp_usable_cpus();
  if (options.threads > SV_MAX_REST_THREADS) options.threads = SV_MAX_REST_THREADS;
  if (!options.client_timeout_ms) options.client_timeout_ms = SV_CLIENT_TIMEOUT_MS;
  if (!options.max_connections) options.max_connections = SV_MAX_CONNECTIONS;
  if (!options.max_body_bytes) options.max_body_bytes = SV_MAX_BODY_BYTES;
  if (!options.max_buffered_bytes) options.max_buffered_bytes = SV_MAX_BUFFERED_BYTES;
  // A body that could never fit is too large, not a reason to try again.
  if (options.max_body_bytes > options.max_buffered_bytes)
    options.max_body_bytes = options.max_buffered_bytes;
  int others = options.threads * SV_DESCRIPTORS_PER_LOOP + SV_MOST_LINGERING;
  options.max_connections = sp_connections_allowed(options.max_connections, others);
  return options;
}

static sp_status *start(sv_rest *rest) {
  const sv_rest_options *options = &rest->front.options;
  for (; rest->loop_count < options->threads; rest->loop_count++)
    SP_TRY(sv_loop_start(&rest->front, &rest->loops[rest->loop_count]));
  sp_listener listener;
  SP_TRY(sp_listen(options->address, options->port, &listener));
  rest->port = listener.port;
  return sv_door_open(listener.socket, (sv_door_callbacks){on_accept, finish_loops, rest},
                      &rest->door);
}

sp_status *sv_rest_start(const sv_rest_options *given, sv_service *service, sv_rest **out) {
  sv_rest_options options = with_defaults(*given);
  sv_rest *rest = calloc(1, sizeof *rest + (size_t)options.threads * sizeof *rest->loops);
  if (!rest) return sp_out_of_memory();
  rest->front = (sv_rest_front){service, options, {.limit = options.max_buffered_bytes}};
  sp_status *status = start(rest);
  if (status) sv_rest_stop(rest, sp_now());
  else *out = rest;
  return status;
}

int sv_rest_port(const sv_rest *rest) { return rest->port; }

void sv_rest_drain(sv_rest *rest) {
  if (rest->front.drain_start) return;
  rest->front.drain_start = sp_now();
  if (rest->door) sv_door_close(rest->door);
  else finish_loops(rest);
}

void sv_rest_stop(sv_rest *rest, int64_t deadline) {
  if (!rest) return;
  sv_rest_drain(rest);
  rest->front.stop_deadline = deadline > 0 ? deadline : sp_now();
  // The loops and the door call each other, so neither is freed while the other runs.
  for (int i = 0; i < rest->loop_count; i++) sv_loop_join(rest->loops[i]);
  sv_door_free(rest->door);
  for (int i = 0; i < rest->loop_count; i++) sv_loop_free(rest->loops[i]);
  free(rest);
}
