// Handing a call to a worker and back costs more than a tiny model does, so a call that is known to
// be quick runs on the network thread. It is known to be if its plan neither loops nor waits, and
// inputs with the same fingerprint ran quickly last time.
//
// A quick run must never wait for a core or a compilation. So none begins while a slow run is under
// way, and a slow run first lets the quick ones end.
#pragma once

#include "scheduling/state.h"

// Never 0. It covers what a run's cost may depend on: shapes, the rough size of strings, and
// integers that are few enough to be a shape themselves.
uint64_t sv_hash_inputs(const sv_job *job);

bool sv_is_quick(const sv_job *job);
// For a run that succeeded.
void sv_note_run_time(const sv_job *job, int64_t nanoseconds);

// False, with nothing to end, if a slow run is under way.
bool sv_begin_quick_run(sv_scheduler *scheduler);
void sv_end_quick_run(sv_scheduler *scheduler);
void sv_begin_slow_run(sv_scheduler *scheduler);
void sv_end_slow_run(sv_scheduler *scheduler);
