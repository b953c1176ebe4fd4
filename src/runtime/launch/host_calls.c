#include "runtime/launch/host_calls.h"

#include <string.h>

#include "graph/cluster.h"
#include "runtime/absent.h"
#include "runtime/runtime.h"
#include "runtime/variable.h"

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

// The handle lives as long as `scratch`.
static sp_status *lend(const char *name, sp_tensor *value, sp_arena *scratch, sp_tensor **handle) {
  sp_object *variable;
  SP_TRY(sp_variable_object_create(name, value->type.dtype, &variable));
  sp_variable_write((sp_variable *)variable, value);
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, variable, handle));
  return sp_arena_hold_tensor(scratch, *handle) ? NULL : sp_out_of_memory();
}

static sp_status *check_unchanged(const sp_node *node, const sp_variable *lent,
                                  const sp_tensor *value) {
  if (lent->value == value) return NULL;
  return sp_node_error(
      node, SP_INVALID_ARGUMENT,
      "variable '%s' cannot be written in outside compilation, which also uses a "
      "variable that a core writes; return the new value and assign it on the core",
      lent->name);
}

static sp_status *run_site(const sp_context *context, sp_host_site *site, sp_tensor *const *values,
                           sp_tensor **outputs, sp_arena *scratch) {
  const sp_node *node = site->node;
  sp_tensor **inputs = SP_NEW(scratch, sp_tensor *, node->inputs.count);
  if (!inputs) return sp_out_of_memory();
  for (int i = 0; i < node->inputs.count; i++) {
    const char *name = site->inputs[i].lent_variable;
    if (name) SP_TRY(lend(name, values[i], scratch, &inputs[i]));
    else inputs[i] = values[i];
  }
  SP_TRY(sp_run_node_unfetched(
      &(sp_host_call){context, node, site->graph, inputs, outputs, &site->memo}));
  for (int i = 0; i < node->inputs.count; i++)
    if (site->inputs[i].lent_variable)
      SP_TRY(check_unchanged(node, sp_variable_in(inputs[i]), values[i]));
  return NULL;
}

static sp_status *rehearse(const void *given, sp_host_site *site, sp_tensor *const *inputs,
                           sp_tensor **outputs) {
  const sp_context *context = given;
  sp_arena scratch = {0};
  sp_status *status = run_site(context, site, inputs, outputs, &scratch);
  sp_arena_free(&scratch);
  return status ? status : sp_fetch_all(context, outputs, site->node->output_count);
}

sp_rehearser sp_rehearser_for(const sp_context *context) {
  return (sp_rehearser){rehearse, context};
}

static sp_status *find_received(const sp_replica_host *host, const sp_host_value *value,
                                const sp_type *type, sp_tensor **out) {
  *out = host->registers[value->register_index];
  if (sp_same_type(&(*out)->type, type)) return NULL;
  return sp_node_error(value->site->node, SP_INVALID_ARGUMENT,
                       "it gave %s on the host, but the cluster was compiled for %s; a shape that "
                       "depends on the data cannot go back to a core",
                       sp_type_text(&(*out)->type).text, sp_type_text(type).text);
}

static sp_status *receive(const sp_replica_host *host, const sp_host_value *value,
                          const sp_type *type, void *result) {
  sp_tensor *tensor;
  SP_TRY(find_received(host, value, type, &tensor));
  SP_TRY(sp_tensor_fetch(tensor, &tensor));
  memcpy(result, tensor->data, sp_type_bytes(type));
  sp_tensor_release(tensor);
  return NULL;
}

static sp_status *check(const sp_host_site *site, const void *operand) {
  if (*(const bool *)operand) return NULL;
  return sp_node_error(site->node, SP_INVALID_ARGUMENT, "%s", site->complaint);
}

// `sent` has the inputs that come from the core, in order.
static sp_status *run_with_operands(const sp_replica_host *host, sp_host_site *site,
                                    sp_tensor *const *sent, sp_arena *scratch) {
  const sp_node *node = site->node;
  sp_tensor **inputs = SP_NEW(scratch, sp_tensor *, node->inputs.count);
  if (!inputs) return sp_out_of_memory();
  for (int i = 0; i < node->inputs.count; i++) {
    const sp_host_input *input = &site->inputs[i];
    if (input->sent) inputs[i] = *sent++;
    else inputs[i] = input->host ? host->registers[input->host->register_index] : input->constant;
  }
  sp_tensor **outputs = node->output_count ? &host->registers[site->outputs->register_index] : NULL;
  sp_tensor_release_all(outputs, node->output_count);
  return run_site(&host->context, site, inputs, outputs, scratch);
}

// The core goes on using its buffers, and the node may keep its inputs, so they are copied.
static sp_status *run_with_buffers(const sp_replica_host *host, sp_host_site *site,
                                   const sp_instr *instr, const void *const *operands,
                                   sp_arena *scratch) {
  int count = 0;
  for (int i = 0; i < site->node->inputs.count; i++) count += site->inputs[i].sent != NULL;
  sp_tensor **sent = SP_NEW(scratch, sp_tensor *, count);
  if (!sent) return sp_out_of_memory();
  sp_status *status = NULL;
  for (int i = 0; i < count && !status; i++)
    status = sp_tensor_create_from(&instr->operands[i]->type, operands[i], &sent[i]);
  if (!status) status = run_with_operands(host, site, sent, scratch);
  sp_tensor_release_all(sent, count);
  return status;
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
  if (!site->node) return receive(host, site->inputs[0].host, &instr->type, result);
  if (site->complaint) return check(site, operands[0]);
  sp_arena scratch = {0};
  sp_status *status = run_with_buffers(host, site, instr, operands, &scratch);
  sp_arena_free(&scratch);
  return status;
}

sp_status *sp_answer_host_call(const sp_replica_host *host, int index, sp_tensor *const *operands,
                               const sp_type *type, sp_tensor **result) {
  sp_host_site *site = host->work->sites.items[index];
  *result = NULL;
  if (!site->node) return find_received(host, site->inputs[0].host, type, result);
  if (site->complaint) return check(site, operands[0]->data);
  sp_arena scratch = {0};
  sp_status *status = run_with_operands(host, site, operands, &scratch);
  sp_arena_free(&scratch);
  return status;
}
