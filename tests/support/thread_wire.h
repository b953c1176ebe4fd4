// A wire between threads that is as strict as MPI may be: no send ends before it is received, and
// a collective touches its buffers as late as it can.
#pragma once

#include "mpi/wire.h"

typedef struct thread_network thread_network;

thread_network *thread_network_create(int host_count, int piece_bytes);
void thread_network_free(thread_network *network);
sp_wire *thread_network_wire(thread_network *network, int host);
// How many groups the hosts have made between them.
int thread_network_group_count(thread_network *network);
