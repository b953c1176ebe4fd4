#include "runtime/launch/patches.h"

#include "eval/eval.h"
#include "runtime/launch/versions.h"

// A smaller variable is copied as cheaply as a patch is handed over.
enum { LEAST_PATCHED_BYTES = 16 << 10, STACK_BYTES = 2048 };

// ---- Compiling ----

static bool is_patch(const sp_instr *x, const sp_instr *parameter, const int *uses) {
  if (x->op != SP_OP_SCATTER && x->op != SP_OP_DYNAMIC_UPDATE_SLICE) return false;
  size_t bytes = sp_type_bytes(&x->type);
  const sp_instr *changes = x->operands[x->op == SP_OP_SCATTER ? 2 : 1];
  return x->operands[0] == parameter && uses[x->id] == 1 && bytes >= LEAST_PATCHED_BYTES &&
         sp_type_bytes(&changes->type) < bytes;
}

static sp_status *detach(const sp_cluster *cluster, const sp_lowered_cluster *lowered, int *uses,
                         const sp_patch **out) {
  sp_arena *arena = &lowered->program->arena;
  sp_block *body = &lowered->program->body;
  sp_patch *patches = NULL;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    int result = lowered->first_written[i];
    if (result < 0 || argument->tiling.piece_count != 1) continue;
    sp_instr *update = body->results.items[result];
    if (!is_patch(update, body->parameters.items[argument->first_parameter], uses)) continue;
    if (!patches) patches = SP_NEW(arena, sp_patch, cluster->arguments.count);
    if (!patches || !SP_PUSH(arena, &body->results, update->operands[2])) return sp_out_of_memory();
    body->results.items[result] = update->operands[1];
    patches[i] = (sp_patch){update, {result, body->results.count - 1}};
    uses[update->id] = -1;
  }
  int kept = 0;
  for (int i = 0; i < body->instrs.count; i++)
    if (uses[body->instrs.items[i]->id] >= 0) body->instrs.items[kept++] = body->instrs.items[i];
  body->instrs.count = kept;
  *out = patches;
  return NULL;
}

sp_status *sp_detach_patches(const sp_cluster *cluster, sp_lowered_cluster *lowered,
                             const sp_patch **out) {
  sp_arena scratch = {0};
  int *uses = sp_count_uses(lowered->program, &scratch);
  sp_status *status = uses ? detach(cluster, lowered, uses, out) : sp_out_of_memory();
  sp_arena_free(&scratch);
  return status;
}

// ---- Applying ----

// Neighbouring replicas that make the same change to the same tensor, and so share the outcome.
typedef struct {
  const sp_patch *patch;
  const sp_patched_replica *replicas;
  sp_variable *const *variables;
  sp_tensor *const *snapshots;
  int count;
  sp_tensor *old;
} group;

typedef struct {
  const sp_launch_arguments *arguments;
  const bool *shared_parameters;
  const sp_patched_replica *replicas;
  sp_pool *pool;
  sp_arena scratch;
  SP_VECTOR(group) claimed; // Their variables are locked.
} patcher;

static sp_tensor *operand_of(const group *g, int index) {
  return g->replicas->results[g->patch->results[index]];
}

// Another host applies those of its own replicas.
static const sp_patch *patch_to_apply(const sp_patched_replica *replica, int index) {
  if (!replica->patches || !replica->patches[index].update) return NULL;
  const sp_tensor *operand = replica->results[replica->patches[index].results[0]];
  return operand && !sp_tensor_is_absent(operand) ? &replica->patches[index] : NULL;
}

static group group_of_one(const patcher *p, const sp_cluster_argument *argument, int index,
                          int replica) {
  const sp_patched_replica *own = &p->replicas[replica];
  int input = sp_input_of_piece(argument, replica, 0);
  bool is_shared = p->shared_parameters && p->shared_parameters[argument->first_parameter];
  sp_tensor *const *snapshots = p->arguments->snapshots;
  return (group){
      patch_to_apply(own, index), own, &p->arguments->variables[input],
      &snapshots[input],          1,   snapshots[is_shared ? argument->first_input : input]};
}

static bool have_one_outcome(const group *a, const group *b) {
  return a->patch == b->patch && a->old == b->old && operand_of(a, 0) == operand_of(b, 0) &&
         operand_of(a, 1) == operand_of(b, 1);
}

static void unlock(const group *g, int count) {
  for (int i = 0; i < count; i++) pthread_mutex_unlock(&g->variables[i]->mutex);
}

// Whether only these variables and the launch hold the old tensor. If so they are left locked, so
// that nothing can read it meanwhile. Waiting for a lock could deadlock with another launch.
static bool claim(const group *g) {
  int locked = 0, references = 0;
  for (; locked < g->count && !pthread_mutex_trylock(&g->variables[locked]->mutex); locked++)
    references += (g->variables[locked]->value == g->old) + (g->snapshots[locked] == g->old);
  if (locked == g->count && sp_tensor_claim(g->old, references)) return true;
  unlock(g, locked);
  return false;
}

// `source` has the old value, and may be the target.
static sp_status *write_into(const group *g, sp_tensor *source, sp_tensor *target, sp_pool *pool) {
  sp_tensor *old;
  SP_TRY(sp_tensor_fetch(source, &old));
  const void *operands[] = {old->data, operand_of(g, 0)->data, operand_of(g, 1)->data};
  sp_status *status = sp_eval_into(g->patch->update, operands, target->data, pool);
  sp_tensor_release(old);
  if (status) return status;
  if (target != g->old)
    sp_remember_version(target, g->patch->update,
                        (sp_tensor *[]){g->old, operand_of(g, 0), operand_of(g, 1)});
  for (int i = 0; i < g->count; i++) {
    sp_tensor **result = &g->replicas[i].results[g->patch->results[0]];
    sp_tensor_release(*result);
    *result = sp_tensor_retain(target);
  }
  return NULL;
}

static sp_status *claim_or_copy(patcher *p, const group *g) {
  if (claim(g)) {
    if (SP_PUSH(&p->scratch, &p->claimed, *g)) return NULL;
    unlock(g, g->count);
    return sp_out_of_memory();
  }
  sp_tensor *copy = sp_recycle_version(g->old, p->pool), *source = copy ? copy : g->old;
  if (!copy) SP_TRY(sp_tensor_create(&g->old->type, &copy));
  sp_status *status = write_into(g, source, copy, p->pool);
  sp_tensor_release(copy);
  return status;
}

// Of a variable that replicas share, only replica 0's value is kept.
static sp_status *prepare_argument(patcher *p, const sp_cluster *cluster, int index) {
  const sp_cluster_argument *argument = &cluster->arguments.items[index];
  if (!argument->is_variable) return NULL;
  int count = argument->per_replica ? cluster->placement.replica_count : 1;
  for (int replica = 0; replica < count;) {
    group g = group_of_one(p, argument, index, replica);
    for (; g.patch && replica + g.count < count; g.count++) {
      group next = group_of_one(p, argument, index, replica + g.count);
      if (!have_one_outcome(&g, &next)) break;
    }
    if (g.patch) SP_TRY(claim_or_copy(p, &g));
    replica += g.count;
  }
  return NULL;
}

// All that can fail comes first: an update in place allocates nothing.
sp_status *sp_apply_patches(const sp_cluster *cluster, const sp_launch_arguments *arguments,
                            const bool *shared_parameters, const sp_patched_replica *replicas,
                            sp_pool *pool) {
  _Alignas(16) char stack[STACK_BYTES];
  patcher p = {arguments, shared_parameters, replicas, pool};
  sp_arena_lend(&p.scratch, stack, sizeof stack);
  sp_status *status = NULL;
  for (int i = 0; i < cluster->arguments.count && !status; i++)
    status = prepare_argument(&p, cluster, i);
  for (int i = 0; i < p.claimed.count; i++) {
    const group *g = &p.claimed.items[i];
    if (!status) status = write_into(g, g->old, g->old, pool);
    unlock(g, g->count);
  }
  sp_arena_free(&p.scratch);
  return status;
}
