#include "hostops/lookup/hash_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) sp_memory_alloc(size)
#define uthash_free(memory, size) sp_memory_free(memory)
#include <uthash.h>

// Tensors never change, so an entry points into those that it came from.
typedef struct sp_table_entry {
  sp_tensor *keys, *values;
  int64_t index;
  UT_hash_handle hh;
} entry;

static const char *element_at(const sp_tensor *tensor, int64_t index, size_t bytes) {
  return (const char *)tensor->data + (size_t)index * bytes;
}

static sp_bytes key_at(const sp_tensor *keys, int64_t index) {
  if (keys->type.dtype == SP_STRING) return ((const sp_bytes *)keys->data)[index];
  size_t size = sp_dtype_size(keys->type.dtype);
  return (sp_bytes){element_at(keys, index, size), size};
}

static entry *find(const sp_hash_table *table, sp_bytes key) {
  entry *found;
  HASH_FIND(hh, table->entries, key.data, key.size, found);
  return found;
}

static void free_entry(entry *gone) {
  sp_tensor_release(gone->keys);
  sp_tensor_release(gone->values);
  sp_memory_free(gone);
}

static void erase(sp_hash_table *table, entry *gone) {
  if (!gone || !table->entries) return;
  HASH_DELETE(hh, table->entries, gone);
  free_entry(gone);
}

static void clear(sp_hash_table *table) {
  entry *next = table->entries;
  HASH_CLEAR(hh, table->entries);
  while (next) {
    entry *gone = next;
    next = gone->hh.next;
    free_entry(gone);
  }
}

static void destroy(sp_object *object) {
  clear((sp_hash_table *)object);
  pthread_mutex_destroy(&((sp_hash_table *)object)->mutex);
  free(object);
}

const sp_object_class sp_hash_table_class = {"lookup table", destroy};

sp_status *sp_hash_table_create(sp_dtype key_dtype, const sp_type *value_type, bool is_mutable,
                                sp_object **out) {
  if (!sp_dtype_in(key_dtype, SP_INTEGERS | SP_STRINGS) ||
      !sp_dtype_in(value_type->dtype, SP_PLAIN | SP_STRINGS))
    return sp_error(SP_UNIMPLEMENTED, "a table cannot map %s to %s", sp_dtype_name(key_dtype),
                    sp_dtype_name(value_type->dtype));
  sp_hash_table *table = malloc(sizeof *table);
  if (!table) return sp_out_of_memory();
  *table = (sp_hash_table){.key_dtype = key_dtype,
                           .value_type = *value_type,
                           .is_mutable = is_mutable,
                           .is_initialised = is_mutable};
  sp_object_init(&table->object, &sp_hash_table_class);
  pthread_mutex_init(&table->mutex, NULL);
  *out = &table->object;
  return NULL;
}

sp_status *sp_hash_table_in(const sp_tensor *handle, sp_hash_table **out) {
  return sp_tensor_object(handle, &sp_hash_table_class, (sp_object **)out);
}

// The type of the values of all these keys.
static sp_status *values_for(const sp_hash_table *table, const sp_type *keys, sp_type *out) {
  if (keys->dtype != table->key_dtype)
    return sp_error(SP_INVALID_ARGUMENT, "the table's keys are %s, not %s",
                    sp_dtype_name(table->key_dtype), sp_dtype_name(keys->dtype));
  int64_t dims[2 * SP_MAX_RANK];
  memcpy(dims, keys->dims, sizeof keys->dims);
  memcpy(dims + keys->rank, table->value_type.dims, sizeof keys->dims);
  return sp_type_make(table->value_type.dtype, keys->rank + table->value_type.rank, dims, out);
}

static bool holds(const sp_hash_table *table, const entry *e, const sp_tensor *values,
                  int64_t index) {
  if (values->type.dtype == SP_STRING)
    return sp_bytes_equal(key_at(e->values, e->index), key_at(values, index));
  size_t size = sp_type_bytes(&table->value_type);
  return !memcmp(element_at(e->values, e->index, size), element_at(values, index, size), size);
}

static sp_status *put_one(sp_hash_table *table, sp_tensor *keys, sp_tensor *values, int64_t index) {
  sp_bytes key = key_at(keys, index);
  entry *old = find(table, key);
  if (!table->is_mutable && (old || table->is_initialised)) {
    if (old && holds(table, old, values, index)) return NULL;
    return sp_error(
        SP_FAILED_PRECONDITION,
        table->is_initialised
            ? "the table was already initialised with other contents; entry %lld differs"
            : "entry %lld repeats an earlier key with another value",
        (long long)index);
  }
  entry *added = sp_memory_alloc(sizeof *added);
  if (!added) return sp_out_of_memory();
  *added = (entry){sp_tensor_retain(keys), sp_tensor_retain(values), index};
  erase(table, old);
  HASH_ADD_KEYPTR(hh, table->entries, key.data, key.size, added);
  if (added->hh.tbl) return NULL;
  free_entry(added);
  return sp_out_of_memory();
}

sp_status *sp_hash_table_put(sp_hash_table *table, sp_tensor *keys, sp_tensor *values,
                             bool replaces_all) {
  sp_type wanted = {0};
  SP_TRY(values_for(table, &keys->type, &wanted));
  if (!sp_same_type(&wanted, &values->type))
    return sp_error(SP_INVALID_ARGUMENT, "the values must be %s, but are %s",
                    sp_type_text(&wanted).text, sp_type_text(&values->type).text);
  if (!table->is_mutable && !replaces_all)
    return sp_error(SP_UNIMPLEMENTED, "a static table cannot change; use a MutableHashTable");

  sp_status *status = NULL;
  pthread_mutex_lock(&table->mutex);
  if (replaces_all && table->is_mutable) clear(table);
  for (int64_t i = 0; i < sp_type_elements(&keys->type) && !status; i++)
    status = put_one(table, keys, values, i);
  if (!status) table->is_initialised = true;
  if (!table->is_initialised) clear(table);
  pthread_mutex_unlock(&table->mutex);
  return status;
}

sp_status *sp_hash_table_remove(sp_hash_table *table, const sp_tensor *keys) {
  SP_TRY(values_for(table, &keys->type, &(sp_type){0}));
  if (!table->is_mutable)
    return sp_error(SP_UNIMPLEMENTED, "a static table cannot change; use a MutableHashTable");
  pthread_mutex_lock(&table->mutex);
  for (int64_t i = 0; i < sp_type_elements(&keys->type); i++)
    erase(table, find(table, key_at(keys, i)));
  pthread_mutex_unlock(&table->mutex);
  return NULL;
}

static sp_status *copy_values(const sp_hash_table *table, const sp_tensor *keys,
                              const sp_tensor *fallback, sp_tensor *out) {
  if (!table->is_initialised)
    return sp_error(SP_FAILED_PRECONDITION,
                    "the table is not initialised; run its initialiser (--init) first");
  size_t size = sp_type_bytes(&table->value_type);
  bool one_each = sp_same_type(&fallback->type, &out->type);
  for (int64_t i = 0; i < sp_type_elements(&keys->type); i++) {
    const entry *found = find(table, key_at(keys, i));
    memcpy((char *)out->data + (size_t)i * size,
           found ? element_at(found->values, found->index, size)
                 : element_at(fallback, one_each ? i : 0, size),
           size);
  }
  return sp_tensor_adopt_elements(out);
}

sp_status *sp_hash_table_find(sp_hash_table *table, const sp_tensor *keys,
                              const sp_tensor *fallback, sp_tensor **out) {
  sp_type type = {0};
  SP_TRY(values_for(table, &keys->type, &type));
  if (!sp_same_type(&fallback->type, &table->value_type) && !sp_same_type(&fallback->type, &type))
    return sp_error(SP_INVALID_ARGUMENT, "the default value must be %s, but is %s",
                    sp_type_text(&table->value_type).text, sp_type_text(&fallback->type).text);
  SP_TRY(sp_tensor_create(&type, out));
  pthread_mutex_lock(&table->mutex);
  sp_status *status = copy_values(table, keys, fallback, *out);
  pthread_mutex_unlock(&table->mutex);
  return status;
}

int64_t sp_hash_table_size(sp_hash_table *table) {
  pthread_mutex_lock(&table->mutex);
  int64_t size = HASH_COUNT(table->entries);
  pthread_mutex_unlock(&table->mutex);
  return size;
}

static sp_status *copy_entries(const sp_hash_table *table, sp_tensor **keys, sp_tensor **values) {
  sp_type key_type = SP_TYPE(table->key_dtype, HASH_COUNT(table->entries)), value_type = {0};
  SP_TRY(values_for(table, &key_type, &value_type));
  SP_TRY(sp_tensor_create(&key_type, keys));
  SP_TRY(sp_tensor_create(&value_type, values));
  size_t key_size = sp_dtype_size(table->key_dtype), value_size = sp_type_bytes(&table->value_type),
         i = 0;
  for (const entry *e = table->entries; e; e = e->hh.next, i++) {
    memcpy((char *)(*keys)->data + i * key_size, element_at(e->keys, e->index, key_size), key_size);
    memcpy((char *)(*values)->data + i * value_size, element_at(e->values, e->index, value_size),
           value_size);
  }
  SP_TRY(sp_tensor_adopt_elements(*keys));
  return sp_tensor_adopt_elements(*values);
}

sp_status *sp_hash_table_export(sp_hash_table *table, sp_tensor **keys, sp_tensor **values) {
  pthread_mutex_lock(&table->mutex);
  sp_status *status = copy_entries(table, keys, values);
  pthread_mutex_unlock(&table->mutex);
  return status;
}
