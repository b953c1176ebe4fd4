// Which loops and branches a device cannot finish by itself.
#pragma once

#include "ir/ir.h"

// A device cannot be interrupted. So each loop that may go on for ever becomes two: an inner one
// that pauses after some trips, and an outer one, for the host, that resumes it.
SP_MUST_USE sp_status *sp_add_pauses(sp_program *program, bool runs_apart);

// Whether it is or holds a host call or a collective.
bool sp_communicates(const sp_instr *instr);
// Whether the host must do it, or step through it.
bool sp_needs_host(const sp_instr *instr, bool runs_apart);
