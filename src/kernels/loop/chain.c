// Finding a loop's chains and writing their code.
#include "kernels/loop/plan.h"

// A step needs at most a load, two instructions of its own and a store, and may end a chain.
enum { MOST_INSTRUCTIONS_PER_STEP = 5, NOTHING = -1 };
enum { LEAST_PREFETCHED_ELEMENTS = 2048 };

// With the accumulator as the first operand, and as the second.
typedef struct {
  uint8_t first, second;
} opcodes;

static const opcodes float_opcodes[SP_FN_REPLACE + 1] = {
    [SP_FN_NEG] = {SP_CHAIN_NEG},
    [SP_FN_ABS] = {SP_CHAIN_ABS},
    [SP_FN_SQRT] = {SP_CHAIN_SQRT},
    [SP_FN_RSQRT] = {SP_CHAIN_RSQRT},
    [SP_FN_EXP] = {SP_CHAIN_EXP},
    [SP_FN_ERF] = {SP_CHAIN_ERF},
    [SP_FN_ERFC] = {SP_CHAIN_ERFC},
    [SP_FN_TANH] = {SP_CHAIN_TANH},
    [SP_FN_ADD] = {SP_CHAIN_ADD, SP_CHAIN_ADD},
    [SP_FN_MUL] = {SP_CHAIN_MUL, SP_CHAIN_MUL},
    [SP_FN_SUB] = {SP_CHAIN_SUB, SP_CHAIN_REVERSE_SUB},
    [SP_FN_DIV] = {SP_CHAIN_DIV, SP_CHAIN_REVERSE_DIV},
    [SP_FN_MIN] = {SP_CHAIN_MIN, SP_CHAIN_REVERSE_MIN},
    [SP_FN_MAX] = {SP_CHAIN_MAX, SP_CHAIN_REVERSE_MAX},
    [SP_FN_EQ] = {SP_CHAIN_EQ, SP_CHAIN_EQ},
    [SP_FN_NE] = {SP_CHAIN_NE, SP_CHAIN_NE},
    [SP_FN_LT] = {SP_CHAIN_LT, SP_CHAIN_REVERSE_LT},
    [SP_FN_LE] = {SP_CHAIN_LE, SP_CHAIN_REVERSE_LE},
    [SP_FN_SELECT] = {SP_CHAIN_SELECT},
};

static const opcodes bool_opcodes[SP_FN_REPLACE + 1] = {
    [SP_FN_NOT] = {SP_CHAIN_NOT},
    [SP_FN_AND] = {SP_CHAIN_AND, SP_CHAIN_AND},
    [SP_FN_OR] = {SP_CHAIN_OR, SP_CHAIN_OR},
};

typedef struct {
  sp_loop *loop;
  sp_chain_instruction *next;
  int accumulator; // The slot whose value it holds.
  const void *const *handlers;
  sp_strip_map map;
  bool is_prefetched[SP_LOOP_MAX_SLOTS];
} coder;

static sp_dtype dtype_of(const sp_loop *loop, int slot) { return loop->slots[slot].dtype; }

// SP_CHAIN_LOAD stands for a conversion that leaves the accumulator as it is.
static uint8_t conversion_opcode(sp_dtype from, sp_dtype to) {
  if (to != SP_F32 && to != SP_BF16) return 0;
  if (from == SP_BOOL) return SP_CHAIN_INDICATE;
  if (from == SP_F32 && to == SP_BF16) return SP_CHAIN_ROUND_TO_BF16;
  return from == SP_F32 || from == SP_BF16 ? SP_CHAIN_LOAD : 0;
}

// Zeros if the machine cannot take the step.
static opcodes opcodes_of(const sp_loop *loop, const sp_loop_step *step) {
  sp_function function = step->function;
  sp_dtype dtype = dtype_of(loop, step->operands[function == SP_FN_SELECT]);
  if (function == SP_FN_REPLACE)
    return (opcodes){conversion_opcode(dtype, dtype_of(loop, step->out))};
  if (dtype == SP_BOOL) return bool_opcodes[function];
  if (dtype == SP_I32 && function == SP_FN_EQ)
    return (opcodes){SP_CHAIN_SAME_BITS, SP_CHAIN_SAME_BITS};
  if (dtype != SP_F32) return (opcodes){0};
  bool calls = !float_opcodes[function].first && sp_function_arity(function) == 1;
  return calls ? (opcodes){SP_CHAIN_CALL} : float_opcodes[function];
}

static void emit(coder *c, sp_chain_opcode opcode, int slot) {
  *c->next++ = (sp_chain_instruction){c->handlers[opcode], slot, c->map.slots[slot].pattern};
}

// SP_F32 stands for any 32 bits.
static sp_dtype stored_as(const coder *c, int slot) {
  const sp_loop_slot *s = &c->loop->slots[slot];
  return s->dtype == SP_BOOL && s->confined ? SP_F32 : s->dtype;
}

// Loads bound the machine's speed, and a scalar takes one for the whole strip.
static void emit_reading(coder *c, sp_chain_opcode opcode, int slot) {
  if (stored_as(c, slot) == SP_BOOL)
    opcode = opcode == SP_CHAIN_AND ? SP_CHAIN_AND_BOOL : SP_CHAIN_OR_BOOL;
  emit(c, c->map.slots[slot].scalar ? opcode + SP_CHAIN_SCALAR : opcode, slot);
}

static void emit_load(coder *c, int slot) {
  if (c->accumulator == slot) return;
  c->accumulator = slot;
  switch (stored_as(c, slot)) {
  case SP_BOOL: emit(c, SP_CHAIN_LOAD_BOOL, slot); break;
  case SP_BF16: emit(c, SP_CHAIN_LOAD_BF16, slot); break;
  default: emit_reading(c, SP_CHAIN_LOAD, slot);
  }
}

static void emit_store(coder *c, int slot) {
  switch (stored_as(c, slot)) {
  case SP_BOOL: emit(c, SP_CHAIN_STORE_BOOL, slot); break;
  case SP_BF16: emit(c, SP_CHAIN_STORE_BF16, slot); break;
  default: emit(c, SP_CHAIN_STORE, slot);
  }
}

// The machine meets each array in bursts, which the CPU's own prefetcher follows poorly.
static void emit_prefetch(coder *c, int slot) {
  const sp_loop_slot *s = &c->loop->slots[slot];
  if (c->loop->elements < LEAST_PREFETCHED_ELEMENTS || s->home != SP_NO_REGISTER ||
      s->size != sizeof(float) || c->is_prefetched[slot])
    return;
  c->is_prefetched[slot] = true;
  emit(c, SP_CHAIN_PREFETCH, slot);
}

static bool squares(const sp_loop_step *step) {
  return step->function == SP_FN_MUL && step->operands[0] == step->operands[1];
}

static void emit_step(coder *c, const sp_loop_step *step) {
  int x = step->operands[0], y = step->operands[1];
  opcodes forms = opcodes_of(c->loop, step);
  if (forms.second && c->accumulator == y && x != y) {
    emit_reading(c, forms.second, x);
  } else {
    emit_load(c, x);
    if (forms.first == SP_CHAIN_SELECT) {
      emit_reading(c, SP_CHAIN_CHOOSE, y);
      emit_reading(c, SP_CHAIN_SELECT, step->operands[2]);
    } else if (squares(step)) {
      emit(c, SP_CHAIN_SQUARE, x);
    } else if (forms.second) {
      emit_reading(c, forms.first, y);
    } else if (forms.first != SP_CHAIN_LOAD) {
      emit(c, forms.first, x);
      c->next[-1].kernel = step->kernel;
    }
  }
  c->accumulator = step->out;
}

static bool accumulates(const sp_loop *loop, const sp_loop_step *step) {
  return step->function == SP_FN_ADD && step->operands[1] == step->out &&
         dtype_of(loop, step->out) == SP_F32;
}

// Whether the result of a step is used only from the accumulator: by the sums that follow it, and
// by the step after those.
static bool is_passed_on(const sp_loop *loop, int index, int end) {
  int out = loop->steps[index].out, last_use = loop->slots[out].last_use;
  if (last_use >= end || last_use <= index) return false;
  for (int i = index + 1; i < last_use; i++)
    if (!accumulates(loop, &loop->steps[i]) || loop->steps[i].operands[0] != out) return false;
  const sp_loop_step *last = &loop->steps[last_use];
  if (last->function == SP_FN_SELECT) return last->operands[0] == out;
  return !opcodes_of(loop, last).second || last->operands[0] != last->operands[1] || squares(last);
}

// A value that dies in the chain can keep to the first strip of its register, unless the register
// goes on to hold a value that outlives the chain.
static void confine_temporaries(coder *c, int first, int end) {
  bool outlives[SP_LOOP_MAX_SLOTS] = {0};
  for (int i = end - 1; i >= first; i--) {
    int out = c->loop->steps[i].out;
    sp_loop_slot *slot = &c->loop->slots[out];
    if (slot->home == SP_NO_REGISTER) continue;
    outlives[slot->home] |= slot->last_use >= end;
    slot->confined = !outlives[slot->home];
    if (slot->confined) c->map.slots[out].pattern = SP_FIRST_STRIP;
  }
}

static bool tabulate_offsets(const coder *c, sp_chain *chain, sp_arena *arena) {
  int64_t length = c->next - chain->code, strips = c->map.strip_count;
  int64_t *offset = chain->offsets = SP_NEW(arena, int64_t, strips * length);
  for (int64_t strip = 0; offset && strip < strips; strip++)
    for (int64_t i = 0; i < length; i++)
      *offset++ = c->map.offsets[chain->code[i].pattern * strips + strip];
  return offset;
}

// False when memory runs out.
static bool emit_chain(coder *c, int first, int end, sp_arena *arena) {
  sp_chain *chain = &c->loop->steps[first].chain;
  chain->code = c->next;
  confine_temporaries(c, first, end);
  c->accumulator = NOTHING;
  for (int i = first; i < end; i++) {
    const sp_loop_step *step = &c->loop->steps[i];
    for (int j = 0; j < 3; j++) emit_prefetch(c, step->operands[j]);
    emit_prefetch(c, step->out);
    if (accumulates(c->loop, step)) {
      emit_load(c, step->operands[0]);
      emit(c, SP_CHAIN_ACCUMULATE, step->out);
    } else {
      emit_step(c, step);
      if (!is_passed_on(c->loop, i, end)) emit_store(c, step->out);
    }
  }
  *c->next++ = (sp_chain_instruction){c->handlers[SP_CHAIN_END]};
  return tabulate_offsets(c, chain, arena);
}

// Span kernels are faster for bools alone, which they need not widen.
static void find_chains(sp_loop *loop) {
  for (int first = 0, end = 0; first < loop->step_count; first = ++end) {
    bool only_bools = true;
    for (; end < loop->step_count && opcodes_of(loop, &loop->steps[end]).first; end++)
      only_bools &= dtype_of(loop, loop->steps[end].operands[0]) == SP_BOOL &&
                    dtype_of(loop, loop->steps[end].out) == SP_BOOL;
    for (int i = first; i < end && !only_bools; i++) loop->steps[i].chain_end = (int16_t)end;
  }
}

bool sp_loop_add_chains(sp_loop *loop, sp_arena *arena) {
  coder c; // Not zeroed: it is large.
  c.loop = loop;
  for (int i = 0; i < loop->slot_count; i++) c.is_prefetched[i] = false;
  int most_prefetches = loop->load_count + loop->store_count;
  c.next = SP_NEW(arena, sp_chain_instruction,
                  MOST_INSTRUCTIONS_PER_STEP * loop->step_count + most_prefetches);
  c.handlers = loop->machine->run(NULL, NULL, 0);
  find_chains(loop);
  if (!c.next || !sp_loop_map_strips(loop, arena, &c.map)) return false;
  for (int i = 0; i < loop->step_count;) {
    int end = loop->steps[i].chain_end;
    if (end && !emit_chain(&c, i, end, arena)) return false;
    i = end ? end : i + 1;
  }
  return true;
}
