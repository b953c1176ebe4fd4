// A profile as text on standard error.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

// Where the time went: by kind of work, by op and by node, each with at most `most_rows` rows.
bool print_profile_tables(const sp_profile *profile, size_t most_rows);
// The first of those tables, and then the steps of each compiled program, in order.
bool print_profile_programs(const sp_profile *profile);
