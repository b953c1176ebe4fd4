#include "runtime/explain/explain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quote.h"
#include "base/words.h"
#include "runtime/explain/grid.h"

enum { MOST_NAME_BYTES = 160 };
// A value is large unless the largest has more than this many times its bytes.
enum { LARGE_RATIO = 256 };

// ---- Words ----

// A name comes from the model, and must not break a line or steer a terminal.
static void put_name(const char *name, sp_text *out) {
  if (!name) name = "(the cluster)";
  size_t size = strlen(name), skipped = size > MOST_NAME_BYTES ? size - MOST_NAME_BYTES : 0;
  if (skipped) sp_text_format(out, "...");
  for (size_t at = skipped, harmless; at < size; at += harmless ? harmless : 1) {
    harmless = sp_harmless_size((sp_bytes){name + at, size - at});
    if (harmless) sp_text_append(out, name + at, harmless);
    else sp_text_format(out, "\\x%02x", (uint8_t)name[at]);
  }
}

static void put_node(const char *name, const char *op, sp_text *out) {
  put_name(name, out);
  if (!op) return;
  sp_text_format(out, " (");
  put_name(op, out);
  sp_text_format(out, ")");
}

static void put_rest(int count, int shown, sp_text *out) {
  if (count > shown) sp_text_format(out, "  and %d more\n", count - shown);
}

// ---- Tensors ----

typedef const sp_sharded_value *tensor;

typedef struct {
  tensor items[SP_MOST_EXPLAINED_TENSORS];
  int others[SP_MOST_EXPLAINED_TENSORS]; // How many more each stands for.
  int count, left_out;
} selection;

static int64_t bytes_of(tensor t) { return (int64_t)sp_type_bytes(&t->type); }

static bool look_alike(tensor a, tensor b) {
  return sp_same_drawing(&a->tiles, a->type.rank, &b->tiles, b->type.rank);
}

static int largest_first(const void *left, const void *right) {
  tensor a = *(const tensor *)left, b = *(const tensor *)right;
  if (bytes_of(a) != bytes_of(b)) return bytes_of(a) > bytes_of(b) ? -1 : 1;
  return (a > b) - (a < b);
}

// Each argument has a line. Other values share one with the first of their type and tiles, and an
// annotation that only confirms an argument's tiles has none.
static void select_tensor(selection *s, tensor t) {
  bool is_annotation = t->origin_op && !strcmp(t->origin_op, "XlaSharding");
  for (int i = 0; t->parameter < 0 && i < s->count; i++) {
    tensor first = s->items[i];
    if (!sp_same_type(&first->type, &t->type) || !look_alike(first, t)) continue;
    if (is_annotation) return;
    if (first->parameter >= 0) continue;
    s->others[i]++;
    return;
  }
  if (s->count < SP_MOST_EXPLAINED_TENSORS) s->items[s->count++] = t;
  else s->left_out++;
}

static bool select_tensors(const sp_partition_report *report, selection *out) {
  int count = report->values.count;
  tensor *sorted = malloc(((size_t)count + 1) * sizeof(tensor));
  if (!sorted) return false;
  for (int i = 0; i < count; i++) sorted[i] = &report->values.items[i];
  qsort((void *)sorted, (size_t)count, sizeof(tensor), largest_first);
  for (int i = 0; i < count; i++)
    if (sp_type_elements(&sorted[i]->type) > 1 &&
        (sorted[i]->parameter >= 0 || bytes_of(sorted[i]) >= bytes_of(sorted[0]) / LARGE_RATIO))
      select_tensor(out, sorted[i]);
  free((void *)sorted);
  return true;
}

static void put_tensor(tensor t, int others, int type_width, sp_text *out) {
  sp_type tile = sp_tile_type(&t->type, &t->tiles);
  sp_text_format(out, "    %-*s %10s a core  ", type_width, sp_type_text(&t->type).text,
                 sp_size_text((int64_t)sp_type_bytes(&tile)).text);
  put_node(t->origin, t->origin_op || t->parameter < 0 ? t->origin_op : "argument", out);
  if (others) sp_text_format(out, " and %d more like it", others);
  sp_text_format(out, "\n");
}

static void put_tensors(const sp_partition_report *report, sp_text *out) {
  selection s = {0};
  out->failed |= !select_tensors(report, &s);
  int type_width = 0;
  for (int i = 0; i < s.count; i++)
    type_width = (int)sp_max_i64(type_width, (int64_t)strlen(sp_type_text(&s.items[i]->type).text));
  sp_text_format(out, "\nLargest tensors, with the cores that hold each tile\n");
  for (int i = 0; i < s.count; i++) {
    tensor first = s.items[i];
    if (!first) continue;
    sp_text_format(out, "\n");
    sp_draw_tiles(&first->tiles, first->type.rank, out);
    for (int j = i; j < s.count; j++) {
      if (!s.items[j] || !look_alike(first, s.items[j])) continue;
      put_tensor(s.items[j], s.others[j], type_width, out);
      s.items[j] = NULL;
    }
  }
  put_rest(s.count + s.left_out, s.count, out);
}

// ---- Collectives and fallbacks ----

static void put_exchanges(const sp_partition_report *report, sp_text *out) {
  int count = report->exchanges.count;
  int64_t total = 0;
  for (int i = 0; i < count; i++) total += report->exchanges.items[i].bytes;
  if (count)
    sp_text_format(out, "\nCollectives: %d, of %s a core\n", count, sp_size_text(total).text);
  else sp_text_format(out, "\nCollectives: none\n");
  for (int i = 0; i < count && i < SP_MOST_EXPLAINED_EVENTS; i++) {
    const sp_exchange *e = &report->exchanges.items[i];
    sp_text_format(out, "  %-14s %10s  among %-3d ", sp_opcode_name(e->op),
                   sp_size_text(e->bytes).text, e->group_size);
    put_node(e->origin, e->origin_op, out);
    sp_text_format(out, "%s%s\n", e->requested ? ", as the graph asks" : "",
                   e->in_loop ? ", in a loop" : "");
  }
  put_rest(count, SP_MOST_EXPLAINED_EVENTS, out);
}

static void put_obstacle(const sp_obstacle *obstacle, sp_text *out) {
  sp_text_format(out, "  manual regions are computed for all cores by each, because one holds %s",
                 obstacle->what);
  if (obstacle->node) {
    sp_text_format(out, ": ");
    put_node(obstacle->node->name, obstacle->node->op_name, out);
  }
  sp_text_format(out, "\n");
}

static void put_fallbacks(const sp_lowered_cluster *lowered, sp_text *out) {
  int count = lowered->report.fallbacks.count;
  int total = count + (lowered->obstacle.what != NULL) + lowered->gathers;
  if (total) sp_text_format(out, "\nFallbacks: %d\n", total);
  else sp_text_format(out, "\nFallbacks: none\n");
  if (lowered->gathers)
    sp_text_format(out, "  every core computes everything, because the replicas' shapes differ\n");
  if (lowered->obstacle.what) put_obstacle(&lowered->obstacle, out);
  for (int i = 0; i < count && i < SP_MOST_EXPLAINED_EVENTS; i++) {
    const sp_fallback *f = &lowered->report.fallbacks.items[i];
    sp_text_format(out, "  %s needs all of axis %d of %s: ", f->instruction, f->axis,
                   sp_type_text(&f->operand).text);
    put_node(f->origin, f->origin_op, out);
    sp_text_format(out, "\n");
  }
  put_rest(count, SP_MOST_EXPLAINED_EVENTS, out);
}

// ---- Memory ----

static int64_t total_bytes(const sp_instrs *values) {
  int64_t total = 0;
  for (int i = 0; i < values->count; i++) total += (int64_t)sp_type_bytes(&values->items[i]->type);
  return total;
}

static void put_memory(const sp_block *body, size_t working_bytes, const char *holder,
                       sp_text *out) {
  int64_t arguments = total_bytes(&body->parameters), results = total_bytes(&body->results);
  sp_text_format(out, "\nMemory of each %s: %s\n", holder,
                 sp_size_text(arguments + results + (int64_t)working_bytes).text);
  sp_text_format(out, "  arguments      %10s\n", sp_size_text(arguments).text);
  sp_text_format(out, "  results        %10s\n", sp_size_text(results).text);
  sp_text_format(out, "  intermediates  %10s\n", sp_size_text((int64_t)working_bytes).text);
}

void sp_explain_sharding(const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                         size_t working_bytes, sp_text *out) {
  sp_placement stated = sp_stated_placement(cluster);
  sp_text_format(out, "Cluster '");
  put_name(cluster->body.name, out);
  sp_text_format(out, "': %d replica%s of %d cores\n", stated.replica_count,
                 sp_plural(stated.replica_count), stated.cores_per_replica);
  if (stated.spmd_cores) {
    put_tensors(&lowered->report, out);
    put_exchanges(&lowered->report, out);
    put_fallbacks(lowered, out);
  } else {
    sp_text_format(
        out,
        "\nNot partitioned, because %s.\nA replica joins its tiles and computes as one core.\n",
        stated.asks_for_spmd ? "the optimisation 'partition' is disabled"
                             : "use_spmd_for_xla_partitioning is not set");
  }
  put_memory(&lowered->program->body, working_bytes, stated.spmd_cores ? "core" : "replica", out);
}
