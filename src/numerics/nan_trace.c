// Finding what made the NaN that left a launch.
//
// The launch runs again with taps, and keeps only a census of each. A value with a NaN inherits its
// cause from a source that has one, or else is a cause itself, and so for infinities. A NaN that
// is discarded is thus never blamed. A second run stops at the cause, to describe its operands.
#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "numerics/blame.h"
#include "numerics/rerun.h"

typedef struct {
  int64_t time; // How many taps its participant had passed, itself included. 0 if there is none.
  int participant, position;
  int64_t iteration; // Of the innermost loop, or -1.
} cause;

typedef struct {
  sp_census census;          // Of the latest value.
  cause causes[SP_ODDITIES]; // Of the latest value that had one.
  bool feeds_select;
  bool *nans; // By element, once a value that feeds a select has had any.
} tap_state;

typedef struct {
  sp_nan_check *check;
  const sp_map *received;
  sp_rerun rerun;
  tap_state **states; // By participant and position.
  int64_t *times;     // By participant.
  cause wanted;       // For the second run.
  cause earliest;     // Among the NaNs that have left.
  bool has_stopped;
  sp_text *out;
} tracer;

static const sp_taps *taps_of(const tracer *t, int participant) {
  return t->rerun.compiled[participant].lowered->taps;
}

static bool is_select(const sp_tap *tap) {
  return tap->kind == SP_TAP_OUTPUT && sp_starts_with(tap->op, "Select");
}

static void keep_earlier(cause *kept, cause other) {
  if (other.time && (!kept->time || other.time < kept->time)) *kept = other;
}

// ---- Causes ----

static bool passes_select(const sp_sighting *seen, const tap_state *own, int source,
                          const tap_state *state) {
  return !state->nans || !is_select(seen->tap) ||
         !sp_same_dims(&seen->taps->all.items[source]->type, &seen->tap->type) ||
         state->nans[own->census.first_nan];
}

static void inherit_from(const tracer *t, const sp_sighting *seen, int participant,
                         sp_oddity oddity, cause *present, cause *past) {
  const tap_state *own = &t->states[seen->participant][seen->position];
  for (int i = 0; i < seen->tap->sources.count; i++) {
    sp_tap_source source = seen->tap->sources.items[i];
    int position = sp_find_tap(taps_of(t, participant), seen->taps->all.items[source.tap]->number);
    if (position < 0) continue;
    const tap_state *state = &t->states[participant][position];
    if (state->census.counts[oddity] &&
        (oddity != SP_NAN || passes_select(seen, own, source.tap, state)))
      keep_earlier(present, state->causes[oddity]);
    else if (source.is_carried) keep_earlier(past, state->causes[oddity]);
  }
}

static cause find_cause(const tracer *t, const sp_sighting *seen, sp_oddity oddity) {
  cause present = {0}, past = {0};
  inherit_from(t, seen, seen->participant, oddity, &present, &past);
  for (int other = 0;
       seen->tap->crosses_replicas && !present.time && other < t->rerun.launch->replica_count;
       other++)
    if (t->states[other]) inherit_from(t, seen, other, oddity, &present, &past);
  if (present.time || past.time) return present.time ? present : past;
  return (cause){t->times[seen->participant], seen->participant, seen->position,
                 seen->tap->loop < 0 ? -1 : seen->trips[seen->tap->loop]};
}

// ---- Descriptions ----

// The piece of the argument that holds the oddity may be another logical core's.
static bool explain_argument(const tracer *t, int participant, const sp_tap *tap,
                             sp_oddity oddity) {
  const sp_monitored_launch *launch = t->rerun.launch;
  const sp_cluster_argument *argument = &launch->cluster->arguments.items[tap->index];
  int cores = launch->cluster->placement.spmd_cores, pieces = (int)argument->tiling.piece_count;
  for (int i = 0; i < pieces * (cores ? cores : 1); i++) {
    int input = sp_input_of_piece(argument, participant + i / pieces, i % pieces);
    const sp_variable *variable = launch->arguments->variables[input];
    const sp_tensor *value =
        variable ? launch->arguments->snapshots[input] : launch->call->inputs[input];
    if (!sp_tensor_has(value, oddity)) continue;
    sp_explain_tensor(t->check, oddity, value, variable,
                      launch->call->node->inputs.items[input].node, t->out);
    return true;
  }
  return false;
}

static bool is_constant_node(const sp_tap *tap) { return !strcmp(tap->op, "Const"); }

static void explain_infinity(tracer *t, cause made) {
  const sp_taps *taps = taps_of(t, made.participant);
  const sp_tap *tap = taps->all.items[made.position];
  if (tap->kind == SP_TAP_ARGUMENT && explain_argument(t, made.participant, tap, SP_INFINITY))
    return;
  sp_locus locus =
      sp_locus_of_tap(t->rerun.launch, made.participant, taps, tap, NULL, &t->rerun.arena);
  sp_text_format(t->out, "%s '%s' (%s)",
                 tap->host_site >= 0 ? "which arrived from" : "first made by", locus.node,
                 locus.op);
  if (is_constant_node(tap)) return;
  sp_text_format(t->out, " on replica %d", locus.replica);
  if (made.iteration >= 0) sp_text_format(t->out, " in iteration %" PRId64, made.iteration);
}

static void describe_operands(tracer *t, const sp_sighting *seen) {
  for (int i = 0; i < seen->tap->operand_count; i++) {
    int position = seen->tap->operands[i];
    if (position < 0) continue;
    const sp_tap *operand = seen->taps->all.items[position];
    const tap_state *state = &t->states[seen->participant][position];
    sp_describe_operand(i, operand->variable ? operand->variable : operand->name, &operand->type,
                        &state->census, t->out);
    if (state->census.counts[SP_INFINITY]) explain_infinity(t, state->causes[SP_INFINITY]);
  }
}

// False if the tap's own node made the NaN.
static bool explain_arrival(const tracer *t, const sp_sighting *seen, const sp_census *census) {
  const sp_tap *tap = seen->tap;
  if (tap->kind == SP_TAP_ARGUMENT) return explain_argument(t, seen->participant, tap, SP_NAN);
  const sp_tensor *blame = sp_map_get(t->received, &tap->host_site, sizeof tap->host_site);
  const sp_bytes *message = blame ? blame->data : NULL;
  if (message) sp_text_append(t->out, message->data, message->size);
  else if (tap->host_site >= 0)
    sp_describe_arrival(SP_NAN, &tap->type, census, t->out, "data from the host, for node '%s'",
                        tap->name);
  else if (is_constant_node(tap))
    sp_describe_arrival(SP_NAN, &tap->type, census, t->out, "constant '%s'", tap->name);
  else return false;
  return true;
}

static void describe_cause(tracer *t, const sp_sighting *seen, const sp_census *census) {
  sp_locus locus = sp_locus_of_tap(t->rerun.launch, seen->participant, seen->taps, seen->tap,
                                   seen->trips, &t->rerun.arena);
  if (explain_arrival(t, seen, census)) {
    sp_text_format(t->out, "\n  it enters: ");
    sp_describe_whereabouts(&locus, t->out);
    return;
  }
  sp_describe_making(&locus, &seen->tap->type, census, t->out);
  describe_operands(t, seen);
}

// ---- Runs ----

static sp_status *stop(tracer *t) {
  t->has_stopped = true;
  return sp_error(SP_ABORTED, "the search has ended");
}

static sp_status *remember_nans(tracer *t, const sp_sighting *seen, tap_state *state) {
  int64_t count = sp_type_elements(&seen->tap->type);
  if (!state->nans) state->nans = SP_NEW(&t->rerun.arena, bool, count);
  if (!state->nans) return sp_out_of_memory();
  for (int64_t i = 0; i < count; i++)
    state->nans[i] = sp_is_nan_at(seen->tap->type.dtype, seen->data, i);
  return NULL;
}

// Only the operands of the cause need their ranges.
static bool needs_range(const tracer *t, const sp_sighting *seen) {
  if (!t->wanted.time || t->wanted.participant != seen->participant) return false;
  const sp_tap *wanted = seen->taps->all.items[t->wanted.position];
  for (int i = 0; i < wanted->operand_count; i++)
    if (wanted->operands[i] == seen->position) return true;
  return false;
}

static sp_status *on_tap(void *context, const sp_sighting *seen) {
  tracer *t = context;
  const sp_tap *tap = seen->tap;
  tap_state *state = &t->states[seen->participant][seen->position];
  bool is_plain = !needs_range(t, seen) && sp_all_finite(&tap->type, seen->data);
  state->census = is_plain ? (sp_census){0} : sp_take_census(&tap->type, seen->data);
  if (++t->times[seen->participant] == t->wanted.time &&
      seen->participant == t->wanted.participant) {
    describe_cause(t, seen, &state->census);
    return stop(t);
  }
  for (sp_oddity oddity = 0; oddity < SP_ODDITIES; oddity++)
    if (state->census.counts[oddity]) state->causes[oddity] = find_cause(t, seen, oddity);
  if (!state->census.counts[SP_NAN]) return NULL;
  if (tap->kind >= SP_TAP_SENT) keep_earlier(&t->earliest, state->causes[SP_NAN]);
  // The tape ends here.
  if ((tap->kind == SP_TAP_SENT || tap->kind == SP_TAP_DECISIVE) && !t->wanted.time) return stop(t);
  return state->feeds_select && !t->wanted.time ? remember_nans(t, seen, state) : NULL;
}

static sp_status *prepare(tracer *t) {
  SP_TRY(sp_prepare_rerun(&t->rerun));
  const sp_monitored_launch *launch = t->rerun.launch;
  sp_arena *arena = &t->rerun.arena;
  t->states = SP_NEW(arena, tap_state *, launch->replica_count);
  t->times = SP_NEW(arena, int64_t, launch->replica_count);
  if (!t->states || !t->times) return sp_out_of_memory();
  for (int participant = 0; participant < launch->replica_count; participant++) {
    if (!sp_makes_host_calls(launch->cluster, participant)) continue;
    const sp_taps *taps = taps_of(t, participant);
    tap_state *states = t->states[participant] = SP_NEW(arena, tap_state, taps->all.count);
    if (!states) return sp_out_of_memory();
    for (sp_tap *const *tap = taps->all.items; tap < taps->all.items + taps->all.count; tap++)
      for (int i = 0; is_select(*tap) && i < (*tap)->sources.count; i++)
        states[(*tap)->sources.items[i].tap].feeds_select = true;
  }
  return NULL;
}

static sp_status *run(tracer *t, const sp_monitored_launch *launch, const sp_tape *tape) {
  t->rerun = (sp_rerun){launch,
                        tape,
                        sp_way_of(launch),
                        launch->arguments->replicas,
                        &(sp_tapping){.taps_exits = true},
                        .on_tap = on_tap,
                        .context = t};
  t->has_stopped = false;
  sp_status *status = prepare(t);
  if (!status) status = sp_run_rerun(&t->rerun);
  sp_end_rerun(&t->rerun);
  // Without the NaN, the run goes past the end of the tape.
  if (!t->has_stopped && sp_status_code(status) != SP_ABORTED) return status;
  sp_status_free(status);
  return NULL;
}

sp_status *sp_trace_nan(sp_nan_check *check, const sp_monitored_launch *launch, const sp_tape *tape,
                        const sp_map *received, sp_text *out) {
  tracer t = {check, received, .out = out};
  SP_TRY(run(&t, launch, tape));
  t.wanted = t.earliest;
  return t.wanted.time ? run(&t, launch, tape) : NULL;
}
