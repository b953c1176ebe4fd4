// What a recorder collects, and then hands over as a profile.
#pragma once

#include "base/map.h"
#include "base/recorder.h"

// One span on the timeline: a slice on each of its cores, or else on its thread.
typedef struct sp_timed_span {
  const sp_profile_entry *entry;
  int64_t start, nanoseconds; // The first counts from the start of the recording.
  sp_core_mask cores;
  int thread;
} sp_timed_span;

enum { SP_WORK_KINDS = SP_WORK_AWAITING_HOSTS + 1 };

typedef struct sp_recording {
  sp_profile profile; // Its `entries` are set when the recording stops.
  int64_t start;
  sp_arena arena;
  sp_map entries_by_key;
  SP_VECTOR(const sp_profile_entry *) entries;
  sp_profile_entry unlisted[SP_WORK_KINDS]; // For the spans that get no entry of their own.
  int waiting_nodes;
  int64_t waiting_since;
  sp_timed_span *timeline;
  size_t timeline_count, most_slices;
} sp_recording;
