// A comparison's findings, as text and as JSON.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json/writer.h"
#include "base/quote.h"
#include "numerics/comparison.h"
#include "numerics/diff.h"
#include "runtime/runtime.h"

// The text lists this many fetches, and as many variables.
enum { MOST_LISTED = 8 };

typedef struct {
  sp_outcome *items; // The furthest apart comes first.
  int count;
} outcomes;

// ---- Gathering ----

static int by_gap(const void *left, const void *right) {
  const sp_outcome *a = left, *b = right;
  if (!a->gap.parted != !b->gap.parted) return a->gap.parted ? -1 : 1;
  if (a->gap.relative != b->gap.relative) return a->gap.relative > b->gap.relative ? -1 : 1;
  return strcmp(a->name, b->name);
}

static void measure_variable(sp_comparison *c, sp_variable *variable, outcomes *out) {
  sp_tensor *value = sp_variable_read(variable), *twin = sp_twin_of(c, value);
  if (value && sp_dtype_in(value->type.dtype, SP_PLAIN))
    out->items[out->count++] =
        (sp_outcome){variable->name, value->type,
                     sp_measure_gap(&value->type, value->data, twin->data, c->tolerance)};
  sp_tensor_release(value);
  sp_tensor_release(twin);
}

static sp_status *gather(sp_comparison *c, sp_arena *arena, outcomes *fetches,
                         outcomes *variables) {
  *fetches = (outcomes){SP_NEW(arena, sp_outcome, c->fetches.count), c->fetches.count};
  *variables = (outcomes){SP_NEW(arena, sp_outcome, c->variables.count)};
  if (!fetches->items || !variables->items) return sp_out_of_memory();
  for (int i = 0; i < c->fetches.count; i++) fetches->items[i] = *c->fetches.items[i];
  for (int i = 0; i < c->variables.count; i++)
    measure_variable(c, c->variables.items[i], variables);
  qsort(fetches->items, (size_t)fetches->count, sizeof(sp_outcome), by_gap);
  qsort(variables->items, (size_t)variables->count, sizeof(sp_outcome), by_gap);
  return NULL;
}

// ---- Text ----

static void print_gap(const sp_parting *p, sp_text *out) {
  if (p->locus.variable)
    sp_text_format_harmless(out, "  value:    variable '%s', ", p->locus.variable);
  else if (p->locus.output >= 0) sp_text_format(out, "  value:    output %d, ", p->locus.output);
  else sp_text_format(out, "  value:    ");
  sp_text_format(out, "%s\n  element:  ", sp_type_text(&p->type).text);
  sp_describe_index(&p->type, p->gap.worst, out);
  sp_text_format_harmless(out, " is %s the first way and %s the second, %.3g apart\n",
                          p->gap.values[0], p->gap.values[1], p->gap.error);
  sp_text_format(out, "  in all:   %" PRId64 " of %" PRId64 " elements part; relative error %.3g\n",
                 p->gap.parted, sp_type_elements(&p->type), p->gap.relative);
}

static void print_parting(const sp_parting *p, sp_text *out) {
  sp_text_format(out, "They part at ");
  sp_describe_culprit(&p->locus, out);
  sp_text_format(out, "\n  where:    ");
  sp_describe_whereabouts(&p->locus, out);
  sp_text_format(out, "\n");
  if (p->failure) sp_text_format_harmless(out, "  the second way fails: %s\n", p->failure);
  else print_gap(p, out);
  if (p->is_unlocalised && !p->failure)
    sp_text_format(
        out, "  This is where the difference leaves the cluster; no node inside it was found.\n");
  if (!p->first_hidden.node) return;
  sp_text_format(out, "  They agree when every value is watched. The fault shows only while the "
                      "engine is\n  free to fuse ");
  sp_describe_culprit(&p->first_hidden, out);
  if (strcmp(p->first_hidden.node, p->last_hidden.node) != 0) {
    sp_text_format(out, " to ");
    sp_describe_culprit(&p->last_hidden, out);
  }
  sp_text_format(out, " with what follows.\n");
}

static void print_contributors(const sp_comparison *c, sp_text *out) {
  if (!c->contributor_count) return;
  sp_text_format(out, "\nNodes that add the most relative error:\n  %-10s %s\n", "operands",
                 "result");
  for (const sp_contributor *n = c->contributors; n < c->contributors + c->contributor_count; n++) {
    sp_text_format_harmless(out, "  %-10.3g %-10.3g %s (%s)", n->before, n->after, n->locus.node,
                            n->locus.op);
    if (n->locus.function) sp_text_format_harmless(out, " in '%s'", n->locus.function);
    sp_text_format(out, "%s\n", n->locus.cluster ? "" : ", on the host");
  }
}

static void print_outcomes(const char *title, outcomes list, sp_text *out) {
  if (!list.count) return;
  int parted = 0, differing = 0;
  for (int i = 0; i < list.count; i++) {
    parted += list.items[i].gap.parted > 0;
    differing += list.items[i].gap.differing > 0;
  }
  sp_text_format(out, "\n%s: %d apart, %d within the tolerance, %d equal\n", title, parted,
                 differing - parted, list.count - differing);
  if (differing) sp_text_format(out, "  %-10s %-10s %s\n", "largest", "relative", "apart");
  for (const sp_outcome *o = list.items; o < list.items + differing && o < list.items + MOST_LISTED;
       o++)
    sp_text_format_harmless(out, "  %-10.3g %-10.3g %-10" PRId64 " %s, %s\n", o->gap.largest,
                            o->gap.relative, o->gap.parted, o->name, sp_type_text(&o->type).text);
  if (differing > MOST_LISTED) sp_text_format(out, "  and %d more\n", differing - MOST_LISTED);
}

static void print_text(const sp_comparison *c, outcomes fetches, outcomes variables, sp_text *out) {
  int64_t launches = atomic_load(&c->launches), failed = atomic_load(&c->failed_launches);
  sp_text_format(out, "First way:  %s\nSecond way: %s\n", c->names[0], c->names[1]);
  sp_text_format(out, "Compared %" PRId64 " launch%s, with rtol %g and atol %g.\n\n", launches,
                 launches == 1 ? "" : "es", c->tolerance.relative, c->tolerance.absolute);
  if (c->parting.locus.node) print_parting(&c->parting, out);
  else
    sp_text_format(out, "They agree.%s\n",
                   launches ? "" : " No TPU cluster ran, and the host computes alike in both.");
  if (failed)
    sp_text_format(out,
                   "\nThe second way failed in %" PRId64
                   " of the launches, and went on from the first way's results.\n",
                   failed);
  print_contributors(c, out);
  print_outcomes("Results", fetches, out);
  print_outcomes("Variables", variables, out);
}

// ---- JSON ----

static void write_optional(sp_json *json, const char *key, int value) {
  if (value < 0) sp_json_null(json, key);
  else sp_json_int(json, key, value);
}

static void write_node(sp_json *json, const sp_locus *locus) {
  sp_json_string(json, "node", locus->node);
  sp_json_string(json, "op", locus->op);
  sp_json_string(json, "function", locus->function);
  sp_json_string(json, "cluster", locus->cluster);
}

static void write_locus(sp_json *json, const sp_locus *locus) {
  write_node(json, locus);
  write_optional(json, "output", locus->output);
  sp_json_string(json, "variable", locus->variable);
  write_optional(json, "replica", locus->replica);
  write_optional(json, "logical_core", locus->core);
  sp_json_int(json, "step", locus->step);
  sp_json_begin_array(json, "loops");
  for (int i = locus->iterations.count - 1; i >= 0; i--) {
    sp_json_begin_object(json, NULL);
    sp_json_one_line(json);
    sp_json_string(json, "node", locus->iterations.items[i].loop);
    sp_json_int(json, "iteration", locus->iterations.items[i].index);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

static void write_gap(sp_json *json, const sp_type *type, const sp_gap *gap) {
  sp_json_string(json, "dtype", sp_dtype_name(type->dtype));
  sp_json_ints(json, "shape", type->dims, type->rank);
  sp_json_int(json, "differing_elements", gap->differing);
  sp_json_int(json, "parted_elements", gap->parted);
  sp_json_double(json, "largest_error", gap->largest);
  sp_json_double(json, "relative_error", gap->relative);
  if (!gap->differing) return;
  int64_t index[SP_MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++)
    index[axis] = gap->worst / sp_type_span(type, axis + 1, type->rank) % type->dims[axis];
  sp_json_ints(json, "element", index, type->rank);
  sp_json_string(json, "first", gap->values[0]);
  sp_json_string(json, "second", gap->values[1]);
  sp_json_double(json, "error", gap->error);
}

static void write_parting(sp_json *json, const sp_parting *p) {
  sp_json_begin_object(json, "parting");
  write_locus(json, &p->locus);
  sp_json_string(json, "failure", p->failure);
  if (!p->failure) write_gap(json, &p->type, &p->gap);
  sp_json_bool(json, "localised", !p->is_unlocalised);
  sp_json_begin_array(json, "only_when_fused");
  sp_json_one_line(json);
  if (p->first_hidden.node) sp_json_string(json, NULL, p->first_hidden.node);
  if (p->first_hidden.node) sp_json_string(json, NULL, p->last_hidden.node);
  sp_json_end_array(json);
  sp_json_end_object(json);
}

static void write_outcomes(sp_json *json, const char *key, outcomes list) {
  sp_json_begin_array(json, key);
  for (int i = 0; i < list.count; i++) {
    sp_json_begin_object(json, NULL);
    sp_json_one_line(json);
    sp_json_string(json, "name", list.items[i].name);
    write_gap(json, &list.items[i].type, &list.items[i].gap);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

static void write_json(const sp_comparison *c, outcomes fetches, outcomes variables,
                       sp_json *json) {
  sp_json_begin_object(json, NULL);
  sp_json_bool(json, "parted", c->parting.locus.node);
  sp_json_string(json, "first_way", c->names[0]);
  sp_json_string(json, "second_way", c->names[1]);
  sp_json_double(json, "rtol", c->tolerance.relative);
  sp_json_double(json, "atol", c->tolerance.absolute);
  sp_json_int(json, "launches", atomic_load(&c->launches));
  sp_json_int(json, "failed_launches", atomic_load(&c->failed_launches));
  if (c->parting.locus.node) write_parting(json, &c->parting);
  else sp_json_null(json, "parting");
  sp_json_begin_array(json, "contributors");
  for (const sp_contributor *n = c->contributors; n < c->contributors + c->contributor_count; n++) {
    sp_json_begin_object(json, NULL);
    sp_json_one_line(json);
    write_node(json, &n->locus);
    sp_json_double(json, "operand_error", n->before);
    sp_json_double(json, "result_error", n->after);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
  write_outcomes(json, "results", fetches);
  write_outcomes(json, "variables", variables);
  sp_json_end_object(json);
}

sp_status *sp_report_comparison(sp_runtime *runtime, bool *parted, sp_text *text, sp_text *json) {
  if (!runtime->monitor || runtime->monitor->launch != sp_compare_launch)
    return sp_error(SP_FAILED_PRECONDITION, "the session compares nothing; start a diff first");
  sp_comparison *c = (sp_comparison *)runtime->monitor;
  sp_arena scratch = {0};
  outcomes fetches, variables;
  pthread_mutex_lock(&c->mutex);
  sp_status *status = gather(c, &scratch, &fetches, &variables);
  if (!status) {
    *parted = c->parting.locus.node;
    print_text(c, fetches, variables, text);
    write_json(c, fetches, variables, &(sp_json){json});
  }
  pthread_mutex_unlock(&c->mutex);
  sp_arena_free(&scratch);
  if (!status) status = sp_text_check(text);
  return status ? status : sp_text_check(json);
}
