#include "api/ops.h"

#include "graph/signature.h"
#include "import/importer.h"
#include "support/files.h"

// Gives the node every attribute that has no default, with an empty or zero value.
static void add_required_attrs(const sp_op_signature *signature, Sp__NodeDef *def) {
  static const Sp__AttrValue__ValueCase cases[] = {
      [SP_ATTR_INT] = SP__ATTR_VALUE__VALUE_I,        [SP_ATTR_FLOAT] = SP__ATTR_VALUE__VALUE_F,
      [SP_ATTR_BOOL] = SP__ATTR_VALUE__VALUE_B,       [SP_ATTR_STRING] = SP__ATTR_VALUE__VALUE_S,
      [SP_ATTR_TYPE] = SP__ATTR_VALUE__VALUE_TYPE,    [SP_ATTR_SHAPE] = SP__ATTR_VALUE__VALUE_SHAPE,
      [SP_ATTR_FUNC] = SP__ATTR_VALUE__VALUE__NOT_SET};
  def->attr = SP_NEW(test_arena(), Sp__AttrEntry *, 64);
  sp_attr_spec spec;
  for (const char *list = signature->attrs; sp_next_attr(&list, &spec);) {
    if (spec.fallback.data) continue;
    Sp__AttrEntry *entry = def->attr[def->n_attr++] = SP_NEW(test_arena(), Sp__AttrEntry, 1);
    entry->key = sp_arena_string(test_arena(), spec.name.data, spec.name.size);
    entry->value = SP_NEW(test_arena(), Sp__AttrValue, 1);
    if (!spec.is_list) entry->value->value_case = cases[spec.kind];
  }
}

static sp_node with_defaults(const char *op_name) {
  sp_node node = {.signature = sp_find_op_signature(op_name)};
  Sp__NodeDef def = SP__NODE_DEF__INIT;
  add_required_attrs(node.signature, &def);
  assert_ok(sp_import_attrs(&(sp_importer){.arena = test_arena()}, &def, &node));
  return node;
}

TEST(every_row_is_one_op_of_tensorflow) {
  sp_map seen = {0};
  int rows = 0;
  for (const sp_op *const *const *tables = sp_all_ops; *tables; tables++) {
    for (const sp_op *const *table = *tables; *table; table++) {
      for (const sp_op *op = *table; op->name; op++, rows++) {
        if (op->name[0] != '_' && !sp_find_op_signature(op->name))
          fail_msg("%s is unknown", op->name);
        if (sp_map_get_name(&seen, op->name)) fail_msg("%s has two rows", op->name);
        assert_true(sp_map_put_name(&seen, test_arena(), op->name, &seen));
      }
    }
  }
  assert_true(rows > 100);
}

TEST(absent_attributes_take_tensorflows_defaults) {
  sp_node node = with_defaults("LeakyRelu");
  assert_true(sp_attr_float(&node, "alpha") == 0.2f);
  assert_int_equal(sp_attr_type(&node, "T"), SP_F32);

  node = with_defaults("Placeholder");
  assert_int_equal(sp_attr_shape(&node, "shape")->rank, -1);

  node = with_defaults("TPUReplicatedInput");
  assert_int_equal(sp_attr_int(&node, "index"), -1);
  assert_false(sp_attr_bool(&node, "is_packed"));

  node = with_defaults("TPUReplicateMetadata");
  assert_int_equal(sp_attr_list(&node, "device_assignment")->count, 0);
  assert_string_equal(sp_attr_string(&node, "step_marker_location"), "STEP_MARK_AT_ENTRY");

  node = with_defaults("DecodeCSV");
  assert_string_equal(sp_attr_string(&node, "field_delim"), ",");
  node = with_defaults("PrintV2");
  assert_string_equal(sp_attr_string(&node, "end"), "\n");
  node = with_defaults("SampleDistortedBoundingBox");
  const sp_attr *range = sp_attr_list(&node, "aspect_ratio_range");
  assert_true(range->count == 2 && range->floats[0] == 0.75f && range->floats[1] == 1.33f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_row_is_one_op_of_tensorflow),
      cmocka_unit_test(absent_attributes_take_tensorflows_defaults),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
