// A REST request, from its route through the model to the reply, which must be JSON if it says so.
// The parts of an input are the verb, the target, Accept-Encoding and the body. The verb CONFIG
// stands for reading the body as a model config file.
#include <string.h>

#include "base/quote.h"
#include "fuzz/service.h"
#include "server/json/syntax.h"
#include "server/models/config.h"
#include "server/rest/body.h"
#include "server/rest/exchange.h"
#include "server/rest/gzip.h"

enum { MOST_BODY_BYTES = 1 << 16 };

static const char *take_text(sp_bytes *input, sp_arena *arena) {
  sp_bytes part = take_part(input, arena);
  return sp_arena_string(arena, part.data, part.size);
}

static sp_status *ignore_member(void *context, const char *key, const char *value) {
  (void)context, (void)key, (void)value;
  return NULL;
}

static void require_sound_reply(const sv_exchange *exchange) {
  const sv_reply *reply = &exchange->reply;
  sp_bytes body = {sp_text_string(&reply->body), reply->body.size};
  REQUIRE(reply->code != 500 && sp_is_utf8(body));
  if (!reply->content_type || strcmp(reply->content_type, "application/json") != 0) return;
  REQUIRE_OK(sv_json_check_syntax(body, ignore_member, NULL, &(const char *){0}));
}

static void answer(const char *verb, const char *target, sp_bytes sent) {
  sv_budget budget = {.limit = 2 * (int64_t)MOST_BODY_BYTES};
  sv_body body = {MOST_BODY_BYTES, &(sv_claim){&budget}};
  sv_exchange exchange = {fuzz_service(), .verb = verb, .target = target,
                          .call.on_done = signal_end_of_call};
  sv_exchange_route(&exchange, NULL);
  sp_status *status = sv_body_begin(&body, sent.size, sent.size && *sent.data == 0x1f);
  if (!status) status = sv_body_append(&body, sent);
  if (!status) status = sv_body_end(&body);
  if (status) sv_exchange_fail(&exchange, status);
  bool has_ended = sv_exchange_start(&exchange, (sp_bytes){body.text.data, body.text.size});
  sv_body_free(&body);
  if (!has_ended) wait_for_end_of_call();
  sv_exchange_finish(&exchange);
  require_sound_reply(&exchange);
  sv_exchange_record(&exchange);
  sv_exchange_free(&exchange);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  sp_bytes input = {(const char *)data, size};
  const char *verb = take_text(&input, &arena), *target = take_text(&input, &arena);
  sv_accepts_gzip(take_text(&input, &arena));
  if (strcmp(verb, "CONFIG") != 0) answer(verb, target, input);
  else accepted(sv_config_parse(input, &(sp_path_map){0}, &arena, &(sv_config){0}));
  sp_arena_free(&arena);
  return 0;
}
