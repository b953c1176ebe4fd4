#include "data/tables.h"

const sp_op *const sp_data_tables[] = {
    sp_multi_device_ops, sp_iterator_ops,  sp_optional_ops,
    sp_source_ops,       sp_file_ops,      sp_select_ops,
    sp_repeat_ops,       sp_shuffle_ops,   sp_cache_ops,
    sp_combine_ops,      sp_batch_ops,     sp_map_ops,
    sp_interleave_ops,   sp_generator_ops, sp_prefetch_ops,
    sp_wrapper_ops,      sp_unbatch_ops,   sp_window_dataset_ops,
    sp_distribution_ops, sp_consuming_ops, NULL,
};
