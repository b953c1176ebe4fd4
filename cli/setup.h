// From options to a session whose steps are ready to run: what softpod run and bench share.
#pragma once

#include <stdio.h>

#include "paths.h"
#include "plan.h"

// The caller parses the options, and zeroes the rest.
typedef struct {
  run_options options;
  run_paths paths;
  sp_cancel *cancel; // An interrupt requests it.
  FILE *ir_stream;
  sp_model *model;
  npz_arrays feeds;
  sp_session *session;
  plan plan;
} setup;

// Reads the model and the feeds, and resolves the plan's names. Returns an exit status.
int setup_load(setup *s);
// Makes the session and the plan's steps, and restores the checkpoint.
bool setup_start_session(setup *s);
// Does nothing without --restore.
bool setup_restore(const setup *s);
// The exit status of a command that got as far as a session.
int setup_exit_status(const setup *s, bool success);
void setup_free(setup *s);
