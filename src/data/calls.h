// The calls of a map's or a filter's function on its input. Where nothing could tell, they are made
// ahead of their turn, in groups and on the pool. Results and failures keep their order, and
// nothing that a program can see depends on the threads.
#pragma once

#include "data/closure.h"

enum { SP_MOST_CALLS_AHEAD = 256 };

typedef enum sp_call_timing {
  SP_CALL_ON_DEMAND,
  SP_CALL_EARLY,    // The function is pure. The input is read ahead while that has no effect.
  SP_CALL_PARALLEL, // The function is order-free, and the program allows reading ahead.
} sp_call_timing;

// Set `function` and `timing`, and zero the rest.
typedef struct sp_calls {
  const sp_closure *function;
  sp_call_timing timing;

  // Private.
  sp_elements arguments, results;           // The second is empty until the calls have been made.
  sp_status *failures[SP_MOST_CALLS_AHEAD]; // Of the calls.
  sp_status *read_failure;                  // It comes after the arguments.
  int64_t taken;
  int64_t round;  // How many elements were last asked for.
  size_t largest; // The bytes of the largest value seen in any call.
  bool is_quick;  // The last group that was timed was not worth another thread.
} sp_calls;

// Gives the input's next element and the function's results for it, which are all left NULL at the
// end. After a failure the caller releases the element.
SP_MUST_USE sp_status *sp_calls_next(sp_calls *calls, sp_cursor *input, const sp_context *context,
                                     sp_tensor **element, sp_tensor **results);
// Whether the next call has been made already, and succeeded.
bool sp_calls_have_result(const sp_calls *calls);
void sp_calls_free(sp_calls *calls);
