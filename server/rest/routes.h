// What a request's method and target ask for.
#pragma once

#include "server/service.h"

typedef enum sv_resource {
  SV_NO_RESOURCE,
  SV_UNKNOWN_VERB, // An HTTP method that no path has.
  SV_API,          // Anything under /v1/, well formed or not.
  SV_PREFLIGHT,
  SV_HEALTH,
  SV_READINESS,
  SV_METRICS,
} sv_resource;

// `target` is as the request line has it: not decoded, and with its query. `metrics_path` is as in
// sv_rest_options.
sv_resource sv_find_resource(const char *verb, const char *target, const char *metrics_path);

typedef struct sv_route {
  sv_method method;
  sv_model_spec spec;
} sv_route;

// For a target of SV_API. *out lives in the arena, and after a failure holds what was understood.
SP_MUST_USE sp_status *sv_parse_route(const char *verb, const char *target, sp_arena *arena,
                                      sv_route *out);
