// Turning a schedule into steps: what compile.c and its helpers share.
#pragma once

#include "cpu/executable.h"
#include "cpu/schedule.h"

// A loop whose steps are being emitted.
typedef struct sp_open_loop {
  int first_step;
  SP_VECTOR(sp_buffer *) needed_throughout; // Older buffers that it uses on every trip.
} sp_open_loop;

// Running out of memory is remembered in `status`, and makes every function here do nothing.
typedef struct sp_emitter {
  sp_executable *executable;
  sp_schedule schedule;
  sp_arena scratch;
  sp_status *status;
  sp_place *places; // By id, for the values that are in memory.
  sp_open_loop loops[SP_MAX_BLOCK_DEPTH];
  int loop_count;
} sp_emitter;

static inline const sp_value_plan *sp_plan_of(const sp_emitter *e, const sp_instr *instr) {
  return &e->schedule.values[instr->id];
}

// From the executable's arena; NULL after a failure.
void *sp_emitter_alloc(sp_emitter *e, size_t count, size_t size);
// All of a new buffer in the arena.
sp_place sp_new_place(sp_emitter *e, const sp_type *type, bool varying);
// Copies the places, and extends their buffers' lifetimes. Returns the step's index.
int sp_add_step(sp_emitter *e, const sp_cpu_step *step);
// A dense copy of `value`'s type. A uniform source fills every lane.
void sp_add_copy(sp_emitter *e, const sp_instr *value, sp_place from, sp_place to);
// Where `user` can put a changed operand: in place if nothing reads it later, else in a copy.
sp_place sp_writable_place(sp_emitter *e, const sp_instr *user, const sp_instr *operand,
                           bool varying);

void sp_emit_block(sp_emitter *e, const sp_block_schedule *block);
void sp_emit_fused_loop(sp_emitter *e, const sp_unit *unit);
sp_place sp_emit_product(sp_emitter *e, const sp_instr *instr);
void sp_emit_while(sp_emitter *e, const sp_instr *loop);
void sp_emit_case(sp_emitter *e, const sp_instr *choice);
