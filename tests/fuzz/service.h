// The server behind its fronts, with no sockets, for as long as the process lasts.
#pragma once

#include "fuzz/fuzz.h"
#include "server/service.h"

// It serves echo, several and half_plus_n from tests/data/serving, and defaults from serving_alone.
sv_service *fuzz_service(void);

// Give a call this as its on_done. If sv_submit is then false, wait.
void signal_end_of_call(sv_call *call);
void wait_for_end_of_call(void);
