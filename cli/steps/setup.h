// From options to a session whose steps are ready to run: what softpod run and bench share.
#pragma once

#include <stdio.h>

#include "cli/steps/paths.h"
#include "cli/steps/plan.h"

// It starts zeroed.
typedef struct {
  run_options options;
  run_paths paths;
  sp_cancel *cancel; // An interrupt requests it.
  sp_hosts *hosts;   // NULL outside a pod.
  FILE *ir_stream;
  int ir_error; // The errno value of its first write that failed.
  sp_model *model;
  npz_arrays feeds;
  sp_session *session;
  plan plan;
  bool has_explained;
} setup;

// Parses the command line and joins the pod, if there is one. True if the command is to go on.
// Otherwise *exit_status is set: it has failed, or this host has served the driver to the end.
bool setup_begin(setup *s, run_command command, char *const *words, int *exit_status);
// Reads the model and the feeds, and resolves the plan's names. Returns an exit status.
int setup_load(setup *s);
// Makes the session and the plan's steps, and restores the checkpoint.
bool setup_start_session(setup *s);
// Does nothing without --restore.
bool setup_restore(const setup *s);
// The exit status of a command that got as far as a session.
int setup_exit_status(const setup *s, bool success);
// Frees everything and leaves the pod. Returns the exit status of the process.
int setup_end(setup *s, int exit_status);
