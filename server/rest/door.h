// A thread that accepts connections, and sees off those that end before their request was read.
// Closing such a socket at once would reset it, and the client would lose the reply that says why.
#pragma once

#include "base/status.h"

typedef struct sv_door sv_door;

// Both are called on the door's thread.
typedef struct sv_door_callbacks {
  // Owns the socket, which is non-blocking.
  void (*on_accept)(void *context, sv_door *door, int socket);
  void (*on_closed)(void *context);
  void *context;
} sv_door_callbacks;

enum { SV_MOST_LINGERING = 64 };

// Takes the listening socket, even on failure.
SP_MUST_USE sp_status *sv_door_open(int listener, sv_door_callbacks callbacks, sv_door **out);
// Takes the socket, and discards what arrives until the client closes it or a few seconds pass.
void sv_door_see_off(sv_door *door, int socket);
// Soon accepts those that are waiting, stops listening and calls on_closed.
void sv_door_close(sv_door *door);
// Accepts NULL.
void sv_door_free(sv_door *door);
