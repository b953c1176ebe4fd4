#include "runtime/pod/launch/relay.h"

#include <string.h>

#include "runtime/pod/state.h"

// ---- Taking turns ----

static void skip_silent_hosts(sp_relay *relay) {
  while (!relay->caller_counts[relay->turn])
    relay->turn = (relay->turn + 1) % sp_pod_host_count(relay->pod);
}

uint64_t sp_relay_open(sp_relay *relay) {
  sp_pod *pod = relay->pod;
  pthread_mutex_init(&relay->mutex, NULL);
  pthread_cond_init(&relay->turned, NULL);
  sp_cancel_watch(relay->context->cancel, &relay->watcher, &relay->mutex, &relay->turned);
  skip_silent_hosts(relay);
  pthread_mutex_lock(&pod->mutex);
  relay->number = ++pod->relay_count;
  relay->next = pod->relays;
  pod->relays = relay;
  pthread_mutex_unlock(&pod->mutex);
  return relay->number;
}

void sp_relay_close(sp_relay *relay) {
  pthread_mutex_lock(&relay->pod->mutex);
  sp_relay **link = &relay->pod->relays;
  while (*link != relay) link = &(*link)->next;
  *link = relay->next;
  pthread_mutex_unlock(&relay->pod->mutex);
  sp_cancel_unwatch(&relay->watcher);
  pthread_cond_destroy(&relay->turned);
  pthread_mutex_destroy(&relay->mutex);
}

// A launch counts as one working thread, which its first call under way stands for. A check that
// has failed ends the launch, so it need not wait.
static sp_status *begin_call(sp_relay *relay, int host, bool is_check) {
  sp_cancel *cancel = relay->context->cancel;
  pthread_mutex_lock(&relay->mutex);
  while (relay->takes_turns && !is_check && relay->turn != host && !sp_is_cancelled(cancel))
    pthread_cond_wait(&relay->turned, &relay->mutex);
  sp_status *status = sp_cancel_check(cancel);
  if (!status && relay->calls_under_way++) sp_count_working_threads(relay->context, 1);
  pthread_mutex_unlock(&relay->mutex);
  return status;
}

// After a failure the turn stays, so that no later call is made.
static sp_status *end_call(sp_relay *relay, sp_status *status) {
  pthread_mutex_lock(&relay->mutex);
  if (--relay->calls_under_way) sp_count_working_threads(relay->context, -1);
  if (!status && ++relay->calls_in_turn == relay->caller_counts[relay->turn]) {
    relay->calls_in_turn = 0;
    relay->turn = (relay->turn + 1) % sp_pod_host_count(relay->pod);
    skip_silent_hosts(relay);
    pthread_cond_broadcast(&relay->turned);
  }
  pthread_mutex_unlock(&relay->mutex);
  return status;
}

// ---- Calling ----

static bool is_check(const sp_relay_caller *caller, const sp_instr *instr) {
  return caller->portable->checks[instr->attrs.index];
}

sp_status *sp_call_in_turn(void *context, const sp_instr *instr, const void *const *operands,
                           void *result) {
  const sp_relay_caller *caller = context;
  if (is_check(caller, instr) && *(const bool *)operands[0]) return NULL;
  sp_relay *relay = caller->relay;
  SP_TRY(begin_call(relay, SP_DRIVER, is_check(caller, instr)));
  return end_call(relay,
                  sp_serve_host_call(relay->runs[caller->replica].host, instr, operands, result));
}

static sp_status *put_call(sp_packet *request, const sp_relay_caller *caller, const sp_instr *instr,
                           const void *const *operands) {
  sp_put_int(request, (int64_t)caller->launch);
  sp_put_int(request, caller->replica);
  sp_put_int(request, instr->attrs.index);
  sp_put_type(request, &instr->type);
  sp_put_int(request, instr->operand_count);
  for (int i = 0; i < instr->operand_count; i++) {
    sp_tensor *copy;
    SP_TRY(sp_tensor_create_from(&instr->operands[i]->type, operands[i], &copy));
    sp_put_tensor(request, copy, SP_PASS_CHEAPLY);
    sp_tensor_release(copy);
  }
  return NULL;
}

sp_status *sp_call_driver(void *context, const sp_instr *instr, const void *const *operands,
                          void *result) {
  const sp_relay_caller *caller = context;
  if (is_check(caller, instr) && *(const bool *)operands[0]) return NULL;
  sp_packet request = {0}, reply = {0};
  sp_status *status = put_call(&request, caller, instr, operands);
  if (!status)
    status = sp_ask(caller->context->runtime->pod, SP_DRIVER, SP_TOPIC_HOST_CALL, &request,
                    caller->context->cancel, &reply);
  const sp_tensor *received = status ? NULL : sp_take_tensor(&reply, true);
  if (received && !sp_same_type(&received->type, &instr->type)) reply.is_malformed = true;
  else if (received) memcpy(result, received->data, sp_type_bytes(&instr->type));
  if (!status) status = sp_packet_check(&reply);
  sp_packet_free(&request);
  sp_packet_free(&reply);
  return status;
}

// The launch stays open until the asker has ended its share, which waits for this answer.
static sp_relay *find_relay(sp_pod *pod, uint64_t number) {
  pthread_mutex_lock(&pod->mutex);
  sp_relay *relay = pod->relays;
  while (relay && relay->number != number) relay = relay->next;
  pthread_mutex_unlock(&pod->mutex);
  return relay;
}

sp_status *sp_handle_host_call(const sp_context *context, int asker, sp_packet *request,
                               sp_packet *reply) {
  sp_relay *relay = find_relay(context->runtime->pod, (uint64_t)sp_take_int(request, 1, INT64_MAX));
  if (!relay) return sp_error(SP_INTERNAL, "a host call came after its launch had ended");
  const sp_replica_host *host = relay->runs[sp_take_int(request, 0, relay->replica_count - 1)].host;
  if (!host) return sp_error(SP_INTERNAL, "a host call came from a replica that makes none");
  int site = (int)sp_take_int(request, 0, host->work->sites.count - 1);
  sp_type type = sp_take_type(request);
  int count = sp_take_count(request);
  sp_tensor **operands = SP_NEW(&request->arena, sp_tensor *, count), *result = NULL;
  if (!operands) return sp_out_of_memory();
  for (int i = 0; i < count; i++) operands[i] = sp_take_tensor(request, false);
  SP_TRY(sp_packet_check(request));
  SP_TRY(begin_call(relay, asker, host->work->sites.items[site]->complaint));
  SP_TRY(end_call(relay, sp_answer_host_call(host, site, operands, &type, &result)));
  sp_put_tensor(reply, result, SP_PASS_CHEAPLY);
  return NULL;
}
