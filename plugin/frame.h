// What one run of a program needs for itself. Frames are reused, so a steady launch finds the
// variables that it had last time, and runs that overlap share nothing.
#pragma once

#include "buffers.h"
#include "program.h"

// How a tensor gets to TensorFlow: it is an input of the launch, or has been converted already.
typedef struct crossing {
  const sp_tensor *tensor; // NULL in an empty slot.
  int input;
  TF_Tensor *converted;
} crossing;

typedef struct frame {
  struct frame *next;
  int input_count, output_count;
  sp_tensor **feeds;   // The arguments, borrowed from `inputs`, and then the variables' handles.
  sp_tensor **inputs;  // The arguments and the values.
  sp_tensor **outputs; // The results and the updates.
  loan **loans;        // By input. Those of the values last until the next run.
  bool *is_updated;    // By variable.
  crossing *crossings; // Open-addressed.
  size_t crossing_capacity;
} frame;

frame *take_frame(program *p, TF_Status *status);
// Lets go of the run's tensors, and leaves the variables uninitialised.
void put_back_frame(program *p, frame *f);
void free_idle_frames(program *p);

// The tensor's slot, which is empty if it has none yet.
crossing *crossing_of(const frame *f, const sp_tensor *tensor);
