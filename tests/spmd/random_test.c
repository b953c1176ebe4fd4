// Whatever the program and its shardings, the cores compute the tiles of its results.
#include <stdlib.h>

#include "passes/rewriter.h"
#include "support/engine.h"
#include "support/files.h"
#include "support/sharded.h"

typedef struct {
  test_random random;
  int cores;
} dealer;

static dealer dealer_for(uint64_t seed) {
  static const int cores[] = {2, 3, 4, 4, 6, 8, 12};
  return (dealer){{seed}, cores[seed % SP_LENGTH(cores)]};
}

static sp_tiles *tiles_for(dealer *d, const sp_instrs *values) {
  sp_tiles *tiles = SP_NEW(test_arena(), sp_tiles, values->count);
  for (int i = 0; i < values->count; i++)
    tiles[i] = random_tiles(&d->random, values->items[i]->type.rank, d->cores);
  return tiles;
}

static sharded_summary check_any_tiles(dealer *d, test_program *test, bool on_engine) {
  const sp_block *body = &test->program->body;
  sp_partitioning how = {d->cores, tiles_for(d, &body->parameters)};
  how.results = tiles_for(d, &body->results);
  return check_sharded(test, &how, (sharded_check){.on_engine = on_engine});
}

static sp_value annotate_some_operands(sp_builder *b, sp_instr *instr, void *context) {
  dealer *d = context;
  for (int i = 0; i < instr->operand_count && instr->op != SP_OP_RESULT; i++) {
    if (random_between(&d->random, 0, 5)) continue;
    sp_tiles tiles = random_tiles(&d->random, instr->operands[i]->type.rank, d->cores);
    tiles.open = (sp_axes)random_bits(&d->random);
    instr->operands[i] = sp_shard(b, instr->operands[i], &tiles);
  }
  return NULL;
}

TEST(random_programs_keep_their_results) {
  for (uint64_t seed = 0; seed < 400; seed++) {
    dealer d = dealer_for(seed);
    test_program test = random_program(seed);
    if (seed % 2) assert_ok(sp_rewrite_program(test.program, annotate_some_operands, &d));
    // The annotations are read back from text.
    char *text = print_program(test.program);
    sp_program_free(test.program);
    test.program = parse_program(text);
    free(text);
    check_any_tiles(&d, &test, seed % 4 == 1);
  }
}

static void check_without_fallback(const char *text, uint64_t first_seed, int count) {
  for (uint64_t seed = first_seed; seed < first_seed + (uint64_t)count; seed++) {
    dealer d = dealer_for(seed);
    test_program test = with_arguments(text, 0, false);
    test.seed = seed;
    if (check_any_tiles(&d, &test, seed % 8 == 0).fallbacks) fail_msg("a fallback in %s", text);
  }
}

TEST(any_sharding_becomes_any_other) {
  check_without_fallback("func main(%x: f32[24,12,8]) { return %x, %x }", 0, 150);
  check_without_fallback("func main(%x: f32[7,1,10]) replicas=2 { return %x, %x }", 0, 150);
}

TEST(these_work_on_any_tiles) {
  static const char *const programs[] = {
      "(%x: f32[7,12], %y: f32[7,12]) { %a = mul %x, %y  %z: i8[7,12] = convert %a",
      "(%x: f32[7,6]) { %c: f32[7,6] = constant 3  %z = add %x, %c",
      "() { %z: f32[2,5] = constant [0,1,2,3,4,5,6,7,8,9]",
      "() { %z: f32[7,12] = iota axis=1",
      "(%x: f32[7,1]) { %z: f32[7,5,6] = broadcast %x map=[0,2]",
      "(%x: f32[7,24]) { %z: f32[7,1,24] = reshape %x",
      "(%x: f32[7,48]) { %z: f32[7,24,2] = reshape %x",
      "(%x: u16[7,5]) { %z: u8[7,5,2] = bitcast %x",
      "(%x: f32[7,4,6]) { %z: f32[6,7,4] = transpose %x map=[2,0,1]",
      "(%x: f32[23,12]) { %z: f32[7,11] = slice %x start=[2,1] step=[3,1]",
      "(%x: f32[23,12]) { %z: f32[1,3] = slice %x start=[22,9] step=[99,1]",
      "(%x: f32[11,12]) { %z = reverse %x axes=[0,1]",
      "(%x: f32[7,12], %f: f32[]) { %z: f32[20,24] = pad %x, %f start=[-2,5] step=[3,1]",
      "(%x: f32[24]) { %f: f32[] = constant 0  %z: f32[48] = pad %x, %f start=[20]",
      "(%x: f32[7,6], %y: f32[10,6]) { %z: f32[24,6] = concat %x, %y, %x axis=0",
      "(%x: f32[7,12,5]) { %z: f32[12] = reduce add %x axes=[0,2]",
      "(%x: i32[7,5]) { %z: i32[7] = reduce min %x axes=[1]",
      "(%x: f32[7,13]) { %z: u8[7] = argreduce max %x axis=1",
      "(%x: u8[13,4]) { %z: i32[4] = argreduce min %x axis=0",
      "(%x: f32[13,4]) { %z = scan add %x axis=0",
      "(%x: f32[4,13]) { %z = scan max %x axis=1 backwards",
      "(%k: u64[]) { %c: u64[2] = constant [18446744073709551612, 7] %z: u32[9,4] = philox %k, %c",
      "(%a: f32[3,7,12], %b: f32[3,12,5]) { %z: f32[3,7,5] = dot %a, %b",
      "(%a: f32[7,12], %b: f32[8,7]) { %z: f32[12,8] = dot %a, %b transpose_a transpose_b",
      "(%x: f32[3,2,3,2,5], %i: i8[3,7,2]) { %z: f32[3,2,7,5] = gather %x, %i axis=2 batch_rank=1",
      "(%x: bool[3,5], %i: u64[7,1]) { %z: bool[7,5] = gather %x, %i axis=0",
      "(%x: f32[3,2,5], %i: i32[13,2], %u: f32[13,5]) { %z = scatter add %x, %i, %u",
      "(%x: f32[2], %i: u8[50,1], %u: f32[50]) { %z = scatter min %x, %i, %u",
      "(%x: f32[7,6]) replicas=4 { %z = all_reduce add %x groups=[[0,2],[3,1]]",
      "(%x: f32[7,6]) replicas=3 { %z = permute %x pairs=[[0,2],[2,1]]",
  };
  for (int i = 0; i < SP_LENGTH(programs); i++) {
    const char *text = sp_arena_format(test_arena(), "func main%s return %%z }", programs[i]);
    for (uint64_t seed = 0; seed < 56; seed++) {
      dealer d = dealer_for(seed);
      test_program test = with_arguments(text, 0, false);
      test.seed = seed;
      const sp_block *body = &test.program->body;
      sp_tiles *in = tiles_for(&d, &body->parameters), *out = tiles_for(&d, &body->results);
      // The numbers of one index stay together.
      sp_opcode op = body->results.items[0]->op;
      int last =
          op == SP_OP_GATHER || op == SP_OP_SCATTER ? body->parameters.items[1]->type.rank : 0;
      if (last && sp_tiles_along(&in[1], last - 1) > 1) in[1] = (sp_tiles){0};
      sharded_check check = {.on_engine = seed % 8 == 0};
      if (check_sharded(&test, &(sp_partitioning){d.cores, in, out}, check).fallbacks)
        fail_msg("a fallback in %s, with seed %d", text, (int)seed);
    }
  }
}

// A convolution, two poolings and all their gradients, with a random window in two dimensions.
static const char *random_windows(test_random *random) {
  int size[2], stride[2], dilation[2], pad[2], in[2], out[2];
  for (int i = 0; i < 2; i++) {
    size[i] = (int)random_between(random, 1, 3);
    stride[i] = (int)random_between(random, 1, 3);
    dilation[i] = (int)random_between(random, 1, 2);
    pad[i] = (int)random_between(random, -1, 3);
    in[i] = (int)random_between(random, 1, 12);
    out[i] = (int)sp_max_i64(in[i] / stride[i] + random_between(random, -1, 2), 1);
  }
  sp_arena *arena = test_arena();
  const char *x = sp_arena_format(arena, "f32[2,%d,%d,3]", in[0], in[1]);
  const char *y = sp_arena_format(arena, "f32[2,%d,%d,3]", out[0], out[1]);
  const char *f = sp_arena_format(arena, "f32[%d,%d,3,3]", size[0], size[1]);
  const char *w =
      sp_arena_format(arena, "window=[%d,%d] stride=[%d,%d] dilation=[%d,%d] pad=[%d,%d]", size[0],
                      size[1], stride[0], stride[1], dilation[0], dilation[1], pad[0], pad[1]);
  return sp_arena_format(arena,
                         "func main(%%x: %s, %%dy: %s, %%filter: %s) {"
                         "  %%f = shard %%filter open=[2,3]"
                         "  %%0: %s = conv %%x, %%f %s"
                         "  %%1: %s = conv_input_grad %%dy, %%f %s"
                         "  %%2: %s = conv_filter_grad %%x, %%dy %s"
                         "  %%3: %s = pool add %%x %s  %%4: %s = pool max %%x %s"
                         "  %%5: %s = pool_grad add %%dy %s  %%6: %s = pool_grad max %%dy, %%x %s"
                         "  return %%0, %%1, %%2, %%3, %%4, %%5, %%6 }",
                         x, y, f, y, w, x, w, f, w, y, w, y, w, x, w, x, w);
}

TEST(windows_work_on_any_tiles) {
  test_random random = {5};
  for (uint64_t seed = 0; seed < 300; seed++)
    check_without_fallback(random_windows(&random), seed, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_programs_keep_their_results),
      cmocka_unit_test(any_sharding_becomes_any_other),
      cmocka_unit_test(these_work_on_any_tiles),
      cmocka_unit_test(windows_work_on_any_tiles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
