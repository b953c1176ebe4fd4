// The driver's record of which hosts hold a value, and of the values that they may now drop.
#pragma once

#include "runtime/pod/messages/packet.h"
#include "runtime/pod/pod.h"
#include "runtime/pod/store.h"

// One pod's. It is an sp_object, because a tensor that has had copies may outlive its session.
typedef struct sp_ledger sp_ledger;

SP_MUST_USE sp_status *sp_ledger_create(int host_count, sp_ledger **out);
// Writes how many numbers the host may drop, and then each of them. They are forgotten.
void sp_put_dropped_ids(sp_ledger *ledger, int host, sp_packet *packet);

// One value's. Every tensor that stands for the value holds a reference, and the end of the last
// tells the ledger. Its holders only grow.
typedef struct sp_copies {
  sp_object object;
  sp_ledger *ledger;
  sp_tensor_id id;
  atomic_uint_least64_t holders[]; // A bit for each host.
} sp_copies;

// With no holder yet. NULL without memory.
sp_copies *sp_copies_create(sp_ledger *ledger, sp_tensor_id id);
void sp_add_holder(sp_copies *copies, int host);
// Accepts NULL.
bool sp_is_holder(const sp_copies *copies, int host);
int sp_first_holder(const sp_copies *copies);

// Borrowed. NULL if the tensor has none, or they are another pod's.
sp_copies *sp_copies_of(const sp_ledger *ledger, const sp_tensor *tensor);
// The tensor takes a reference, unless it has copies already.
bool sp_attach_copies(sp_tensor *tensor, sp_copies *copies);
// An absent tensor for the value. It takes a reference of its own.
SP_MUST_USE sp_status *sp_remote_tensor(sp_pod *pod, sp_copies *copies, const sp_type *type,
                                        sp_tensor **out);
