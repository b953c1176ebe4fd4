// The ops that make, fill and read lookup tables. TensorFlow 1's reference handles work alike.
#include "hostops/lookup/hash_table.h"
#include "hostops/lookup/tables.h"
#include "runtime/host.h"

enum { STATIC, MUTABLE };

static sp_status *make_table(const sp_host_call *call, const char *name, sp_object **out) {
  (void)name;
  const sp_node *node = call->node;
  sp_shape shape =
      sp_find_attr(node, "value_shape") ? *sp_attr_shape(node, "value_shape") : (sp_shape){0};
  sp_type value_type;
  SP_TRY(sp_type_make(sp_attr_type(node, "value_dtype"), shape.rank, shape.dims, &value_type));
  return sp_hash_table_create(sp_attr_type(node, "key_dtype"), &value_type,
                              node->op->variant == MUTABLE, out);
}

static sp_status *named_table(sp_host_call *call) {
  return sp_named_resource(call, &sp_hash_table_class, make_table);
}

static sp_status *anonymous_table(sp_host_call *call) {
  sp_object *table;
  SP_TRY(make_table(call, "", &table));
  return sp_tensor_of_object(SP_RESOURCE, table, &call->outputs[0]);
}

enum { FIND, SIZE, IMPORT, INSERT, REMOVE, EXPORT };

static sp_status *use_table(sp_host_call *call) {
  sp_hash_table *table;
  sp_tensor *const *in = call->inputs, **out = call->outputs;
  SP_TRY(sp_hash_table_in(in[0], &table));
  switch (call->node->op->variant) {
  case FIND: return sp_hash_table_find(table, in[1], in[2], out);
  case SIZE:
    return sp_tensor_create_from(&SP_SCALAR(SP_I64), &(int64_t){sp_hash_table_size(table)}, out);
  case IMPORT: return sp_hash_table_put(table, in[1], in[2], true);
  case INSERT: return sp_hash_table_put(table, in[1], in[2], false);
  case REMOVE: return sp_hash_table_remove(table, in[1]);
  default: return sp_hash_table_export(table, &out[0], &out[1]);
  }
}

#define BOTH(name, ...)                                                                            \
  {name, NULL, __VA_ARGS__}, { name "V2", NULL, __VA_ARGS__ }

const sp_op sp_lookup_ops[] = {
    BOTH("HashTable", STATIC, SP_OP_READS_ONLY, named_table),
    BOTH("MutableHashTable", MUTABLE, SP_OP_READS_ONLY, named_table),
    BOTH("MutableHashTableOfTensors", MUTABLE, SP_OP_READS_ONLY, named_table),
    {"AnonymousHashTable", NULL, STATIC, 0, anonymous_table},
    {"AnonymousMutableHashTable", NULL, MUTABLE, 0, anonymous_table},
    {"AnonymousMutableHashTableOfTensors", NULL, MUTABLE, 0, anonymous_table},
    BOTH("LookupTableFind", FIND, SP_OP_READS_ONLY, use_table),
    BOTH("LookupTableSize", SIZE, SP_OP_READS_ONLY, use_table),
    BOTH("LookupTableImport", IMPORT, 0, use_table),
    BOTH("InitializeTable", IMPORT, 0, use_table),
    BOTH("LookupTableInsert", INSERT, 0, use_table),
    BOTH("LookupTableExport", EXPORT, 0, use_table),
    {"LookupTableRemoveV2", NULL, REMOVE, 0, use_table},
    {0},
};
