// Sessions and steps that last as long as the process, for the parsers that are ops.
#pragma once

#include "fuzz/fuzz.h"
#include "tensor/tensor.h"

// `name` is a file in tests/fuzz.
sp_session *open_session(const char *name);
// Feeds arg0 and so on, and fetches the node's first `output_count` outputs.
sp_step *open_step(sp_session *session, int feed_count, const char *node, int output_count);
