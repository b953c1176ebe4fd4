#include "proto/decode.h"

#include <string.h>

#include "base/numbers.h"
#include "proto/graph.pb-c.h"
#include "proto/tpu.pb-c.h"
#include "support/files.h"

static sp_status *decode(const ProtobufCMessageDescriptor *descriptor, sp_bytes bytes, void *out) {
  return sp_proto_decode(descriptor, bytes, test_arena(), out);
}

TEST(encoding_gives_the_bytes_of_the_specification) {
  Sp__TopologyProto topology = SP__TOPOLOGY_PROTO__INIT;
  topology.n_mesh_shape = 3;
  topology.mesh_shape = (int32_t[]){2, 300, 1};
  topology.num_tasks = 1;
  sp_bytes bytes;
  assert_ok(sp_proto_encode(&topology, test_arena(), &bytes));
  assert_bytes_equal(bytes, BYTES("\x0a\x04\x02\xac\x02\x01\x10\x01"));
}

TEST(a_list_may_mix_packed_and_single_items_among_unknown_fields) {
  Sp__TopologyProto *topology;
  assert_ok(decode(&sp__topology_proto__descriptor,
                   BYTES("\x08\x05"
                         "\x7a\x02\xff\xff"
                         "\x0a\x02\x06\x07"),
                   &topology));
  assert_int_equal(topology->n_mesh_shape, 3);
  assert_memory_equal(topology->mesh_shape, ((int32_t[]){5, 6, 7}), sizeof(int32_t[3]));
}

TEST(no_bytes_are_an_empty_message) {
  Sp__OpSharding *sharding;
  assert_ok(decode(&sp__op_sharding__descriptor, (sp_bytes){NULL, 0}, &sharding));
  assert_int_equal(sharding->type, SP__OP_SHARDING__TYPE__REPLICATED);
}

TEST(absent_strings_and_map_values_are_empty_and_not_null) {
  Sp__GraphDef *graph;
  assert_ok(decode(&sp__graph_def__descriptor, BYTES("\x0a\x02\x2a\x00"), &graph));
  assert_null(graph->library);
  assert_string_equal(graph->node[0]->name, "");
  assert_string_equal(graph->node[0]->attr[0]->key, "");
  assert_int_equal(graph->node[0]->attr[0]->value->value_case, SP__ATTR_VALUE__VALUE__NOT_SET);
}

TEST(malformed_bytes_are_refused_with_their_offset) {
  const struct {
    sp_bytes bytes;
    const char *mention;
  } cases[] = {
      {BYTES("\x08\x01\x22\x05xy"), "byte 2: a field is truncated"},
      {BYTES("\x08\x80"), "byte 0: a field is truncated"},
      {BYTES("\x12\x03\x18\x01\x12"), "byte 4: a field is truncated in TensorShapeProto"},
      {BYTES("\x22\xff\xff\xff\xff\x7f"), "truncated"},
      {BYTES("\x22\x80\x80\x80\x80\x80\x00"), "length is too long"},
      {BYTES("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00"), "number is too long"},
      {BYTES("\x00\x00"), "number is invalid"},
      {BYTES("\x7b"), "wire type is invalid"},
      {BYTES("\x0a\x00"), "TensorProto.dtype has the wrong type"},
      {BYTES("\x2a\x03xyz"), "TensorProto.float_val is a malformed list"},
      {BYTES("\x3a\x02\x01\x80"), "TensorProto.int_val is a malformed list"},
  };
  Sp__TensorProto *tensor;
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(decode(&sp__tensor_proto__descriptor, cases[i].bytes, &tensor), SP_DATA_LOSS,
                 cases[i].mention);
}

TEST(the_occurrences_of_a_message_are_merged) {
  Sp__GraphDef *graph;
  assert_ok(decode(&sp__graph_def__descriptor,
                   BYTES("\x0a\x03\x0a\x01x"          // node { name: "x" }
                         "\x22\x04\x08\x07\x10\x03"   // versions { producer: 7 min_consumer: 3 }
                         "\x0a\x03\x0a\x01y"          // node { name: "y" }
                         "\x22\x04\x10\x00\x78\x09"), // versions { min_consumer: 0 15: 9 }
                   &graph));
  assert_int_equal(graph->n_node, 2);
  assert_string_equal(graph->node[1]->name, "y");
  assert_int_equal(graph->versions->producer, 7);
  assert_int_equal(graph->versions->min_consumer, 0);
  assert_int_equal(graph->versions->base.n_unknown_fields, 1);
}

TEST(a_oneof_merges_only_what_follows_its_last_change) {
#define SHAPE(size) "\x3a\x04\x12\x02\x08" size
#define NUMBER "\x18\x09"
  const ProtobufCMessageDescriptor *descriptor = &sp__attr_value__descriptor;
  Sp__AttrValue *value;
  assert_ok(decode(descriptor, BYTES(SHAPE("\x01") NUMBER SHAPE("\x02") SHAPE("\x03")), &value));
  assert_int_equal(value->value_case, SP__ATTR_VALUE__VALUE_SHAPE);
  assert_int_equal(value->shape->n_dim, 2);
  assert_int_equal(value->shape->dim[0]->size, 2);
  assert_int_equal(value->shape->dim[1]->size, 3);

  assert_ok(decode(descriptor, BYTES(SHAPE("\x01") SHAPE("\x02") NUMBER), &value));
  assert_int_equal(value->value_case, SP__ATTR_VALUE__VALUE_I);
  assert_int_equal(value->i, 9);
}

// At protobuf-c's quadratic cost, the arena would need 160 GB.
TEST(many_occurrences_are_merged_at_every_level) {
  enum { COUNT = 200000 };
  sp_bytes part = BYTES("\x42\x06\x12\x04\x12\x02\x08\x05"); // tensor { tensor_shape { dim {5} } }
  char *bytes = SP_NEW(test_arena(), char, part.size *COUNT);
  for (size_t i = 0; i < COUNT; i++) memcpy(bytes + i * part.size, part.data, part.size);
  Sp__AttrValue *value;
  assert_ok(decode(&sp__attr_value__descriptor, (sp_bytes){bytes, COUNT * part.size}, &value));
  assert_int_equal(value->tensor->tensor_shape->n_dim, COUNT);
}

TEST(a_name_is_never_cut_short_at_a_zero_byte) {
  Sp__NodeDef *node;
  assert_fails(decode(&sp__node_def__descriptor, BYTES("\x0a\x03x\0y"), &node), SP_DATA_LOSS,
               "NodeDef.name holds a zero byte");
}

// Tuples within tuples, each with a length of three bytes.
static sp_bytes nested_shardings(size_t depth) {
  uint8_t *bytes = SP_NEW(test_arena(), uint8_t, 4 * depth);
  for (size_t i = 0; i < depth; i++) {
    size_t size = 4 * (depth - 1 - i);
    bytes[4 * i] = 0x2a;
    bytes[4 * i + 1] = 0x80 | (size & 0x7f);
    bytes[4 * i + 2] = 0x80 | (size >> 7 & 0x7f);
    bytes[4 * i + 3] = (uint8_t)(size >> 14);
  }
  return (sp_bytes){(const char *)bytes, 4 * depth};
}

TEST(nesting_is_allowed_up_to_the_limit_and_no_further) {
  Sp__OpSharding *sharding;
  const ProtobufCMessageDescriptor *descriptor = &sp__op_sharding__descriptor;
  assert_ok(decode(descriptor, nested_shardings(100), &sharding));
  assert_fails(decode(descriptor, nested_shardings(101), &sharding), SP_DATA_LOSS, "limit of 100");
  assert_fails(decode(descriptor, nested_shardings(200000), &sharding), SP_DATA_LOSS, "limit");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(encoding_gives_the_bytes_of_the_specification),
      cmocka_unit_test(a_list_may_mix_packed_and_single_items_among_unknown_fields),
      cmocka_unit_test(no_bytes_are_an_empty_message),
      cmocka_unit_test(absent_strings_and_map_values_are_empty_and_not_null),
      cmocka_unit_test(malformed_bytes_are_refused_with_their_offset),
      cmocka_unit_test(the_occurrences_of_a_message_are_merged),
      cmocka_unit_test(a_oneof_merges_only_what_follows_its_last_change),
      cmocka_unit_test(many_occurrences_are_merged_at_every_level),
      cmocka_unit_test(a_name_is_never_cut_short_at_a_zero_byte),
      cmocka_unit_test(nesting_is_allowed_up_to_the_limit_and_no_further),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
