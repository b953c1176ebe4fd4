// Roll calls, by which hosts agree on what crosses next before any data moves.
//
// Every host says where each of its replicas stands, and so all know the same and decide the same.
// Replicas at one leg whose groups are complete form a *party*, and may go through it. If nobody
// has moved since the last call, nobody ever will, and every host reports it.
#pragma once

#include "cpu/hosts/parcel.h"

typedef struct sp_standing {
  const sp_leg *leg; // That it waits to enter, or NULL.
  uint32_t visits;   // To any leg.
  bool has_finished; // If it has not, and is at no leg, it waits for a replica of its own host.
} sp_standing;

typedef struct sp_roll sp_roll;

SP_MUST_USE sp_status *sp_roll_create(const sp_passage *passage, sp_roll **out);
// Accepts NULL. If a call is under way, the transport frees it when that is over.
void sp_roll_free(sp_roll *roll);

// Answers a new call, without waiting.
SP_MUST_USE sp_status *sp_roll_answer(sp_roll *roll, const sp_standing *lanes, bool in_lockstep);
// Waits for the other hosts' answers. FAILED_PRECONDITION if they are the last call's again.
SP_MUST_USE sp_status *sp_roll_hear(sp_roll *roll);
// Whether the call that was heard shows that none need follow.
bool sp_roll_is_last(const sp_roll *roll);

typedef struct sp_party {
  const sp_leg *leg;   // Of one of its lanes; NULL if there is no party.
  const bool *present; // By replica.
  bool has_one_order;  // So its buckets can be used.
} sp_party;

// The next party of the call that has lanes on this host. It lasts until the roll's next use.
sp_party sp_roll_next_party(sp_roll *roll);
