#include "check/report.h"

#include <stdlib.h>

#include "base/json/writer.h"
#include "base/quote.h"
#include "base/words.h"

enum { SEVERITY_COUNT = SP_SEVERITY_NOTE + 1 };

static const char *const severities[SEVERITY_COUNT] = {"error", "warning", "note"};

typedef struct {
  sp_check_report report;
  sp_arena arena;
  sp_text text, json;
  int counts[SEVERITY_COUNT];
} owned_report;

static void write_place(sp_text *text, const sp_finding *f) {
  if (f->node) sp_text_format_harmless(text, " node '%s'", f->node);
  if (f->op) sp_text_format_harmless(text, " (%s)", f->op);
  if (f->function) sp_text_format_harmless(text, " in function '%s'", f->function);
  else if (f->cluster)
    sp_text_format_harmless(text, "%s cluster '%s'", f->node ? " in" : "", f->cluster);
  if (f->other_node_count) sp_text_format(text, ", and %zu more", f->other_node_count);
  if (f->source) sp_text_format_harmless(text, "\n  at %s", f->source);
}

static void write_text(owned_report *r) {
  for (size_t i = 0; i < r->report.finding_count; i++) {
    const sp_finding *f = r->report.findings[i];
    sp_text_format(&r->text, "%s [%s]", severities[f->severity], f->rule);
    write_place(&r->text, f);
    sp_text_format_harmless(&r->text, "\n  %s\n  remedy: %s\n\n", f->message, f->remedy);
  }
  for (int i = 0; i < SEVERITY_COUNT; i++)
    sp_text_format(&r->text, "%d %s%s%s", r->counts[i], severities[i], sp_plural(r->counts[i]),
                   i == SP_SEVERITY_NOTE ? "\n" : ", ");
}

static void write_finding(sp_json *json, const sp_finding *f) {
  sp_json_begin_object(json, NULL);
  sp_json_string(json, "rule", f->rule);
  sp_json_string(json, "severity", severities[f->severity]);
  sp_json_bool(json, "tpu_only", f->tpu_only);
  sp_json_string(json, "node", f->node);
  sp_json_string(json, "op", f->op);
  sp_json_string(json, "function", f->function);
  sp_json_string(json, "cluster", f->cluster);
  sp_json_string(json, "source", f->source);
  sp_json_int(json, "other_nodes", (int64_t)f->other_node_count);
  sp_json_string(json, "message", f->message);
  sp_json_string(json, "remedy", f->remedy);
  sp_json_end_object(json);
}

static void write_json(owned_report *r) {
  sp_json json = {&r->json};
  sp_json_begin_object(&json, NULL);
  sp_json_int(&json, "errors", r->counts[SP_SEVERITY_ERROR]);
  sp_json_int(&json, "warnings", r->counts[SP_SEVERITY_WARNING]);
  sp_json_int(&json, "notes", r->counts[SP_SEVERITY_NOTE]);
  sp_json_begin_array(&json, "findings");
  for (size_t i = 0; i < r->report.finding_count; i++) write_finding(&json, r->report.findings[i]);
  sp_json_end_array(&json);
  sp_json_end_object(&json);
}

static sp_finding publish(const sp_found *found) {
  const sp_rule *rule = found->rule;
  const sp_place *at = &found->place;
  return (sp_finding){
      rule->name, rule->severity, rule->tpu_only, found->message, found->remedy,        at->node,
      at->op,     at->function,   at->cluster,    found->source,  (size_t)found->others};
}

static sp_status *fill(owned_report *r, const sp_findings *findings) {
  sp_finding *items = SP_NEW(&r->arena, sp_finding, findings->list.count);
  const sp_finding **list = SP_NEW(&r->arena, const sp_finding *, findings->list.count);
  if (!items || !list) return sp_out_of_memory();
  size_t count = 0;
  for (int severity = 0; severity < SEVERITY_COUNT; severity++) {
    for (int i = 0; i < findings->list.count; i++) {
      if ((int)findings->list.items[i]->rule->severity != severity) continue;
      items[i] = publish(findings->list.items[i]);
      list[count++] = &items[i];
      r->counts[severity]++;
    }
  }
  r->report = (sp_check_report){count, (size_t)r->counts[SP_SEVERITY_ERROR], list};
  write_text(r);
  write_json(r);
  r->report.text = sp_text_string(&r->text);
  r->report.json = sp_text_string(&r->json);
  SP_TRY(sp_text_check(&r->text));
  return sp_text_check(&r->json);
}

sp_status *sp_make_check_report(sp_findings *findings, sp_check_report **out) {
  owned_report *r = calloc(1, sizeof *r);
  if (!r) {
    sp_arena_free(&findings->arena);
    return sp_out_of_memory();
  }
  r->arena = findings->arena;
  sp_status *status = fill(r, findings);
  if (status) sp_check_report_free(&r->report);
  else *out = &r->report;
  return status;
}

void sp_check_report_free(sp_check_report *report) {
  owned_report *r = (owned_report *)report;
  if (!r) return;
  sp_text_free(&r->text);
  sp_text_free(&r->json);
  sp_arena_free(&r->arena);
  free(r);
}
