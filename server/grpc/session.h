// Sets up nghttp2 for a connection, and passes its frames on to the connection's streams.
#pragma once

#include "server/grpc/connection.h"

// The session's settings are queued. NULL when memory runs out.
nghttp2_session *sv_session_create(sv_connection *connection);
// Closes the connection's streams and frees its session, if it still has one.
void sv_session_destroy(sv_connection *connection);

// Moves queued frames to the front's `output`. Returns how many bytes, or -1 on a fatal error.
ssize_t sv_session_produce(sv_connection *connection);

// A graceful end has two steps, with a round trip between them for the calls that are on their way.
// The second, which refuses any later call, also happens by itself when that trip is over.
void sv_session_warn(sv_connection *connection);
void sv_session_dismiss(sv_connection *connection);
