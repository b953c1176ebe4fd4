// What saving and restoring have in common: asking each host to deal with its share of the tensors.
#pragma once

#include "runtime/pod/messages/requests.h"

typedef struct sp_share {
  SP_VECTOR(int) items; // Indices of the caller's.
  sp_packet request, reply;
  sp_question question;
  // Why the host could not use the files, which leaves its share to the driver; or NULL.
  const char *excuse;
} sp_share;

// One for each host, which the arena frees. NULL without memory.
sp_share *sp_shares_create(const sp_pod *pod, sp_arena *arena);

// Sends the request of each other host that has items, runs `own_part` meanwhile, and takes from
// each reply its excuse.
SP_MUST_USE sp_status *sp_run_shares(const sp_context *context, sp_topic topic, sp_share *shares,
                                     sp_status *(*own_part)(void *), void *argument);

// Begins a handler's reply. It consumes `obstacle`, and is true if that is NULL.
bool sp_put_excuse(sp_packet *reply, sp_status *obstacle);
