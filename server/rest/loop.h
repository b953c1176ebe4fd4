// A network thread: one libmicrohttpd daemon, driven from an event loop of our own, which also
// hears of calls that end and of clients that leave while their connection is suspended.
#pragma once

#include "server/rest/client.h"

typedef struct sv_loop sv_loop;

enum { SV_DESCRIPTORS_PER_LOOP = 5 };

SP_MUST_USE sp_status *sv_loop_start(sv_rest_front *front, sv_loop **out);
int sv_loop_connection_count(const sv_loop *loop);
// Takes the socket, unless memory runs out.
SP_MUST_USE sp_status *sv_loop_adopt(sv_loop *loop, sv_door *door, int socket);
// No more sockets will come, so the thread ends with its last connection.
void sv_loop_finish(sv_loop *loop);
// Waits for the thread to end.
void sv_loop_join(sv_loop *loop);
void sv_loop_free(sv_loop *loop);
