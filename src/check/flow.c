// Calls, loops and choices in a trial, and the rules that their results keep one shape.
#include <string.h>

#include "check/trial.h"
#include "lower/compound.h"
#include "lower/flow/control.h"

static const sp_rule branch_shapes = {
    "branch-shapes", SP_SEVERITY_ERROR,
    .remedy = "pad the results to one shape, or choose outside the cluster"};
static const sp_rule branch_sizes = {
    "branch-sizes", SP_SEVERITY_WARNING,
    .remedy = "pad the results to one shape, since not every op can take a size that varies"};
static const sp_rule loop_shape = {
    "loop-shape", SP_SEVERITY_ERROR,
    .remedy = "give it its final shape before the loop and update slices of it, or use a "
              "tf.TensorArray of a fixed size"};

static bool is_loop(const sp_node *node) {
  return sp_node_among(node, "While StatelessWhile XlaWhile _While");
}

static bool is_choice(const sp_node *node) {
  return sp_node_among(node, "If StatelessIf XlaIf _If Case StatelessCase");
}

bool sp_is_flow(const sp_node *node) {
  bool is_direct_call = !node->signature && sp_find_attr(node, "f");
  return is_direct_call || is_loop(node) || is_choice(node) ||
         sp_node_among(node, "PartitionedCall StatefulPartitionedCall TPUPartitionedCall "
                             "BatchFunction XlaLaunch");
}

static bool is_carried(const sp_node *loop, int index) {
  const sp_graph *body = sp_attr_func(loop, "body");
  return !body || index >= body->results.count || index >= body->parameters.count ||
         sp_source_of(body->results.items[index].node) != body->parameters.items[index];
}

bool sp_can_lower_flow(const sp_trial *trial, const sp_call *call) {
  for (int i = 0; is_loop(call->node) && i < sp_input_count(call); i++)
    if (sp_is_unknown(trial, &call->inputs[i]) && is_carried(call->node, i)) return false;
  return true;
}

// ---- Entering functions without the node's own lowering ----

// The same form, with contents that only run time knows.
static sp_item blurred(sp_trial *trial, const sp_item *item) {
  if (item->variable || item->shards || sp_is_unknown(trial, item)) return *item;
  sp_lineage lineage = trial->visit->lineage;
  return item->value ? sp_stand_in(trial, &item->value->type, lineage)
                     : sp_unknown(trial, SP_VARIANT, lineage);
}

static sp_item argument_for(sp_trial *trial, const sp_call *call, int index, sp_dtype dtype) {
  int input = index + is_choice(call->node);
  if (input >= sp_input_count(call) || sp_item_dtype(&call->inputs[input]) != dtype)
    return sp_unknown(trial, dtype, trial->visit->lineage);
  bool changes = is_loop(call->node) && is_carried(call->node, input);
  return changes ? blurred(trial, &call->inputs[input]) : call->inputs[input];
}

static const sp_item *enter(sp_trial *trial, const sp_call *call, const sp_graph *function) {
  sp_builder *b = &trial->builder;
  int count = function->parameters.count;
  sp_item *items = SP_SCRATCH(b, sp_item, count + function->results.count);
  for (int i = 0; items && i < count; i++)
    items[i] = argument_for(trial, call, i, function->parameters.items[i]->output_types[0]);
  if (sp_failed(b)) return NULL;
  sp_lower_function(call, function, items, count, items + count, function->results.count);
  return sp_failed(b) ? NULL : items + count;
}

static void adopt_results(sp_trial *trial, sp_call *call, const sp_item *results) {
  const sp_node *node = call->node;
  for (int i = 0; i < node->output_count; i++) {
    if (sp_item_dtype(&results[i]) != node->output_types[i]) continue;
    bool varies = is_choice(node) || (is_loop(node) && is_carried(node, i));
    call->outputs[i] = varies ? blurred(trial, &results[i]) : results[i];
  }
}

void sp_enter_functions(sp_trial *trial, sp_call *call,
                        const sp_graph *(*prepare)(sp_trial *, const sp_graph *)) {
  const sp_node *node = call->node;
  trial->has_gaps |= !trial->on_host;
  sp_declare_outputs(trial, call, trial->on_host);
  // Its own lowering has got that far. To enter again would double the work at each level.
  if (trial->visit->has_entered) return;
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++) {
      const sp_graph *function = attr->funcs[j];
      if (function && prepare) function = prepare(trial, function);
      const sp_item *results = function ? enter(trial, call, function) : NULL;
      if (results && function->results.count == node->output_count &&
          strcmp(attr->name, "cond") != 0)
        adopt_results(trial, call, results);
    }
  }
  sp_finish_choice(trial, call);
}

// ---- Shapes that must agree ----

// False unless both are known tensors, whose difference is more than one of bounds.
static bool surely_differ(const sp_trial *trial, const sp_item *x, const sp_item *y) {
  if (!x->value || !y->value) return false;
  sp_lineage first = sp_lineage_of(trial, x), second = sp_lineage_of(trial, y);
  unsigned doubts = first.doubts | second.doubts;
  if (first.is_unknown || second.is_unknown || (doubts & SP_FAULTY)) return false;
  return doubts & SP_BOUNDED ? x->value->type.rank != y->value->type.rank
                             : !sp_same_dims(&x->value->type, &y->value->type);
}

static bool agree(const sp_trial *trial, const sp_item *x, const sp_item *y) {
  if (sp_is_unknown(trial, x) != sp_is_unknown(trial, y)) return false;
  return !x->value || !y->value || sp_same_type(&x->value->type, &y->value->type);
}

// A loop with several faults then has them all reported, each by the node that makes the value.
static void leave_body(sp_trial *trial, const sp_node *loop, const sp_graph *body,
                       const sp_item *arguments, sp_item *results) {
  bool is_faulty = false;
  for (int i = 0; i < body->results.count && i < body->parameters.count; i++) {
    if (agree(trial, &arguments[i], &results[i])) continue;
    if (surely_differ(trial, &arguments[i], &results[i])) {
      is_faulty = true;
      sp_report(trial, &loop_shape, sp_source_of(body->results.items[i].node), NULL,
                "it changes variable %d of the loop '%s' from %s to %s", i, loop->name,
                sp_type_text(&arguments[i].value->type).text,
                sp_type_text(&results[i].value->type).text);
    }
    results[i] = arguments[i].value ? blurred(trial, &arguments[i]) : arguments[i];
  }
  if (is_faulty) trial->visit->lineage.doubts |= SP_FAULTY;
}

// XLA pads results of one rank to the larger, and makes the size dynamic. For an If, one branch's
// result must hold the other's. It has no dtype if there is no such bound.
static sp_type common_bound(const sp_node *choice, const sp_type *x, const sp_type *y) {
  sp_type bound = *x;
  for (int axis = 0; axis < x->rank && axis < y->rank; axis++)
    bound.dims[axis] = sp_max_i64(x->dims[axis], y->dims[axis]);
  bool is_one_of_them = sp_same_dims(&bound, x) || sp_same_dims(&bound, y);
  return x->rank == y->rank && (is_one_of_them || sp_find_attr(choice, "branches")) ? bound
                                                                                    : (sp_type){0};
}

static void report_branches(sp_trial *trial, const sp_node *choice, int index, const sp_type *y) {
  struct sp_branch_result *result = &trial->visit->results[index];
  const sp_type *x = &result->item.value->type;
  result->bound = common_bound(choice, result->bound.dtype ? &result->bound : x, y);
  sp_report(trial, result->bound.dtype ? &branch_sizes : &branch_shapes, choice, NULL,
            "result %d is %s in one branch and %s in another", index, sp_type_text(x).text,
            sp_type_text(y).text);
}

static void leave_branch(sp_trial *trial, const sp_node *choice, const sp_graph *branch,
                         sp_item *results) {
  sp_visit *visit = trial->visit;
  if (!visit->results)
    visit->results = SP_SCRATCH(&trial->builder, struct sp_branch_result, choice->output_count);
  for (int i = 0; visit->results && i < branch->results.count && i < choice->output_count; i++) {
    struct sp_branch_result *first = &visit->results[i];
    const sp_node *maker = sp_source_of(branch->results.items[i].node);
    if (sp_node_among(maker, "FakeParam " SP_DEAD_OP)) continue;
    first->is_unknown |= sp_is_unknown(trial, &results[i]);
    if (!first->is_set) first->item = results[i];
    first->is_set = true;
    if (agree(trial, &first->item, &results[i])) continue;
    if (surely_differ(trial, &first->item, &results[i]))
      report_branches(trial, choice, i, &results[i].value->type);
    first->is_unknown = true;
    if (first->item.value)
      results[i] = sp_stand_in(trial, &first->item.value->type, visit->lineage);
  }
}

void sp_leave_function(sp_observer *observer, const sp_call *caller, const sp_graph *function,
                       const sp_item *arguments, sp_item *results) {
  sp_trial *trial = (sp_trial *)observer;
  const sp_node *node = caller->node;
  if (!node) return;
  bool is_condition = is_loop(node) && function == sp_attr_func(node, "cond");
  trial->visit->has_entered |= !is_condition;
  if (is_choice(node)) leave_branch(trial, node, function, results);
  else if (is_loop(node) && function == sp_attr_func(node, "body"))
    leave_body(trial, node, function, arguments, results);
}

void sp_finish_choice(sp_trial *trial, sp_call *call) {
  const sp_visit *visit = trial->visit;
  sp_lineage lineage = {visit->lineage.doubts | SP_BOUNDED, .source = call->node};
  for (int i = 0; visit->results && i < call->node->output_count; i++) {
    const struct sp_branch_result *result = &visit->results[i];
    sp_shape shape = result->bound.dtype ? sp_shape_of(&result->bound) : (sp_shape){-1};
    if (result->is_unknown)
      call->outputs[i] =
          sp_stand_in_of_shape(trial, call->node->output_types[i], &shape, false, lineage);
  }
}
