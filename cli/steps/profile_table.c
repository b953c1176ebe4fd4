#include "cli/steps/profile_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"
#include "cli/common/text.h"
#include "cli/common/units.h"

enum { WORK_KINDS = SP_WORK_AWAITING_HOSTS + 1, MOST_SHOWN_OPS = 6 };

typedef struct {
  sp_work work;
  char *label;
  int64_t calls, nanoseconds;
  double flops, bytes;
} row;

typedef void labeller(const sp_profile_entry *entry, FILE *out);

static void add_to_row(row *sum, row part) {
  sum->calls += part.calls;
  sum->nanoseconds += part.nanoseconds;
  sum->flops += part.flops;
  sum->bytes += part.bytes;
}

static row row_of(const sp_profile_entry *e) {
  return (row){e->work, NULL, e->calls, e->nanoseconds, e->flops, e->bytes};
}

static row total_of(const sp_profile *profile, sp_work work) {
  row total = {work};
  for (size_t i = 0; i < profile->entry_count; i++)
    if (profile->entries[i]->work == work) add_to_row(&total, row_of(profile->entries[i]));
  return total;
}

static double share_of(int64_t nanoseconds, int64_t whole) {
  return whole ? 100 * (double)nanoseconds / (double)whole : 0;
}

static quantity_text speed_text(double flops, double bytes, double nanoseconds) {
  if (nanoseconds <= 0 || (flops <= 0 && bytes <= 0)) return (quantity_text){""};
  return rate_text((flops > 0 ? flops : bytes) * 1e9 / nanoseconds, flops > 0 ? "FLOP/s" : "B/s");
}

// ---- Labels ----

static void put_name(const char *name, FILE *out) { put_escaped(name, strlen(name), out); }

static bool is_first_of_its_op(const sp_profile_entry *entry, size_t index) {
  for (size_t i = 0; i < index; i++)
    if (!strcmp(entry->ops[i], entry->ops[index])) return false;
  return true;
}

// A fused step's time cannot be divided among its ops, so the combination is what gets a row.
static void label_by_op(const sp_profile_entry *entry, FILE *out) {
  if (!entry->node_count) fprintf(out, "(%s)", entry->action);
  size_t shown = 0;
  for (size_t i = 0; i < entry->node_count; i++) {
    if (!is_first_of_its_op(entry, i) || shown++ >= MOST_SHOWN_OPS) continue;
    if (i) fputs(" + ", out);
    put_name(entry->ops[i], out);
  }
  if (shown > MOST_SHOWN_OPS) fprintf(out, " + %zu more", shown - MOST_SHOWN_OPS);
}

static void label_by_node(const sp_profile_entry *entry, FILE *out) {
  if (!entry->node_count) {
    fprintf(out, "(%s)%s", entry->action, *entry->scope ? " " : "");
    put_name(entry->scope, out);
    return;
  }
  put_name(entry->nodes[0], out);
  if (entry->node_count > 1) fprintf(out, " + %zu fused", entry->node_count - 1);
  if (entry->program || !*entry->scope) return;
  fputs(" in ", out);
  put_name(entry->scope, out);
}

static char *make_label(const sp_profile_entry *entry, labeller *label) {
  char *text = NULL;
  size_t size;
  FILE *stream = open_memstream(&text, &size);
  if (!stream) return NULL;
  label(entry, stream);
  bool failed = ferror(stream);
  if (!fclose(stream) && !failed) return text;
  free(text);
  return NULL;
}

// ---- Tables ----

static int by_label(const void *left, const void *right) {
  const row *a = left, *b = right;
  return a->work != b->work ? (int)a->work - (int)b->work : strcmp(a->label, b->label);
}

static int by_falling_time(const void *left, const void *right) {
  const row *a = left, *b = right;
  if (a->nanoseconds == b->nanoseconds) return by_label(a, b);
  return a->nanoseconds > b->nanoseconds ? -1 : 1;
}

// Returns how many rows are left.
static size_t merge_equal_labels(row *rows, size_t count) {
  qsort(rows, count, sizeof *rows, by_label);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if (!kept || by_label(&rows[kept - 1], &rows[i])) {
      rows[kept++] = rows[i];
    } else {
      add_to_row(&rows[kept - 1], rows[i]);
      free(rows[i].label);
    }
  }
  return kept;
}

static const char *place_of(sp_work work) {
  switch (work) {
  case SP_WORK_CORES: return "cores";
  case SP_WORK_AWAITING_INPUT:
  case SP_WORK_AWAITING_HOSTS:
  case SP_WORK_AWAITING_CORES: return "wait";
  case SP_WORK_PREPARING_INPUT: return "input";
  default: return "host";
  }
}

static void print_rows(const char *heading, const row *rows, size_t count, size_t most_rows,
                       int64_t whole) {
  fprintf(stderr, "\n%9s %7s %9s %13s  %-6s %s\n", "time", "share", "calls", "speed", "where",
          heading);
  row rest = {0};
  for (size_t i = 0; i < count; i++) {
    const row *r = &rows[i];
    if (i >= most_rows) add_to_row(&rest, *r);
    else
      fprintf(stderr, "%9s %6.1f%% %9" PRId64 " %13s  %-6s %s\n",
              time_text((double)r->nanoseconds).text, share_of(r->nanoseconds, whole), r->calls,
              speed_text(r->flops, r->bytes, (double)r->nanoseconds).text, place_of(r->work),
              r->label);
  }
  if (count > most_rows)
    fprintf(stderr, "%9s %6.1f%% %9" PRId64 " %13s  %-6s %zu more; --profile=all lists them\n",
            time_text((double)rest.nanoseconds).text, share_of(rest.nanoseconds, whole), rest.calls,
            "", "", count - most_rows);
}

static bool print_table(const sp_profile *profile, const char *heading, labeller *label,
                        size_t most_rows) {
  row *rows = allocate(profile->entry_count, sizeof *rows);
  if (!rows) return false;
  size_t count = 0;
  bool ok = true;
  for (size_t i = 0; ok && i < profile->entry_count; i++) {
    const sp_profile_entry *entry = profile->entries[i];
    if (entry->work == SP_WORK_STEP) continue;
    rows[count] = row_of(entry);
    rows[count].label = make_label(entry, label);
    ok = rows[count++].label || FAIL_NO_MEMORY();
  }
  if (ok) {
    count = merge_equal_labels(rows, count);
    qsort(rows, count, sizeof *rows, by_falling_time);
    print_rows(heading, rows, count, most_rows, total_of(profile, SP_WORK_STEP).nanoseconds);
  }
  for (size_t i = 0; i < count; i++) free(rows[i].label);
  free(rows);
  return ok;
}

static void print_summary(const sp_profile *profile) {
  row steps = total_of(profile, SP_WORK_STEP);
  fprintf(stderr, "Profile of %" PRId64 " step%s, which took %s\n\n%9s %7s %9s %13s  %s\n",
          steps.calls, steps.calls == 1 ? "" : "s", time_text((double)steps.nanoseconds).text,
          "time", "share", "per step", "speed", "work");
  for (sp_work work = SP_WORK_CORES; steps.calls && (int)work < WORK_KINDS; work++) {
    row total = total_of(profile, work);
    if (work == SP_WORK_AWAITING_INPUT) total.nanoseconds = profile->input_nanoseconds;
    double time = (double)total.nanoseconds;
    if (total.calls)
      fprintf(stderr, "%9s %6.1f%% %9s %13s  %s\n", time_text(time).text,
              share_of(total.nanoseconds, steps.nanoseconds),
              time_text(time / (double)steps.calls).text,
              speed_text(work == SP_WORK_COMPILING ? 0 : total.flops, 0, time).text,
              sp_work_name(work));
  }
}

bool print_profile_tables(const sp_profile *profile, size_t most_rows) {
  print_summary(profile);
  return print_table(profile, "op", label_by_op, most_rows) &&
         print_table(profile, "node", label_by_node, most_rows);
}

// ---- Programs ----

static int by_place_in_program(const void *left, const void *right) {
  const sp_profile_entry *a = left, *b = right;
  if (a->program != b->program) return a->program < b->program ? -1 : 1;
  return (a->position > b->position) - (a->position < b->position);
}

static void print_program_heading(const sp_profile_entry *first) {
  fprintf(stderr, "\nProgram %" PRId64 ", of cluster ", first->program);
  put_name(first->scope, stderr);
  fprintf(stderr, "\n%5s %6s %8s %9s %9s %13s  %s\n", "step", "share", "calls", "mean", "fastest",
          "top speed", "action and shapes; node");
}

static void print_step(const sp_profile_entry *e, int64_t whole) {
  double calls = (double)e->calls;
  fprintf(stderr, "%5" PRId64 " %5.1f%% %8" PRId64 " %9s %9s %13s  %s %s", e->position,
          share_of(e->nanoseconds, whole), e->calls, time_text((double)e->nanoseconds / calls).text,
          time_text((double)e->fastest_nanoseconds).text,
          speed_text(e->flops / calls, e->bytes / calls, (double)e->fastest_nanoseconds).text,
          e->action, e->shapes);
  if (e->node_count) {
    fputs("; ", stderr);
    label_by_node(e, stderr);
  }
  fputc('\n', stderr);
}

bool print_profile_programs(const sp_profile *profile) {
  sp_profile_entry *steps = allocate(profile->entry_count, sizeof *steps);
  if (!steps) return false;
  size_t count = 0;
  for (size_t i = 0; i < profile->entry_count; i++)
    if (profile->entries[i]->program) steps[count++] = *profile->entries[i];
  qsort(steps, count, sizeof *steps, by_place_in_program);
  print_summary(profile);
  int64_t whole = total_of(profile, SP_WORK_STEP).nanoseconds;
  for (size_t i = 0; i < count; i++) {
    if (!i || steps[i].program != steps[i - 1].program) print_program_heading(&steps[i]);
    print_step(&steps[i], whole);
  }
  free(steps);
  return true;
}
