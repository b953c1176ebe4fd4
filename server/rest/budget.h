// Bounds the bytes of bodies and answers that all connections hold together.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

typedef struct sv_budget {
  _Atomic int64_t used;
  int64_t limit;
} sv_budget;

// One request's share.
typedef struct sv_claim {
  sv_budget *budget;
  int64_t bytes;
} sv_claim;

static inline bool sv_budget_has_room(const sv_budget *budget, int64_t bytes) {
  return bytes <= budget->limit - atomic_load_explicit(&budget->used, memory_order_relaxed);
}

// Sets the share, whether or not it fits. Returns the bytes that the others hold.
static inline int64_t sv_claim_set(sv_claim *claim, int64_t bytes) {
  int64_t before = claim->bytes;
  claim->bytes = bytes;
  return atomic_fetch_add_explicit(&claim->budget->used, bytes - before, memory_order_relaxed) -
         before;
}

static inline SP_FAILURE sp_status *sv_budget_error(const sv_budget *budget) {
  return sp_error(SP_UNAVAILABLE,
                  "the server's buffers, of %lld bytes, are full; try again later, or raise "
                  "--max_buffered_bytes",
                  (long long)budget->limit);
}
