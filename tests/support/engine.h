// Running test programs on the CPU engine.
#pragma once

#include "cpu/cpu.h"
#include "support/programs.h"

typedef struct {
  int threads;
  bool separately; // Compile as if each replica had a program of its own.
  sp_cancel *cancel;
  sp_settings settings;
  int repeats;            // Further launches, whose results must have the same bits.
  sp_cpu_summary summary; // Set by run_on_engine.
} setting;

// The results are [replica][result], and are the caller's to free even on failure.
sp_status *run_on_engine(const test_program *test, setting *how, sp_tensor ***results);
sp_cpu_summary check_against_reference(const test_program *test, setting how);

// Parameters whose bit is set in `shared` are one tensor for all replicas. Numbers are whole and
// small, or with `fractions` any float32 from -1 to 1.
test_program with_arguments(const char *text, unsigned shared, bool fractions);
