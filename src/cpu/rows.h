// How a step's work divides into independent rows, and the same step for fewer of them.
#pragma once

#include "cpu/band.h"

typedef struct sp_row_access {
  int64_t stride; // In bytes, from one row to the next.
  bool own;       // The rows divide the buffer evenly, and each keeps to its part.
  bool partial;   // An output that reduces over the rows.
} sp_row_access;

typedef struct sp_rows {
  int64_t count; // In each lane.
  int lanes;
  int inner_axis; // The first of a loop's axes that lies within a row.
  sp_row_access places[SP_MOST_BAND_PLACES];
} sp_rows;

// Finds the most rows that it can. False if the step cannot be divided.
bool sp_find_rows(const sp_executable *executable, const sp_cpu_step *step, sp_rows *out);

// Plans the step for `count` of those rows, as a loop or as an instruction.
SP_MUST_USE sp_status *sp_plan_rows(const sp_cpu_step *step, const sp_rows *rows, int64_t count,
                                    sp_arena *arena, const sp_loop **loop, const sp_instr **instr);

static inline int64_t sp_lane_bytes(const sp_buffer *buffer) {
  return (int64_t)sp_type_bytes(&buffer->type);
}
