// Any number of durations in a fixed amount of memory.
#pragma once

#include <stdint.h>

// A bucket is at most 1/128 as wide as its values. The last begins after about 39 hours.
enum { LATENCY_BUCKETS = 41 * 128 };

// A zeroed struct is empty. Everything is in nanoseconds.
typedef struct {
  int64_t count, total, least, most;
  int64_t buckets[LATENCY_BUCKETS];
} latencies;

void latencies_add(latencies *all, int64_t nanoseconds);
void latencies_merge(latencies *all, const latencies *part);
// The least duration that `per_mille` thousandths of them do not exceed, to within 0.4%.
// There must be at least one.
int64_t latencies_percentile(const latencies *all, int per_mille);
