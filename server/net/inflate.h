// Inflates gzip, or zlib's own format, a piece at a time, so that the receiver can set a bound.
#pragma once

#include "base/status.h"

typedef struct sv_inflater sv_inflater;

// A failure ends the inflation, and is its result.
typedef sp_status *sv_inflated(void *context, sp_bytes piece);

// `what` begins each message about bad data, and must outlive the inflater.
SP_MUST_USE sp_status *sv_inflater_create(const char *what, sv_inflater **out);
// Accepts NULL.
void sv_inflater_free(sv_inflater *inflater);

// `bytes`, fewer than 4 GiB, may end anywhere. INVALID_ARGUMENT if they are corrupt.
SP_MUST_USE sp_status *sv_inflate(sv_inflater *inflater, sp_bytes bytes, sv_inflated *take,
                                  void *context);
// INVALID_ARGUMENT if the data so far is cut short.
SP_MUST_USE sp_status *sv_inflater_finish(const sv_inflater *inflater);
