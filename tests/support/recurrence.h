// Loops that walk through lists, as recurrent layers and their gradients do.
#pragma once

#include "support/programs.h"

// Two loops, of which the second counts up to the first one's last count, reads its list and sums
// products. Directions, lengths, starting values and extra readers vary with the seed. Seed 0 is
// the plain case: every row is visited once, and there are two sums, which start from zero.
test_program random_recurrence(uint64_t seed);
