// What softpod diff adds to a run.
#pragma once

#include "cli/steps/setup.h"

// Its exit statuses are those of diff(1).
enum { EXIT_PARTED = 1, EXIT_TROUBLE = 2 };

bool diff_start(const setup *s);
// Prints the findings, and sets *parted. After steps that failed it prints only a parting.
bool diff_print(const setup *s, bool steps_ran, bool *parted);
