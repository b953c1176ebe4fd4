// --profile and --trace. Both functions do nothing if neither flag was given.
#pragma once

#include "cli/steps/run_options.h"

bool profiling_start(const run_options *options, sp_session *session);
// Prints the tables and writes the trace.
bool profiling_finish(const run_options *options, sp_session *session);
