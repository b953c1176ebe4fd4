// The schema, with field numbers:
//
//   Example  { Features features = 1 }
//   Features { map<string, Feature> feature = 1 }
//   Feature  { oneof { BytesList = 1, FloatList = 2, Int64List = 3 } }
//   each list { repeated value = 1 }
//
//   SequenceExample { Features context = 1, FeatureLists feature_lists = 2 }
//   FeatureLists    { map<string, FeatureList> feature_list = 1 }
//   FeatureList     { repeated Feature feature = 1 }
#include "hostops/example.h"

#include "base/numbers.h"
#include "proto/wire.h"

enum { FIRST_FIELD = 1, FEATURE_LISTS = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2, MALFORMED = -1 };

static bool is_delimited(const sp_wire_field *field, uint32_t number) {
  return field->number == number && field->type == SP_WIRE_DELIMITED;
}

// These two return the number of values, or MALFORMED. With a NULL `out` they only count.

// Numbers may be packed, many to a field.
static int64_t read_field(sp_dtype dtype, sp_wire_field field, char *out) {
  bool delimited = field.type == SP_WIRE_DELIMITED;
  if (dtype == SP_STRING) {
    if (out) memcpy(out, &field.value, sizeof field.value);
    return delimited ? 1 : MALFORMED;
  }
  if (dtype == SP_F32) {
    if ((!delimited && field.type != SP_WIRE_32_BITS) || field.value.size % sizeof(float))
      return MALFORMED;
    if (out) memcpy(out, field.value.data, field.value.size);
    return (int64_t)(field.value.size / sizeof(float));
  }
  if (!delimited && field.type != SP_WIRE_VARINT) return MALFORMED;
  int64_t count = 0;
  for (uint64_t value; field.value.size; count++) {
    if (!sp_take_varint(&field.value, &value)) return MALFORMED;
    if (out) memcpy(out + (size_t)count * sizeof value, &value, sizeof value);
  }
  return count;
}

static int64_t read_list(sp_dtype dtype, sp_bytes list, char *out) {
  int64_t total = 0;
  for (sp_wire_field field; list.size;) {
    if (sp_take_field(&list, &field)) return MALFORMED;
    if (field.number != FIRST_FIELD) continue;
    int64_t count =
        read_field(dtype, field, out ? out + (size_t)total * sp_dtype_size(dtype) : NULL);
    if (count == MALFORMED) return MALFORMED;
    total += count;
  }
  return total;
}

void sp_feature_read(const sp_feature *feature, void *out) {
  read_list(feature->dtype, feature->list, out);
}

static bool scan_feature(sp_bytes bytes, sp_feature *out) {
  static const sp_dtype kinds[] = {SP_NO_DTYPE, SP_STRING, SP_F32, SP_I64};
  *out = (sp_feature){0};
  if (!bytes.size) return true;
  sp_wire_field field;
  if (sp_take_field(&bytes, &field)) return false;
  if (field.type != SP_WIRE_DELIMITED || field.number >= SP_LENGTH(kinds)) return false;
  sp_dtype dtype = kinds[field.number];
  *out = (sp_feature){dtype, read_list(dtype, field.value, NULL), field.value};
  return out->count != MALFORMED;
}

// Returns the number of steps, or MALFORMED. With a NULL `out` it only counts.
static int64_t read_steps(sp_bytes list, sp_feature *out) {
  int64_t steps = 0;
  for (sp_wire_field field; list.size;) {
    sp_feature ignored;
    if (sp_take_field(&list, &field)) return MALFORMED;
    if (!is_delimited(&field, FIRST_FIELD)) continue;
    if (!scan_feature(field.value, out ? &out[steps] : &ignored)) return MALFORMED;
    steps++;
  }
  return steps;
}

void sp_feature_list_read(const sp_feature_list *list, sp_feature *out) {
  read_steps(list->bytes, out);
}

// `part` is the field of the example that is being scanned.
static bool scan_entry(sp_bytes entry, uint32_t part, const sp_map *columns, int64_t row) {
  sp_bytes key = {"", 0}, value = {"", 0};
  for (sp_wire_field field; entry.size;) {
    if (sp_take_field(&entry, &field)) return false;
    if (is_delimited(&field, ENTRY_KEY)) key = field.value;
    if (is_delimited(&field, ENTRY_VALUE)) value = field.value;
  }
  void *column = sp_map_get(columns, key.data, key.size);
  if (!column) return true;
  if (part != FEATURE_LISTS) return scan_feature(value, (sp_feature *)column + row);
  sp_feature_list *list = (sp_feature_list *)column + row;
  *list = (sp_feature_list){true, read_steps(value, NULL), value};
  return list->steps != MALFORMED;
}

static bool scan_features(sp_bytes features, uint32_t part, const sp_map *columns, int64_t row) {
  for (sp_wire_field field; features.size;) {
    if (sp_take_field(&features, &field)) return false;
    if (is_delimited(&field, FIRST_FIELD) && !scan_entry(field.value, part, columns, row))
      return false;
  }
  return true;
}

// Examples that were joined end to end read as one.
static bool scan_part(sp_bytes example, uint32_t part, const sp_map *columns, int64_t row) {
  for (sp_wire_field field; example.size;) {
    if (sp_take_field(&example, &field)) return false;
    if (is_delimited(&field, part) && !scan_features(field.value, part, columns, row)) return false;
  }
  return true;
}

bool sp_example_scan(sp_bytes example, const sp_map *columns, int64_t row) {
  return scan_part(example, FIRST_FIELD, columns, row);
}

bool sp_sequence_scan(sp_bytes example, const sp_map *lists, int64_t row) {
  return scan_part(example, FEATURE_LISTS, lists, row);
}
