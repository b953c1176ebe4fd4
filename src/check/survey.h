// One check of a model or a launch: where its nodes were defined, and what has been said of them.
#pragma once

#include "check/findings.h"
#include "graph/graph.h"
#include "proto/graph.pb-c.h"

typedef struct sp_survey {
  sp_findings *findings;
  const sp_map *ops;
  int64_t guess;                        // Taken for each size that the graph leaves open.
  const struct sp_generation *hardware; // May be NULL.
  bool estimates_memory;
  int cluster_count;         // Of those that have been checked.
  bool skips_known_clusters; // Those of a name that has been checked.

  sp_arena arena;
  sp_map origins, groups, members, cluster_names;
  sp_map misplaced; // The names of the nodes that break a rule of structure.
} sp_survey;

// Fill in the first fields beforehand, and free the arena afterwards.
SP_MUST_USE sp_status *sp_begin_survey(sp_survey *survey, const Sp__GraphDef *graph);

// What an attribute, or else TensorFlow's own inference, says of an output. The rank may be -1.
sp_shape sp_declared_shape(const sp_survey *survey, const sp_node *node, int output);

// Like sp_find, but the nodes that break a rule for one `cause` share the first one's finding.
// Without a cause, each node has its own.
SP_PRINTF(6, 0)
sp_found *sp_report_va(sp_survey *survey, const sp_rule *rule, const sp_node *node,
                       const char *cluster, const char *cause, const char *format, va_list args);
