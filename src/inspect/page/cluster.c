// A cluster's drawing: its replicas and their cores, its tensors' tiles and its collectives.
// A logical core has one colour in all of them.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "inspect/page/page.h"

enum {
  COLOURS = 8,
  MOST_HOSTS = 32,
  MOST_REPLICAS = 256,
  MOST_CORES = 2048,
  MOST_CORES_EACH = 64,
  MOST_ROOMY_CORES = 32,
  MOST_DIAGRAMS = 8,
  MOST_TILES_ACROSS = 8,
  MOST_PAIRS = 16,
};

// ---- Replicas ----

static int square_columns(int count) {
  int columns = 1;
  while (columns * columns < count) columns *= 2;
  return columns;
}

static void draw_replica(const sp_page *p, const sp_cluster_info *c, int replica) {
  int each = c->cores_per_replica, shown = (int)sp_min_i64(each, MOST_CORES_EACH);
  SP_PUT(p,
         "<div class=replica title=\"replica %d\"><span class=tag><em>replica </em>%d</span><div "
         "class=cores style=--n:%d>",
         replica, replica, square_columns(shown));
  for (int k = 0; k < shown; k++) {
    int at = replica * each + k;
    SP_PUT(p, "<span class=\"core k%d\">%" PRId64 "</span>", k % COLOURS,
           c->cores ? c->cores[at] : at);
  }
  SP_PUT(p, "</div>");
  if (each > shown) SP_PUT(p, "<span class=tag>and %d more</span>", each - shown);
  SP_PUT(p, "</div>\n");
}

static int64_t host_of(const sp_cluster_info *c, int replica) {
  return c->host_of_core[(ptrdiff_t)replica * c->cores_per_replica];
}

static bool replicas_keep_to_hosts(const sp_cluster_info *c) {
  if (c->hosts == 1 || !c->host_of_core) return false;
  for (int i = 0; i < c->replicas * c->cores_per_replica; i++)
    if (c->host_of_core[i] != host_of(c, i / c->cores_per_replica)) return false;
  return true;
}

static void draw_by_host(const sp_page *p, const sp_cluster_info *c, int shown) {
  bool is_drawn[MOST_REPLICAS] = {0};
  SP_PUT(p, "<div class=trays>");
  for (int first = 0; first < shown; first++) {
    if (is_drawn[first]) continue;
    SP_PUT(p, "<div class=tray><span class=tag>host %" PRId64 "</span><div class=replicas>",
           host_of(c, first));
    for (int r = first; r < shown; r++) {
      if (host_of(c, r) != host_of(c, first)) continue;
      is_drawn[r] = true;
      draw_replica(p, c, r);
    }
    SP_PUT(p, "</div></div>");
  }
  SP_PUT(p, "</div>");
}

static void draw_replicas(const sp_page *p, const sp_cluster_info *c) {
  int each = (int)sp_min_i64(c->cores_per_replica, MOST_CORES_EACH);
  int shown = (int)sp_min_i64(sp_min_i64(c->replicas, MOST_REPLICAS), MOST_CORES / each);
  bool is_dense = c->replicas * c->cores_per_replica > MOST_ROOMY_CORES;
  SP_PUT(p,
         "<div class=line><span class=label>Replicas</span><div class=\"body%s%s\" style=--n:%d>",
         is_dense ? " dense" : "", is_dense && each == 1 && !c->cores ? " bare" : "",
         square_columns(each));
  if (replicas_keep_to_hosts(c)) {
    draw_by_host(p, c, shown);
  } else {
    SP_PUT(p, "<div class=replicas>");
    for (int r = 0; r < shown; r++) draw_replica(p, c, r);
    SP_PUT(p, "</div>");
  }
  SP_PUT(p, "<p class=\"dim note\">");
  if (c->replicas > shown)
    SP_PUT(p, "The first %d of %s. ", shown, sp_count_phrase(p->book, c->replicas, ""));
  SP_PUT(p, "Each square is a core%s%s.</p></div></div>\n",
         c->cores ? ", with its number in the topology" : "",
         each > 1 ? "; its colour is its place in the replica" : "");
}

// For replicas that span hosts, which draw_replicas cannot group.
static void draw_hosts(const sp_page *p, const sp_cluster_info *c) {
  if (c->hosts == 1 || !c->host_of_core || replicas_keep_to_hosts(c)) return;
  SP_PUT(p, "<div class=line><span class=label>Hosts</span><div class=\"trays dense\">");
  for (int host = 0; host < c->hosts && host < MOST_HOSTS; host++) {
    SP_PUT(p, "<div class=tray><span class=tag>host %d</span><div class=cores style=--n:2>", host);
    for (int i = 0, drawn = 0; i < c->replicas * c->cores_per_replica && drawn < MOST_CORES_EACH;
         i++) {
      if (c->host_of_core[i] != host) continue;
      SP_PUT(p, "<span class=\"core k%d\">%" PRId64 "</span>", i % c->cores_per_replica % COLOURS,
             c->cores[i]);
      drawn++;
    }
    SP_PUT(p, "</div></div>");
  }
  if (c->hosts > MOST_HOSTS) SP_PUT(p, "<span class=dim>and %d more</span>", c->hosts - MOST_HOSTS);
  SP_PUT(p, "</div></div>\n");
}

// ---- Tiles ----

// The last axis that is cut runs across, and the others down.
static void draw_tiles(const sp_page *p, const sp_edge_info *edge) {
  const sp_sharding_info *s = &edge->sharding;
  int64_t count = 1, across = 1;
  for (int axis = 0; axis < s->rank; axis++) {
    count *= s->tiles[axis];
    if (axis && s->tiles[axis] > 1) across = s->tiles[axis];
  }
  int64_t down = count / across, copies = sp_max_i64(s->core_count / count, 1);
  SP_PUT(p, "<div class=tensor><div class=tiles style=--n:%" PRId64 ">",
         sp_min_i64(across, MOST_TILES_ACROSS));
  for (int64_t row = 0; row < sp_min_i64(down, MOST_TILES_ACROSS); row++) {
    for (int64_t column = 0; column < sp_min_i64(across, MOST_TILES_ACROSS); column++) {
      const int64_t *cores = s->cores + (row * across + column) * copies;
      SP_PUT(p, "<span class=\"tile k%" PRId64 "\">%s</span>", cores[0] % COLOURS,
             sp_numbers_phrase(p->book, cores, (int)copies, 2, ","));
    }
  }
  SP_PUT(p, "</div><p><b>%s</b><br><span class=dim>%s<br>%s tiles%s</span></p></div>\n",
         sp_html(p, edge->value.name, SP_HTML_LABEL / 2), sp_type_phrase(p->book, &edge->value),
         sp_numbers_phrase(p->book, s->tiles, s->rank, SP_MAX_RANK, "&times;"),
         down > MOST_TILES_ACROSS || across > MOST_TILES_ACROSS ? ", a corner shown" : "");
}

static void draw_tensors(const sp_page *p, const sp_cluster_info *c) {
  int count = 0;
  for (int i = 0; i < c->arguments.count + c->results.count; i++) {
    const sp_edge_info *edge =
        i < c->arguments.count ? c->arguments.items[i] : c->results.items[i - c->arguments.count];
    if (!edge->sharding.tiles || !edge->sharding.rank) continue;
    if (!count)
      SP_PUT(p,
             "<div class=line><span class=label>Tiles</span><div class=body><div class=tensors>");
    if (count++ < MOST_DIAGRAMS) draw_tiles(p, edge);
  }
  if (!count) return;
  SP_PUT(p, "</div><p class=\"dim note\">");
  if (count > MOST_DIAGRAMS) SP_PUT(p, "The first %d of %d tiled tensors. ", MOST_DIAGRAMS, count);
  SP_PUT(p, "A tile has the colour and the place of the core that holds it.</p></div></div>\n");
}

// ---- Collectives ----

static void draw_pairs(const sp_page *p, const sp_tally *permute) {
  SP_PUT(p, "<div class=chips>");
  for (ptrdiff_t i = 0; i < permute->group_count && i < MOST_PAIRS; i++)
    SP_PUT(p, "<span class=chip>%" PRId64 " &rarr; %" PRId64 "</span>", permute->groups[2 * i],
           permute->groups[2 * i + 1]);
  if (permute->group_count > MOST_PAIRS)
    SP_PUT(p, "<span class=dim>and %d more</span>", permute->group_count - MOST_PAIRS);
  SP_PUT(p, "</div>");
}

// Each group is a wire, with its members as beads.
static void draw_groups(const sp_page *p, const sp_tally *collective) {
  enum { MOST_GROUPS = 8, MOST_BEADS = 8 };
  int size = collective->group_size;
  SP_PUT(p, "<div class=wires>");
  for (ptrdiff_t g = 0; g < collective->group_count && g < MOST_GROUPS; g++) {
    SP_PUT(p, "<div class=wire>");
    for (int i = 0; i < size; i++) {
      if (size > MOST_BEADS && i == MOST_BEADS - 3) {
        SP_PUT(p, "<span class=gap>&hellip;</span>");
        i = size - 1;
      }
      SP_PUT(p, "<span class=bead>%" PRId64 "</span>", collective->groups[g * size + i]);
    }
    SP_PUT(p, "</div>");
  }
  if (collective->group_count > MOST_GROUPS)
    SP_PUT(p, "<span class=dim>and %d more</span>", collective->group_count - MOST_GROUPS);
  SP_PUT(p, "</div>");
}

static void draw_collectives(const sp_page *p, const sp_tallies *collectives) {
  if (!collectives->list.count) return;
  SP_PUT(p, "<div class=line><span class=label>Collectives</span><div class=body>");
  for (int i = 0; i < collectives->list.count && i < MOST_DIAGRAMS; i++) {
    const sp_tally *tally = collectives->list.items[i];
    SP_PUT(p, "<div class=collective><p><b>%s</b> <span class=dim>%s%s%s</span></p>",
           sp_html(p, tally->op, SP_HTML_LABEL), sp_count_phrase(p->book, tally->count, "node"),
           tally->groups ? ", " : "", sp_groups_phrase(p->book, tally));
    bool has_pairs = !strcmp(tally->op, "CollectivePermute") && tally->group_size == 2;
    if (tally->groups && has_pairs) draw_pairs(p, tally);
    else if (tally->groups) draw_groups(p, tally);
    SP_PUT(p, "</div>\n");
  }
  if (collectives->list.count > MOST_DIAGRAMS)
    SP_PUT(p, "<p class=\"dim note\">and %d more</p>", collectives->list.count - MOST_DIAGRAMS);
  SP_PUT(p, "</div></div>\n");
}

void sp_draw_cluster(const sp_page *p, const sp_cluster_info *cluster) {
  SP_PUT(p, "<section class=cluster><p class=title><b>%s</b> <span class=dim>%s</span></p>\n",
         sp_html(p, cluster->name, SP_HTML_LABEL), sp_cluster_phrase(p->book, cluster));
  if (cluster->problem)
    SP_PUT(p, "<p class=problem>%s</p>", sp_html(p, cluster->problem, SP_HTML_CELL));
  draw_replicas(p, cluster);
  draw_hosts(p, cluster);
  draw_tensors(p, cluster);
  draw_collectives(p, &cluster->collectives);
  SP_PUT(p, "</section>\n");
}
