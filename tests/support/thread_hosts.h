// A pod whose hosts are threads of this process. It is the real transport over a wire of mutexes
// and memcpy, so tests need no MPI and run under TSan.
#pragma once

#include "engine/transport.h"

typedef struct thread_hosts thread_hosts;

thread_hosts *thread_hosts_create(int count);
// Transfers and collectives above `piece_bytes` are split, as the largest are under MPI.
thread_hosts *thread_hosts_create_with_pieces(int count, int piece_bytes);
// Every request must have been finished or abandoned.
void thread_hosts_free(thread_hosts *hosts);

sp_transport *thread_hosts_transport(thread_hosts *hosts, int host);
// For sp_session_options.
sp_hosts *thread_hosts_member(thread_hosts *hosts, int host);
int thread_hosts_group_count(thread_hosts *hosts);

// Calls `body` for each host on a thread of its own, and returns the lowest host's failure.
// cmocka's assertions work only on the test's thread.
sp_status *thread_hosts_run(thread_hosts *hosts,
                            sp_status *(*body)(sp_transport *transport, void *context),
                            void *context);
