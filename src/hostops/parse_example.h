// What the ops that parse Examples share with those that parse SequenceExamples.
#pragma once

#include "hostops/example.h"
#include "runtime/host.h"

// An op's `variant`: the ranks that its input may have, as bits.
enum { SP_ONE_EXAMPLE = 1 << 0, SP_EXAMPLE_BATCH = 1 << 1 };

// Checks input 0, and sets the dense, sparse and ragged outputs whose names start with `prefix`.
SP_MUST_USE sp_status *sp_parse_features(sp_host_call *call, const char *prefix);

// One of the `count` keys called `name`: an attribute, scalar inputs or one vector input.
SP_MUST_USE sp_status *sp_feature_key(const sp_host_call *call, const char *name, int index,
                                      int count, sp_bytes *out);
