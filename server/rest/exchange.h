// What a request means and how it is answered, whatever carries it.
#pragma once

#include "server/json/requests.h"
#include "server/rest/routes.h"

typedef struct sv_reply {
  unsigned code;
  const char *content_type; // Or NULL.
  sp_text body;
} sv_reply;

// The caller sets the first group of fields and the call's deadline and callback, and zeroes the
// rest.
typedef struct sv_exchange {
  sv_service *service;
  int64_t start;
  const char *verb, *target, *origin; // `origin` is the header's value, or NULL.

  sp_arena arena;
  sv_resource resource;
  sv_route route;
  sv_json_form form;
  sv_call call;
  sp_status *failure;
  sv_reply reply;
} sv_exchange;

// Finds the resource and the route. A bad one is reported in the reply.
void sv_exchange_route(sv_exchange *exchange, const char *metrics_path);
// False if a call is under way, whose end must come before anything else. Either way the body is no
// longer needed.
bool sv_exchange_start(sv_exchange *exchange, sp_bytes body);
// Writes the reply, and frees the call's tensors.
void sv_exchange_finish(sv_exchange *exchange);
// Makes `status`, which it consumes, the reply, whatever that was before.
void sv_exchange_fail(sv_exchange *exchange, sp_status *status);
// Reports the outcome to the metrics and the log.
void sv_exchange_record(const sv_exchange *exchange);
void sv_exchange_free(sv_exchange *exchange);
