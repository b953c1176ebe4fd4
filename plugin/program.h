// The kernel of a launch op: its program, loaded and checked.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "attrs.h"

typedef struct program {
  launch_attrs attrs;
  sp_model *model;
  sp_session *session;
  sp_step *step; // Its feeds are the arguments and then the variables.
  atomic_int_least64_t counted_compilations;

  pthread_mutex_t mutex; // Guards the frames.
  struct frame *idle_frames;
} program;

// A tf_kernel_maker and its tf_kernel_deleter.
void *create_program(TF_OpKernelConstruction *node);
void free_program(void *kernel);

bool run_program(program *p, sp_tensor *const *feeds, sp_tensor **results, sp_cancel *cancel,
                 TF_Status *status);
