// Where and when a value was made.
#pragma once

#include "base/text.h"
#include "lower/taps.h"
#include "runtime/monitor.h"

typedef struct sp_iteration {
  const char *loop;
  int64_t index; // From 0.
} sp_iteration;

// It owns nothing: its strings and its list are in an arena.
typedef struct sp_locus {
  const char *node, *op;
  const char *function, *variable, *cluster; // Each may be NULL. On the host, the last is.
  int output;                                // Or -1.
  int replica, core;                         // The same.
  int64_t step;
  SP_VECTOR(sp_iteration) iterations; // The innermost loop comes first.
  bool is_incomplete;                 // Memory ran out.
} sp_locus;

sp_locus sp_locus_on_host(const sp_host_call *call, int output, sp_arena *arena);
// `participant` is an index into the launch's runs. `trips` goes by loop, and may be NULL.
sp_locus sp_locus_of_tap(const sp_monitored_launch *launch, int participant, const sp_taps *taps,
                         const sp_tap *tap, const int64_t *trips, sp_arena *arena);
// For one of a launch's results.
sp_locus sp_locus_of_result(const sp_monitored_launch *launch, int participant, int result,
                            sp_arena *arena);

// Moves its strings and its list to the arena. False if memory has run out, now or before.
SP_MUST_USE bool sp_keep_locus(sp_locus *locus, sp_arena *arena);

// For instance "node 'dense/MatMul' (MatMul)".
void sp_describe_culprit(const sp_locus *locus, sp_text *out);
// For instance "function 'f', cluster 'c', replica 1, step 3, iteration 2 of 'while'".
void sp_describe_whereabouts(const sp_locus *locus, sp_text *out);
