#include "split/loops.h"

#include <math.h>

#include "ir/cost.h"
#include "passes/counted.h"
#include "passes/rewriter.h"

enum {
  // A constant limit beyond this stands for "for ever".
  MOST_COUNTED_TRIPS = 1 << 20,
  // A pause costs about as much as a few of the smallest trips.
  FEWEST_TRIPS_PER_PAUSE = 4,
  MOST_TRIPS_PER_PAUSE = 1024,
  // How many instructions of a condition are looked at.
  PATIENCE = 64,
};
// Operations and bytes between pauses: some tenths of a second on a CPU.
#define WORK_PER_PAUSE 1e10

// ---- What needs the host ----

typedef bool instr_test(const sp_instr *instr);

static bool holds(const sp_instr *instr, instr_test *test) {
  for (const sp_block *block = instr->blocks; block && block < instr->blocks + instr->block_count;
       block++)
    for (int i = 0; i < block->instrs.count; i++)
      if (holds(block->instrs.items[i], test)) return true;
  return test(instr);
}

static bool is_collective(const sp_instr *instr) {
  return sp_opcode_is(instr->op, SP_IS_COLLECTIVE);
}

static bool is_message(const sp_instr *instr) {
  return instr->op == SP_OP_HOST_CALL || is_collective(instr);
}

// A loop that resumes another is marked as having an effect.
static bool is_for_host(const sp_instr *instr) {
  return instr->op == SP_OP_HOST_CALL || instr->attrs.has_effect;
}

bool sp_communicates(const sp_instr *instr) { return holds(instr, is_message); }

bool sp_needs_host(const sp_instr *instr, bool runs_apart) {
  return holds(instr, is_for_host) || (runs_apart && holds(instr, is_collective));
}

// ---- Counted loops ----

typedef struct {
  sp_loop_parts loop;
  int patience;
} proof;

// Where a value of the condition is among the carried ones, or -1.
static int carried_index(const proof *p, const sp_instr *x) {
  const sp_instrs *carried = &p->loop.condition->parameters;
  int index = x->attrs.index;
  return x->op == SP_OP_PARAMETER && index < carried->count && carried->items[index] == x ? index
                                                                                          : -1;
}

static bool is_listed(const sp_instrs *instrs, const sp_instr *x) {
  for (int i = 0; i < instrs->count; i++)
    if (instrs->items[i] == x) return true;
  return false;
}

static bool is_invariant(proof *p, const sp_instr *x) {
  if (p->patience-- <= 0) return false;
  int index = carried_index(p, x);
  if (index >= 0)
    return p->loop.body->results.items[index] == p->loop.body->parameters.items[index];
  if (!is_listed(&p->loop.condition->instrs, x)) return true;
  for (int i = 0; i < x->operand_count; i++)
    if (!is_invariant(p, x->operands[i])) return false;
  return !x->block_count;
}

// Whether each trip adds the same number to x, and x is no huge limit.
static bool find_step(proof *p, const sp_instr *x, int64_t *step) {
  *step = 0;
  if (x->op == SP_OP_CONSTANT) return fabs(sp_tensor_real(x->value, 0)) <= MOST_COUNTED_TRIPS;
  int index = carried_index(p, x);
  return index >= 0 ? sp_step_of(&p->loop, index, step) : is_invariant(p, x);
}

// Whether the test fails once a counter has reached its limit.
static bool counts(proof *p, const sp_instr *test) {
  if (p->patience-- <= 0) return false;
  if (sp_applies(test, SP_FN_AND))
    return counts(p, test->operands[0]) || counts(p, test->operands[1]);
  int64_t low, high;
  return (sp_applies(test, SP_FN_LT) || sp_applies(test, SP_FN_LE)) &&
         find_step(p, test->operands[0], &low) && find_step(p, test->operands[1], &high) &&
         low > high;
}

// -1 unless it follows from constants.
static int64_t most_trips(const sp_instr *loop) {
  sp_loop_parts parts = sp_parts_of_loop(loop);
  return sp_count_trips(&(sp_builder){0}, &parts, false).most;
}

static bool is_counted(const sp_instr *loop) {
  int64_t trips = most_trips(loop);
  if (trips >= 0) return trips <= MOST_COUNTED_TRIPS;
  proof p = {sp_parts_of_loop(loop), PATIENCE};
  return counts(&p, loop->blocks[0].results.items[0]);
}

// ---- Pauses ----

// Of one trip through each of its blocks.
static double work_inside(const sp_instr *control) {
  double work = 0;
  for (int i = 0; i < control->block_count; i++)
    for (int j = 0; j < control->blocks[i].instrs.count; j++) {
      const sp_instr *x = control->blocks[i].instrs.items[j];
      if (x->op == SP_OP_WHILE) work += work_inside(x) * fmax((double)most_trips(x), 1);
      else if (x->op == SP_OP_CASE) work += work_inside(x);
      else if (x->op != SP_OP_RESULT) work += sp_instr_flops(x) + sp_instr_bytes(x);
    }
  return work;
}

// Makes the loop's blocks carry a count of trips as well, and stop when it reaches `limit`.
static void count_trips(sp_builder *b, sp_block *blocks, sp_value limit) {
  sp_block *outer = sp_enter_block(b, &blocks[0]);
  sp_value *test = &blocks[0].results.items[0];
  *test = sp_and(b, sp_less(b, sp_parameter(b, &limit->type), limit), *test);
  sp_leave_block(b, outer);

  sp_enter_block(b, &blocks[1]);
  sp_value trips = sp_parameter(b, &limit->type);
  sp_yield(b, sp_add(b, trips, sp_int_scalar(b, SP_I32, 1)));
  sp_leave_block(b, outer);
}

static sp_value add_pause(sp_builder *b, sp_instr *loop, void *runs_apart) {
  if (loop->op != SP_OP_WHILE || sp_needs_host(loop, *(bool *)runs_apart) || is_counted(loop))
    return NULL;
  int count = loop->operand_count;
  sp_block *blocks = SP_SCRATCH(b, sp_block, 2);
  sp_value *carried = SP_SCRATCH(b, sp_value, count + 1);
  if (!blocks || !carried) return NULL;
  double trips = fmin(WORK_PER_PAUSE / (work_inside(loop) + 1), MOST_TRIPS_PER_PAUSE);
  sp_value limit = sp_int_scalar(b, SP_I32, (int64_t)fmax(trips, FEWEST_TRIPS_PER_PAUSE));
  count_trips(b, loop->blocks, limit);

  sp_block *outer = sp_enter_block(b, &blocks[0]);
  for (int i = 0; i < count; i++) sp_parameter(b, &loop->operands[i]->type);
  sp_yield(b, sp_parameter(b, &SP_SCALAR(SP_BOOL)));
  sp_leave_block(b, outer);

  sp_enter_block(b, &blocks[1]);
  for (int i = 0; i < count; i++) carried[i] = sp_parameter(b, &loop->operands[i]->type);
  sp_parameter(b, &SP_SCALAR(SP_BOOL));
  carried[count] = sp_int_scalar(b, SP_I32, 0);
  sp_value pausing = sp_while(b, carried, count + 1, loop->blocks);
  for (int i = 0; i < count; i++) sp_yield(b, sp_result(b, pausing, i));
  sp_yield(b, sp_equal(b, sp_result(b, pausing, count), limit));
  sp_leave_block(b, outer);

  for (int i = 0; i < count; i++) carried[i] = loop->operands[i];
  carried[count] = sp_int_scalar(b, SP_BOOL, true);
  sp_value resuming = sp_while(b, carried, count + 1, blocks);
  if (!sp_failed(b)) resuming->attrs.has_effect = true;
  return resuming;
}

sp_status *sp_add_pauses(sp_program *program, bool runs_apart) {
  return sp_rewrite_program(program, add_pause, &runs_apart);
}
