// What the program that started this process says about it, and finding the module.
#pragma once

#include "mpi/wire.h"

// From the environment; rank 0 of 1 without a launcher. PMIx does not tell the size, which is then
// 0.
int sp_launcher_size(void);
int sp_launcher_rank(void);

// Looks in $SOFTPOD_MPI_MODULE, beside this library, and then where the system keeps libraries. The
// module stays loaded. UNAVAILABLE says what to install.
SP_MUST_USE sp_status *sp_load_mpi_module(sp_wire_opener **out);
