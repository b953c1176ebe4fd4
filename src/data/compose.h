// Kernels that other datasets are composed from.
#pragma once

#include "data/dataset.h"

typedef sp_status *sp_dataset_kernel(sp_host_call *call);

// Runs `first`, and then `second` with that dataset in place of input 0.
SP_MUST_USE sp_status *sp_compose_datasets(sp_host_call *call, sp_dataset_kernel *first,
                                           sp_dataset_kernel *second);

sp_dataset_kernel sp_map_dataset, sp_unbatch_dataset;

// Cuts each element of `input` into `shares` runs of rows, or for 0 into single rows.
SP_MUST_USE sp_status *sp_cut_dataset(sp_host_call *call, sp_dataset *input, int64_t shares);

// Keeps element `index` of every `shards`, from the call's input 0.
SP_MUST_USE sp_status *sp_shard_dataset(sp_host_call *call, int64_t shards, int64_t index);
