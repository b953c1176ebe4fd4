#include "check/survey.h"

#include <stdio.h>
#include <string.h>

#include "graph/tensor_proto.h"
#include "import/importer.h"

// A node keeps its definition's own string as its name, through every rewrite. So the address of
// that string tells apart the nodes of one name in different functions.
typedef struct {
  const char *name;
  const Sp__NodeDef *definition;
  const char *function;
} origin;

static bool index_nodes(sp_survey *survey, Sp__NodeDef *const *defs, size_t count,
                        const char *function) {
  origin *origins = SP_NEW(&survey->arena, origin, count);
  for (size_t i = 0; origins && i < count; i++) {
    origins[i] = (origin){defs[i]->name, defs[i], function};
    if (!sp_map_put(&survey->origins, &survey->arena, (const void *)&origins[i].name,
                    sizeof(char *), &origins[i]))
      return false;
  }
  return origins;
}

sp_status *sp_begin_survey(sp_survey *survey, const Sp__GraphDef *graph) {
  bool ok = index_nodes(survey, graph->node, graph->n_node, NULL);
  for (size_t i = 0; ok && graph->library && i < graph->library->n_function; i++) {
    const Sp__FunctionDef *function = graph->library->function[i];
    ok = index_nodes(survey, function->node_def, function->n_node_def,
                     function->signature ? function->signature->name : NULL);
  }
  return ok ? NULL : sp_out_of_memory();
}

static const origin *origin_of(const sp_survey *survey, const sp_node *node) {
  return sp_map_get(&survey->origins, (const void *)&node->name, sizeof(char *));
}

// ---- Shapes ----

static const sp_shape unknown_shape = {.rank = -1};

static sp_shape inferred_shape(const sp_survey *survey, const sp_node *node, int output) {
  const origin *from = origin_of(survey, node);
  if (!from || strcmp(from->definition->op, node->op_name) != 0) return unknown_shape;
  const Sp__AttrValue *value = sp_lookup_attr(from->definition->attr, from->definition->n_attr,
                                              sp_bytes_of("_output_shapes"), NULL);
  if (!value || value->value_case != SP__ATTR_VALUE__VALUE_LIST ||
      (size_t)output >= value->list->n_shape)
    return unknown_shape;
  sp_shape shape;
  sp_status *status = sp_shape_from_proto(value->list->shape[output], &shape);
  if (!status) return shape;
  sp_status_free(status);
  return unknown_shape;
}

sp_shape sp_declared_shape(const sp_survey *survey, const sp_node *node, int output) {
  static const char *const names[] = {"output_shapes", "shapes", "shape"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const sp_attr *attr = sp_find_attr(node, names[i]);
    if (attr && attr->kind == SP_ATTR_SHAPE && attr->count == node->output_count &&
        attr->shapes[output].rank >= 0)
      return attr->shapes[output];
  }
  return inferred_shape(survey, node, output);
}

// ---- Findings ----

// False if the node has broken the rule before, as it does on each pass through a loop.
static bool is_first_time(sp_survey *survey, const sp_rule *rule, const sp_node *node) {
  const void *key[] = {rule, node->name};
  if (sp_map_get(&survey->members, (const void *)key, sizeof key)) return false;
  void *kept = sp_arena_copy(&survey->arena, (const void *)key, 1, sizeof key);
  if (kept && sp_map_put(&survey->members, &survey->arena, kept, sizeof key, survey)) return true;
  survey->findings->out_of_memory = true;
  return false;
}

sp_found *sp_report_va(sp_survey *survey, const sp_rule *rule, const sp_node *node,
                       const char *cluster, const char *cause, const char *format, va_list args) {
  if (!is_first_time(survey, rule, node)) return NULL;
  const char *group = sp_arena_format(&survey->arena, "%s %s", rule->name, cause ? cause : "");
  sp_found *found = cause && group ? sp_map_get_name(&survey->groups, group) : NULL;
  if (found) {
    found->others++;
    return NULL;
  }
  const origin *from = origin_of(survey, node);
  sp_place place = {node->name, node->is_parameter ? NULL : node->op_name,
                    from ? from->function : NULL, cluster};
  found = sp_find_va(survey->findings, rule, place, format, args);
  if (!group || (found && !sp_map_put_name(&survey->groups, &survey->arena, group, found)))
    survey->findings->out_of_memory = true;
  return found;
}
