// One client's connection, through the phases of each of its requests. It belongs to one loop, and
// only that loop's thread calls these functions.
#pragma once

#include "server/rest/body.h"
#include "server/rest/door.h"
#include "server/rest/headers.h"
#include "server/rest/rest.h"

// What all connections share.
typedef struct sv_rest_front {
  sv_service *service;
  sv_rest_options options; // With the defaults filled in.
  sv_budget budget;
  // By sp_now(), and 0 until they are known.
  _Atomic int64_t drain_start, stop_deadline;
} sv_rest_front;

typedef enum sv_phase {
  SV_ARRIVING, // On its way to a loop.
  SV_IDLE,     // No whole request line has come.
  SV_READING_HEADERS,
  SV_READING_BODY,
  SV_RUNNING, // Suspended, until its call ends.
  SV_RESUMED,
  SV_SENDING,
  SV_REFUSED,
} sv_phase;

typedef struct sv_request {
  sv_exchange exchange;
  sv_headers headers;
  sv_body body;
  sv_claim claim;
  bool is_cut_off; // The server is stopping, and has cancelled the call.
} sv_request;

typedef struct sv_client {
  sv_rest_front *front;
  sv_door *door;
  int socket;
  // The loop's.
  struct sv_loop *loop;
  struct sv_client *previous, *next, *next_posted;
  struct MHD_Connection *http;
  void (*on_done)(sv_call *call); // The call's context is the connection.

  sv_phase phase;
  int64_t phase_start, deadline;
  bool has_hung_up;
  sv_request request;
  _Alignas(16) char scratch[2048]; // A small request's arena.
} sv_client;

// libmicrohttpd's callbacks, for a connection whose socket context is an sv_client.
void *sv_on_request_line(void *unused, const char *target, struct MHD_Connection *http);
enum MHD_Result sv_on_request_progress(void *unused, struct MHD_Connection *http, const char *path,
                                       const char *verb, const char *version, const char *bytes,
                                       size_t *size, void **connection);
void sv_on_request_end(void *unused, struct MHD_Connection *http, void **connection,
                       enum MHD_RequestTerminationCode reason);

void sv_client_open(sv_client *client, struct MHD_Connection *http);
// Its call has ended.
void sv_client_resume(sv_client *client);
// The client has closed its end.
void sv_client_hang_up(sv_client *client);
// Ends a connection that has run out of time. Call it regularly.
void sv_client_check(sv_client *client, int64_t now);
// libmicrohttpd is about to close the socket.
void sv_client_close(sv_client *client);
