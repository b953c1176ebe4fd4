#include "runtime/host_calls.h"

#include <string.h>

#include "graph/cluster.h"

sp_status *sp_replica_host_start(const sp_host_call *launch, const sp_host_work *work, int replica,
                                 int core, sp_arena *arena, sp_replica_host *out) {
  const sp_cluster *cluster = launch->node->cluster;
  *out =
      (sp_replica_host){*launch->context, work, SP_NEW(arena, sp_tensor *, work->register_count)};
  if (!out->registers) return sp_out_of_memory();
  out->context.core = core;
  for (int i = 0; i < cluster->arguments.count; i++)
    out->registers[i] = sp_tensor_retain(
        launch->inputs[sp_input_of_piece(&cluster->arguments.items[i], replica, 0)]);
  return NULL;
}

void sp_replica_host_end(sp_replica_host *host) {
  if (host->registers) sp_tensor_release_all(host->registers, host->work->register_count);
}

static sp_status *run_site(const void *context, sp_host_site *site, sp_tensor *const *inputs,
                           sp_tensor **outputs) {
  return sp_run_node(
      &(sp_host_call){context, site->node, site->graph, inputs, outputs, &site->memo});
}

sp_rehearser sp_rehearser_for(const sp_context *context) {
  return (sp_rehearser){run_site, context};
}

static sp_status *receive(const sp_replica_host *host, const sp_host_value *value,
                          const sp_type *type, void *result) {
  const sp_tensor *tensor = host->registers[value->register_index];
  if (!sp_same_type(&tensor->type, type))
    return sp_node_error(
        value->site->node, SP_INVALID_ARGUMENT,
        "it gave %s on the host, but the cluster was compiled for %s; a shape that "
        "depends on the data cannot go back to a core",
        sp_type_text(&tensor->type).text, sp_type_text(type).text);
  memcpy(result, tensor->data, sp_type_bytes(type));
  return NULL;
}

// The core goes on using its buffers, and the node may keep its inputs, so they are copied.
static sp_status *gather_inputs(const sp_replica_host *host, const sp_host_site *site,
                                const sp_instr *instr, const void *const *operands,
                                sp_tensor **inputs) {
  for (int i = 0, operand = 0; i < site->node->inputs.count; i++) {
    const sp_host_input *input = &site->inputs[i];
    if (input->sent) {
      SP_TRY(sp_tensor_create_from(&instr->operands[operand]->type, operands[operand], &inputs[i]));
      operand++;
    } else {
      inputs[i] = sp_tensor_retain(input->host ? host->registers[input->host->register_index]
                                               : input->constant);
    }
  }
  return NULL;
}

sp_status *sp_skip_host_call(void *context, const sp_instr *instr, const void *const *operands,
                             void *result) {
  (void)context, (void)operands;
  memset(result, 0, sp_type_bytes(&instr->type));
  return NULL;
}

sp_status *sp_serve_host_call(void *context, const sp_instr *instr, const void *const *operands,
                              void *result) {
  const sp_replica_host *host = context;
  sp_host_site *site = host->work->sites.items[instr->attrs.index];
  const sp_node *node = site->node;
  if (!node) return receive(host, site->inputs[0].host, &instr->type, result);
  if (site->complaint)
    return *(const bool *)operands[0]
               ? NULL
               : sp_node_error(node, SP_INVALID_ARGUMENT, "%s", site->complaint);

  sp_arena scratch = {0};
  sp_tensor **inputs = SP_NEW(&scratch, sp_tensor *, node->inputs.count);
  if (!inputs) return sp_out_of_memory();
  sp_tensor **outputs = node->output_count ? &host->registers[site->outputs->register_index] : NULL;
  sp_tensor_release_all(outputs, node->output_count);
  sp_status *status = gather_inputs(host, site, instr, operands, inputs);
  if (!status) status = run_site(&host->context, site, inputs, outputs);
  sp_tensor_release_all(inputs, node->inputs.count);
  sp_arena_free(&scratch);
  return status;
}
