// NaNs and infinities in the host's nodes.
#include "numerics/blame.h"

enum { STACK_BYTES = 512 };

typedef struct {
  sp_nan_check *check;
  const sp_host_call *call;
  sp_tensor **before; // By input: the value that a variable had, or NULL.
  sp_arena arena;
} host_node;

// NULL unless it holds numbers.
static sp_tensor *operand_of(const host_node *n, int index) {
  sp_tensor *value = n->before[index] ? n->before[index] : n->call->inputs[index];
  return sp_dtype_in(value->type.dtype, SP_PLAIN) ? value : NULL;
}

static bool explain_operand(const host_node *n, sp_oddity oddity, int index, sp_text *out) {
  return sp_explain_tensor(n->check, oddity, operand_of(n, index),
                           sp_variable_in(n->call->inputs[index]),
                           n->call->node->inputs.items[index].node, out);
}

// An operand with the NaN in the same place wins, because a select discards the others. -1 if none.
static int find_carrier(const host_node *n, sp_oddity oddity, const sp_tensor *made,
                        const sp_census *census) {
  int found = -1;
  for (int i = 0; i < n->call->node->inputs.count; i++) {
    const sp_tensor *operand = operand_of(n, i);
    if (!sp_tensor_has(operand, oddity)) continue;
    if (oddity == SP_NAN && sp_same_dims(&operand->type, &made->type) &&
        sp_is_nan_at(operand->type.dtype, operand->data, census->first_nan))
      return i;
    if (found < 0) found = i;
  }
  return found;
}

static void describe_operands(const host_node *n, sp_text *out) {
  for (int i = 0; i < n->call->node->inputs.count; i++) {
    const sp_tensor *operand = operand_of(n, i);
    if (!operand) continue;
    sp_census census = sp_take_census(&operand->type, operand->data);
    sp_describe_operand(i, n->call->node->inputs.items[i].node->name, &operand->type, &census, out);
    if (census.counts[SP_INFINITY]) explain_operand(n, SP_INFINITY, i, out);
  }
}

// For an output, or with `output` -1 the variable's new value. Returns whether a node made it.
static bool explain(host_node *n, sp_oddity oddity, const sp_tensor *value, int output,
                    const sp_variable *variable, sp_text *out) {
  const sp_node *node = n->call->node;
  sp_census census = sp_take_census(&value->type, value->data);
  int carrier = find_carrier(n, oddity, value, &census);
  if (carrier >= 0) return explain_operand(n, oddity, carrier, out);
  if (node->op->run) {
    sp_describe_arrival(oddity, &value->type, &census, out, "%s from node '%s' (%s), output %d",
                        sp_takes_from_iterator(node) ? "a batch" : "data", node->name,
                        node->op_name, output);
    return false;
  }
  sp_locus locus = sp_locus_on_host(n->call, output, &n->arena);
  locus.variable = variable ? variable->name : NULL;
  if (oddity == SP_INFINITY) {
    sp_text_format(out, "first made on the host by '%s' (%s)", node->name, node->op_name);
  } else {
    sp_describe_making(&locus, &value->type, &census, out);
    describe_operands(n, out);
  }
  return true;
}

static bool has_note(sp_notes *notes, const sp_tensor *value) {
  sp_note note = sp_get_note(notes, value);
  sp_tensor_release(note.value);
  return note.value;
}

// A weight that is read in every step is scanned once. An address that is used again only costs a
// message the variable's name.
static bool was_scanned(const host_node *n, const sp_tensor *value) {
  if (!n->call->node->inputs.count || !n->before[0] || value != n->before[0]) return false;
  sp_variable *variable = sp_variable_in(n->call->inputs[0]);
  if (atomic_load(&variable->last_scanned) == (uintptr_t)value) return true;
  if (!sp_all_finite(&value->type, value->data)) return false;
  atomic_store(&variable->last_scanned, (uintptr_t)value);
  return true;
}

static sp_status *note_output(host_node *n, int index) {
  sp_tensor *value = n->call->outputs[index];
  if (was_scanned(n, value) || sp_all_finite(&value->type, value->data)) return NULL;
  bool is_read = n->call->node->inputs.count && value == n->before[0];
  for (sp_oddity oddity = 0; oddity < SP_ODDITIES; oddity++) {
    if (!sp_tensor_has(value, oddity)) continue;
    if (!is_read && has_note(&n->check->blames[oddity], value)) continue;
    sp_text message = {0};
    bool is_made = explain(n, oddity, value, index, NULL, &message);
    SP_TRY(sp_blame(n->check, oddity, value, &message, is_made));
  }
  return NULL;
}

// A plain assignment may store a NaN that came from outside. The variable is blamed if it is used.
static sp_status *check_write(host_node *n, int index) {
  sp_variable *variable = sp_variable_in(n->call->inputs[index]);
  sp_tensor *value = variable ? sp_variable_read(variable) : NULL;
  sp_text message = {0};
  bool fails = value != n->before[index] && sp_tensor_has(value, SP_NAN);
  if (fails) {
    bool only_assigns = n->call->node->op->flags & SP_OP_FORWARDS;
    // What it overwrites is no operand.
    sp_tensor *old = n->before[index];
    if (only_assigns) n->before[index] = NULL;
    fails = explain(n, SP_NAN, value, -1, variable, &message) || !only_assigns;
    n->before[index] = old;
    sp_text_format(&message, "\n  it reaches variable '%s'", variable->name);
  }
  sp_tensor_release(value);
  if (fails) return sp_text_to_error(&message, SP_INVALID_ARGUMENT);
  sp_text_free(&message);
  return NULL;
}

static sp_status *check_writes(host_node *n) {
  int count = n->call->node->op->run ? 0 : n->call->node->inputs.count;
  sp_status *status = NULL;
  for (int i = 0; i < count && !status; i++) status = check_write(n, i);
  for (int i = 0; i < count && status; i++)
    if (sp_variable_in(n->call->inputs[i]))
      sp_variable_write(sp_variable_in(n->call->inputs[i]), n->before[i]);
  return status;
}

static sp_status *check_decision(const host_node *n) {
  const sp_node *node = n->call->node;
  for (int i = 0; i < node->inputs.count; i++) {
    if (!sp_tensor_has(operand_of(n, i), SP_NAN)) continue;
    sp_text message = {0};
    explain_operand(n, SP_NAN, i, &message);
    sp_text_format(&message, "\n  it reaches ");
    sp_describe_decision(node->name, node->op_name, &message);
    return sp_text_to_error(&message, SP_INVALID_ARGUMENT);
  }
  return NULL;
}

static sp_status *run_and_check(host_node *n, sp_host_call *call, sp_monitored_node *run) {
  for (int i = 0; i < call->node->inputs.count; i++)
    if (sp_variable_in(call->inputs[i]))
      n->before[i] = sp_variable_read(sp_variable_in(call->inputs[i]));
  if (sp_decides(call->node)) SP_TRY(check_decision(n));
  SP_TRY(run(call));
  for (int i = 0; i < call->node->output_count; i++) SP_TRY(note_output(n, i));
  return check_writes(n);
}

// Whatever made these nodes' outputs has been checked already.
static bool only_hands_on(const sp_node *node) {
  return node->cluster ||
         (node->op->run && (node->op->flags & (SP_OP_TRANSPARENT | SP_OP_FORWARDS)));
}

sp_status *sp_check_host_node(sp_monitor *monitor, sp_host_call *call, sp_monitored_node *run) {
  if (only_hands_on(call->node)) return run(call);
  _Alignas(16) char stack[STACK_BYTES];
  host_node n = {(sp_nan_check *)monitor, call};
  sp_arena_lend(&n.arena, stack, sizeof stack);
  n.before = SP_NEW(&n.arena, sp_tensor *, call->node->inputs.count);
  sp_status *status = n.before ? run_and_check(&n, call, run) : sp_out_of_memory();
  if (n.before) sp_tensor_release_all(n.before, call->node->inputs.count);
  sp_arena_free(&n.arena);
  return status;
}
