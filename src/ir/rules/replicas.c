// Collectives, shardings and their groups.
#include <stdlib.h>
#include <string.h>

#include "ir/rules/replicas.h"
#include "ir/rules/rules.h"
#include "ir/tiles.h"

enum { MOST_CORES = 1 << 16 };

// Marks `count` replicas, `stride` apart in `members`, in `seen`.
static sp_status *mark_replicas(const int32_t *members, int64_t count, int stride, bool *seen,
                                int replica_count) {
  memset(seen, 0, (size_t)replica_count);
  for (int64_t i = 0; i < count; i++) {
    int replica = members[i * stride];
    REQUIRE(replica >= 0 && replica < replica_count, "it names replica %d, but there are %d",
            replica, replica_count);
    REQUIRE(!seen[replica], "it names replica %d more than once", replica);
    seen[replica] = true;
  }
  return NULL;
}

static sp_status *check_members(const sp_groups *groups, bool are_pairs, bool *seen,
                                int replica_count) {
  REQUIRE(groups->count >= 0 && groups->size >= 0, "the groups have a negative size");
  if (are_pairs) {
    if (!groups->count) return NULL;
    REQUIRE(groups->size == 2, "each pair must be a source and a target");
    SP_TRY(mark_replicas(groups->members, groups->count, 2, seen, replica_count));
    return mark_replicas(groups->members + 1, groups->count, 2, seen, replica_count);
  }
  int64_t named = (int64_t)groups->count * groups->size;
  SP_TRY(mark_replicas(groups->members, named, 1, seen, replica_count));
  for (int replica = 0; replica < replica_count; replica++)
    REQUIRE(seen[replica], "its groups leave out replica %d", replica);
  return NULL;
}

sp_status *sp_check_replica_ids(const sp_groups *groups, bool are_pairs, int replica_count) {
  REQUIRE(replica_count >= 1, "there are no replicas");
  bool *seen = malloc((size_t)replica_count);
  if (!seen) return sp_out_of_memory();
  sp_status *status = check_members(groups, are_pairs, seen, replica_count);
  free(seen);
  return status;
}

sp_status *sp_check_holders(const sp_groups *holders) {
  int64_t cores = (int64_t)holders->count * holders->size;
  REQUIRE(cores >= 1 && cores <= MOST_CORES, "it must name from 1 to %d cores", MOST_CORES);
  return sp_annotate(sp_check_replica_ids(holders, false, (int)cores),
                     "counting cores as replicas");
}

sp_status *sp_check_groups(const sp_instr *instr, int replica_count) {
  SP_TRY(check_dtype(operand(instr, 0)->dtype, SP_PLAIN));
  const sp_groups *groups = &instr->attrs.groups;
  bool are_pairs = instr->op == SP_OP_PERMUTE;
  if (!instr->attrs.of_cores) return sp_check_replica_ids(groups, are_pairs, replica_count);
  // Only the partitioner knows how many cores there are.
  return are_pairs ? sp_check_replica_ids(groups, true, MOST_CORES) : sp_check_holders(groups);
}

static sp_status *split_axis(sp_type *type, int axis, int parts) {
  SP_TRY(check_axis(axis, type));
  REQUIRE(type->dims[axis] % parts == 0, "axis %d does not divide among %d replicas", axis, parts);
  type->dims[axis] /= parts;
  return NULL;
}

static sp_status *join_axis(sp_type *type, int axis, int parts) {
  SP_TRY(check_axis(axis, type));
  type->dims[axis] = sp_saturating_mul(type->dims[axis], parts);
  return NULL;
}

static sp_status *check_collective(const sp_instr *instr) {
  const sp_attributes *attrs = &instr->attrs;
  sp_opcode op = instr->op;
  sp_type want = *operand(instr, 0);
  if (op == SP_OP_ALL_REDUCE || op == SP_OP_REDUCE_SCATTER)
    SP_TRY(check_reducer(attrs->function, want.dtype));
  if (op == SP_OP_REDUCE_SCATTER || op == SP_OP_ALL_TO_ALL)
    SP_TRY(split_axis(&want, attrs->axis, attrs->groups.size));
  if (op == SP_OP_ALL_GATHER) SP_TRY(join_axis(&want, attrs->axis, attrs->groups.size));
  if (op == SP_OP_ALL_TO_ALL) SP_TRY(join_axis(&want, attrs->concat_axis, attrs->groups.size));
  return check_result(instr, &want);
}

static sp_status *check_replica_id(const sp_instr *instr) {
  return check_result(instr, &SP_SCALAR(SP_I32));
}

static sp_status *check_host_call(const sp_instr *instr) {
  REQUIRE(instr->attrs.index >= 0, "the index of a host call cannot be negative");
  for (int i = 0; i <= instr->operand_count; i++) {
    const sp_type *type = i < instr->operand_count ? &instr->operands[i]->type : &instr->type;
    REQUIRE(sp_dtype_in(type->dtype, SP_PLAIN), "a TPU core cannot hold %s",
            sp_type_text(type).text);
  }
  return NULL;
}

static sp_status *check_sharding(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  sp_tiles tiles = sp_tiles_of(instr);
  SP_TRY(check_dtype(x->dtype, SP_PLAIN));
  SP_TRY(check_axes(tiles.open, x));
  SP_TRY(sp_check_tiles(&tiles, x->rank));
  if (instr->op == SP_OP_SHARD) return check_result(instr, x);
  bool enters = instr->op == SP_OP_ENTER_MANUAL;
  const sp_type *whole = enters ? x : &instr->type, *tile = enters ? &instr->type : x;
  sp_type want = sp_tile_type(whole, &tiles);
  REQUIRE(sp_same_type(tile, &want), "a tile of %s is %s, not %s", sp_type_text(whole).text,
          sp_type_text(&want).text, sp_type_text(tile).text);
  return NULL;
}

const sp_instr_rule sp_replica_rules[SP_OPCODE_COUNT] = {
    [SP_OP_SHARD] = {1, check_sharding},        [SP_OP_ENTER_MANUAL] = {1, check_sharding},
    [SP_OP_LEAVE_MANUAL] = {1, check_sharding}, [SP_OP_HOST_CALL] = {ANY_NUMBER, check_host_call},
    [SP_OP_REPLICA_ID] = {0, check_replica_id}, [SP_OP_ALL_REDUCE] = {1, check_collective},
    [SP_OP_ALL_GATHER] = {1, check_collective}, [SP_OP_REDUCE_SCATTER] = {1, check_collective},
    [SP_OP_ALL_TO_ALL] = {1, check_collective}, [SP_OP_PERMUTE] = {1, check_collective},
};
