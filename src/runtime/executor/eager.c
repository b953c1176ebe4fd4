#include "runtime/executor/eager.h"

#include <stdlib.h>

#include "eval/eval.h"
#include "lower/lower.h"
#include "runtime/resources.h"
#include "runtime/runtime.h"
#include "runtime/variable.h"

enum { STACK_BYTES = 8192 };

typedef struct {
  sp_variable *variable;
  sp_variable_slot slot;
} held_variable;

// Distinct, and in the order of their addresses, which is the order in which they are locked.
typedef struct {
  held_variable *items;
  int count;
} held_variables;

static int by_address(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)((const held_variable *)left)->variable;
  uintptr_t b = (uintptr_t)((const held_variable *)right)->variable;
  return (a > b) - (a < b);
}

static sp_variable_slot *slot_of(const held_variables *held, sp_variable *variable) {
  if (!variable || !held->items) return NULL;
  held_variable *found = bsearch(&(held_variable){variable}, held->items, (size_t)held->count,
                                 sizeof *found, by_address);
  return &found->slot;
}

// The caller has locked the variable.
static sp_value value_of(sp_builder *b, const sp_host_call *call, const sp_variable *variable) {
  if (!variable->value) return NULL;
  if (!sp_tensor_is_absent(variable->value) || (call->node->op->flags & SP_OP_FORWARDS))
    return sp_constant(b, variable->value);
  sp_tensor *present = NULL;
  sp_status *status = sp_tensor_fetch(variable->value, &present);
  sp_value value = status ? sp_fail_with(b, status) : sp_constant(b, present);
  sp_tensor_release(present);
  return value;
}

// The launch that withholds one of them may have to write the others first, so they are let go.
static void lock_all(const held_variables *held) {
  for (int locked = 0; locked < held->count;) {
    sp_variable *variable = held->items[locked].variable;
    pthread_mutex_lock(&variable->mutex);
    if (!sp_variable_is_withheld(variable)) {
      locked++;
      continue;
    }
    while (locked) pthread_mutex_unlock(&held->items[--locked].variable->mutex);
    sp_variable_await_return(variable);
    pthread_mutex_unlock(&variable->mutex);
  }
}

static held_variables lock_variables(sp_builder *b, const sp_host_call *call, sp_variable *random) {
  int count = 0, candidates = random != NULL;
  for (int i = 0; i < call->node->inputs.count; i++)
    candidates += sp_variable_in(call->inputs[i]) != NULL;
  held_variables held = {candidates ? SP_SCRATCH(b, held_variable, candidates) : NULL};
  if (!held.items) return held;
  if (random) held.items[count++].variable = random;
  for (int i = 0; i < call->node->inputs.count; i++)
    if (sp_variable_in(call->inputs[i]))
      held.items[count++].variable = sp_variable_in(call->inputs[i]);
  qsort(held.items, (size_t)count, sizeof *held.items, by_address);

  for (int i = 0; i < count; i++)
    if (!held.count || held.items[held.count - 1].variable != held.items[i].variable)
      held.items[held.count++] = held.items[i];
  lock_all(&held);
  for (int i = 0; i < held.count; i++) {
    const sp_variable *variable = held.items[i].variable;
    held.items[i].slot =
        (sp_variable_slot){variable->name, variable->dtype, value_of(b, call, variable)};
  }
  return held;
}

static void commit_and_unlock(sp_builder *b, const held_variables *held) {
  for (int i = 0; i < held->count; i++)
    if (held->items[i].slot.written)
      sp_require_constant(b, held->items[i].slot.value, "a variable");
  for (int i = 0; i < held->count; i++) {
    sp_variable *variable = held->items[i].variable;
    if (held->items[i].slot.written && !sp_failed(b)) {
      sp_tensor_release(variable->value);
      variable->value = sp_tensor_retain(held->items[i].slot.value->value);
    }
    pthread_mutex_unlock(&variable->mutex);
  }
}

static sp_status *make_random_state(const sp_host_call *call, const char *name, sp_object **out) {
  (void)call;
  sp_tensor *zero;
  SP_TRY(sp_tensor_create_from(&SP_SCALAR(SP_U64), &(uint64_t){0}, &zero));
  sp_status *status = sp_variable_object_create(name, SP_U64, out);
  if (!status) sp_variable_write((sp_variable *)*out, zero);
  sp_tensor_release(zero);
  return status;
}

static void lower_and_evaluate(sp_builder *b, sp_host_call *host, sp_variable *random) {
  const sp_node *node = host->node;
  sp_item *inputs = SP_SCRATCH(b, sp_item, node->inputs.count + node->output_count);
  if (!inputs) return;
  held_variables held = lock_variables(b, host, random);
  if (!sp_failed(b)) {
    for (int i = 0; i < node->inputs.count; i++)
      inputs[i] = (sp_item){sp_constant(b, host->inputs[i]),
                            slot_of(&held, sp_variable_in(host->inputs[i]))};
    sp_call call = {b, node, inputs, inputs + node->inputs.count,
                    .random_state = slot_of(&held, random)};
    sp_run_lowering(&call);
    for (int i = 0; i < node->output_count && !sp_failed(b); i++)
      host->outputs[i] =
          sp_tensor_retain(sp_require_constant(b, call.outputs[i].value, "a result"));
  }
  commit_and_unlock(b, &held);
}

sp_status *sp_random_state_of(const sp_host_call *call, sp_variable **out) {
  sp_tensor *handle;
  SP_TRY(sp_private_resource(call, &sp_variable_class, make_random_state, &handle));
  *out = sp_variable_in(handle);
  return NULL;
}

sp_status *sp_run_lowering_eagerly(sp_host_call *call) {
  sp_variable *random_state = NULL;
  if (call->node->op->flags & SP_OP_RANDOM) SP_TRY(sp_random_state_of(call, &random_state));

  _Alignas(16) char stack[STACK_BYTES];
  sp_program program = {.replica_count = 1};
  sp_arena_lend(&program.arena, stack, sizeof stack);
  sp_builder b = {&program,
                  sp_fold,
                  sp_runtime_pool(call->context->runtime),
                  .eager = true,
                  .cancel = call->context->cancel,
                  .session_number = call->context->runtime->settings.session_number};
  const sp_cancel *outer = sp_abandon_work_on(call->context->cancel);
  lower_and_evaluate(&b, call, random_state);
  sp_abandon_work_on(outer);
  sp_arena_free(&program.arena);
  return b.status;
}
