// Finding a loop's chains and writing their code.
#include "kernels/loop/plan.h"

// A step needs at most a load, two instructions of its own and a store, and may end a chain.
enum { MOST_INSTRUCTIONS_PER_STEP = 5, NOTHING = -1 };

// With the accumulator as the first operand, and as the second.
static const uint8_t opcodes[SP_FN_REPLACE + 1][2] = {
    [SP_FN_NEG] = {SP_CHAIN_NEG},
    [SP_FN_ABS] = {SP_CHAIN_ABS},
    [SP_FN_SQRT] = {SP_CHAIN_SQRT},
    [SP_FN_RSQRT] = {SP_CHAIN_RSQRT},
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
};

typedef struct {
  const sp_loop *loop;
  sp_chain_instruction *next;
  int accumulator; // The slot whose value it holds.
  uint32_t wraps[SP_LOOP_MAX_SLOTS];
} coder;

static bool is_f32(const sp_loop *loop, int slot) { return loop->slots[slot].dtype == SP_F32; }

// How many steps from `index` the machine can take as a unit: one, a comparison with its select, or
// none.
static int chainable_steps(const sp_loop *loop, int index) {
  if (index == loop->step_count) return 0;
  const sp_loop_step *step = &loop->steps[index], *select = step + 1;
  if (!opcodes[step->function][0] || !is_f32(loop, step->operands[0])) return 0;
  if (is_f32(loop, step->out)) return 1;
  bool feeds_select = loop->slots[step->out].last_use == index + 1 &&
                      select->function == SP_FN_SELECT && is_f32(loop, select->out);
  return feeds_select ? 2 : 0;
}

static void emit(coder *c, sp_chain_opcode opcode, int slot) {
  *c->next++ = (sp_chain_instruction){(uint16_t)opcode, (uint16_t)slot, c->wraps[slot]};
}

static bool is_scalar(const coder *c, int slot) { return c->wraps[slot] == sizeof(float) - 1; }

// Loads bound the machine's speed, and a scalar takes one for the whole strip.
static void emit_reading(coder *c, sp_chain_opcode opcode, int slot) {
  emit(c, is_scalar(c, slot) ? opcode + SP_CHAIN_SCALAR : opcode, slot);
}

static bool squares(const sp_loop_step *step) {
  return step->function == SP_FN_MUL && step->operands[0] == step->operands[1];
}

static void emit_step(coder *c, const sp_loop_step *step) {
  int x = step->operands[0], y = step->operands[1];
  const uint8_t *forms = opcodes[step->function];
  if (step->function == SP_FN_SELECT) {
    emit(c, SP_CHAIN_CHOOSE, y);
    emit_reading(c, SP_CHAIN_SELECT, step->operands[2]);
  } else if (c->accumulator == y && x != y) {
    emit_reading(c, forms[1], x);
  } else {
    if (c->accumulator != x) emit_reading(c, SP_CHAIN_LOAD, x);
    if (squares(step)) emit(c, SP_CHAIN_SQUARE, x);
    else if (forms[1]) emit_reading(c, forms[0], y);
    else emit(c, forms[0], x);
  }
  c->accumulator = step->out;
}

// Whether the result of a step is used only by the next, and from the accumulator.
static bool is_passed_on(const sp_loop *loop, int index, int end) {
  const sp_loop_step *step = &loop->steps[index], *next = step + 1;
  if (index + 1 == end || loop->slots[step->out].last_use != index + 1) return false;
  bool binary = opcodes[next->function][1];
  return !binary || next->operands[0] != next->operands[1] || squares(next);
}

// A value that dies in the chain can keep to the first strip of its register, unless the register
// goes on to hold a value that outlives the chain.
static void confine_temporaries(coder *c, int first, int end) {
  bool outlives[SP_LOOP_MAX_REGISTER_BYTES] = {0};
  for (int i = end - 1; i >= first; i--) {
    int out = c->loop->steps[i].out;
    const sp_loop_slot *slot = &c->loop->slots[out];
    if (slot->offset == SP_NO_REGISTER) continue;
    outlives[slot->offset] |= slot->last_use >= end;
    if (!outlives[slot->offset]) c->wraps[out] = 0;
  }
}

static void emit_chain(coder *c, int first, int end) {
  confine_temporaries(c, first, end);
  c->accumulator = NOTHING;
  for (int i = first; i < end; i++) {
    const sp_loop_step *step = &c->loop->steps[i];
    emit_step(c, step);
    if (!is_passed_on(c->loop, i, end)) emit(c, SP_CHAIN_STORE, step->out);
  }
  emit(c, SP_CHAIN_END, 0);
}

// A broadcast along the outer axes of the tile repeats, and a mask can follow a power of two.
static uint32_t wrap_of_load(const sp_loop *loop, const sp_loop_load *load) {
  if (load->strides[loop->cut_axis]) return UINT32_MAX;
  int64_t period = loop->inner;
  for (int axis = loop->cut_axis + 1; axis < loop->rank && !load->strides[axis]; axis++)
    period /= loop->dims[axis];
  return period & (period - 1) ? UINT32_MAX : (uint32_t)period * sizeof(float) - 1;
}

bool sp_loop_add_chains(sp_loop *loop, sp_arena *arena) {
  coder c = {loop,
             SP_NEW(arena, sp_chain_instruction, MOST_INSTRUCTIONS_PER_STEP * loop->step_count)};
  if (!c.next) return false;
  for (int slot = 0; slot < loop->slot_count; slot++) c.wraps[slot] = UINT32_MAX;
  for (int i = 0; i < loop->load_count; i++)
    c.wraps[loop->loads[i].slot] = wrap_of_load(loop, &loop->loads[i]);
  loop->run_chain = SP_SIMD_PICK(sp_run_chain);

  for (int first = 0, end = 0; first < loop->step_count; first = ++end) {
    for (int more; (more = chainable_steps(loop, end));) end += more;
    if (end == first) continue;
    loop->steps[first].chain = c.next;
    loop->steps[first].chain_end = (int16_t)end;
    emit_chain(&c, first, end);
  }
  return true;
}
