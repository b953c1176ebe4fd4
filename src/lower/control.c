#include "lower/control.h"

#include "lower/lower.h"

void sp_lower_identity(sp_builder *b, sp_call *call) {
  if (!sp_require(b, sp_input_count(call) >= call->node->output_count, "it has no input")) return;
  for (int i = 0; i < call->node->output_count; i++) call->outputs[i] = call->inputs[i];
}

void sp_lower_const(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_constant(b, sp_attr_tensor(call->node, "value")));
}

// Inlines a function of the node's inputs from `first` on.
static void inline_call(sp_call *call, const sp_graph *function, int first, sp_item *results) {
  sp_lower_function(call, function, call->inputs + first, sp_input_count(call) - first, results,
                    call->node->output_count);
}

void sp_lower_call(sp_builder *b, sp_call *call) {
  (void)b;
  inline_call(call, sp_attr_func(call->node, "f"), 0, call->outputs);
}

sp_value sp_truth_of(sp_builder *b, sp_value x) {
  if (x->type.rank) return sp_scalar(b, SP_BOOL, sp_type_elements(&x->type) > 0);
  if (x->type.dtype != SP_STRING) return sp_convert(b, x, SP_BOOL);
  return sp_not_equal(b, x, sp_constant_from(b, &x->type, &(sp_bytes){"", 0}));
}

// ---- The state that a loop or branch may change: its variables and the random stream ----

typedef struct {
  sp_variable_slot *slot, before;
  bool written; // In any block so far.
} tracked_slot;

typedef struct {
  tracked_slot *items;
  int count;
} tracked_state;

// A variable that is passed twice is tracked once.
static tracked_state track_state(sp_builder *b, const sp_call *call) {
  int inputs = sp_input_count(call);
  tracked_state state = {SP_SCRATCH(b, tracked_slot, inputs + 1)};
  for (int i = 0; state.items && i <= inputs; i++) {
    sp_variable_slot *slot = i < inputs ? call->inputs[i].variable : call->random_state;
    if (!slot || slot->listed) continue;
    if (!slot->value) sp_fail_with(b, sp_uninitialised_error(slot->name));
    state.items[state.count++] = (tracked_slot){slot, *slot};
    slot->listed = true;
  }
  for (int i = 0; i < state.count; i++) state.items[i].slot->listed = false;
  return state;
}

static void begin_block(sp_builder *b, const tracked_state *state, bool as_parameters) {
  for (int i = 0; i < state->count && !sp_failed(b); i++) {
    sp_value before = state->items[i].before.value;
    state->items[i].slot->value = as_parameters ? sp_parameter(b, &before->type) : before;
    state->items[i].slot->written = false;
  }
}

static void yield_state(sp_builder *b, tracked_state *state) {
  for (int i = 0; i < state->count && !sp_failed(b); i++) {
    tracked_slot *tracked = &state->items[i];
    tracked->written |= tracked->slot->written;
    if (!sp_same_type(&tracked->slot->value->type, &tracked->before.value->type))
      sp_fail(b, SP_INVALID_ARGUMENT, "variable '%s' cannot change shape inside a loop or branch",
              tracked->slot->name);
    sp_yield(b, tracked->slot->value);
  }
}

// The state is the first results of `control`.
static void adopt_state(sp_builder *b, const tracked_state *state, sp_value control) {
  for (int i = 0; i < state->count; i++) {
    const tracked_slot *tracked = &state->items[i];
    *tracked->slot = tracked->before;
    if (!tracked->written) continue;
    tracked->slot->value = sp_result(b, control, i);
    tracked->slot->written = true;
  }
}

// ---- While ----

// A value that the body hands on unchanged is not carried, so a constant stays one.
static bool is_carried(const sp_call *call, int index) {
  if (call->inputs[index].variable) return false;
  const sp_graph *body = sp_attr_func(call->node, "body");
  if (index >= body->results.count || index >= body->parameters.count) return true;
  const sp_node *source = body->results.items[index].node;
  while (sp_node_is(source, "Identity")) source = source->inputs.items[0].node;
  return source != body->parameters.items[index];
}

static sp_item *loop_arguments(sp_builder *b, const sp_call *call, const tracked_state *state) {
  begin_block(b, state, true);
  sp_item *arguments = SP_SCRATCH(b, sp_item, sp_input_count(call));
  for (int i = 0; i < sp_input_count(call) && !sp_failed(b); i++) {
    arguments[i] = call->inputs[i];
    if (is_carried(call, i)) arguments[i].value = sp_parameter(b, &sp_input(call, i)->type);
  }
  return arguments;
}

static sp_value tensor_of(sp_builder *b, const sp_item *item) {
  if (!sp_failed(b) && item->value) return item->value;
  return sp_fail(b, SP_UNIMPLEMENTED,
                 "a loop or branch must yield tensors: a resource can only pass through, and a "
                 "manual region must end inside it");
}

static void lower_condition(sp_builder *b, const sp_call *call, const tracked_state *state) {
  sp_item *arguments = loop_arguments(b, call, state), result = {0};
  sp_lower_function(call, sp_attr_func(call->node, "cond"), arguments, sp_input_count(call),
                    &result, 1);
  sp_yield(b, sp_truth_of(b, tensor_of(b, &result)));
  for (int i = 0; i < state->count; i++)
    if (state->items[i].slot->written && state->items[i].slot != call->random_state)
      sp_fail(b, SP_UNIMPLEMENTED, "the loop's condition writes variable '%s'; do that in its body",
              state->items[i].slot->name);
}

static void lower_body(sp_builder *b, const sp_call *call, tracked_state *state) {
  int count = sp_input_count(call);
  sp_item *arguments = loop_arguments(b, call, state), *results = SP_SCRATCH(b, sp_item, count);
  sp_lower_function(call, sp_attr_func(call->node, "body"), arguments, count, results, count);
  yield_state(b, state);
  for (int i = 0; i < count && !sp_failed(b); i++) {
    if (!is_carried(call, i) && results[i].variable == arguments[i].variable) continue;
    sp_value next = tensor_of(b, &results[i]), first = sp_input(call, i);
    if (!sp_same_type(&next->type, &first->type))
      sp_fail(b, SP_INVALID_ARGUMENT,
              "loop variable %d changes from %s to %s, but on a TPU core its shape is fixed", i,
              sp_type_text(&first->type).text, sp_type_text(&next->type).text);
    sp_yield(b, next);
  }
}

void sp_lower_while(sp_builder *b, sp_call *call) {
  tracked_state state = track_state(b, call);
  sp_block *blocks = SP_SCRATCH(b, sp_block, 2);
  sp_value *initial = SP_SCRATCH(b, sp_value, state.count + sp_input_count(call));
  if (sp_failed(b)) return;
  int carried = 0;
  for (int i = 0; i < state.count; i++) initial[carried++] = state.items[i].before.value;
  for (int i = 0; i < sp_input_count(call); i++)
    if (is_carried(call, i)) initial[carried++] = sp_input(call, i);

  sp_block *outer = sp_enter_block(b, &blocks[0]);
  lower_condition(b, call, &state);
  sp_leave_block(b, outer);
  outer = sp_enter_block(b, &blocks[1]);
  lower_body(b, call, &state);
  sp_leave_block(b, outer);

  sp_value loop = sp_while(b, initial, carried, blocks);
  adopt_state(b, &state, loop);
  for (int i = 0, next = state.count; i < sp_input_count(call); i++) {
    call->outputs[i] = call->inputs[i];
    if (is_carried(call, i)) call->outputs[i].value = sp_result(b, loop, next++);
  }
}

// ---- If and Case ----

static void yield_branch_results(sp_builder *b, const sp_item *results, const sp_item *first,
                                 int count) {
  for (int i = 0; i < count && !sp_failed(b); i++) {
    if (results[i].variable && results[i].variable == first[i].variable) continue;
    sp_value value = tensor_of(b, &results[i]), model = tensor_of(b, &first[i]);
    if (!sp_same_type(&value->type, &model->type))
      sp_fail(b, SP_INVALID_ARGUMENT,
              "result %d is %s in one branch and %s in another, but on a TPU core they must agree",
              i, sp_type_text(&model->type).text, sp_type_text(&value->type).text);
    sp_yield(b, value);
  }
}

static void lower_branches(sp_builder *b, sp_call *call, sp_value index,
                           const sp_graph *const *branches, int count) {
  if (sp_is_constant(index)) {
    const sp_tensor *known = sp_require_constant(b, index, "the branch");
    int64_t chosen = known ? sp_tensor_int(known, 0) : 0;
    inline_call(call, branches[chosen >= 0 && chosen < count ? chosen : count - 1], 1,
                call->outputs);
    return;
  }
  int output_count = call->node->output_count;
  tracked_state state = track_state(b, call);
  sp_block *blocks = SP_SCRATCH(b, sp_block, count);
  sp_item *later_results = SP_SCRATCH(b, sp_item, output_count);
  for (int i = 0; i < count && !sp_failed(b); i++) {
    sp_block *outer = sp_enter_block(b, &blocks[i]);
    sp_item *results = i ? later_results : call->outputs;
    begin_block(b, &state, false);
    inline_call(call, branches[i], 1, results);
    yield_state(b, &state);
    yield_branch_results(b, results, call->outputs, output_count);
    sp_leave_block(b, outer);
  }
  sp_value choice = sp_case(b, index, blocks, count);
  adopt_state(b, &state, choice);
  for (int i = 0, next = state.count; i < output_count; i++)
    if (!call->outputs[i].variable) sp_set_output(call, i, sp_result(b, choice, next++));
}

void sp_lower_if(sp_builder *b, sp_call *call) {
  const sp_graph *branches[] = {sp_attr_func(call->node, "else_branch"),
                                sp_attr_func(call->node, "then_branch")};
  lower_branches(b, call, sp_convert(b, sp_truth_of(b, sp_input(call, 0)), SP_I32), branches, 2);
}

void sp_lower_case(sp_builder *b, sp_call *call) {
  const sp_attr *branches = sp_attr_list(call->node, "branches");
  sp_value index = sp_input(call, 0);
  if (sp_require_rank(b, index, 0, "branch_index") &&
      sp_require(b, branches->count, "it has no branches"))
    lower_branches(b, call, index, (const sp_graph *const *)branches->funcs, branches->count);
}
