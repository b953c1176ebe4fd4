// Threads that each run a setup's step again and again, and time it.
#pragma once

#include "cli/steps/latencies.h"
#include "cli/steps/setup.h"

// Monotonic nanoseconds.
int64_t clock_now(void);

// `callers` threads share `steps` steps, and begin none after `nanoseconds` but the first. A limit
// may be INT64_MAX. Adds each step's time to `times`. One failure, or an interrupt, stops them all.
bool callers_run(const setup *s, int64_t callers, int64_t steps, int64_t nanoseconds,
                 latencies *times);
