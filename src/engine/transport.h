// How the hosts of a pod reach each other. Any thread may call any function.
//
// No call reports a lost host: the transport ends the process, naming it. So a wait for a live
// host that will never answer lasts until it is cancelled. Failures are CANCELLED, a lack of
// memory, or a mistake that is noted below.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/cancel.h"

typedef struct sp_message {
  int host;   // Who sent it.
  void *data; // From malloc, and never NULL; the receiver frees it.
  size_t size;
} sp_message;

// An operation under way. Its buffers belong to the transport until it is finished or abandoned,
// which frees the request. One thread at a time may use a request.
typedef struct sp_request sp_request;

// Hosts that do collectives together, ranked in increasing order. The transport owns it.
typedef struct sp_team sp_team;

// An epoch is a run of launches of which only the last may have failed. The driver numbers them
// from 1, and operations of different epochs never meet. Transfers outside launches use epoch 0.
typedef struct sp_tag {
  uint64_t epoch, number;
} sp_tag;

// Minimum and maximum leave the result for a NaN open.
typedef enum sp_combination {
  SP_COMBINE_ADD,
  SP_COMBINE_MULTIPLY,
  SP_COMBINE_MINIMUM,
  SP_COMBINE_MAXIMUM,
} sp_combination;

// What a transport can do arithmetic on. Anything else is gathered and reduced by the caller.
typedef enum sp_numeric {
  SP_NUMERIC_F32,
  SP_NUMERIC_F64,
  SP_NUMERIC_I32,
  SP_NUMERIC_I64,
  SP_NUMERIC_U32,
  SP_NUMERIC_U64,
} sp_numeric;

static inline size_t sp_numeric_size(sp_numeric type) {
  return type == SP_NUMERIC_F32 || type == SP_NUMERIC_I32 || type == SP_NUMERIC_U32 ? 4 : 8;
}

// What this host has handed to the transport. A collective counts its whole input once, except
// that a gather counts this host's part.
typedef struct sp_traffic {
  uint64_t message_bytes, transfer_bytes, collective_bytes;
  uint64_t messages, transfers, collectives;
} sp_traffic;

typedef struct sp_transport sp_transport;
struct sp_transport {
  int host, host_count;

  // Control messages, of any size and to any host, this one included. `post` copies the data and
  // does not wait for the receiver. Messages from one host to another arrive in order.
  sp_status *(*post)(sp_transport *transport, int host, const void *data, size_t size);
  // Waits for a message from any host. If several threads wait, one of them gets it. UNAVAILABLE
  // once the driver has left the pod and no message remains.
  sp_status *(*next)(sp_transport *transport, sp_cancel *cancel, sp_message *out);
  // Says that a message is due. A thread that has long been in `next` looks for one only seldom.
  void (*expect)(sp_transport *transport);

  // Bulk data, of any size, straight from and into the caller's memory, between different hosts.
  // A receive meets the oldest unmet send from `host` with its tag; either may start first. A send
  // may not finish until it is met. If the sizes differ, the receive finishes with INTERNAL.
  sp_status *(*send)(sp_transport *transport, int host, sp_tag tag, const void *data, size_t size,
                     sp_request **out);
  sp_status *(*receive)(sp_transport *transport, int host, sp_tag tag, void *data, size_t size,
                        sp_request **out);

  // The team of `hosts`, which increase and include this one. The first call in an epoch waits for
  // the other members, and only them, to make the same call, so hosts must first ask for their
  // teams in one order. Later calls are a look-up. Asking in a new epoch ends the older teams.
  sp_status *(*team)(sp_transport *transport, uint64_t epoch, const int *hosts, int count,
                     sp_cancel *cancel, sp_team **out);

  // A team's members start its collectives in one order, with the same counts. Several may be
  // under way. Every member of an all-reduce gets the same bits, in no promised order of summation.
  // `input` is `output`, or they do not overlap.
  sp_status *(*all_reduce)(sp_transport *transport, sp_team *team, sp_combination how,
                           sp_numeric type, const void *input, void *output, size_t count,
                           sp_request **out);
  // In place: `data` holds the members' parts end to end, of sizes[m] bytes each, and this host's
  // is filled on entry. `sizes`, like `counts` below, is read only during the call.
  sp_status *(*all_gather)(sp_transport *transport, sp_team *team, void *data, const size_t *sizes,
                           sp_request **out);
  // `input` holds a part for each member, of counts[m] elements. `output`, which does not overlap
  // it, gets this host's part combined over the members.
  sp_status *(*reduce_scatter)(sp_transport *transport, sp_team *team, sp_combination how,
                               sp_numeric type, const void *input, void *output,
                               const size_t *counts, sp_request **out);

  // Finishes the requests, skipping NULLs, and sets each to NULL as it frees it. After a failure
  // the caller abandons those that are left, or waits again.
  sp_status *(*wait)(sp_transport *transport, sp_request **requests, size_t count,
                     sp_cancel *cancel);
  // Whether `wait` would return at once.
  bool (*is_done)(sp_transport *transport, sp_request *request);
  // Moves operations along without blocking, which MPI does only when it is called. Nearly free
  // when none is under way.
  void (*poll)(sp_transport *transport);

  // Gives up the requests, skipping NULLs, and sets each to NULL. An operation that has begun
  // cannot be stopped, so their buffers must live until the transport calls release(memory): at
  // once, later on any thread, or as it closes. `release` may be NULL, and must not call the
  // transport. What was abandoned may or may not reach the other hosts, so its tags and teams are
  // not used again: the next launch has a new epoch.
  void (*abandon)(sp_transport *transport, sp_request **requests, size_t count,
                  void (*release)(void *memory), void *memory);

  sp_traffic (*traffic)(sp_transport *transport);
};
