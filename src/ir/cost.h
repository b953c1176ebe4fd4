// The work that an instruction stands for, however it is computed.
#pragma once

#include "ir/ir.h"

// Two for each multiplication of a product or convolution, padding included; else 0.
double sp_instr_flops(const sp_instr *instr);
// What it must read and write, if its operands are in memory.
double sp_instr_bytes(const sp_instr *instr);
