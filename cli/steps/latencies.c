#include "cli/steps/latencies.h"

enum { OCTAVE_BITS = 7, OCTAVE = 1 << OCTAVE_BITS };

// Values below 2 * OCTAVE have a bucket each. From there on, each octave has OCTAVE buckets.
static int bucket_of(int64_t value) {
  int shift = 63 - __builtin_clzll((uint64_t)value | OCTAVE) - OCTAVE_BITS;
  int bucket = shift * OCTAVE + (int)(value >> shift);
  return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static int64_t middle_of(int bucket) {
  int shift = bucket < OCTAVE ? 0 : bucket / OCTAVE - 1;
  return ((int64_t)(bucket - shift * OCTAVE) << shift) + ((int64_t)1 << shift) / 2;
}

static void widen(latencies *all, int64_t least, int64_t most) {
  if (!all->count || least < all->least) all->least = least;
  if (most > all->most) all->most = most;
}

void latencies_add(latencies *all, int64_t nanoseconds) {
  widen(all, nanoseconds, nanoseconds);
  all->count++;
  all->total += nanoseconds;
  all->buckets[bucket_of(nanoseconds)]++;
}

void latencies_merge(latencies *all, const latencies *part) {
  if (!part->count) return;
  widen(all, part->least, part->most);
  all->count += part->count;
  all->total += part->total;
  for (int i = 0; i < LATENCY_BUCKETS; i++) all->buckets[i] += part->buckets[i];
}

int64_t latencies_percentile(const latencies *all, int per_mille) {
  int64_t rank = (all->count * per_mille + 999) / 1000;
  if (rank >= all->count) return all->most;
  int bucket = 0;
  for (int64_t seen = all->buckets[0]; seen < rank;) seen += all->buckets[++bucket];
  int64_t middle = middle_of(bucket);
  return middle < all->least ? all->least : middle > all->most ? all->most : middle;
}
