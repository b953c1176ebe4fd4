// The reference evaluator. Each replica runs until it ends or reaches a host call or a collective.
// The host calls are then made in the replicas' order, and a group goes on once all of its members
// wait at the same collective. Errands are begun for all replicas before any goes on, so that
// devices work side by side.
#include "eval/reference.h"

#include <string.h>

#include "eval/eval.h"

typedef struct {
  const sp_instr *control; // The while or case that the block belongs to; NULL for the body.
  const sp_block *block;
  int next;
} frame;

typedef struct {
  sp_tensor *value;
  // For a while, case or errand: its carried or final values.
  sp_tensor **yields;
  int yield_count;
} slot;

typedef struct {
  int id;
  const sp_evaluated_replica *given;
  const sp_lifetime *lifetimes;
  slot *slots; // By instruction id.
  frame frames[SP_MAX_BLOCK_DEPTH + 1];
  int depth; // 0 once it has ended.
  const sp_instr *waits_at;
} replica;

typedef struct {
  int count;
  sp_pool *pool;
  sp_cancel *cancel;
  sp_arena arena;
  replica *replicas;
  SP_VECTOR(const void *) operands; // Of one pure instruction or host call.
  // What the instruction in hand holds: fetched operands, or an errand's operands and results.
  SP_VECTOR(sp_tensor *) held;
  // Of one collective, by replica.
  const void **sent;
  void **received;
} machine;

static sp_tensor *value_of(const replica *r, const sp_instr *instr) {
  return r->slots[instr->id].value;
}

static void assign(sp_tensor **target, sp_tensor *borrowed) {
  sp_tensor *old = *target;
  *target = sp_tensor_retain(borrowed);
  sp_tensor_release(old);
}

// Gives the instruction a new, unwritten value.
static sp_status *renew(replica *r, const sp_instr *instr) {
  sp_tensor_release_all(&r->slots[instr->id].value, 1);
  return sp_tensor_create(&instr->type, &r->slots[instr->id].value);
}

static bool is_errand(const sp_instr *instr) {
  return instr->op == SP_OP_HOST_CALL && instr->type.dtype == SP_NO_DTYPE;
}

// Takes over the reference, if there is one.
static sp_status *hold(machine *m, sp_tensor *tensor) {
  if (SP_PUSH(&m->arena, &m->held, tensor)) return NULL;
  sp_tensor_release(tensor);
  return sp_out_of_memory();
}

static void release_held(machine *m) {
  sp_tensor_release_all(m->held.items, m->held.count);
  m->held.count = 0;
}

// The value with its elements, until release_held.
static sp_status *fetch(machine *m, const replica *r, const sp_instr *instr, sp_tensor **out) {
  *out = value_of(r, instr);
  if (!sp_tensor_is_absent(*out)) return NULL;
  SP_TRY(sp_tensor_fetch(*out, out));
  return hold(m, *out);
}

static sp_status *fetch_int(machine *m, const replica *r, const sp_instr *instr, int64_t *out) {
  sp_tensor *scalar;
  SP_TRY(fetch(m, r, instr, &scalar));
  *out = sp_tensor_int(scalar, 0);
  release_held(m);
  return NULL;
}

static sp_status *make_room_for_yields(machine *m, slot *own, int count) {
  if (!own->yields) own->yields = SP_NEW(&m->arena, sp_tensor *, count);
  if (!own->yields) return sp_out_of_memory();
  own->yield_count = count;
  return NULL;
}

static void drop(slot *own) {
  sp_tensor_release_all(&own->value, 1);
  sp_tensor_release_all(own->yields, own->yield_count);
}

// ---- Blocks ----

static void enter(replica *r, const sp_instr *control, const sp_block *block,
                  sp_tensor *const *arguments) {
  for (int i = 0; i < block->parameters.count; i++)
    assign(&r->slots[block->parameters.items[i]->id].value, arguments[i]);
  r->frames[r->depth++] = (frame){control, block, 0};
}

static void set_yields(replica *r, slot *control, sp_instr *const *values) {
  for (int i = 0; i < control->yield_count; i++)
    assign(&control->yields[i], value_of(r, values[i]));
}

static sp_status *start_control(machine *m, replica *r, const sp_instr *instr) {
  slot *own = &r->slots[instr->id];
  SP_TRY(make_room_for_yields(m, own, sp_yields_of(instr)->count));
  int64_t block = 0;
  if (instr->op == SP_OP_WHILE) set_yields(r, own, instr->operands);
  else SP_TRY(fetch_int(m, r, instr->operands[0], &block));
  if (block < 0 || block >= instr->block_count) block = instr->block_count - 1;
  enter(r, instr, &instr->blocks[block], own->yields);
  return NULL;
}

// Of a block that has just been left: those that it defined itself.
static void drop_own_values(replica *r, const sp_instrs *values) {
  for (int i = 0; i < values->count; i++)
    if (r->lifetimes[values->items[i]->id].depth == r->depth) drop(&r->slots[values->items[i]->id]);
}

// A carried value has one holder at a time, so that an errand may reuse its memory.
static sp_status *leave(machine *m, replica *r) {
  frame ended = r->frames[--r->depth];
  if (!ended.control) return NULL;
  slot *own = &r->slots[ended.control->id];
  const sp_block *condition = &ended.control->blocks[0];
  bool loops = ended.control->op == SP_OP_WHILE;
  bool has_tested = loops && ended.block == condition;
  int64_t goes_on = 0;
  if (has_tested) SP_TRY(fetch_int(m, r, condition->results.items[0], &goes_on));
  else set_yields(r, own, ended.block->results.items);
  drop_own_values(r, &ended.block->parameters);
  drop_own_values(r, &ended.block->results);
  if (goes_on) {
    enter(r, ended.control, &ended.control->blocks[1], own->yields);
    sp_tensor_release_all(own->yields, own->yield_count);
  } else if (loops && !has_tested) {
    enter(r, ended.control, condition, own->yields);
  }
  return NULL;
}

// ---- One replica ----

static sp_status *compute(machine *m, replica *r, const sp_instr *instr) {
  m->operands.count = 0;
  for (int i = 0; i < instr->operand_count; i++) {
    sp_tensor *operand;
    SP_TRY(fetch(m, r, instr->operands[i], &operand));
    if (!SP_PUSH(&m->arena, &m->operands, operand->data)) return sp_out_of_memory();
  }
  SP_TRY(renew(r, instr));
  sp_tensor *result = value_of(r, instr);
  if (instr->op == SP_OP_HOST_CALL)
    return r->given->call_host(r->given->host, instr, m->operands.items, result->data);
  sp_status *status = sp_eval_into(instr, m->operands.items, result->data, m->pool);
  if (!status) return sp_tensor_adopt_elements(result);
  sp_tensor_disown(result);
  return status;
}

static sp_status *execute(machine *m, replica *r, const sp_instr *instr) {
  sp_tensor **value = &r->slots[instr->id].value;
  switch (instr->op) {
  case SP_OP_CONSTANT: assign(value, instr->value); return NULL;
  case SP_OP_WHILE:
  case SP_OP_CASE: return start_control(m, r, instr);
  case SP_OP_RESULT:
    assign(value, r->slots[instr->operands[0]->id].yields[instr->attrs.index]);
    return NULL;
  case SP_OP_HOST_CALL:
    if (!r->given->call_host && !is_errand(instr))
      return sp_error(SP_UNIMPLEMENTED, "the evaluator has no host to call");
    r->waits_at = instr;
    return NULL;
  case SP_OP_REPLICA_ID:
    SP_TRY(renew(r, instr));
    *(int32_t *)(*value)->data = r->id;
    return NULL;
  default:
    if (!sp_opcode_is(instr->op, SP_IS_COLLECTIVE)) return compute(m, r, instr);
    r->waits_at = instr;
    return NULL;
  }
}

static void drop_values_spent_by(replica *r, const sp_instr *user) {
  for (const sp_instr *x = r->lifetimes[user->id].first_spent; x;
       x = r->lifetimes[x->id].next_spent)
    drop(&r->slots[x->id]);
}

static sp_status *advance(machine *m, replica *r) {
  while (r->depth && !r->waits_at) {
    SP_TRY(sp_cancel_check(m->cancel));
    release_held(m);
    frame *top = &r->frames[r->depth - 1];
    if (top->next) drop_values_spent_by(r, top->block->instrs.items[top->next - 1]);
    if (top->next == top->block->instrs.count) SP_TRY(leave(m, r));
    else SP_TRY(execute(m, r, top->block->instrs.items[top->next++]));
  }
  return NULL;
}

static sp_status *make_host_calls(machine *m, bool *progressed) {
  for (replica *r = m->replicas; r < m->replicas + m->count; r++) {
    if (!r->waits_at || r->waits_at->op != SP_OP_HOST_CALL || is_errand(r->waits_at)) continue;
    SP_TRY(compute(m, r, r->waits_at));
    r->waits_at = NULL;
    *progressed = true;
  }
  return NULL;
}

// ---- Collectives ----

// Every replica takes part in a permute or a joint errand, as if in one group.
static bool is_for_all(const sp_instr *instr) {
  return instr->op == SP_OP_PERMUTE || is_errand(instr);
}

static int group_count(const sp_instr *instr) {
  return is_for_all(instr) ? 1 : instr->attrs.groups.count;
}

static int group_size(const machine *m, const sp_instr *instr) {
  return m->count / group_count(instr);
}

static replica *member_of(const machine *m, const sp_instr *instr, int group, int index) {
  if (is_for_all(instr)) return &m->replicas[index];
  return &m->replicas[instr->attrs.groups.members[group * group_size(m, instr) + index]];
}

// Replicas with different batch sizes run different programs, lowered from the same nodes.
static bool waits_with(const replica *r, const replica *leader, const sp_instr *instr) {
  const sp_instr *own = r->waits_at;
  if (!own || r->given->program == leader->given->program) return own == instr;
  return sp_same_attributes(own, instr) &&
         !strcmp(own->origin ? own->origin : "", instr->origin ? instr->origin : "") &&
         sp_same_type(&own->operands[0]->type, &instr->operands[0]->type);
}

// A member of the group that does or does not wait at the leader's `instr`, or NULL.
static const replica *find_member(const machine *m, const replica *leader, const sp_instr *instr,
                                  int group, bool waits) {
  for (int i = 0; i < group_size(m, instr); i++) {
    const replica *member = member_of(m, instr, group, i);
    if (waits_with(member, leader, instr) == waits) return member;
  }
  return NULL;
}

static sp_status *run_group(machine *m, const sp_instr *instr, int group) {
  for (int i = 0; i < group_size(m, instr); i++) {
    replica *r = member_of(m, instr, group, i);
    sp_tensor *operand;
    SP_TRY(fetch(m, r, r->waits_at->operands[0], &operand));
    SP_TRY(renew(r, r->waits_at));
    m->sent[r->id] = operand->data;
    m->received[r->id] = value_of(r, r->waits_at)->data;
    r->waits_at = NULL;
  }
  return sp_eval_collective(instr, m->count, group, m->sent, m->received, m->pool);
}

static sp_status *run_complete_groups(machine *m, bool *progressed) {
  const sp_instr *tried = NULL;
  for (int id = 0; id < m->count; id++) {
    const sp_instr *instr = m->replicas[id].waits_at;
    if (!instr || instr == tried || is_errand(instr)) continue;
    tried = instr;
    for (int group = 0; group < group_count(instr); group++) {
      if (find_member(m, &m->replicas[id], instr, group, false)) continue;
      SP_TRY(run_group(m, instr, group));
      *progressed = true;
    }
  }
  return NULL;
}

// The replica waits at a collective, and no group is complete.
static sp_status *report_mismatch(const machine *m, const replica *stuck) {
  const sp_instr *instr = stuck->waits_at;
  int group = 0;
  while (!find_member(m, stuck, instr, group, true)) group++;
  const replica *waiter = find_member(m, stuck, instr, group, true);
  const replica *absent = find_member(m, stuck, instr, group, false);
  sp_status *status = sp_error(
      SP_FAILED_PRECONDITION,
      "replica %d waits at %s for replica %d, which %s%s; every member of a group must reach the "
      "same collectives in the same order",
      waiter->id, sp_instr_name(instr), absent->id,
      absent->waits_at ? "waits at a different " : "has finished",
      absent->waits_at ? sp_instr_name(absent->waits_at) : "");
  return instr->origin ? sp_annotate(status, "node '%s'", instr->origin) : status;
}

// ---- Errands ----

// The replicas from `first` on wait at the errand.
static sp_status *run_errand(machine *m, replica *first, int count) {
  const sp_instr *instr = first->waits_at;
  const sp_errand *errand = &first->given->errands[instr->attrs.index];
  release_held(m);
  for (replica *r = first; r < first + count; r++) {
    for (int i = 0; i < instr->operand_count; i++)
      SP_TRY(hold(m, sp_tensor_retain(value_of(r, instr->operands[i]))));
    drop_values_spent_by(r, instr);
    SP_TRY(make_room_for_yields(m, &r->slots[instr->id], errand->result_count));
  }
  int next = m->held.count;
  // One more, so that the list exists even if the errand takes and gives nothing.
  for (int i = 0; i <= count * errand->result_count; i++) SP_TRY(hold(m, NULL));
  if (errand->is_last && count == m->count) m->cancel = NULL;
  SP_TRY(first->given->run_errand(
      first->given->host,
      &(sp_errand_run){instr->attrs.index, first->id, count, m->held.items, m->held.items + next}));
  for (replica *r = first; r < first + count; r++) {
    for (int i = 0; i < errand->result_count; i++)
      assign(&r->slots[instr->id].yields[i], m->held.items[next++]);
    r->waits_at = NULL;
  }
  release_held(m);
  return NULL;
}

static sp_status *run_ready_errands(machine *m, bool *progressed) {
  for (replica *r = m->replicas; r < m->replicas + m->count; r++) {
    const sp_instr *instr = r->waits_at;
    if (!instr || !is_errand(instr)) continue;
    bool is_joint = r->given->errands[instr->attrs.index].is_joint;
    if (is_joint && (r->id || find_member(m, r, instr, 0, false))) continue;
    SP_TRY(run_errand(m, r, is_joint ? m->count : 1));
    *progressed = true;
  }
  return NULL;
}

// ---- The whole program ----

static sp_status *run(machine *m) {
  for (;;) {
    const replica *waiter = NULL;
    for (int id = 0; id < m->count; id++) {
      SP_TRY(advance(m, &m->replicas[id]));
      if (!waiter && m->replicas[id].waits_at) waiter = &m->replicas[id];
    }
    if (!waiter) return NULL;
    bool progressed = false;
    SP_TRY(run_ready_errands(m, &progressed));
    if (progressed) continue;
    SP_TRY(make_host_calls(m, &progressed));
    SP_TRY(run_complete_groups(m, &progressed));
    if (!progressed) return report_mismatch(m, waiter);
  }
}

static sp_status *check_arguments(const sp_instrs *parameters, sp_tensor *const *arguments) {
  for (int i = 0; i < parameters->count; i++)
    if (!sp_same_type(&arguments[i]->type, &parameters->items[i]->type))
      return sp_error(SP_INVALID_ARGUMENT, "argument %d is %s, but the program takes %s", i,
                      sp_type_text(&arguments[i]->type).text,
                      sp_type_text(&parameters->items[i]->type).text);
  return NULL;
}

static sp_status *start(machine *m, const sp_evaluated_replica *given) {
  m->replicas = SP_NEW(&m->arena, replica, m->count);
  m->sent = SP_NEW(&m->arena, const void *, m->count);
  m->received = SP_NEW(&m->arena, void *, m->count);
  if (!m->replicas || !m->sent || !m->received) return sp_out_of_memory();
  for (int id = 0; id < m->count; id++) {
    const sp_program *program = given[id].program;
    replica *r = &m->replicas[id];
    r->id = id;
    r->given = &given[id];
    r->lifetimes = id && program == given[id - 1].program ? r[-1].lifetimes : given[id].lifetimes;
    if (!r->lifetimes) r->lifetimes = sp_find_lifetimes(program, &m->arena);
    r->slots = SP_NEW(&m->arena, slot, program->id_limit);
    if (!r->lifetimes || !r->slots) return sp_out_of_memory();
    SP_TRY(check_arguments(&program->body.parameters, given[id].arguments));
    enter(r, NULL, &program->body, given[id].arguments);
  }
  return NULL;
}

static void deliver(const replica *r) {
  const sp_instrs *returned = &r->given->program->body.results;
  for (int i = 0; i < returned->count; i++)
    r->given->results[i] = sp_tensor_retain(value_of(r, returned->items[i]));
}

static void release_values(replica *r) {
  for (int id = 0; r->slots && id < r->given->program->id_limit; id++) drop(&r->slots[id]);
}

sp_status *sp_evaluate_replicas(const sp_evaluated_replica *replicas, int count, sp_pool *pool,
                                sp_cancel *cancel) {
  machine m = {count, pool, cancel};
  sp_status *status = start(&m, replicas);
  if (!status) status = run(&m);
  release_held(&m);
  for (int id = 0; m.replicas && id < count; id++) {
    if (!status) deliver(&m.replicas[id]);
    release_values(&m.replicas[id]);
  }
  sp_arena_free(&m.arena);
  return status;
}

sp_status *sp_evaluate(const sp_program *program, sp_tensor *const *arguments, sp_tensor **results,
                       sp_cancel *cancel) {
  sp_arena arena = {0};
  int count = program->replica_count;
  sp_evaluated_replica *replicas = SP_NEW(&arena, sp_evaluated_replica, count);
  if (!replicas) return sp_out_of_memory();
  for (int id = 0; id < count; id++) {
    replicas[id] = (sp_evaluated_replica){program, arguments, results};
    if (program->body.parameters.count) arguments += program->body.parameters.count;
    if (results) results += program->body.results.count;
  }
  sp_status *status = sp_evaluate_replicas(replicas, count, NULL, cancel);
  sp_arena_free(&arena);
  return status;
}
