// The drawing's outline: the host above, each cluster below it, and what travels between them.
#include <string.h>

#include "base/words.h"
#include "inspect/page/page.h"

enum { MOST_CLUSTERS = 4, MOST_LINES = 3, MOST_STAGES = 12, MOST_TYPES = 4, MOST_CHIPS = 6 };

// ---- The host ----

static void draw_iterator(const sp_page *p, const sp_iterator_info *iterator) {
  SP_PUT(p, "<div class=line><span class=label>Input</span><ol class=flow>");
  for (int i = 0; i < iterator->stages.count; i++) {
    if (i == MOST_STAGES - 1 && i < iterator->stages.count - 1) {
      SP_PUT(p, "<li><span class=dim>%d more</span>", iterator->stages.count - 1 - i);
      i = iterator->stages.count - 1;
    }
    SP_PUT(p, "<li><span class=chip>%s</span>",
           sp_html(p, sp_stage_phrase(p->book, iterator->stages.items[i]), SP_HTML_LABEL));
  }
  SP_PUT(p, "<li><span class=\"chip iterator\" title=\"%s\">",
         sp_html(p, iterator->name, SP_HTML_CELL));
  if (iterator->shards)
    SP_PUT(p, "Multi-device iterator, %s", sp_count_phrase(p->book, iterator->shards, "shard"));
  else SP_PUT(p, "Iterator");
  SP_PUT(p, " <i>%s</i></span></ol></div>\n",
         sp_types_phrase(p->book, &iterator->elements, MOST_TYPES));
}

static void draw_iterators(const sp_page *p, const sp_part_info *part) {
  // TensorFlow reads each shard of a multi-device iterator through one more iterator.
  bool has_shards = false;
  for (int i = 0; i < part->iterators.count; i++)
    has_shards |= part->iterators.items[i]->shards > 0;
  int count = 0;
  for (int i = 0; i < part->iterators.count; i++) {
    const sp_iterator_info *iterator = part->iterators.items[i];
    bool is_relay = has_shards && iterator->stages.count &&
                    !strcmp(iterator->stages.items[0], "GeneratorDataset");
    if (!is_relay && count++ < MOST_LINES) draw_iterator(p, iterator);
  }
  if (count > MOST_LINES)
    SP_PUT(p, "<div class=line><span class=label></span><span class=dim>and %s</span></div>",
           sp_count_phrase(p->book, count - MOST_LINES, "more iterator"));
}

static void draw_values(const sp_page *p, const char *label, const sp_value_list *values) {
  if (!values->count) return;
  SP_PUT(p, "<div class=line><span class=label>%s</span><div class=chips>", label);
  for (int i = 0; i < values->count && i < MOST_CHIPS; i++)
    SP_PUT(p, "<span class=chip>%s <i>%s</i></span>",
           sp_html(p, values->items[i].name, SP_HTML_LABEL),
           sp_type_phrase(p->book, &values->items[i]));
  if (values->count > MOST_CHIPS)
    SP_PUT(p, "<span class=dim>and %d more</span>", values->count - MOST_CHIPS);
  SP_PUT(p, "</div></div>\n");
}

static void draw_services(const sp_page *p, const sp_tallies *services) {
  if (!services->list.count) return;
  SP_PUT(p, "<div class=line><span class=label>Services</span><div class=chips>");
  for (int i = 0; i < services->list.count && i < MOST_CHIPS; i++)
    SP_PUT(p, "<span class=chip>%s</span>", sp_tally_phrase(p->book, services->list.items[i]));
  SP_PUT(p, "</div></div>\n");
}

static void draw_host(const sp_page *p, const sp_part_info *part) {
  SP_PUT(p, "<section class=host><p class=title><b>Host</b>");
  if (!part->clusters.count) SP_PUT(p, " <span class=dim>runs the whole program</span>");
  SP_PUT(p, "</p>\n");
  const sp_command_info *command = &part->command;
  draw_values(p, "Feeds",
              command->line            ? &command->feeds
              : part->signatures.count ? &part->signatures.items[0].inputs
                                       : &part->placeholders);
  draw_iterators(p, part);
  if (part->variables.count)
    SP_PUT(p,
           "<div class=line><span class=label>State</span><div class=chips><span class=chip>%s "
           "<i>%s</i></span></div></div>\n",
           sp_count_phrase(p->book, part->variables.count, "variable"),
           sp_size_phrase(p->book, sp_total_bytes(&part->variables)));
  draw_services(p, &part->services);
  SP_PUT(p, "</section>\n");
}

// ---- Between the host and a cluster ----

static void draw_link(const sp_page *p, const char *direction, const char *what,
                      const char *detail) {
  SP_PUT(p,
         "<div class=\"link %s\"><span class=arrow></span><p><b>%s</b><br><span "
         "class=dim>%s</span></p></div>",
         direction, what, sp_html(p, detail, 2 * SP_HTML_LABEL));
}

static void draw_edges(const sp_page *p, const char *direction, const char *noun,
                       const sp_edge_list *edges) {
  static const char *const kinds[] = {"per-replica", "broadcast", "replica 0", "variable"};
  sp_text detail = {0};
  for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
    int count = 0;
    bool is_variable = !strcmp(kinds[k], "variable");
    for (int i = 0; i < edges->count; i++)
      count += is_variable ? !!strstr(edges->items[i]->kind, kinds[k])
                           : !strcmp(edges->items[i]->kind, kinds[k]);
    if (count)
      sp_text_format(&detail, "%s%d %s%s", detail.size ? ", " : "", count, kinds[k],
                     is_variable && count > 1 ? "s" : "");
  }
  const char *text = sp_note_text(p->book, &detail);
  if (edges->count) draw_link(p, direction, sp_count_phrase(p->book, edges->count, noun), text);
}

static void draw_queue(const sp_page *p, const sp_tallies *transfers, const char *direction,
                       const char *name) {
  for (int i = 0; i < transfers->list.count; i++) {
    const sp_tally *tally = transfers->list.items[i];
    if (!sp_starts_with(tally->op, name)) continue;
    draw_link(p, direction, name, sp_types_phrase(p->book, &tally->values, MOST_TYPES));
    return;
  }
}

static void draw_links(const sp_page *p, const sp_cluster_info *cluster) {
  SP_PUT(p, "<div class=links>");
  draw_edges(p, "down", "argument", &cluster->arguments);
  draw_queue(p, &cluster->transfers, "down", "Infeed");
  const sp_tallies *outside = &cluster->outside;
  if (outside->list.count)
    draw_link(p, "down up", "Outside compilation",
              sp_note_format(p->book, "%s%s", outside->list.items[0]->op,
                             outside->list.count > 1
                                 ? sp_note_format(p->book, " and %s",
                                                  sp_count_phrase(p->book, outside->list.count - 1,
                                                                  "other op"))
                                 : ""));
  draw_queue(p, &cluster->transfers, "up", "Outfeed");
  draw_edges(p, "up", "result", &cluster->results);
  SP_PUT(p, "</div>\n");
}

void sp_draw_pod(const sp_page *p, const sp_part_info *part) {
  SP_PUT(p, "<figure class=pod>");
  draw_host(p, part);
  for (int i = 0; i < part->clusters.count && i < MOST_CLUSTERS; i++) {
    if (i) SP_PUT(p, "<section class=\"host again\"><p class=title><b>Host</b></p></section>");
    draw_links(p, part->clusters.items[i]);
    sp_draw_cluster(p, part->clusters.items[i]);
  }
  if (part->clusters.count > MOST_CLUSTERS)
    SP_PUT(p, "<figcaption class=dim>and %s, in the tables</figcaption>",
           sp_count_phrase(p->book, part->clusters.count - MOST_CLUSTERS, "more cluster"));
  SP_PUT(p, "</figure>\n");
}
