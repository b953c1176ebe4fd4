// Where a layer's tensors keep their channels.
#pragma once

#include <string.h>

#include "graph/graph.h"

// Channels come last unless a `data_format` attribute puts them right after the batch.
static inline bool sp_channels_first(const sp_node *node) {
  if (!sp_find_attr(node, "data_format")) return false;
  const char *format = sp_attr_string(node, "data_format");
  return strncmp(format, "NC", 2) == 0 || strcmp(format, "CHANNELS_FIRST") == 0;
}

static inline int sp_channel_axis(const sp_node *node, int rank) {
  return sp_channels_first(node) ? 1 : rank - 1;
}
