// From a model to the files of one that needs no TPU.
#pragma once

#include "convert/destination.h"
#include "convert/freeze.h"
#include "softpod/tools.h"

typedef struct sp_convert_job {
  const sp_model *model;             // Cut already, if the options ask for that.
  const sp_convert_options *options; // With a definite format.
  sp_destination destination;
  const char *checkpoint;     // The prefix of the variables' values, or NULL.
  const char *new_checkpoint; // Where they go beside a meta graph; NULL if they stay as they are.
  sp_path_list copyable;      // Where the links among a SavedModel's files may lead.
  sp_path_list readable;      // For its sessions and checkpoint; empty if they may read anything.
  sp_variable_reader *read;   // For freezing. Its context is the job.
} sp_convert_job;

SP_MUST_USE sp_status *sp_run_conversion(sp_convert_job *job);
