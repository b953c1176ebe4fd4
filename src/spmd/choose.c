// Decides how the work of one instruction is shared out: a cut for each of its factors.
#include <math.h>

#include "spmd/partitioner.h"

typedef struct {
  const sp_cut *cuts[SP_FACTOR_LIMIT];
  const sp_cut *all; // Their cross.
} choice;

// Adds those of the tensor's cuts that fit, except on the factors in `barred`.
static void adopt(sp_partitioner *p, const sp_job *job, int tensor, uint32_t barred, choice *c) {
  const sp_slot *slot = p->slots[sp_tensor_of(job->old, tensor)->id];
  for (int axis = 0; axis < slot->type->rank; axis++) {
    int factor = sp_factors_by_axis(&job->factors, tensor)[axis];
    const sp_cut *cut = slot->spread.axes[axis];
    if (c->cuts[factor] || barred >> factor & 1 || !sp_factor_admits(&job->factors, factor, cut) ||
        !sp_independent(&p->mesh, c->all, cut))
      continue;
    c->cuts[factor] = cut;
    c->all = sp_cross(&p->mesh, c->all, cut);
  }
}

static choice led_by(sp_partitioner *p, const sp_job *job, int leader, uint32_t barred) {
  choice c = {0};
  adopt(p, job, leader, barred, &c);
  for (int tensor = 0; tensor <= job->old->operand_count; tensor++)
    adopt(p, job, tensor, barred, &c);
  return c;
}

static sp_spread spread_under(const sp_job *job, const choice *c, int tensor) {
  sp_spread spread = {0};
  for (int axis = 0; axis < sp_tensor_of(job->old, tensor)->type.rank; axis++)
    spread.axes[axis] = c->cuts[sp_factors_by_axis(&job->factors, tensor)[axis]];
  return spread;
}

static sp_holding result_under(sp_partitioner *p, const sp_job *job, const choice *c) {
  sp_holding held = {spread_under(job, c, 0)};
  for (int factor = 1; factor <= job->factors.count; factor++)
    if (job->factors.summed >> factor & 1)
      held.pending = sp_cross(&p->mesh, held.pending, c->cuts[factor]);
  return held;
}

static double cost_of(sp_partitioner *p, const sp_job *job, const choice *c) {
  const sp_instr *old = job->old;
  double bytes =
      sp_cost_of_moves(&p->mesh, &old->type, result_under(p, job, c), &p->slots[old->id]->spread);
  for (int i = 0; i < old->operand_count; i++) {
    sp_spread spread = spread_under(job, c, 1 + i);
    bytes += sp_cost_of_fetch(p, old->operands[i], &spread);
  }
  return bytes;
}

// Lets each tensor in turn have its way, and keeps what sends the fewest bytes.
static choice choose(sp_partitioner *p, const sp_job *job) {
  const sp_instr *old = job->old;
  choice options[SP_DESCRIBED_TENSORS];
  int count = 0;
  if (old->op == SP_OP_GATHER || old->op == SP_OP_SCATTER) {
    options[count++] = led_by(p, job, 1, 0); // A table stays where it is: it may fit nowhere else.
    if (old->op == SP_OP_SCATTER) options[count++] = led_by(p, job, 1, job->factors.summed);
  } else {
    for (; count <= old->operand_count && count < SP_DESCRIBED_TENSORS; count++)
      options[count] = led_by(p, job, count, 0);
  }
  choice best = {0};
  double least = INFINITY;
  for (int i = 0; i < count && least > 0; i++) {
    double bytes = cost_of(p, job, &options[i]);
    if (bytes < least) least = bytes, best = options[i];
  }
  return best;
}

static void report_fallbacks(sp_partitioner *p, const sp_job *job, int operand) {
  const sp_instr *x = job->old->operands[operand];
  if (sp_is_remade(x) || !sp_type_elements(&x->type)) return;
  for (int axis = 0; axis < x->type.rank; axis++) {
    int factor = sp_factors_by_axis(&job->factors, 1 + operand)[axis];
    const sp_cut *cut = p->slots[x->id]->spread.axes[axis];
    if (cut && !sp_factor_admits(&job->factors, factor, cut))
      sp_report_fallback(p, job->old, &x->type, axis);
  }
}

bool sp_prepare_job(sp_partitioner *p, const sp_instr *old, sp_job *job) {
  *job = (sp_job){old, sp_factors_of(old), .local = *old};
  job->in = SP_MESH_NEW(&p->mesh, sp_tiled, old->operand_count);
  job->local.operands = SP_MESH_NEW(&p->mesh, sp_value, old->operand_count);
  bool manual = p->slots[old->id]->manual;
  choice c = manual ? (choice){0} : choose(p, job);
  for (int i = 0; i < old->operand_count && !sp_failed(p->b); i++) {
    if (!manual) report_fallbacks(p, job, i);
    sp_spread spread = spread_under(job, &c, 1 + i);
    job->in[i] = sp_fetch(p, old->operands[i], &spread);
    job->local.operands[i] = job->in[i].tile;
  }
  job->out = (sp_tiled){NULL, old->type, result_under(p, job, &c), job->factors.combine};
  job->local.type = sp_local_type(&old->type, &job->out.held.spread);
  return !sp_failed(p->b);
}

sp_value sp_emit_local(sp_partitioner *p, sp_job *job) {
  for (int i = 0; i < job->local.operand_count; i++) job->local.operands[i] = job->in[i].tile;
  return sp_emit(p->b, &job->local);
}

void sp_mask_summed(sp_partitioner *p, sp_job *job, int operand) {
  sp_tiled *x = &job->in[operand];
  sp_axes axes = 0;
  for (int axis = 0; axis < x->whole.rank; axis++)
    axes |= (job->factors.summed >> sp_factors_by_axis(&job->factors, 1 + operand)[axis] & 1)
            << axis;
  x->tile = sp_mask_padding(p, x, axes, job->factors.combine);
}
