// The rules that make a program well formed. Evaluators and engines trust a verified program.
#pragma once

#include "ir/ir.h"

// Whether one instruction's type, operands, attributes and blocks' signatures agree.
SP_MUST_USE sp_status *sp_verify_instr(const sp_instr *instr, int replica_count);

// That for every instruction, and that each value is defined before its uses and in their scope.
SP_MUST_USE sp_status *sp_verify(const sp_program *program);
