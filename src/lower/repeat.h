// A counted loop inside a lowering, for algorithms that iterate.
#pragma once

#include "ir/builder.h"

enum { SP_MOST_REPEATED_VALUES = 8 };

// Replaces each value of `state` by its next one, of the same type. `trip` is an int32 scalar that
// counts from 0. The body must use the builder that it is given, and no value but these.
typedef void sp_trip(sp_builder *b, sp_value trip, sp_value *state, const void *context);

// In a cluster this is a `while`. On the host each trip is evaluated and then forgotten.
void sp_repeat(sp_builder *b, int64_t trips, sp_value *state, int count, sp_trip *body,
               const void *context);
