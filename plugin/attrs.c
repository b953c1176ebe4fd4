#include "attrs.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  TF_OpKernelConstruction *node;
  TF_Status *status;
} reader;

static bool read_size(reader r, const char *name, int32_t *count, size_t *bytes) {
  int32_t total;
  tf.OpKernelConstruction_GetAttrSize(r.node, name, count, &total, r.status);
  *bytes = total > 0 ? (size_t)total : 0;
  return tf_ok(r.status);
}

static bool read_bytes(reader r, const char *name, sp_bytes *out) {
  int32_t count;
  if (!read_size(r, name, &count, &out->size)) return false;
  char *data = malloc(out->size + 1);
  if (!data) return tf_out_of_memory(r.status);
  out->data = data;
  tf.OpKernelConstruction_GetAttrString(r.node, name, data, out->size, r.status);
  return tf_ok(r.status);
}

// One block holds the pointers, the sizes and the text.
static bool read_strings(reader r, const char *name, string_list *out) {
  size_t bytes;
  if (!read_size(r, name, &out->count, &bytes)) return false;
  size_t count = (size_t)out->count;
  char **items = malloc(count * (sizeof(char *) + sizeof(size_t) + 1) + bytes + 1);
  if (!items) return tf_out_of_memory(r.status);
  out->items = (const char **)items;
  size_t *sizes = (size_t *)(items + count);
  tf.OpKernelConstruction_GetAttrStringList(r.node, name, items, sizes, out->count, sizes + count,
                                            bytes, r.status);
  if (!tf_ok(r.status)) return false;
  // TensorFlow packs them end to end. Each moves up, to make room for the terminators before it.
  for (size_t i = count; i-- > 0;) {
    items[i] = memmove(items[i] + i, items[i], sizes[i]);
    items[i][sizes[i]] = '\0';
  }
  return true;
}

typedef void list_getter(TF_OpKernelConstruction *, const char *, int32_t *, int, TF_Status *);

static bool read_ints(reader r, const char *name, list_getter *get, int_list *out) {
  size_t bytes;
  if (!read_size(r, name, &out->count, &bytes)) return false;
  out->items = calloc((size_t)out->count + 1, sizeof *out->items);
  if (!out->items) return tf_out_of_memory(r.status);
  get(r.node, name, out->items, out->count, r.status);
  return tf_ok(r.status);
}

static bool check_count(const char *name, int count, const char *things, int wanted,
                        TF_Status *status) {
  return count == wanted ||
         tf_fail(status, SP_INVALID_ARGUMENT, "'%s' has %d entries, but the launch has %d %s", name,
                 count, wanted, things);
}

static bool check_updates(const launch_attrs *a, TF_Status *status) {
  for (int i = 0; i < a->updated.count; i++) {
    int index = a->updated.items[i];
    if (index < 0 || index >= a->variables.count)
      return tf_fail(status, SP_INVALID_ARGUMENT,
                     "'updated' holds %d, but the launch has %d variables", index,
                     a->variables.count);
    if (a->update_types.items[i] != a->value_types.items[index])
      return tf_fail(status, SP_INVALID_ARGUMENT, "update %d has not the dtype of variable '%s'", i,
                     a->variable_names.items[index]);
  }
  return true;
}

static bool check(const launch_attrs *a, TF_Status *status) {
  int values = a->value_types.count;
  return check_count("feeds", a->feeds.count, "arguments", a->argument_types.count, status) &&
         check_count("variables", a->variables.count, "values", values, status) &&
         check_count("variable_names", a->variable_names.count, "values", values, status) &&
         check_count("fetches", a->fetches.count, "results", a->result_types.count, status) &&
         check_count("updated", a->updated.count, "updates", a->update_types.count, status) &&
         check_updates(a, status);
}

bool read_launch_attrs(TF_OpKernelConstruction *node, launch_attrs *out, TF_Status *status) {
  reader r = {node, status};
  list_getter *ints = tf.OpKernelConstruction_GetAttrInt32List;
  list_getter *types = tf.OpKernelConstruction_GetAttrTypeList;
  *out = (launch_attrs){0};
  return read_bytes(r, "program", &out->program) && read_strings(r, "feeds", &out->feeds) &&
         read_strings(r, "variables", &out->variables) &&
         read_strings(r, "variable_names", &out->variable_names) &&
         read_strings(r, "fetches", &out->fetches) && read_strings(r, "targets", &out->targets) &&
         read_ints(r, "updated", ints, &out->updated) &&
         read_ints(r, "Targuments", types, &out->argument_types) &&
         read_ints(r, "Tvalues", types, &out->value_types) &&
         read_ints(r, "Tresults", types, &out->result_types) &&
         read_ints(r, "Tupdates", types, &out->update_types) && check(out, status);
}

void free_launch_attrs(launch_attrs *attrs) {
  free((void *)attrs->program.data);
  free(attrs->feeds.items);
  free(attrs->variables.items);
  free(attrs->variable_names.items);
  free(attrs->fetches.items);
  free(attrs->targets.items);
  free(attrs->updated.items);
  free(attrs->argument_types.items);
  free(attrs->value_types.items);
  free(attrs->result_types.items);
  free(attrs->update_types.items);
}
