// Handles that cross hosts. A resource stays where it was made, so a host that needs one from
// elsewhere, as a dataset's function may need a variable or a table, gets a *loan*: a token that
// stands for the driver's handle. A node that takes a loan goes back to the driver.
#pragma once

#include "runtime/pod/messages/packet.h"
#include "runtime/pod/pod.h"

// Sets runtime->loans, which the runtime's arena frees.
SP_MUST_USE sp_status *sp_start_loans(sp_runtime *runtime);

// As sp_put_tensor, for a packet to `receiver`. The driver keeps what it lends until the session
// ends. INVALID_ARGUMENT for a variant that is not on the receiver, which cannot be lent.
SP_MUST_USE sp_status *sp_put_or_lend(sp_runtime *runtime, sp_packet *packet, sp_tensor *tensor,
                                      int receiver);
// The caller releases *out.
SP_MUST_USE sp_status *sp_take_or_borrow(sp_runtime *runtime, sp_packet *packet, sp_tensor **out);

bool sp_is_loan(const sp_tensor *tensor);
// A resource or variant that holds something, and so ties the nodes that take it to a host.
bool sp_is_anchored(const sp_tensor *tensor);
