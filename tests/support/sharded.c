#include "support/sharded.h"

#include <stdlib.h>
#include <string.h>

#include "ir/verify.h"
#include "passes/passes.h"
#include "support/engine.h"
#include "support/files.h"

sp_tiles random_tiles(test_random *random, int rank, int cores) {
  sp_tiles tiles = {0};
  int copies = cores;
  for (int factor = 2, rest = cores; rest > 1 && rank; factor++) {
    for (; rest % factor == 0; rest /= factor) {
      if (!random_between(random, 0, 3)) continue;
      int axis = (int)random_between(random, 0, rank - 1);
      tiles.parts[axis] = sp_tiles_along(&tiles, axis) * factor;
      copies /= factor;
    }
  }
  int32_t *members = SP_NEW(test_arena(), int32_t, cores);
  bool shuffled = !random_between(random, 0, 2);
  for (int i = 0; i < cores; i++) {
    int64_t place = shuffled ? random_between(random, 0, i) : i;
    members[i] = members[place];
    members[place] = i;
  }
  tiles.holders = (sp_groups){cores / copies, copies, members};
  return tiles;
}

sp_tiles parse_tiles(const char *text, int rank) {
  sp_program *program = parse_program(
      sp_arena_format(test_arena(), "func main(%%x: f32[%.*s]) { %%y = shard %%x %s return }",
                      rank ? 2 * rank - 1 : 0, "1,1,1,1,1,1", text));
  sp_tiles tiles = sp_tiles_of(program->body.instrs.items[0]);
  sp_groups *holders = &tiles.holders;
  holders->members = sp_arena_copy(test_arena(), holders->members,
                                   (size_t)holders->count * (size_t)holders->size, sizeof(int32_t));
  sp_program_free(program);
  return tiles;
}

static int tile_held_by(const sp_tiles *tiles, int core) {
  for (int i = 0; i < tiles->holders.count * tiles->holders.size; i++)
    if (tiles->holders.members[i] == core) return i / tiles->holders.size;
  return 0;
}

static sp_tensor *tile_of(sp_tensor *whole, const sp_tiles *tiles, int core, int padding) {
  if (tiles->holders.count <= 1) return sp_tensor_retain(whole);
  sp_type type = sp_tile_type(&whole->type, tiles);
  sp_tensor *tile;
  assert_ok(sp_tensor_create(&type, &tile));
  memset(tile->data, type.dtype == SP_BOOL ? !!padding : padding, sp_type_bytes(&type));
  int64_t size = (int64_t)sp_dtype_size(type.dtype);
  for (int64_t i = 0; i < sp_type_elements(&type); i++) {
    int64_t source = 0, rest = i, number = tile_held_by(tiles, core);
    bool inside = true;
    for (int axis = type.rank - 1; axis >= 0; axis--) {
      int64_t at = number % sp_tiles_along(tiles, axis) * type.dims[axis] + rest % type.dims[axis];
      inside &= at < whole->type.dims[axis];
      source += at * sp_type_span(&whole->type, axis + 1, type.rank);
      number /= sp_tiles_along(tiles, axis);
      rest /= type.dims[axis];
    }
    if (inside)
      memcpy((char *)tile->data + i * size, (char *)whole->data + source * size, (size_t)size);
  }
  return tile;
}

// From [replica][position] to [replica][core][position].
static sp_tensor **deal(sp_tensor *const *wholes, int count, int each, const sp_tiles *tiles,
                        int cores, int padding) {
  sp_tensor **dealt = calloc((size_t)count * (size_t)cores + 1, sizeof(sp_tensor *));
  assert_non_null(dealt);
  for (int i = 0; i < count * cores; i++) {
    int position = i % each, core = i / each % cores, replica = i / each / cores;
    dealt[i] = tile_of(wholes[replica * each + position], &tiles[position], core, padding);
  }
  return dealt;
}

static void survey(const sp_block *block, sharded_summary *summary) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    summary->count[instr->op]++;
    summary->collectives += sp_opcode_is(instr->op, SP_IS_COLLECTIVE);
    for (int j = 0; j < instr->block_count; j++) survey(&instr->blocks[j], summary);
    if (!instr->block_count)
      summary->largest_value =
          sp_max_i64(summary->largest_value, (int64_t)sp_type_bytes(&instr->type));
  }
}

static sharded_summary summarise(const sp_program *program, const sp_partition_report *report) {
  sharded_summary summary = {.fallbacks = report->fallbacks.count};
  survey(&program->body, &summary);
  assert_int_equal(report->exchanges.count, summary.collectives);
  for (int i = 0; i < report->exchanges.count; i++)
    summary.bytes[report->exchanges.items[i].op] += report->exchanges.items[i].bytes;
  return summary;
}

sharded_summary check_sharded(test_program *test, const sp_partitioning *how, sharded_check check) {
  sp_program *program = test->program;
  int parameters = program->body.parameters.count, results = program->body.results.count;
  sp_tensor **reference = check.want ? NULL : reference_results(test);
  sp_tensor **want = deal(check.want ? check.want : reference, test->result_count, results,
                          how->results, how->cores, 0);
  test_program cores = {
      test->seed, program,
      deal(test->arguments, test->argument_count, parameters, how->parameters, how->cores, 0xff),
      test->argument_count * how->cores, test->result_count * how->cores};

  sp_partition_report report;
  assert_ok(sp_partition(program, how, &report));
  assert_ok(sp_verify(program));
  sharded_summary summary = summarise(program, &report);
  sp_tensor **got = reference_results(&cores);
  assert_same_results(&cores, got, want);
  free_tensors(got, cores.result_count);
  if (check.on_engine) {
    setting engine = {.threads = 1};
    assert_ok(sp_optimise(program, engine.settings));
    assert_ok(run_on_engine(&cores, &engine, &got));
    assert_same_results(&cores, got, want);
    free_tensors(got, cores.result_count);
  }

  free_tensors(want, cores.result_count);
  if (reference) free_tensors(reference, test->result_count);
  free_tensors(cores.arguments, cores.argument_count);
  free_test_program(test);
  return summary;
}
