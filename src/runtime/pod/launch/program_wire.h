// Programs in packets. Only the driver lowers a cluster, so all hosts run the same instructions.
#pragma once

#include "ir/ir.h"
#include "runtime/pod/messages/packet.h"

void sp_put_program(sp_packet *packet, const sp_program *program);
// An instruction that is in no block, and whose operands are the program's.
void sp_put_instr(sp_packet *packet, const sp_instr *instr);

typedef struct sp_program_reader {
  sp_packet *packet;
  sp_program *program; // The caller frees it, whatever happens.
  sp_instr **by_id;
} sp_program_reader;

// Set only `packet` first. Both verify what they read, which lives in the program.
SP_MUST_USE sp_status *sp_take_program(sp_program_reader *reader);
SP_MUST_USE sp_status *sp_take_instr(sp_program_reader *reader, const sp_instr **out);
