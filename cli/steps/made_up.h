// Inputs that are invented: those of --make-up, and for softpod bench and export all of a
// signature's that were not fed.
#pragma once

#include "cli/steps/setup.h"

// Between setup_load and setup_start_session: adds those keys to the feeds, without tensors.
bool made_up_name_inputs(setup *s);
// After both: gives each its tensor, and says what that is. An unknown size becomes --batch-size,
// and sets *uses_batch. Floats are random in [0, 1), and all else is zero or empty.
bool made_up_fill_inputs(setup *s, bool *uses_batch);
