#include "check/trial.h"

#include "eval/eval.h"

static const sp_rule invalid_node = {"invalid-node", SP_SEVERITY_ERROR,
                                     .remedy = "correct its inputs or attributes"};
static const sp_rule uninitialised_variable = {
    "uninitialised-variable", SP_SEVERITY_ERROR,
    .remedy = "initialise or restore the variable before the cluster runs"};
static const sp_rule unchecked = {
    "unchecked", SP_SEVERITY_NOTE,
    .remedy = "give the inputs' shapes, or state this one with tf.ensure_shape"};

sp_found *sp_report(sp_trial *trial, const sp_rule *rule, const sp_node *node, const char *cause,
                    const char *format, ...) {
  if (trial->on_host) return NULL;
  if (rule->severity == SP_SEVERITY_ERROR) {
    trial->has_errors = true;
    if (trial->visit) trial->visit->lineage.doubts |= SP_FAULTY;
  }
  va_list args;
  va_start(args, format);
  sp_found *found = sp_report_va(trial->survey, rule, node, trial->cluster, cause, format, args);
  va_end(args);
  return found;
}

// ---- Lowering one node ----

// A limit of softpod's own, or a failure that rests on doubtful shapes, says nothing about a TPU.
static void judge_failure(sp_trial *trial, const sp_call *call, const sp_status *status) {
  const sp_node *node = call->node;
  if (trial->builder.not_known || trial->visit->lineage.doubts) return;
  if (sp_map_get_name(&trial->survey->misplaced, node->name)) {
    trial->has_errors = true;
    return;
  }
  if (sp_is_flow(node) && (trial->has_errors || trial->has_gaps)) return;
  if (sp_status_code(status) == SP_INVALID_ARGUMENT)
    sp_report(trial, &invalid_node, node, NULL, "%s", sp_status_message(status));
  if (sp_status_code(status) == SP_FAILED_PRECONDITION)
    sp_report(trial, &uninitialised_variable, node, NULL, "it reads a variable that has no value");
}

// False if the lowering failed, or there is none.
static bool lower(sp_trial *trial, sp_call *call) {
  sp_builder *b = &trial->builder;
  const sp_node *node = call->node;
  if (!node->op || !node->op->lower) return false;
  if (sp_is_marked_outside(node, call->marked_outside)) sp_run_lowering(call);
  else sp_lower_node(call);
  if (!sp_failed(b) || sp_status_code(b->status) == SP_RESOURCE_EXHAUSTED) return true;
  sp_status *status = b->status;
  b->status = NULL;
  judge_failure(trial, call, status);
  sp_status_free(status);
  b->not_known = NULL;
  return false;
}

static const sp_item *unknown_input(const sp_trial *trial, const sp_call *call) {
  for (int i = 0; i < sp_input_count(call); i++)
    if (sp_is_unknown(trial, &call->inputs[i])) return &call->inputs[i];
  return NULL;
}

static bool hands_inputs_on(const sp_call *call) {
  const sp_node *node = call->node;
  if (!node->op || !(node->op->flags & SP_OP_TRANSPARENT)) return false;
  for (int i = 0; i < sp_input_count(call); i++)
    if (!sp_item_dtype(&call->inputs[i])) return false;
  return true;
}

static void note_gap(sp_trial *trial, const sp_call *call, const sp_item *unknown) {
  sp_lineage lineage = sp_lineage_of(trial, unknown);
  if (trial->on_host || sp_node_is(call->node, "Assert")) return;
  trial->has_gaps = true;
  if (trial->has_explained_gap) return;
  trial->has_explained_gap = true;
  if (lineage.source && !lineage.source_is_argument && !trial->has_errors)
    sp_report(trial, &unchecked, lineage.source, "",
              "its shape could not be worked out, so what follows from it was checked only for its "
              "ops and types");
}

void sp_attempt_node(sp_trial *trial, sp_call *call) {
  if (sp_is_flow(call->node)) {
    if (sp_can_lower_flow(trial, call) && lower(trial, call)) sp_finish_choice(trial, call);
    else sp_enter_functions(trial, call, NULL);
    return;
  }
  const sp_item *unknown = hands_inputs_on(call) ? NULL : unknown_input(trial, call);
  if (unknown) note_gap(trial, call, unknown);
  if (!unknown && lower(trial, call)) return;
  bool may_be_constant = unknown || trial->visit->lineage.source == call->node;
  if (may_be_constant && !call->node->stateful) trial->visit->lineage.doubts |= SP_UNFOLDED;
  sp_declare_outputs(trial, call, trial->on_host);
}

static void judge_and_lower(sp_trial *trial, sp_call *call) {
  sp_verdict verdict = trial->on_host ? SP_ON_HOST : sp_judge_op(trial, call);
  if (verdict == SP_ON_CORE) {
    sp_note_differences(trial, call);
    sp_judge_list(trial, call);
    if (!sp_judge_constants(trial, call)) sp_declare_outputs(trial, call, false);
    else if (unknown_input(trial, call) || !sp_lower_bounded(trial, call))
      sp_attempt_node(trial, call);
    return;
  }
  trial->on_host++;
  sp_attempt_node(trial, call);
  trial->on_host--;
}

static void visit_node(sp_observer *observer, sp_call *call) {
  sp_trial *trial = (sp_trial *)observer;
  sp_visit *outer = trial->visit;
  sp_settle_lineage(trial, outer ? outer->lineage : (sp_lineage){0});
  sp_visit visit = {outer, call->node,
                    sp_join_lineages(trial, call->node, call->inputs, sp_input_count(call))};
  trial->visit = &visit;
  if (!trial->intercept || !trial->intercept(trial, call)) judge_and_lower(trial, call);
  sp_settle_lineage(trial, visit.lineage);
  if (outer) outer->lineage.doubts |= visit.lineage.doubts;
  trial->visit = outer;
}

sp_status *sp_begin_trial(sp_trial *trial, sp_placement placement) {
  trial->observer = (sp_observer){visit_node, sp_leave_function};
  trial->builder = (sp_builder){.fold = sp_fold};
  SP_TRY(sp_program_create(placement.replica_count, &trial->builder.program));
  trial->scope = (sp_scope){placement, {"random state", SP_U64}, .observer = &trial->observer};
  trial->root = (sp_call){.builder = &trial->builder,
                          .scope = &trial->scope,
                          .random_state = &trial->scope.random_state};
  trial->scope.random_state.value = sp_stand_in(trial, &SP_SCALAR(SP_U64), (sp_lineage){0}).value;
  return NULL;
}

sp_status *sp_end_trial(sp_trial *trial) {
  sp_program_free(trial->builder.program);
  return trial->builder.status;
}
