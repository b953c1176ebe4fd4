// How often a loop runs, read from its counters.
#pragma once

#include "ir/builder.h"

// A `while`, which need not be emitted yet.
typedef struct sp_loop_parts {
  const sp_value *initial;
  const sp_block *condition, *body;
  int first_id; // Values with lower ids were made before the loop.
} sp_loop_parts;

sp_loop_parts sp_parts_of_loop(const sp_instr *loop);

typedef struct sp_trips {
  int64_t most; // -1 if there is no known bound.
  bool exact;
} sp_trips;

// With `may_pin`, a limit may also follow from the program's arguments, which pins them.
sp_trips sp_count_trips(sp_builder *b, const sp_loop_parts *loop, bool may_pin);

// Whether each trip adds the same number, *step, to the integer scalar that is carried at `index`.
bool sp_step_of(const sp_loop_parts *loop, int index, int64_t *step);

// A number that is start + step * trip.
typedef struct sp_progression {
  int64_t start, step;
} sp_progression;

// Whether a value of the body is a counter with a constant start, plus a constant.
bool sp_progression_in_body(const sp_loop_parts *loop, sp_value x, sp_progression *out);
