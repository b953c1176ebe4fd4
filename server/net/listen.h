// Opens the socket on which a front accepts its connections.
#pragma once

#include "base/status.h"

typedef struct sp_listener {
  int socket;       // Non-blocking. The caller closes it, or hands it to a front that does.
  int port;         // The one that was bound, even if 0 was asked for.
  char address[80]; // "127.0.0.1:8500" or "[::1]:8500".
} sp_listener;

// `host` is a numeric IPv4 or IPv6 address, or "localhost" for 127.0.0.1; no name is looked up.
// "::" also takes IPv4 connections. Port 0 picks a free one. Accepted sockets have TCP_NODELAY.
// UNAVAILABLE if the port is in use.
SP_MUST_USE sp_status *sp_listen(const char *host, int port, sp_listener *out);

// How many of the `wanted` connections fit in one front's share of the limit on open files, beside
// `others` descriptors of that front; at least 1.
int64_t sp_connections_allowed(int64_t wanted, int others);
