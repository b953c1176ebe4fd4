#include "server/rest/body.h"

static sp_status *too_large(const sv_body *body) {
  return sp_error(SP_OUT_OF_RANGE,
                  "the request's body is larger than %lld bytes%s; send less, or raise "
                  "--max_body_bytes",
                  (long long)body->limit, body->inflater ? " once inflated" : "");
}

sp_status *sv_body_begin(sv_body *body, uint64_t size, bool is_gzip) {
  if (size > (uint64_t)body->limit) return too_large(body);
  // Only what arrives is claimed, so a client cannot take the budget by announcing sizes.
  if (size && !sv_budget_has_room(body->claim->budget, (int64_t)size))
    return sv_budget_error(body->claim->budget);
  if (!is_gzip) return NULL;
  return sv_inflater_create("the request's body is not valid gzip", &body->inflater);
}

static sp_status *store(void *context, sp_bytes bytes) {
  sv_body *body = context;
  int64_t size = (int64_t)(body->text.size + bytes.size);
  if (size > body->limit) return too_large(body);
  if (sv_claim_set(body->claim, size) > body->claim->budget->limit - size)
    return sv_budget_error(body->claim->budget);
  sp_text_append(&body->text, bytes.data, bytes.size);
  return sp_text_check(&body->text);
}

sp_status *sv_body_append(sv_body *body, sp_bytes bytes) {
  body->received += (int64_t)bytes.size;
  if (body->received > body->limit) return too_large(body);
  return body->inflater ? sv_inflate(body->inflater, bytes, store, body) : store(body, bytes);
}

sp_status *sv_body_end(const sv_body *body) {
  return body->inflater ? sv_inflater_finish(body->inflater) : NULL;
}

void sv_body_free(sv_body *body) {
  sv_inflater_free(body->inflater);
  body->inflater = NULL;
  sp_text_free(&body->text);
}
