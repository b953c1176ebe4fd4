// Turning a spec's values into steps on slots, and sharing registers among the slots.
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "kernels/loop/plan.h"

enum { NONE = -1, FOREVER = SP_LOOP_MAX_SLOTS, UNASSIGNED = -2 };
enum { LARGE_REGISTER = 2048, MARGIN = 1280 };

typedef struct {
  sp_loop *loop;
  const sp_loop_spec *spec;
  bool accumulate;
  // Each value's outputs, as linked lists.
  int16_t first_output[SP_LOOP_MAX_VALUES], next_output[SP_LOOP_MAX_VALUES];
} scheduler;

static sp_loop_slot new_slot(sp_dtype dtype) {
  return (sp_loop_slot){(uint8_t)dtype, (uint8_t)sp_dtype_size(dtype), NONE, UNASSIGNED};
}

static int add_slot(sp_loop *loop, sp_dtype dtype) {
  loop->slots[loop->slot_count] = new_slot(dtype);
  return loop->slot_count++;
}

static void give_new_register(sp_loop *loop, sp_loop_slot *slot) {
  slot->home = (int16_t)loop->register_count++;
}

// A register that no other slot shares, whose contents last from tile to tile.
static void reserve_register(sp_loop *loop, int slot) {
  give_new_register(loop, &loop->slots[slot]);
  loop->slots[slot].last_use = FOREVER;
}

static void add_step(sp_loop *loop, sp_span_kernel *kernel, sp_function function, int out, int a,
                     int b, int c) {
  sp_loop_step step = {
      kernel, (int16_t)out, {(int16_t)a, (int16_t)b, (int16_t)c}, (uint8_t)function};
  for (int i = 0; i < 3; i++) {
    sp_loop_slot *operand = &loop->slots[step.operands[i]];
    if (operand->last_use != FOREVER) operand->last_use = (int16_t)loop->step_count;
  }
  loop->steps[loop->step_count++] = step;
}

static void add_conversion(sp_loop *loop, int out, int operand) {
  sp_span_kernel *kernel = sp_convert_kernel(loop->slots[operand].dtype, loop->slots[out].dtype);
  add_step(loop, kernel, SP_FN_REPLACE, out, operand, operand, operand);
}

static void add_value(scheduler *s, int index) {
  const sp_loop_value *value = &s->spec->values[index];
  const int *operands = value->operands;
  if (value->kind == SP_LOOP_CONVERT) add_conversion(s->loop, index, operands[0]);
  if (value->kind != SP_LOOP_APPLY) return;
  int arity = sp_function_arity(value->function);
  sp_dtype dtype = s->spec->values[operands[arity - 1]].dtype;
  add_step(s->loop, sp_function_kernel(value->function, dtype), value->function, index, operands[0],
           operands[arity > 1 ? 1 : 0], operands[arity > 2 ? 2 : 0]);
}

// A value is computed straight into its first output. A load, or a second output, is copied.
static void add_store(sp_loop *loop, int value, int output) {
  int slot = value;
  if (loop->slots[value].home != UNASSIGNED) {
    sp_dtype dtype = loop->slots[value].dtype;
    slot = add_slot(loop, dtype);
    add_step(loop, sp_function_kernel(SP_FN_REPLACE, dtype), SP_FN_REPLACE, slot, value, value,
             value);
  }
  loop->slots[slot].home = SP_NO_REGISTER;
  loop->slots[slot].last_use = FOREVER;
  loop->stores[loop->store_count++] = (sp_loop_store){slot, output};
}

static void add_reduction(scheduler *s, int value, int output) {
  sp_loop *loop = s->loop;
  sp_function function = s->spec->outputs[output].combine;
  sp_dtype dtype = loop->slots[value].dtype;
  sp_dtype wide = dtype == SP_F16 || dtype == SP_BF16 ? SP_F32 : dtype;
  sp_loop_reduction *reduction = &loop->reductions[loop->reduction_count++];
  *reduction =
      (sp_loop_reduction){value, output, function, dtype, sp_function_kernel(function, wide)};
  union {
    uint64_t bits;
    char bytes[8];
  } identity = {0};
  sp_store_identity(function, wide, identity.bytes);
  reduction->identity = identity.bits;

  if (wide != dtype) {
    reduction->slot = add_slot(loop, wide);
    add_conversion(loop, reduction->slot, value);
  }
  if (s->accumulate) {
    int sum = add_slot(loop, wide);
    reserve_register(loop, sum);
    add_step(loop, reduction->kernel, function, sum, reduction->slot, sum, sum);
    reduction->slot = sum;
  }
  loop->slots[reduction->slot].last_use = FOREVER;
}

// A step's result may take the register of an operand that dies there, if it has the same type.
// Bools keep their own, since a chain may store them wider.
static void share_registers(sp_loop *loop) {
  int16_t first_free[SP_DTYPE_LIMIT], next_free[SP_LOOP_MAX_SLOTS];
  memset(first_free, NONE, sizeof first_free);
  for (int i = 0; i < loop->step_count; i++) {
    const sp_loop_step *step = &loop->steps[i];
    for (int j = 0; j < 3; j++) {
      int16_t operand = step->operands[j];
      const sp_loop_slot *slot = &loop->slots[operand];
      bool repeated =
          (j > 0 && operand == step->operands[0]) || (j > 1 && operand == step->operands[1]);
      if (slot->last_use != i || repeated || slot->dtype == SP_BOOL) continue;
      next_free[operand] = first_free[slot->dtype];
      first_free[slot->dtype] = operand;
    }
    sp_loop_slot *out = &loop->slots[step->out];
    if (out->home != UNASSIGNED) continue;
    int donor = first_free[out->dtype];
    if (donor == NONE) {
      give_new_register(loop, out);
    } else {
      out->home = loop->slots[donor].home;
      first_free[out->dtype] = next_free[donor];
    }
  }
}

static void add_loads(sp_loop *loop) {
  for (int i = 0; i < loop->load_count; i++) {
    sp_loop_slot *slot = &loop->slots[loop->loads[i].slot];
    slot->home = SP_NO_REGISTER;
    slot->last_use = FOREVER;
    if (loop->loads[i].gathered) reserve_register(loop, loop->loads[i].slot);
  }
}

static sp_dtype widest_sum(const sp_loop *loop) {
  for (int i = 0; i < loop->reduction_count; i++)
    if (loop->slots[loop->reductions[i].slot].size > sizeof(uint32_t)) return SP_U64;
  return SP_U32;
}

void sp_loop_schedule(sp_loop *loop, const sp_loop_spec *spec, bool accumulate) {
  scheduler s;
  s.loop = loop;
  s.spec = spec;
  s.accumulate = accumulate;
  loop->step_count = loop->store_count = loop->reduction_count = loop->register_count = 0;
  loop->slot_count = spec->value_count;
  for (int value = 0; value < spec->value_count; value++) {
    loop->slots[value] = new_slot(spec->values[value].dtype);
    s.first_output[value] = NONE;
  }
  for (int output = spec->output_count - 1; output >= 0; output--) {
    int16_t *first = &s.first_output[spec->outputs[output].value];
    s.next_output[output] = *first;
    *first = (int16_t)output;
  }
  add_loads(loop);

  for (int value = 0; value < spec->value_count; value++) {
    add_value(&s, value);
    for (int output = s.first_output[value]; output != NONE; output = s.next_output[output]) {
      if (spec->outputs[output].combine == SP_FN_REPLACE) add_store(loop, value, output);
      else add_reduction(&s, value, output);
    }
  }
  if (loop->reduction_count) {
    loop->spare_slot = add_slot(loop, widest_sum(loop));
    reserve_register(loop, loop->spare_slot);
  }
  share_registers(loop);
}

// A load waits for an earlier store whose address is the same modulo 4 KiB, so large registers get
// a margin that keeps their strips well apart.
static int64_t with_margin(int64_t bytes) {
  return sp_round_up(bytes < LARGE_REGISTER ? bytes : bytes + MARGIN, SP_CACHE_LINE);
}

bool sp_loop_place_registers(sp_loop *loop) {
  int64_t tile = loop->piece * loop->inner, lengths[SP_LOOP_MAX_SLOTS], bytes[SP_LOOP_MAX_SLOTS];
  for (int i = 0; i < loop->slot_count; i++)
    lengths[i] = loop->slots[i].confined ? sp_min_i64(tile, loop->machine->strip) : tile;
  for (int i = 0; i < loop->load_count; i++)
    lengths[loop->loads[i].slot] = sp_min_i64(loop->loads[i].gathered * loop->inner, tile);
  memset(bytes, 0, (size_t)loop->register_count * sizeof *bytes);
  for (int i = 0; i < loop->slot_count; i++) {
    const sp_loop_slot *slot = &loop->slots[i];
    int64_t size = slot->confined ? (int64_t)sizeof(float) : slot->size;
    if (slot->home >= 0) bytes[slot->home] = sp_max_i64(bytes[slot->home], lengths[i] * size);
  }
  int64_t starts[SP_LOOP_MAX_SLOTS], end = 0;
  for (int i = 0; i < loop->register_count; end += with_margin(bytes[i++])) starts[i] = end;
  for (int i = 0; i < loop->slot_count; i++)
    if (loop->slots[i].home >= 0) loop->slots[i].start = (int32_t)starts[loop->slots[i].home];
  return end <= SP_LOOP_SCRATCH_BYTES;
}
