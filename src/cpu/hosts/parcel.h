// A bucket on its way: a copy of what the lanes put, the transfers, and what the lanes will take.
#pragma once

#include "base/pool.h"
#include "cpu/hosts/itinerary.h"

// What all the traffic of one launch has in common.
typedef struct sp_passage {
  const sp_itinerary *itinerary;
  uint64_t epoch;
  sp_pool *pool;
  sp_cancel *cancel;
} sp_passage;

typedef struct sp_parcel sp_parcel;

// The passage outlives the parcel's use.
SP_MUST_USE sp_status *sp_parcel_create(const sp_passage *passage, sp_bucket bucket,
                                        sp_parcel **out);
// Accepts NULL. If transfers are under way, the transport frees it when they are over.
void sp_parcel_free(sp_parcel *parcel);

// Copies part of a lane's operand in. A crossing that is reduced puts lane 0 only.
SP_MUST_USE sp_status *sp_parcel_put(sp_parcel *parcel, int lane, size_t offset, const void *data,
                                     size_t bytes);
// Combines within the host and starts the transfers, for the groups whose replicas are `present`.
// Hosts must start their parcels in one order.
SP_MUST_USE sp_status *sp_parcel_start(sp_parcel *parcel, const bool *present);
// Waits for the transfers.
SP_MUST_USE sp_status *sp_parcel_await(sp_parcel *parcel);
// Combines what the transport could not. After that, results can be taken.
SP_MUST_USE sp_status *sp_parcel_unpack(sp_parcel *parcel);
void sp_parcel_take(const sp_parcel *parcel, int lane, size_t offset, void *data, size_t bytes);
