// The work that an instruction stands for, however it is computed.
#pragma once

#include "base/recorder.h"
#include "ir/ir.h"

// Two for each multiplication of a product or convolution, padding included; else 0.
double sp_instr_flops(const sp_instr *instr);
// What it must read and write, if its operands are in memory.
double sp_instr_bytes(const sp_instr *instr);

// Counts the instruction in the profile of the node that this thread is running, if there is one.
static inline void sp_charge_host_node(const sp_instr *instr) {
  if (!sp_open_span) return;
  sp_open_span->flops += sp_instr_flops(instr);
  sp_open_span->bytes += sp_instr_bytes(instr);
}
