// A launch is scanned only where its floats end: in what leaves it, and in the operands of its
// decisions. The search for a cause begins once one of those has a NaN.
#include "numerics/nan_check.h"

#include <stdlib.h>

#include "numerics/blame.h"
#include "numerics/rerun.h"
#include "runtime/launch/host_calls.h"
#include "runtime/runtime.h"

typedef struct {
  sp_nan_check *check;
  const sp_monitored_launch *launch;
  sp_arena arena;
  sp_map received; // From a site's index to the blame for the first NaN that came through it.
  sp_text exit;    // Where a NaN left, once one has.
} checked_launch;

// ---- Launches ----

static sp_status *note_receipt(checked_launch *c, const sp_replica_host *host, const int *index) {
  const sp_host_site *site = host->work->sites.items[*index];
  if (site->node || sp_map_get(&c->received, index, sizeof *index)) return NULL;
  const sp_tensor *value = host->registers[site->inputs[0].host->register_index];
  sp_tensor *blame = sp_get_note(&c->check->blames[SP_NAN], value).value;
  bool kept = !blame || (sp_arena_hold_tensor(&c->arena, blame) &&
                         sp_map_put(&c->received, &c->arena, index, sizeof *index, blame));
  return kept ? NULL : sp_out_of_memory();
}

static sp_status *inspect_call(void *context, const sp_replica_run *run, const sp_instr *instr,
                               const void *const *operands) {
  checked_launch *c = context;
  bool is_tap = instr->attrs.index >= SP_TAP_CALLS;
  for (int i = 0; i < instr->operand_count; i++) {
    if (!sp_has_oddity(&instr->operands[i]->type, operands[i], SP_NAN)) continue;
    if (is_tap) sp_describe_decision(instr->origin, instr->origin_op, &c->exit);
    else sp_text_format(&c->exit, "'%s' on the host", instr->origin ? instr->origin : "?");
    return sp_error(SP_ABORTED, "a NaN is about to be used");
  }
  return is_tap ? NULL : note_receipt(c, run->host, &instr->attrs.index);
}

// A result that replicas share is one tensor, and is scanned once.
static void scan_results(checked_launch *c) {
  const sp_monitored_launch *launch = c->launch;
  for (int replica = 0; replica < launch->replica_count; replica++) {
    int shared = replica ? sp_result_count(&launch->compiled[replica - 1]) : 0;
    for (int i = 0; i < sp_result_count(&launch->compiled[replica]); i++) {
      const sp_tensor *value = launch->runs[replica].results[i];
      if (i < shared && value == launch->runs[replica - 1].results[i]) continue;
      if (!sp_tensor_has(value, SP_NAN)) continue;
      sp_locus locus = sp_locus_of_result(launch, replica, i, &c->arena);
      if (locus.variable) sp_text_format(&c->exit, "variable '%s'", locus.variable);
      else sp_text_format(&c->exit, "the cluster's result '%s'", locus.node);
      sp_text_format(&c->exit, " on replica %d", locus.replica);
      return;
    }
  }
}

static sp_status *explain(checked_launch *c, const sp_tape *tape) {
  SP_TRY(sp_text_check(&c->exit));
  sp_text message = {0};
  sp_status *status = sp_trace_nan(c->check, c->launch, tape, &c->received, &message);
  if (status) {
    sp_text_free(&message);
    return sp_annotate(status, "looking for the source of the NaN that reaches %s", c->exit.data);
  }
  if (!message.size)
    sp_text_format(&message,
                   "cluster '%s' made a NaN, but makes none while its nodes are watched, so an "
                   "optimisation has a part in it; 'softpod diff' will find where",
                   c->launch->cluster->body.name);
  sp_text_format(&message, "\n  it reaches %s", c->exit.data);
  return sp_text_to_error(&message, SP_INVALID_ARGUMENT);
}

static sp_status *run_and_scan(checked_launch *c) {
  sp_tape *tape;
  SP_TRY(sp_start_tape(c->launch, (sp_taping){.inspect = inspect_call, .context = c}, &c->arena,
                       &tape));
  sp_status *status = c->launch->run(c->launch);
  if (!status) scan_results(c);
  if (!c->exit.size && !c->exit.failed)
    return status ? status : c->launch->apply_patches(c->launch);
  sp_status_free(status);
  return explain(c, tape);
}

static sp_status *check_launch(sp_monitor *monitor, const sp_monitored_launch *launch) {
  checked_launch c = {(sp_nan_check *)monitor, launch};
  sp_status *status = run_and_scan(&c);
  sp_text_free(&c.exit);
  sp_arena_free(&c.arena);
  return status;
}

// ---- Steps ----

static sp_status *note_feeds(sp_monitor *monitor, const sp_graph *step, sp_tensor *const *feeds) {
  for (int i = 0; i < step->parameters.count; i++) {
    const sp_type *type = &feeds[i]->type;
    if (sp_all_finite(type, feeds[i]->data)) continue;
    sp_census census = sp_take_census(type, feeds[i]->data);
    for (sp_oddity oddity = 0; oddity < SP_ODDITIES; oddity++) {
      if (!census.counts[oddity]) continue;
      sp_text message = {0};
      sp_describe_arrival(oddity, type, &census, &message, "feed '%s'",
                          step->parameters.items[i]->name);
      SP_TRY(sp_blame((sp_nan_check *)monitor, oddity, feeds[i], &message, false));
    }
  }
  return NULL;
}

static sp_status *check_results(sp_monitor *monitor, const sp_context *context,
                                const sp_graph *step, sp_tensor *const *results) {
  (void)context;
  sp_nan_check *check = (sp_nan_check *)monitor;
  for (int i = 0; i < SP_ODDITIES; i++) sp_sweep_notes(&check->blames[i]);
  for (int i = 0; i < step->results.count; i++) {
    if (!sp_tensor_has(results[i], SP_NAN)) continue;
    sp_port port = step->results.items[i];
    sp_text message = {0};
    sp_explain_tensor(check, SP_NAN, results[i], NULL, port.node, &message);
    sp_text_format(&message, "\n  it reaches fetch '%s:%d'", port.node->name, port.index);
    return sp_text_to_error(&message, SP_INVALID_ARGUMENT);
  }
  return NULL;
}

static void destroy(sp_monitor *monitor) {
  sp_nan_check *check = (sp_nan_check *)monitor;
  for (int i = 0; i < SP_ODDITIES; i++) sp_notes_destroy(&check->blames[i]);
  free(check);
}

sp_status *sp_check_numerics_of(sp_runtime *runtime) {
  sp_nan_check *check = malloc(sizeof *check);
  if (!check) return sp_out_of_memory();
  static const sp_tapping decisions = {.taps_exits = true, .only_decisions = true};
  check->monitor = (sp_monitor){check_launch, sp_check_host_node, note_feeds, check_results,
                                destroy,      &decisions};
  for (int i = 0; i < SP_ODDITIES; i++) sp_notes_init(&check->blames[i]);
  runtime->monitor = &check->monitor;
  return NULL;
}
