// Loops whose number of trips is a constant, and the lists that they walk through.
#pragma once

#include "ir/trips.h"

// -1 unless it follows from constants.
int64_t sp_exact_trips(const sp_instr *loop);

// For a dynamic_slice or dynamic_update_slice in the body of a loop of that many trips: 1 if it
// takes each row of its operand in turn from the first, -1 if from the last, and otherwise 0.
int sp_direction_through_rows(const sp_instr *loop, int64_t trips, const sp_instr *access);
