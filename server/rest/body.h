// Collects a request's body within its limits, and inflates it as it arrives.
#pragma once

#include "base/text.h"
#include "server/net/inflate.h"
#include "server/rest/budget.h"

// Set `limit` and `claim`, and zero the rest.
typedef struct sv_body {
  int64_t limit; // Both before and after inflation.
  sv_claim *claim;
  sp_text text;
  int64_t received;
  sv_inflater *inflater;
} sv_body;

// Each fails with OUT_OF_RANGE for a body over the limit, UNAVAILABLE when the budget is spent, and
// INVALID_ARGUMENT for bad gzip. `size` is the one that the client announces, or 0.
SP_MUST_USE sp_status *sv_body_begin(sv_body *body, uint64_t size, bool is_gzip);
SP_MUST_USE sp_status *sv_body_append(sv_body *body, sp_bytes bytes);
SP_MUST_USE sp_status *sv_body_end(const sv_body *body);

// Leaves the claim as it is, for the tensors that take the text's place. It may be called again.
void sv_body_free(sv_body *body);
