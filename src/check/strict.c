// The rules, applied to a launch's real arguments.
#include "base/text.h"
#include "base/words.h"
#include "check/check.h"
#include "check/cluster.h"
#include "check/structure/structure.h"

// Whether TensorFlow could fold the value before it compiles. `budget` counts nodes.
static bool is_foldable(const sp_node *node, int *budget) {
  if (sp_node_among(node, "Const GuaranteeConst Shape ShapeN Size Rank")) return true;
  if (node->stateful || node->cluster_name || !node->inputs.count) return false;
  if (--*budget < 0) return true;
  for (int i = 0; i < node->inputs.count; i++)
    if (!is_foldable(node->inputs.items[i].node, budget)) return false;
  return true;
}

static sp_edge_facts describe(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                              int index) {
  enum { MOST_NODES = 256 };
  const sp_cluster_argument *argument = &cluster->arguments.items[index];
  const sp_argument_facts *known = &inputs->facts[index];
  sp_tensor *value =
      known->stays_on_host ? known->handle : inputs->values[argument->first_parameter];
  if (known->name)
    return (sp_edge_facts){sp_retyped(&value->type, known->dtype), .variable = known->name,
                           .is_uninitialised = !known->initialised};
  sp_edge_facts facts = {value->type};
  if (sp_dtype_in(value->type.dtype, SP_OBJECTS)) facts.certainty = SP_SHAPE_UNKNOWN;
  const sp_node *source = argument->source;
  if (sp_node_is(source, "TPUReplicatedInput") && source->inputs.count)
    source = source->inputs.items[0].node;
  facts.may_be_constant = is_foldable(source, &(int){MOST_NODES});
  if (facts.may_be_constant && !sp_tensor_is_absent(value) && !facts.certainty)
    facts.constant = value;
  return facts;
}

// The drop-in blames the first node of the message.
static sp_status *refuse(const sp_findings *findings, const char *name) {
  int count = sp_count_findings(findings, SP_SEVERITY_ERROR);
  if (!count) return NULL;
  sp_text text = {0};
  sp_text_format(&text, "a TPU would refuse to compile '%s', for %d reason%s:", name, count,
                 sp_plural(count));
  for (int i = 0; i < findings->list.count; i++) {
    const sp_found *found = findings->list.items[i];
    if (found->rule->severity != SP_SEVERITY_ERROR) continue;
    sp_text_format(&text, "\n  [%s] node '%s'", found->rule->name, found->place.node);
    if (found->place.op) sp_text_format(&text, " (%s)", found->place.op);
    if (found->place.function) sp_text_format(&text, " of function '%s'", found->place.function);
    sp_text_format(&text, ": %s; %s", found->message, found->remedy);
  }
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

sp_status *sp_check_strictly(const Sp__GraphDef *graph, const sp_cluster *cluster,
                             const sp_cluster_inputs *inputs) {
  sp_findings findings = {0};
  sp_survey survey = {&findings, .guess = 1};
  sp_edge_facts *facts = SP_NEW(&survey.arena, sp_edge_facts, cluster->arguments.count);
  sp_status *status = facts ? sp_begin_survey(&survey, graph) : sp_out_of_memory();
  for (int i = 0; !status && i < cluster->arguments.count; i++)
    facts[i] = describe(cluster, inputs, i);
  if (!status) status = sp_check_cluster(&survey, cluster, facts, NULL);
  if (!status)
    status = findings.out_of_memory ? sp_out_of_memory() : refuse(&findings, cluster->body.name);
  sp_arena_free(&survey.arena);
  sp_arena_free(&findings.arena);
  return status;
}

static const char *first_culprit(const sp_findings *findings, const sp_model *model) {
  for (int i = 0; i < findings->list.count; i++) {
    const sp_found *found = findings->list.items[i];
    if (found->rule->severity == SP_SEVERITY_ERROR && found->place.cluster)
      return found->place.cluster;
  }
  return model->path;
}

sp_status *sp_check_structure_strictly(const sp_model *model) {
  sp_findings findings = {0};
  sp_status *status = sp_check_model_structure(model, &findings);
  if (!status) status = refuse(&findings, first_culprit(&findings, model));
  sp_arena_free(&findings.arena);
  return status;
}
