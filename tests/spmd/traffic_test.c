// What the cores send and hold for the usual ways of splitting a model.
#include "support/engine.h"
#include "support/files.h"
#include "support/sharded.h"

#define FOUR "holders=[[0],[1],[2],[3]] "
#define ROWS "parts=[4,1] " FOUR
#define COLUMNS "parts=[1,4] " FOUR
// A 2 x 2 mesh, whose axes are X and Y.
#define X "holders=[[0,1],[2,3]] "
#define Y "holders=[[0,2],[1,3]] "
#define TILES(...) ((const char *const[]){__VA_ARGS__, NULL})

static sp_tiles *tiles_for(const sp_instrs *values, const char *const *texts) {
  sp_tiles *tiles = SP_NEW(test_arena(), sp_tiles, values->count);
  for (int i = 0; i < values->count && texts[i]; i++)
    tiles[i] = parse_tiles(texts[i], values->items[i]->type.rank);
  return tiles;
}

static sharded_summary on_four_cores(const char *text, const char *const *parameters,
                                     const char *const *results) {
  test_program test = with_arguments(text, 0, false);
  const sp_block *body = &test.program->body;
  sp_partitioning how = {4, tiles_for(&body->parameters, parameters),
                         tiles_for(&body->results, results)};
  return check_sharded(&test, &how, (sharded_check){.on_engine = true});
}

static void assert_only(const sharded_summary *s, sp_opcode op, int count, int64_t floats) {
  assert_int_equal(s->collectives, count);
  assert_int_equal(s->count[op], count);
  assert_int_equal(s->bytes[op], floats * 4);
  assert_int_equal(s->fallbacks, 0);
}

#define FORWARD                                                                                    \
  "  %a: f32[8,64] = dot %x, %w1  %zero: f32[] = constant 0"                                       \
  "  %zeros: f32[8,64] = broadcast %zero map=[]  %h = max %a, %zeros"                              \
  "  %y: f32[8,16] = dot %h, %w2"
#define TRAINING                                                                                   \
  "func main(%x: f32[8,16], %w1: f32[16,64], %w2: f32[64,16], %m1: f32[16,64]) {" FORWARD          \
  "  %dy = sub %y, %x  %g2: f32[64,16] = dot %h, %dy transpose_a"                                  \
  "  %dh: f32[8,64] = dot %dy, %w2 transpose_b  %on = lt %zeros, %a"                               \
  "  %da = select %on, %dh, %zeros  %g1: f32[16,64] = dot %x, %da transpose_a"                     \
  "  %n1 = add %m1, %g1  %v1 = sub %w1, %n1  %v2 = sub %w2, %g2  return %v1, %v2, %n1 }"

TEST(an_mlp_split_by_columns_then_rows_needs_one_all_reduce) {
  sharded_summary s = on_four_cores(
      "func main(%x: f32[8,16], %w1: f32[16,64], %w2: f32[64,16]) {" FORWARD " return %y }",
      TILES("", COLUMNS, ROWS), TILES(""));
  assert_only(&s, SP_OP_ALL_REDUCE, 1, 128);
  assert_int_equal(s.count[SP_OP_REPLICA_ID], 0); // So there is no mask and no dynamic slice.
}

TEST(training_it_needs_no_more_and_no_core_holds_a_whole_weight) {
  sharded_summary s =
      on_four_cores(TRAINING, TILES("", COLUMNS, ROWS, COLUMNS), TILES(COLUMNS, ROWS, COLUMNS));
  assert_only(&s, SP_OP_ALL_REDUCE, 1, 128);
  assert_int_equal(s.largest_value, 16 * 16 * 4);
  assert_int_equal(s.count[SP_OP_REPLICA_ID], 0);
}

TEST(a_split_batch_adds_one_all_reduce_for_each_gradient) {
  const char *batch = "parts=[2,1] " X, *columns = "parts=[1,2] " Y, *rows = "parts=[2,1] " Y;
  sharded_summary s =
      on_four_cores(TRAINING, TILES(batch, columns, rows, columns), TILES(columns, rows, columns));
  assert_only(&s, SP_OP_ALL_REDUCE, 3, 64 + 2 * 512);
}

TEST(each_change_of_sharding_takes_the_collective_made_for_it) {
  static const struct {
    const char *from, *to;
    sp_opcode op;
    int count, floats;
  } changes[] = {
      {"", ROWS, SP_OP_ALL_GATHER, 0, 0},
      {"parts=[2,1] " X, ROWS, SP_OP_ALL_GATHER, 0, 0},
      {"parts=[2,1] " X, "parts=[2,2] " FOUR, SP_OP_ALL_GATHER, 0, 0},
      {ROWS, "", SP_OP_ALL_GATHER, 1, 64},
      {ROWS, "parts=[2,1] " X, SP_OP_ALL_GATHER, 1, 32},
      {ROWS, COLUMNS, SP_OP_ALL_TO_ALL, 1, 16},
      {ROWS, "parts=[2,2] " FOUR, SP_OP_ALL_TO_ALL, 1, 16},
      {ROWS, "parts=[4,1] holders=[[3],[1],[0],[2]]", SP_OP_PERMUTE, 1, 16},
      {"parts=[2,1] " Y, ROWS, SP_OP_PERMUTE, 1, 16},
  };
  for (int i = 0; i < SP_LENGTH(changes); i++) {
    sharded_summary s = on_four_cores("func main(%x: f32[8,8]) { return %x, %x }",
                                      TILES(changes[i].from), TILES(changes[i].to, changes[i].to));
    assert_only(&s, changes[i].op, changes[i].count, changes[i].floats);
  }
}

TEST(partial_sums_are_added_first_and_scattered_if_they_are_wanted_so) {
  sharded_summary s =
      on_four_cores("func main(%a: f32[8,32], %b: f32[32,8]) { %p: f32[8,8] = dot %a, %b"
                    "  %q: f32[8,8] = dot %b, %b transpose_a  %sum = add %p, %q  return %sum }",
                    TILES(COLUMNS, ROWS), TILES(ROWS));
  assert_only(&s, SP_OP_REDUCE_SCATTER, 1, 64);
}

TEST(a_spatially_split_convolution_moves_only_halos) {
  const char *strips = "parts=[1,4,1,1] " FOUR;
  sharded_summary s =
      on_four_cores("func main(%x: f32[2,32,10,3], %f: f32[3,3,3,3]) {"
                    "  %y = conv %x, %f window=[3,3] pad=[1,1]"
                    "  %z: f32[2,16,5,3] = pool max %y window=[2,2] stride=[2,2]"
                    "  %dy: f32[2,32,10,3] = pool_grad max %z, %y window=[2,2] stride=[2,2]"
                    "  %dx = conv_input_grad %dy, %f window=[3,3] pad=[1,1]  return %dx }",
                    TILES(strips, ""), TILES(strips));
  enum { ROW = 2 * 10 * 3, HALOS = 4 };
  assert_only(&s, SP_OP_PERMUTE, HALOS, (int64_t)HALOS * ROW);
  assert_int_equal(s.largest_value, (8 + 2) * ROW * 4);
  assert_int_equal(s.count[SP_OP_REPLICA_ID], 0);
}

TEST(a_sharded_table_is_never_gathered) {
  const char *text = "func main(%table: f32[1000,8], %ids: i32[12,1]) {"
                     "  %rows: f32[12,8] = gather %table, %ids axis=0  %step = neg %rows"
                     "  %zeros: f32[1000,8] = constant 0  %g = scatter add %zeros, %ids, %step"
                     "  %next = add %table, %g  return %next }";
  sharded_summary s = on_four_cores(text, TILES(ROWS, ""), TILES(ROWS));
  assert_only(&s, SP_OP_ALL_REDUCE, 1, 96);
  assert_int_equal(s.largest_value, 250 * 8 * 4);

  s = on_four_cores(text, TILES(ROWS, ROWS), TILES(ROWS));
  assert_in_range(s.bytes[SP_OP_ALL_GATHER], 1, (12 + 96) * 4);
  assert_int_equal(s.largest_value, 250 * 8 * 4);
}

TEST(shardings_pass_through_loops_and_branches_both_ways) {
  sharded_summary s = on_four_cores(
      "func main(%x: f32[8,8], %n: i32[]) { %zero: i32[] = constant 0  %one: i32[] = constant 1"
      "  %start: f32[8,8] = iota axis=0"
      "  %loop = while %zero, %start, %start (%i: i32[], %u: f32[8,8], %v: f32[8,8]) {"
      "    %more = le %i, %one  yield %more } do (%i: i32[], %u: f32[8,8], %v: f32[8,8]) {"
      "    %j = add %i, %one  %pick = case %n { %s = add %u, %x yield %s } or { yield %u }"
      "    %next = result %pick index=0  %w = mul %v, %v  yield %j, %next, %w }"
      "  %sum = result %loop index=1  %power = result %loop index=2  return %sum, %power }",
      TILES(ROWS, ""), TILES(ROWS, COLUMNS));
  assert_int_equal(s.collectives, 0);
  assert_int_equal(s.largest_value, 16 * 4);
}

TEST(other_axes_stay_cut_when_one_must_be_whole) {
  const char *text = "func main(%x: f32[8,8], %at: i32[2]) replicas=2 {"
                     "  %row: f32[8,2] = dynamic_slice %x, %at"
                     "  %y = dynamic_update_slice %x, %row, %at  %order: i32[8,8] = argsort %y"
                     "  %all: i32[8,16] = all_gather %order axis=1 groups=[[1,0]]  return %all }";
  sharded_summary s = on_four_cores(text, TILES(ROWS, ""), TILES(ROWS));
  assert_only(&s, SP_OP_ALL_GATHER, 1, 32);
  s = on_four_cores(text, TILES("parts=[2,2] " FOUR, ""), TILES("parts=[2,1] " X));
  assert_int_equal(s.fallbacks, 2);
  assert_int_equal(s.count[SP_OP_ALL_GATHER], 2); // One of x serves both.
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_mlp_split_by_columns_then_rows_needs_one_all_reduce),
      cmocka_unit_test(training_it_needs_no_more_and_no_core_holds_a_whole_weight),
      cmocka_unit_test(a_split_batch_adds_one_all_reduce_for_each_gradient),
      cmocka_unit_test(each_change_of_sharding_takes_the_collective_made_for_it),
      cmocka_unit_test(partial_sums_are_added_first_and_scattered_if_they_are_wanted_so),
      cmocka_unit_test(a_spatially_split_convolution_moves_only_halos),
      cmocka_unit_test(a_sharded_table_is_never_gathered),
      cmocka_unit_test(shardings_pass_through_loops_and_branches_both_ways),
      cmocka_unit_test(other_axes_stay_cut_when_one_must_be_whole),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
