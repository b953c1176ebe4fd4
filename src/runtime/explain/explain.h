// What became of a cluster with several cores per replica, for people to read. docs/sharding.md has
// an example.
#pragma once

#include "base/text.h"
#include "lower/lower.h"

// Lists end after this many entries, and say how many they leave out.
enum { SP_MOST_EXPLAINED_TENSORS = 48, SP_MOST_EXPLAINED_EVENTS = 200 };

// `working_bytes` is what the engine needs for one participant's intermediate values. The text has
// no control character but the ends of its lines.
void sp_explain_sharding(const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                         size_t working_bytes, sp_text *out);
