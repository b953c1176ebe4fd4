#include "runtime/launch/donation.h"

#include <stdlib.h>

sp_status *sp_find_updates(const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                           sp_updates *out) {
  const sp_block *body = &lowered->program->body;
  int *successors = SP_NEW(&lowered->program->arena, int, body->parameters.count);
  if (!successors) return sp_out_of_memory();
  *out = (sp_updates){body->results.count, successors};
  for (int i = 0; i < body->parameters.count; i++) successors[i] = -1;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    int first = lowered->first_written[i];
    if (first < 0) continue;
    if (first < out->first_result) out->first_result = first;
    for (int piece = 0; piece < argument->tiling.piece_count; piece++) {
      int parameter = argument->first_parameter + piece;
      if (sp_same_type(&body->parameters.items[parameter]->type,
                       &body->results.items[first + piece]->type))
        successors[parameter] = first + piece;
    }
  }
  return NULL;
}

static int locate_parameter(const void *key, const void *item) {
  const sp_cluster_argument *argument = item;
  int piece = *(const int *)key - argument->first_parameter;
  return piece < 0 ? -1 : piece >= argument->tiling.piece_count;
}

// The inputs of the launch node that stand behind one parameter, for a run of replicas.
typedef struct {
  const sp_cluster_argument *argument;
  int piece, first, end;
} column;

static column column_of(const sp_cluster *cluster, int replica, int parameter) {
  const sp_cluster_argument *argument =
      bsearch(&parameter, cluster->arguments.items, (size_t)cluster->arguments.count,
              sizeof *argument, locate_parameter);
  column c = {argument, parameter - argument->first_parameter, 0, 1};
  if (!argument->per_replica) return c;
  c.first = replica == SP_EVERY_REPLICA ? 0 : replica;
  c.end = replica == SP_EVERY_REPLICA ? cluster->placement.replica_count : replica + 1;
  return c;
}

// Once the variables are withheld, nothing can get a new reference through them. One that has been
// written meanwhile has given its reference up, so the count would then prove nothing.
bool sp_donate_argument(void *context, int replica, int parameter, int references) {
  const sp_donor *donor = context;
  column c = column_of(donor->node->cluster, replica, parameter);
  sp_variable *const *variables = donor->arguments->variables;
  sp_tensor *const *snapshots = donor->arguments->snapshots;
  const sp_tensor *value = snapshots[sp_input_of_piece(c.argument, c.first, c.piece)];
  for (int i = c.first; i < c.end; i++) {
    int input = sp_input_of_piece(c.argument, i, c.piece);
    references +=
        (snapshots[input] == value) + sp_variable_withhold(variables[input], value, donor);
  }
  bool is_alone = atomic_load(&value->references) == references;
  for (int i = c.first; i < c.end; i++)
    is_alone &= atomic_load(&variables[sp_input_of_piece(c.argument, i, c.piece)]->donor) == donor;
  for (int i = c.first; i < c.end && !is_alone; i++)
    sp_variable_give_back(variables[sp_input_of_piece(c.argument, i, c.piece)], donor);
  return is_alone;
}

void sp_withdraw_donations(const sp_donor *donor) {
  for (int i = 0; i < donor->node->inputs.count; i++)
    if (donor->arguments->variables[i])
      sp_variable_give_back(donor->arguments->variables[i], donor);
}
