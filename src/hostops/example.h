// Reads tf.train.Example messages in place, decoding only the features that are asked for.
#pragma once

#include "base/map.h"

// A zeroed one is absent, or has no kind.
typedef struct sp_feature {
  sp_dtype dtype; // SP_STRING, SP_F32 or SP_I64.
  int64_t count;
  sp_bytes list; // Points into the example.
} sp_feature;

// `columns` maps a key to an array of features, whose element `row` is set if the example has that
// key. The last of a repeated key wins. False if the example is malformed.
SP_MUST_USE bool sp_example_scan(sp_bytes example, const sp_map *columns, int64_t row);

// Writes the feature's `count` values as elements of its dtype. Strings point into the example.
void sp_feature_read(const sp_feature *feature, void *out);

// The features of a tf.train.SequenceExample's list, one for each step. A zeroed one is absent.
typedef struct sp_feature_list {
  bool present;
  int64_t steps;
  sp_bytes bytes; // Points into the example.
} sp_feature_list;

// The same scan for a SequenceExample's lists. Its context reads as an Example.
SP_MUST_USE bool sp_sequence_scan(sp_bytes example, const sp_map *lists, int64_t row);
// Writes the list's `steps` features.
void sp_feature_list_read(const sp_feature_list *list, sp_feature *out);
