// The parts of softpod export that softpod run lacks.
#pragma once

#include "cli/steps/setup.h"

bool export_start(const setup *s);
// Writes the programs to --out, or prints them.
bool export_write(const setup *s);
