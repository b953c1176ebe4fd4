#include "base/numbers.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/programs.h"

typedef struct {
  const char *instrs, *message;
} refusal;

static void assert_refused(const refusal *cases, int count) {
  for (int i = 0; i < count; i++) {
    sp_text text = {0};
    sp_text_format(&text, "%s%s return }",
                   "func main(%f: f32[], %v: f32[3], %m: f32[2,3], %none: f32[0,3], %b: bool[3],"
                   "  %i: i32[], %iv: i32[3], %point: i32[2], %rows: i32[4,1], %s: string[3],"
                   "  %image: f32[1,5,4], %filter: f32[2,2,6], %long: f32[3000000000])"
                   "replicas=4 {",
                   cases[i].instrs);
    sp_program *program;
    assert_fails(sp_parse_program((sp_bytes){text.data, text.size}, &program), SP_INVALID_ARGUMENT,
                 cases[i].message);
    sp_text_free(&text);
  }
}

#define ASSERT_REFUSED(...)                                                                        \
  do {                                                                                             \
    static const refusal cases[] = {__VA_ARGS__};                                                  \
    assert_refused(cases, SP_LENGTH(cases));                                                       \
  } while (0)

TEST(arithmetic_needs_operands_that_agree) {
  ASSERT_REFUSED(
      {"%y = add %v, %iv", "add of float32[3] and int32[3]: the element types float32 and int32"},
      {"%y = add %v, %m", "the shapes differ"}, {"%y = add %v", "it takes 2 operands, not 1"},
      {"%y = exp %iv", "exp of int32[3]: it is not defined for int32"},
      {"%y = replace %v, %v", "only serves to scatter"},
      {"%y = select %v, %v, %v", "the condition must be bool"},
      {"%y: f32[3] = lt %v, %v", "the result must be bool[3], not float32[3]"},
      {"%y: i32[2] = convert %v", "the result must be int32[3]"},
      {"%y: f32[3] = convert %s", "only numbers and bools convert"},
      {"%y: bool[12] = bitcast %v", "only numbers share their bits"},
      {"%y: i16[3] = bitcast %v", "it has 12 bytes, but int16[3] has 6"},
      {"%y: i32[3] = iota axis=1", "int32[3] has no axis 1"},
      {"%y: i64[] = replica_id", "must be int32[]"});
}

TEST(moves_stay_inside_their_operands) {
  ASSERT_REFUSED(
      {"%y: f32[4] = reshape %v", "it has 3 elements, but float32[4] has 4"},
      {"%y: i32[3] = reshape %v", "element types"},
      {"%y: f32[3,2] = broadcast %m map=[1,0]", "must keep their order"},
      {"%y: f32[3,2] = broadcast %v map=[1]", "axis 0 does not fit axis 1"},
      {"%y: f32[3] = broadcast %v map=[-1]", "has no axis -1"},
      {"%y: f32[2,2] = transpose %m map=[0,0]", "names axis 0 more than once"},
      {"%y: f32[2] = slice %v start=[2]", "2 elements from index 2 in steps of 1 do not fit"},
      {"%y: f32[0] = slice %v start=[-1]", "do not fit"},
      {"%y: f32[3] = slice %v start=[0] step=[9223372036854775807]", "do not fit"},
      {"%y: f32[1] = slice %v start=[0] step=[0]", "is not positive"},
      {"%y = reverse %v axes=[1]", "has no axis 1"},
      {"%y: f32[0] = concat axis=0", "at least one part"},
      {"%y: f32[2,6] = concat %m, %none axis=1", "part 1 is float32[0,3]"},
      {"%y: f32[3] = concat %v, %v, %v, %v, %v, %v axis=0", "and 2 more: the result must be"},
      {"%y = pad %v, %v start=[0]", "the fill must be a scalar"},
      {"%y = pad %v, %f start=[-9223372036854775808]", "beyond the limit"},
      {"%y = pad %v, %f start=[0] step=[0]", "is negative"},
      {"%y: f32[3,3] = dynamic_slice %m, %point", "float32[3,3] does not fit inside float32[2,3]"},
      {"%y = dynamic_slice %m, %iv", "a vector of 2 integers"},
      {"%y = dynamic_update_slice %m, %v, %point", "does not fit"});
}

TEST(indices_must_address_something) {
  ASSERT_REFUSED(
      {"%y: f32[4,3] = gather %none, %rows axis=0", "an indexed axis is empty"},
      {"%y: f32[] = gather %m, %iv axis=0", "has no 3 axes to index"},
      {"%y: f32[] = gather %v, %v axis=0", "must be integers"},
      {"%y: f32[] = gather %v, %i axis=0", "at least one axis"},
      {"%y: f32[2] = gather %m, %rows axis=1 batch_rank=1", "the first 1 axes must be equal"},
      {"%y: f32[4,3] = gather %m, %rows axis=0 batch_rank=1", "cannot be 1 batch axes"},
      {"%y = scatter add %m, %rows, %m", "the updates must be float32[4,3]"},
      {"%y = scatter lt %m, %point, %f", "lt cannot combine elements of type float32"});
}

TEST(combining_needs_a_suitable_function_and_axis) {
  ASSERT_REFUSED(
      {"%y: f32[] = reduce sub %v axes=[0]", "sub cannot reduce"},
      {"%y: bool[] = reduce add %b axes=[0]", "add cannot combine elements of type bool"},
      {"%y: f32[2] = reduce add %m axes=[0]", "the result must be float32[3]"},
      {"%y: i32[3] = argreduce max %none axis=0", "axis 0 is empty"},
      {"%y: i32[] = argreduce max %long axis=0", "int32 cannot index 3000000000 elements"},
      {"%y: i32[] = argreduce add %v axis=0", "a min or a max"},
      {"%y = scan add %v axis=1", "has no axis 1"}, {"%y: i32[] = argsort %f", "no axis to sort"},
      {"%y: i32[3000000000] = argsort %long", "cannot index"},
      {"%y: u32[1,4] = philox %i, %point", "the key must be uint64[]"},
      {"%y = dot %m, %m", "dot of float32[2,3] and float32[2,3]: the inner sizes 3 and 2 differ"},
      {"%y = dot %m, %v", "the ranks must be equal"},
      {"%y = dot %image, %filter", "the batch axes differ"});
}

TEST(windows_must_match_their_tensors) {
  ASSERT_REFUSED(
      {"%y: f32[1,4,6] = conv %image, %filter window=[2]", "the input has 4 channels"},
      {"%y: f32[1,4,6] = conv %image, %filter window=[3] feature_groups=2", "the window's size, 3"},
      {"%y: f32[1,4,5] = conv %image, %filter window=[2] feature_groups=2",
       "output has 5 channels"},
      {"%y: f32[2,4,6] = conv %image, %filter window=[2] feature_groups=2", "batch size"},
      {"%y: f32[1,4,6] = conv %image, %filter window=[2] feature_groups=0", "cannot be 0 groups"},
      {"%y: f32[] = conv_input_grad %image, %filter window=[2]", "must have the rank"},
      {"%y: f32[1,0,4] = conv_filter_grad %image, %image window=[1]", "the filter expects 0"},
      {"%y = pool max %image window=[2] stride=[0]", "stride is 0, but must be from 1 to 2^31"},
      {"%y = pool max %image window=[2] pad=[-4294967296]", "padding is -4294967296"},
      {"%y = pool max %image window=[2147483648] dilation=[2147483648]", "beyond the limit"},
      {"%y = pool min %image window=[2]", "add or max"},
      {"%y: f32[1,5,3] = pool add %image window=[2]", "the same channels"},
      {"%y = pool add %m window=[]", "1 to 3 spatial axes"},
      {"%y = pool_grad max %image window=[1]", "it takes 2 operands"},
      {"%y: f32[1,6,4] = pool_grad max %image, %image window=[1]", "must be float32[1,5,4]"});
}

TEST(groups_name_every_replica_once) {
  ASSERT_REFUSED(
      {"%y = all_reduce add %v groups=[[0,1],[0,3]]", "names replica 0 more than once"},
      {"%y = all_reduce add %v groups=[[0,1,3]]", "leave out replica 2"},
      {"%y = all_reduce add %v groups=[]", "leave out replica 0"},
      {"%y = all_reduce add %v groups=[[0,1,2,4]]", "names replica 4, but there are 4"},
      {"%y = all_gather %s axis=0 groups=[[0,1,2,3]]", "not defined for string"},
      {"%y = all_gather %v axis=0 groups=[[0,1,2,3]]", "the result must be float32[12]"},
      {"%y = reduce_scatter add %v axis=0 groups=[[0,1],[2,3]]", "does not divide among 2"},
      {"%y = all_to_all %m axis=0 concat_axis=2 groups=[[0,1],[2,3]]", "has no axis 2"},
      {"%y = permute %v pairs=[[0,1],[0,2]]", "names replica 0 more than once"},
      {"%y = permute %v pairs=[[0,1],[2,1]]", "names replica 1 more than once"},
      {"%y = permute %v pairs=[[0,1,2]]", "a source and a target"});
}

TEST(blocks_must_have_the_right_signatures) {
  ASSERT_REFUSED(
      {"%w = while %f (%a: f32[]) { %t = lt %a, %a yield %t } do (%a: f32[]) { yield %v }",
       "the body yields float32[3] instead of float32[] as value 0"},
      {"%w = while %f { yield %b } do { yield }", "the condition takes 0 values instead of 1"},
      {"%w = while { yield %b } do { yield }", "one bool scalar"},
      {"%w = while { yield %b }", "a condition and a body"},
      {"%c = case %f { yield }", "the index must be int32[]"},
      {"%c = case %i (%a: f32[]) { yield }", "branch 0 has parameters"},
      {"%c = case %i { yield %f } or { yield %v }", "branch 1 differs from branch 0"},
      {"%c = case %i { yield %f } %y: f32[] = result %c index=1", "no value 1 among 1"},
      {"%c = case %i { yield %f } %y: f32[] = neg %c", "used by result instructions"},
      {"%c = case %i { yield } %d = case %i { yield %c }", "instead of one of its results"},
      {"%y = result %f index=0", "used by result instructions"});
}

// Mistakes that text cannot spell, but a pass can make.
TEST(values_are_defined_once_and_before_their_uses) {
  for (int mistake = 0; mistake < 6; mistake++) {
    sp_program *program = parse_program("func main(%i: i32[]) {"
                                        "  %c = case %i { %inner = neg %i yield %inner }"
                                        "  %k: i32[] = constant 1"
                                        "  %y = add %i, %k from \"sum\" return %y }");
    sp_instr **instrs = program->body.instrs.items, *k = instrs[1], *y = instrs[2];
    sp_instr *inner = instrs[0]->blocks[0].instrs.items[0];
    static const char *const messages[] = {"from node 'sum': operand 0 is not defined earlier",
                                           "operand 0 is not defined earlier",
                                           "result 0 is not defined earlier",
                                           "not its own",
                                           "it is not parameter 0",
                                           "the result must be int32[], not float32[]"};
    switch (mistake) {
    case 0: y->operands[0] = inner; break;
    case 1: inner->operands[0] = k; break;
    case 2: program->body.results.items[0] = inner; break;
    case 3: y->id = k->id; break;
    case 4: program->body.parameters.items[0]->attrs.index = 1; break;
    default: k->type.dtype = SP_F32;
    }
    assert_fails(sp_verify(program), SP_INVALID_ARGUMENT, messages[mistake]);
    sp_program_free(program);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(arithmetic_needs_operands_that_agree),
      cmocka_unit_test(moves_stay_inside_their_operands),
      cmocka_unit_test(indices_must_address_something),
      cmocka_unit_test(combining_needs_a_suitable_function_and_axis),
      cmocka_unit_test(windows_must_match_their_tensors),
      cmocka_unit_test(groups_name_every_replica_once),
      cmocka_unit_test(blocks_must_have_the_right_signatures),
      cmocka_unit_test(values_are_defined_once_and_before_their_uses),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
