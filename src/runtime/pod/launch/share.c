#include "runtime/pod/launch/share.h"

#include <stdlib.h>

#include "eval/eval.h"
#include "runtime/launch/host_calls.h"
#include "runtime/pod/launch/portable.h"
#include "runtime/pod/launch/relay.h"
#include "runtime/pod/state.h"

enum { STACK_BYTES = 4096 };

typedef struct {
  const sp_context *context;
  sp_packet *request;
  sp_arena arena;
  int count;
  sp_replica_run *runs;
  sp_relay_caller *callers;
} share;

// ---- Patches ----

// A variable's new value, not yet made. The launch may still fail on another host, so the old one
// must stay as it is. By the time that the new one is wanted, the driver has usually let the old
// one go, and it can be changed in place.
typedef struct {
  sp_absence absence;
  sp_portable *portable;
  const sp_instr *patch;
  sp_tensor *operands[3];
} promise;

static sp_status *keep_promise(sp_tensor *tensor, bool remembers, sp_tensor **out) {
  (void)remembers;
  const promise *p = tensor->owner;
  sp_tensor *target = NULL;
  if (sp_tensor_claim(p->operands[0], 1)) target = sp_tensor_retain(p->operands[0]);
  else SP_TRY(sp_tensor_create(&tensor->type, &target));
  const void *operands[] = {p->operands[0]->data, p->operands[1]->data, p->operands[2]->data};
  sp_status *status = sp_eval_into(p->patch, operands, target->data, p->portable->runtime->pool);
  if (status) sp_tensor_release(target);
  else *out = target;
  return status;
}

static void free_promise(void *absence) {
  promise *p = absence;
  sp_tensor_release_all(p->operands, 3);
  sp_object_release(&p->portable->object);
  free(p);
}

static sp_status *promise_patch(sp_portable *portable, const sp_replica_run *run, int result,
                                sp_tensor **out) {
  const sp_result_plan *plan = &portable->results[result];
  promise *p = malloc(sizeof *p);
  if (!p) return sp_out_of_memory();
  *p = (promise){{keep_promise},
                 (sp_portable *)sp_object_retain(&portable->object),
                 plan->patch,
                 {sp_tensor_retain(run->arguments[plan->patch->operands[0]->attrs.index]),
                  sp_tensor_retain(run->results[result]),
                  sp_tensor_retain(run->results[plan->last_operand])}};
  sp_status *status = sp_tensor_create_absent(&plan->patch->type, &p->absence, free_promise, out);
  if (status) free_promise(p);
  return status;
}

// ---- The request ----

static const sp_block *body_of(const share *s, int index) {
  return &s->callers[index].portable->program->body;
}

static sp_status *require(const share *s, bool holds) {
  s->request->is_malformed |= !holds;
  return sp_packet_check(s->request);
}

static sp_status *take_replica(share *s, int index, const int32_t *hosts, int replica_count) {
  sp_replica_run *run = &s->runs[index];
  sp_relay_caller *caller = &s->callers[index];
  run->id = caller->replica = (int)sp_take_int(s->request, 0, replica_count - 1);
  sp_tensor *handle = sp_take_tensor(s->request, false);
  run->call_host = sp_take_int(s->request, 0, 1) ? sp_call_driver : sp_skip_host_call;
  run->host = caller;
  SP_TRY(sp_packet_check(s->request));
  SP_TRY(sp_portable_of(handle, &caller->portable));
  SP_TRY(require(s, caller->portable->program->replica_count == replica_count));
  run->results = SP_NEW(&s->arena, sp_tensor *, body_of(s, index)->results.count);
  if (!run->results) return sp_out_of_memory();
  if (!index || caller->portable != caller[-1].portable)
    return sp_portable_executable(caller->portable, hosts, &run->executable);
  run->executable = run[-1].executable;
  return NULL;
}

static sp_status *take_replicas(share *s) {
  uint64_t launch = (uint64_t)sp_take_int(s->request, 0, INT64_MAX);
  uint64_t epoch = (uint64_t)sp_take_int(s->request, 0, INT64_MAX);
  int spread_count = sp_take_count(s->request);
  int32_t *hosts = SP_NEW(&s->arena, int32_t, spread_count);
  for (int i = 0; hosts && i < spread_count; i++)
    hosts[i] = (int32_t)sp_take_int(s->request, 0, sp_pod_host_count(s->context->runtime->pod) - 1);
  int count = sp_take_count(s->request);
  s->runs = SP_NEW(&s->arena, sp_replica_run, count);
  s->callers = SP_NEW(&s->arena, sp_relay_caller, count);
  if (!hosts || !s->runs || !s->callers) return sp_out_of_memory();
  SP_TRY(require(s, count > 0));
  for (; s->count < count; s->count++) {
    s->runs[s->count].epoch = epoch;
    s->callers[s->count] = (sp_relay_caller){s->context, launch};
    SP_TRY(take_replica(s, s->count, spread_count ? hosts : NULL,
                        spread_count ? spread_count : count));
  }
  return NULL;
}

static sp_status *take_arguments(share *s) {
  size_t stride = (size_t)body_of(s, 0)->parameters.count;
  sp_tensor **values = SP_NEW(&s->arena, sp_tensor *, (size_t)s->count * stride);
  if (!values) return sp_out_of_memory();
  for (size_t parameter = 0; parameter < stride; parameter++) {
    for (int i = 0; i < s->count; i++) {
      const sp_instrs *parameters = &body_of(s, i)->parameters;
      sp_tensor *value = values[(size_t)i * stride + parameter] = sp_take_tensor(s->request, false);
      SP_TRY(require(s, value && (size_t)parameters->count == stride &&
                            sp_same_type(&value->type, &parameters->items[parameter]->type)));
      s->runs[i].arguments = &values[(size_t)i * stride];
    }
  }
  return NULL;
}

static sp_status *keep_result(const share *s, int index, int result, sp_tensor_id id) {
  sp_store *store = &s->context->runtime->pod->store;
  sp_portable *portable = s->callers[index].portable;
  const sp_replica_run *run = &s->runs[index];
  if (!portable->results[result].patch) return sp_store_add(store, id, run->results[result]);
  sp_tensor *promised;
  SP_TRY(promise_patch(portable, run, result, &promised));
  sp_status *status = sp_store_add(store, id, promised);
  sp_tensor_release(promised);
  return status;
}

static sp_status *run(share *s, sp_packet *reply) {
  SP_TRY(take_replicas(s));
  SP_TRY(take_arguments(s));
  sp_engine *engine = s->context->runtime->engine;
  SP_TRY(engine->run(engine, s->runs, s->count, s->context->cancel));
  for (int i = 0; i < s->count; i++) {
    for (int result = 0; result < body_of(s, i)->results.count; result++) {
      int64_t fate = sp_take_int(s->request, SP_FATE_RETURN, INT64_MAX);
      if (fate == SP_FATE_RETURN) sp_put_tensor(reply, s->runs[i].results[result], SP_PASS_DATA);
      else if (fate != SP_FATE_DROP) SP_TRY(keep_result(s, i, result, fate));
    }
  }
  return NULL;
}

sp_status *sp_handle_launch(const sp_context *context, int asker, sp_packet *request,
                            sp_packet *reply) {
  (void)asker;
  _Alignas(16) char stack[STACK_BYTES];
  share s = {context, request};
  sp_arena_lend(&s.arena, stack, sizeof stack);
  sp_status *status = run(&s, reply);
  for (int i = 0; i < s.count; i++)
    sp_tensor_release_all(s.runs[i].results, body_of(&s, i)->results.count);
  sp_arena_free(&s.arena);
  return status;
}
