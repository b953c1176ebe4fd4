// A table from scalar keys to values of one shape. Any number of threads may use it.
#pragma once

#include <pthread.h>

#include "tensor/tensor.h"

typedef struct sp_hash_table {
  sp_object object;
  sp_dtype key_dtype;
  sp_type value_type;
  bool is_mutable;

  pthread_mutex_t mutex;
  struct sp_table_entry *entries;
  bool is_initialised;
} sp_hash_table;

extern const sp_object_class sp_hash_table_class;

SP_MUST_USE sp_status *sp_hash_table_create(sp_dtype key_dtype, const sp_type *value_type,
                                            bool is_mutable, sp_object **out);
SP_MUST_USE sp_status *sp_hash_table_in(const sp_tensor *handle, sp_hash_table **out);

// An immutable table takes its contents once; the same contents again change nothing.
SP_MUST_USE sp_status *sp_hash_table_put(sp_hash_table *table, sp_tensor *keys, sp_tensor *values,
                                         bool replaces_all);
SP_MUST_USE sp_status *sp_hash_table_remove(sp_hash_table *table, const sp_tensor *keys);
// `fallback` is one value, or one for each key.
SP_MUST_USE sp_status *sp_hash_table_find(sp_hash_table *table, const sp_tensor *keys,
                                          const sp_tensor *fallback, sp_tensor **out);
int64_t sp_hash_table_size(sp_hash_table *table);
// In the order in which the keys were added. The caller releases both, even on failure.
SP_MUST_USE sp_status *sp_hash_table_export(sp_hash_table *table, sp_tensor **keys,
                                            sp_tensor **values);
