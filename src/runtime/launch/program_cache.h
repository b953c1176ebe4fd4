// One cluster's compiled programs.
//
// The key is the arguments' types, which variables are initialised or are the same, and the values
// of the arguments that were folded into shapes. It leaves out the cores, so that one compilation
// serves them all. Threads that want the same program wait for one of them to compile it.
#pragma once

#include "engine/engine.h"
#include "lower/lower.h"
#include "runtime/host.h"
#include "runtime/launch/patches.h"

// Beyond this many, and one for each replica, the least recently used program goes.
enum { SP_MOST_CACHED_PROGRAMS = 64 };

typedef struct sp_program_cache sp_program_cache;

// It goes when the arena does.
SP_MUST_USE sp_status *sp_program_cache_create(sp_runtime *runtime, const sp_cluster *cluster,
                                               sp_arena *arena, sp_program_cache **out);

// How to compile and run, when that is not as the session does.
typedef struct sp_way {
  sp_settings settings;
  sp_engine *engine;
} sp_way;

// A cache for running the cluster on the side. Its programs have no patches, and the session
// neither counts nor shows them.
SP_MUST_USE sp_status *sp_program_cache_create_aside(sp_runtime *runtime, const sp_cluster *cluster,
                                                     sp_way way, sp_arena *arena,
                                                     sp_program_cache **out);
// The one such cache that lasts as long as `cache`. Every call must give the same way.
SP_MUST_USE sp_status *sp_program_cache_shadow(sp_program_cache *cache, sp_way way,
                                               sp_program_cache **out);

// What one replica runs.
typedef struct sp_compiled {
  sp_object *keeper; // Release it when the launch has ended; NULL if an earlier replica holds it.
  const sp_lowered_cluster *lowered;
  const sp_patch *patches;         // By argument, or NULL.
  const sp_executable *executable; // On one host.
  struct sp_portable *portable;    // On a pod.
  const bool *shared_parameters;   // Those that were found equal on all replicas, or NULL.
} sp_compiled;

// Both arrays have an entry for each replica, and the replicas' arguments have equal types. `out`
// starts zeroed, and its keepers must be released even on failure.
SP_MUST_USE sp_status *sp_find_programs(sp_program_cache *cache, const sp_cluster_inputs *replicas,
                                        sp_compiled *out);

// Counts launches, to give each its own random numbers.
uint64_t sp_next_launch_number(sp_program_cache *cache);
