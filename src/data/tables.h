// The ops of tf.data.
#pragma once

#include "graph/op.h"

extern const sp_op sp_multi_device_ops[];
extern const sp_op sp_iterator_ops[];
extern const sp_op sp_optional_ops[];
extern const sp_op sp_source_ops[];
extern const sp_op sp_file_ops[];
extern const sp_op sp_select_ops[];
extern const sp_op sp_repeat_ops[];
extern const sp_op sp_shuffle_ops[];
extern const sp_op sp_cache_ops[];
extern const sp_op sp_combine_ops[];
extern const sp_op sp_batch_ops[];
extern const sp_op sp_map_ops[];
extern const sp_op sp_interleave_ops[];
extern const sp_op sp_generator_ops[];
extern const sp_op sp_prefetch_ops[];
extern const sp_op sp_wrapper_ops[];
extern const sp_op sp_unbatch_ops[];
extern const sp_op sp_window_dataset_ops[];
extern const sp_op sp_distribution_ops[];
extern const sp_op sp_consuming_ops[];

// All of the above, then NULL.
extern const sp_op *const sp_data_tables[];
