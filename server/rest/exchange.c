#include "server/rest/exchange.h"

#include <string.h>

#include "server/json/responses.h"
#include "server/json/writer.h"
#include "server/rest/message_json.h"

static const char json_type[] = "application/json";

static unsigned http_code(sp_code code) {
  switch (code) {
  case SP_OK: return 200;
  case SP_INVALID_ARGUMENT:
  case SP_FAILED_PRECONDITION:
  case SP_OUT_OF_RANGE: return 400;
  case SP_PERMISSION_DENIED: return 403;
  case SP_NOT_FOUND: return 404;
  case SP_ALREADY_EXISTS:
  case SP_ABORTED: return 409;
  case SP_RESOURCE_EXHAUSTED: return 429;
  case SP_CANCELLED: return 499;
  case SP_UNIMPLEMENTED: return 501;
  case SP_UNAVAILABLE: return 503;
  case SP_DEADLINE_EXCEEDED: return 504;
  default: return 500;
  }
}

// ---- Calls ----

static sp_status *read_inputs(sv_exchange *e, const sv_json_request *request) {
  sv_call *call = &e->call;
  const sp_signature *signature;
  SP_TRY(sv_find_version(e->service, &e->route.spec, &call->version));
  SP_TRY(sv_find_signature(call->version, SV_PREDICT, call->signature_name, &signature));
  return sv_json_read_inputs(request, signature, sv_defaults_of(call->version, signature),
                             &e->arena, call, &e->form);
}

static sp_status *read_examples(sv_exchange *e, const sv_json_request *request) {
  SP_TRY(sv_json_read_examples(request, &e->arena, &e->call));
  return sv_find_version(e->service, &e->route.spec, &e->call.version);
}

static sp_status *read_call(sv_exchange *e, sp_bytes body) {
  sv_json_request request;
  SP_TRY(sv_json_open_request(body, &e->arena, &request));
  e->call.method = e->route.method;
  e->call.signature_name = request.signature_name;
  return e->route.method == SV_PREDICT ? read_inputs(e, &request) : read_examples(e, &request);
}

static sp_status *write_outcome(sv_exchange *e) {
  if (e->call.status) return sp_status_copy(e->call.status);
  return sv_json_write_outcome(&e->reply.body, &e->call, e->form);
}

// A client that is slow to read must not keep a version loaded.
static void release_call(sv_call *call) {
  if (!call->version) return;
  sv_call_clear(call);
  for (size_t i = 0; i < call->input_count; i++) sp_tensor_release(call->inputs[i].tensor);
  sv_version_release(call->version);
  *call = (sv_call){0};
}

// ---- Replies ----

static bool is_call(sv_method method) {
  return method == SV_PREDICT || method == SV_CLASSIFY || method == SV_REGRESS;
}

static sp_status *write_api_reply(sv_exchange *e) {
  e->reply.content_type = json_type;
  if (is_call(e->route.method)) return write_outcome(e);
  ProtobufCMessage *message;
  if (e->route.method == SV_GET_STATUS)
    SP_TRY(sv_model_status(e->service, &e->route.spec, &e->arena, &message));
  else SP_TRY(sv_model_metadata(e->service, &e->route.spec, &e->arena, &message));
  return sv_write_message(&e->reply.body, message, &e->arena);
}

static sp_status *check_preflight(const char *origin) {
  if (origin && (strstr(origin, "http://") || strstr(origin, "https://"))) return NULL;
  return sp_error(SP_FAILED_PRECONDITION, "Origin header is missing in CORS preflight");
}

static void write_line(sv_reply *reply, unsigned code, const char *line) {
  *reply = (sv_reply){code, "text/plain"};
  sp_text_format(&reply->body, "%s\n", line);
}

// Outside /v1/, TensorFlow Serving's errors are pages.
static void write_page(sv_reply *reply, unsigned code, const char *title) {
  *reply = (sv_reply){code, "text/html"};
  sp_text_format(&reply->body,
                 "<HTML><HEAD>\n<TITLE>%u %s</TITLE>\n</HEAD><BODY>\n<H1>%s</H1>\n</BODY></HTML>\n",
                 code, title, title);
}

static sp_status *write_reply(sv_exchange *e) {
  sv_reply *reply = &e->reply;
  reply->code = 200;
  switch (e->resource) {
  case SV_API: return write_api_reply(e);
  case SV_PREFLIGHT: return check_preflight(e->origin);
  case SV_HEALTH: write_line(reply, 200, "ok"); break;
  case SV_READINESS:
    if (sv_is_ready(e->service)) write_line(reply, 200, "ready");
    else write_line(reply, 503, "not ready");
    break;
  case SV_METRICS:
    reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    sv_write_metrics(e->service, &reply->body);
    break;
  case SV_NO_RESOURCE:
    write_page(reply, 404, "Not Found");
    e->failure = sp_error(SP_NOT_FOUND, "no such route: %s %s", e->verb, e->target);
    break;
  case SV_UNKNOWN_VERB:
    write_page(reply, 501, "Not Implemented");
    e->failure = sp_error(SP_UNIMPLEMENTED, "no such HTTP method: %s", e->verb);
    break;
  }
  return sp_text_check(&reply->body);
}

// ---- An exchange's life ----

void sv_exchange_route(sv_exchange *e, const char *metrics_path) {
  e->resource = sv_find_resource(e->verb, e->target, metrics_path);
  if (e->resource != SV_API) return;
  sp_status *status = sv_parse_route(e->verb, e->target, &e->arena, &e->route);
  if (status) sv_exchange_fail(e, status);
}

bool sv_exchange_start(sv_exchange *e, sp_bytes body) {
  if (e->failure || e->resource != SV_API || !is_call(e->route.method)) return true;
  sp_status *status = read_call(e, body);
  if (!status) return sv_submit(e->service, &e->call);
  sv_exchange_fail(e, status);
  return true;
}

void sv_exchange_finish(sv_exchange *e) {
  sp_status *status = e->failure ? NULL : write_reply(e);
  if (status) sv_exchange_fail(e, status);
  release_call(&e->call);
}

void sv_exchange_fail(sv_exchange *e, sp_status *status) {
  sp_status_free(e->failure);
  e->failure = status;
  sp_text_free(&e->reply.body);
  e->reply = (sv_reply){http_code(sp_status_code(status)), json_type};
  sv_json_write_error(&e->reply.body, sp_status_message(status));
  if (e->reply.body.failed) sp_text_free(&e->reply.body);
}

void sv_exchange_record(const sv_exchange *e) {
  if (e->resource == SV_API)
    sv_record(e->service, SV_REST, e->route.method, e->route.spec.name, e->start, e->failure);
  else if (e->failure)
    sv_record(e->service, SV_REST, SV_NO_METHOD, (sp_bytes){"", 0}, e->start, e->failure);
}

void sv_exchange_free(sv_exchange *e) {
  release_call(&e->call);
  sp_status_free(e->failure);
  sp_text_free(&e->reply.body);
  sp_arena_free(&e->arena);
}
