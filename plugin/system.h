// The TPU system that all the programs of the process share. It lasts until the process ends,
// because TensorFlow may run or delete a kernel at any time before that.
#pragma once

#include "tensorflow.h"

// `options` are copied. Call it once, before the rest.
bool start_system(const sp_session_options *options, TF_Status *status);

// A session of no program, which stands for the system. NULL before it starts.
sp_session *system_session(void);
sp_session *open_session(const sp_model *model, TF_Status *status);

void count_run(int64_t compilations);
int64_t run_count(void);
int64_t compilation_count(void);
