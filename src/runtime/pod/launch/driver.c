#include "runtime/pod/launch/driver.h"

#include "runtime/pod/launch/relay.h"
#include "runtime/pod/launch/share.h"
#include "runtime/pod/remote.h"
#include "runtime/pod/state.h"
#include "runtime/record.h"

// The driver keeps a smaller variable even if only other hosts use it, to save fetching it later.
enum { LEAST_SHED_BYTES = 64 << 10 };

// One host's replicas, by rising id.
typedef struct {
  SP_VECTOR(int) replicas;
  sp_packet request;
  sp_question question;
  SP_VECTOR(sp_tensor **) returned; // Where each tensor of its reply goes.
} share;

typedef struct {
  sp_spread_launch l;
  sp_pod *pod;
  int replica_count, host_count;
  int32_t *hosts; // By replica.
  share *shares;  // By host.
  int first_host; // That has replicas.
  bool spans_hosts;
  sp_copies **same; // By result, where other hosts keep one that is the same everywhere.
  sp_cancel cancel; // Requested when any host fails.
  sp_context context;
  sp_relay relay;
  uint64_t number, epoch;
} spread;

static sp_portable *portable_of(const spread *s, int replica) {
  return s->l.compiled[replica].portable;
}

static int result_count(const spread *s, int replica) {
  return portable_of(s, replica)->program->body.results.count;
}

static bool makes_calls(const spread *s, int replica) { return s->l.runs[replica].host; }

static sp_status *deal_replicas(spread *s) {
  s->hosts = SP_NEW(s->l.arena, int32_t, s->replica_count);
  s->shares = SP_NEW(s->l.arena, share, s->host_count);
  s->same = SP_NEW(s->l.arena, sp_copies *, result_count(s, 0));
  if (!s->hosts || !s->shares || !s->same) return sp_out_of_memory();
  sp_core_set cores = s->l.cores;
  for (int replica = 0; replica < s->replica_count; replica++) {
    int first = replica * s->l.call->node->cluster->placement.cores_per_replica;
    int host = sp_pod_host_of_core(s->pod, cores.ids ? cores.ids[first] : cores.first + first);
    s->hosts[replica] = host;
    s->spans_hosts |= host != s->hosts[0];
    if (!replica || host < s->first_host) s->first_host = host;
    if (!SP_PUSH(s->l.arena, &s->shares[host].replicas, replica)) return sp_out_of_memory();
  }
  return NULL;
}

// A shared parameter is one tensor on each host. Its own will do if it has it.
static sp_tensor *argument_of(const spread *s, int replica, int parameter) {
  const bool *shared = s->l.compiled[replica].shared_parameters;
  if (!shared || !shared[parameter]) return s->l.runs[replica].arguments[parameter];
  int host = s->hosts[replica];
  sp_tensor *own = s->l.runs[s->shares[host].replicas.items[0]].arguments[parameter];
  sp_tensor *common = s->l.runs[0].arguments[parameter];
  return !sp_host_holds(s->pod, host, common) && sp_host_holds(s->pod, host, own) ? own : common;
}

// ---- Requests ----

static void release_object(void *object) { sp_object_release(object); }

// The hosts are recorded first, so that after a failure they drop whatever they did make.
static sp_status *expect_result(spread *s, int host, sp_copies **copies) {
  if (!*copies) {
    *copies = sp_copies_create(s->pod->ledger, sp_new_tensor_id(s->pod));
    if (!*copies || !sp_arena_defer(s->l.arena, release_object, *copies)) return sp_out_of_memory();
  }
  sp_add_holder(*copies, host);
  return NULL;
}

static sp_status *decide_fate(spread *s, int replica, int result, int64_t *fate) {
  int host = s->hosts[replica];
  share *own = &s->shares[host];
  const sp_result_plan *plan = &portable_of(s, replica)->results[result];
  sp_tensor **slot = &s->l.runs[replica].results[result];
  bool is_small = plan->use == SP_RESULT_OUTPUT && sp_type_bytes(plan->type) <= SP_MOST_SMALL_BYTES;
  bool is_wanted = plan->is_same
                       ? replica == own->replicas.items[0] && (!is_small || host == s->first_host)
                       : plan->use != SP_RESULT_SHARED_VARIABLE || replica == 0;
  *fate = SP_FATE_DROP;
  if (plan->use == SP_RESULT_OPERAND || !is_wanted) return NULL;
  if (is_small) {
    *fate = SP_FATE_RETURN;
    return SP_PUSH(s->l.arena, &own->returned, slot) ? NULL : sp_out_of_memory();
  }
  sp_copies *fresh = NULL, **copies = plan->is_same ? &s->same[result] : &fresh;
  SP_TRY(expect_result(s, host, copies));
  *fate = (*copies)->id;
  if (plan->is_same && host != s->first_host) return NULL;
  return sp_remote_tensor(s->pod, *copies, plan->type, slot);
}

// See share.h.
static sp_status *write_request(spread *s, int host) {
  share *own = &s->shares[host];
  sp_packet *request = &own->request;
  const int *replicas = own->replicas.items;
  int count = own->replicas.count;
  sp_put_int(request, (int64_t)s->number);
  sp_put_int(request, (int64_t)s->epoch);
  sp_put_int(request, s->spans_hosts ? s->replica_count : 0);
  for (int i = 0; s->spans_hosts && i < s->replica_count; i++) sp_put_int(request, s->hosts[i]);
  sp_put_int(request, count);
  for (int i = 0; i < count; i++) {
    sp_tensor *handle;
    SP_TRY(sp_portable_handle(portable_of(s, replicas[i]), host, &handle));
    sp_put_int(request, replicas[i]);
    sp_put_tensor(request, handle, SP_PASS_CHEAPLY);
    sp_put_int(request, makes_calls(s, replicas[i]));
  }
  for (int parameter = 0; parameter <= s->l.call->node->cluster->parameter_count; parameter++)
    for (int i = 0; i < count; i++)
      sp_put_tensor(request, argument_of(s, replicas[i], parameter), SP_PASS_CHEAPLY);
  for (int i = 0; i < count; i++) {
    for (int result = 0; result < result_count(s, replicas[i]); result++) {
      int64_t fate;
      SP_TRY(decide_fate(s, replicas[i], result, &fate));
      sp_put_int(request, fate);
    }
  }
  return NULL;
}

// ---- Running ----

static sp_status *prepare_own_run(spread *s, int replica, sp_replica_run *run) {
  int count = s->l.call->node->cluster->parameter_count + 1;
  sp_tensor **arguments = SP_NEW(s->l.arena, sp_tensor *, count);
  sp_relay_caller *caller = SP_NEW(s->l.arena, sp_relay_caller, 1);
  if (!arguments || !caller) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    arguments[i] = argument_of(s, replica, i);
    if (!sp_tensor_is_absent(arguments[i])) continue;
    // The absent tensor keeps it. A reference here would stop a patch from going in place.
    SP_TRY(sp_tensor_fetch(arguments[i], &arguments[i]));
    sp_tensor_release(arguments[i]);
  }
  *run = s->l.runs[replica];
  run->arguments = arguments;
  run->epoch = s->epoch;
  if (makes_calls(s, replica)) {
    *caller =
        (sp_relay_caller){&s->context, s->number, replica, portable_of(s, replica), &s->relay};
    run->call_host = sp_call_in_turn;
    run->host = caller;
  }
  return sp_portable_executable(portable_of(s, replica), s->spans_hosts ? s->hosts : NULL,
                                &run->executable);
}

static sp_status *run_own_share(spread *s) {
  const share *own = &s->shares[SP_DRIVER];
  int count = own->replicas.count;
  if (!count) return NULL;
  sp_replica_run *runs = SP_NEW(s->l.arena, sp_replica_run, count);
  if (!runs) return sp_out_of_memory();
  for (int i = 0; i < count; i++) SP_TRY(prepare_own_run(s, own->replicas.items[i], &runs[i]));
  sp_runtime *runtime = s->context.runtime;
  if (!sp_is_recording(runtime->recorder))
    return runtime->engine->run(runtime->engine, runs, count, &s->cancel);
  sp_host_call call = *s->l.call;
  call.context = &s->context;
  return sp_run_recorded_replicas(&call, s->l.cores, runs, count, NULL);
}

static sp_status *await_share(spread *s, share *own) {
  sp_packet reply = {0};
  SP_TRY(sp_await_answer(&own->question, &s->cancel, &reply));
  for (int i = 0; i < own->returned.count; i++)
    *own->returned.items[i] = sp_tensor_retain(sp_take_tensor(&reply, false));
  sp_status *status = sp_packet_check(&reply);
  sp_packet_free(&reply);
  return status;
}

// The cause of a failure says more than the cancellations that follow from it.
static sp_status *worse_of(sp_status *first, sp_status *second) {
  bool takes_second = !first || (second && sp_status_code(first) == SP_CANCELLED &&
                                 sp_status_code(second) != SP_CANCELLED);
  sp_status_free(takes_second ? first : second);
  return takes_second ? second : first;
}

static sp_status *await_shares(spread *s, sp_status *status) {
  if (!s->spans_hosts && s->first_host == SP_DRIVER) return status;
  sp_span span;
  sp_span_begin(&span, s->context.runtime->recorder, SP_WORK_AWAITING_HOSTS);
  for (int host = 1; host < s->host_count; host++)
    if (s->shares[host].replicas.count) status = worse_of(status, await_share(s, &s->shares[host]));
  sp_span_end_as(&span, "await", s->l.call->node->cluster->body.name, NULL, NULL);
  return status;
}

static sp_status *run_everywhere(spread *s) {
  sp_status *status = NULL;
  for (int host = 1; host < s->host_count && !status; host++)
    if (s->shares[host].replicas.count) status = write_request(s, host);
  for (int host = 1; host < s->host_count; host++) {
    share *own = &s->shares[host];
    if (status) sp_packet_free(&own->request);
    else if (own->replicas.count)
      sp_begin_question(&own->question, s->pod, host, SP_TOPIC_LAUNCH, &own->request, &s->cancel);
  }
  if (status) return status;
  status = run_own_share(s);
  if (status) sp_cancel_request(&s->cancel);
  return await_shares(s, status);
}

static sp_status *run_with_relay(spread *s) {
  s->relay = (sp_relay){s->pod, &s->context, s->l.runs, s->replica_count,
                        .takes_turns = !portable_of(s, 0)->diverges};
  for (int replica = 0; replica < s->replica_count; replica++) {
    if (!makes_calls(s, replica)) continue;
    if (!s->relay.caller_counts) s->relay.caller_counts = SP_NEW(s->l.arena, int, s->host_count);
    if (!s->relay.caller_counts) return sp_out_of_memory();
    s->relay.caller_counts[s->hosts[replica]]++;
    ((sp_replica_host *)s->l.runs[replica].host)->context.cancel = &s->cancel;
  }
  if (!s->relay.caller_counts) return run_everywhere(s);
  s->number = sp_relay_open(&s->relay);
  sp_status *status = run_everywhere(s);
  sp_relay_close(&s->relay);
  return status;
}

// Launches that span hosts go one at a time, so that their collectives have one order. They take
// the only core of a system that stands for the network.
static sp_status *run_in_order(spread *s) {
  sp_system *network = s->pod->network;
  sp_core_set all = {NULL, 0, 1};
  if (s->first_host != SP_DRIVER) sp_before_blocking(&s->context);
  if (!s->spans_hosts) return run_with_relay(s);
  if (!sp_system_try_occupy(network, all)) {
    sp_before_blocking(&s->context);
    SP_TRY(sp_system_occupy(network, all, &s->cancel));
  }
  s->epoch = s->pod->epoch;
  sp_status *status = run_with_relay(s);
  if (status) s->pod->epoch++;
  sp_system_vacate(network, all);
  return status;
}

// ---- Afterwards ----

static void share_same_results(const spread *s) {
  sp_tensor *const *made = s->l.runs[s->shares[s->first_host].replicas.items[0]].results;
  for (int result = 0; result < result_count(s, 0); result++) {
    if (!portable_of(s, 0)->results[result].is_same) continue;
    for (int replica = 0; replica < s->replica_count; replica++)
      if (!s->l.runs[replica].results[result])
        s->l.runs[replica].results[result] = sp_tensor_retain(made[result]);
  }
}

static bool is_used_by_driver(const spread *s, const sp_cluster_argument *argument, int piece,
                              const sp_tensor *value) {
  const share *own = &s->shares[SP_DRIVER];
  for (int i = 0; i < own->replicas.count; i++)
    if (argument_of(s, own->replicas.items[i], argument->first_parameter + piece) == value)
      return true;
  return false;
}

// Lets go of the driver's copy of a variable that only other hosts read.
static void shed_variable(const spread *s, const sp_cluster_argument *argument, int replica,
                          int piece) {
  int input = sp_input_of_piece(argument, replica, piece);
  sp_tensor *value = s->l.arguments->snapshots[input], *absent = NULL;
  if (!value || s->hosts[replica] == SP_DRIVER || sp_tensor_is_absent(value) ||
      sp_type_bytes(&value->type) < LEAST_SHED_BYTES ||
      !sp_host_holds(s->pod, s->hosts[replica], value) ||
      is_used_by_driver(s, argument, piece, value))
    return;
  sp_status_free(sp_move_tensor(s->pod, value, s->hosts[replica], &absent));
  if (absent) sp_variable_share(s->l.arguments->variables[input], value, absent);
  sp_tensor_release(absent);
}

static void shed_variables(const spread *s) {
  const sp_cluster *cluster = s->l.call->node->cluster;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    if (!argument->is_variable || s->l.compiled->lowered->first_written[i] >= 0) continue;
    for (int replica = 0; replica < (argument->per_replica ? s->replica_count : 1); replica++)
      for (int piece = 0; piece < argument->tiling.piece_count; piece++)
        shed_variable(s, argument, replica, piece);
  }
}

sp_status *sp_run_spread(const sp_spread_launch *launch, sp_copies ***same) {
  const sp_context *context = launch->call->context;
  sp_pod *pod = context->runtime->pod;
  spread s = {*launch, pod, launch->call->node->cluster->placement.replica_count,
              sp_pod_host_count(pod), .context = *context};
  SP_TRY(deal_replicas(&s));
  sp_cancel_init(s.context.cancel = &s.cancel, context->cancel);
  sp_status *status = run_in_order(&s);
  sp_cancel_destroy(&s.cancel);
  if (status) return status;
  share_same_results(&s);
  shed_variables(&s);
  *same = s.same;
  return NULL;
}

// A result that is also an argument or a constant has copies already, so it gets a new identity.
void sp_note_same_results(const sp_spread_launch *l, sp_copies *const *same) {
  int replica_count = l->call->node->cluster->placement.replica_count;
  for (int result = 0; result < l->compiled->portable->program->body.results.count; result++) {
    sp_tensor *value = l->runs->results[result];
    if (!same[result] || sp_tensor_is_absent(value)) continue;
    sp_tensor *noted = NULL;
    if (sp_attach_copies(value, same[result])) noted = sp_tensor_retain(value);
    else sp_status_free(sp_tensor_view(value, 0, &value->type, &noted));
    if (!noted) continue;
    sp_attach_copies(noted, same[result]);
    for (int replica = 0; replica < replica_count; replica++) {
      sp_tensor **slot = &l->runs[replica].results[result];
      if (*slot == noted) continue;
      sp_tensor_release(*slot);
      *slot = sp_tensor_retain(noted);
    }
    sp_tensor_release(noted);
  }
}
