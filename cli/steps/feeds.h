// The inputs of a run, from --feeds, then --inputs, then --feed. A later one replaces an earlier
// one of the same name.
#pragma once

#include "cli/arrays/npz.h"
#include "cli/steps/run_options.h"

// Free `out` whether or not this succeeds.
bool feeds_read(const run_options *options, npz_arrays *out);
// The place for a feed's tensor, emptied. A new key goes at the end.
sp_tensor **feeds_slot(npz_arrays *feeds, const char *key);
