#include "runtime/explain/grid.h"

#include <stdio.h>
#include <string.h>

enum { MOST_ROWS = 8, MOST_COLUMNS = 8, MOST_HOLDERS = 4, CELL_BYTES = 40 };

typedef struct {
  const sp_groups *holders;
  int rows, columns; // Of all the tiles.
  int shown_rows, shown_columns, cell_width;
} grid;

static bool is_whole(const sp_tiles *tiles) { return tiles->holders.count <= 1; }

// The last axis that is cut runs across, except that the rows of a matrix run down.
static int count_columns(const sp_tiles *tiles, int rank) {
  for (int axis = rank - 1; axis >= (rank > 1); axis--)
    if (sp_tiles_along(tiles, axis) > 1) return sp_tiles_along(tiles, axis);
  return 1;
}

static int write_cell(const grid *g, int row, int column, char cell[CELL_BYTES]) {
  int size = g->holders->size, length = 0;
  const int32_t *cores = &g->holders->members[(ptrdiff_t)(row * g->columns + column) * size];
  for (int i = 0; i < size && i < MOST_HOLDERS; i++)
    length += snprintf(cell + length, CELL_BYTES - (size_t)length, i ? ",%d" : "%d", cores[i]);
  if (size > MOST_HOLDERS) length += snprintf(cell + length, CELL_BYTES - (size_t)length, ",...");
  return length;
}

static void draw_rule(const grid *g, sp_text *out) {
  static const char dashes[CELL_BYTES] = "---------------------------------------";
  sp_text_format(out, "    +");
  for (int column = 0; column < g->shown_columns; column++)
    sp_text_format(out, "%.*s+", g->cell_width + 2, dashes);
  sp_text_format(out, "\n");
}

static void draw_row(const grid *g, int row, sp_text *out) {
  sp_text_format(out, "    |");
  for (int column = 0; column < g->shown_columns; column++) {
    char cell[CELL_BYTES];
    write_cell(g, row, column, cell);
    sp_text_format(out, " %*s |", g->cell_width, cell);
  }
  if (!row && g->columns > g->shown_columns)
    sp_text_format(out, " and %d more across", g->columns - g->shown_columns);
  sp_text_format(out, "\n");
}

static void write_caption(const sp_tiles *tiles, int rank, sp_text *out) {
  sp_text_format(out, is_whole(tiles) ? "  whole on every core" : "  cut");
  for (int axis = 0, named = 0; axis < rank; axis++)
    if (sp_tiles_along(tiles, axis) > 1)
      sp_text_format(out, "%s in %d along axis %d", named++ ? "," : "", tiles->parts[axis], axis);
  sp_text_format(out, "\n");
}

void sp_draw_tiles(const sp_tiles *tiles, int rank, sp_text *out) {
  write_caption(tiles, rank, out);
  if (is_whole(tiles)) return;
  int columns = count_columns(tiles, rank), rows = tiles->holders.count / columns;
  grid g = {&tiles->holders, rows, columns, (int)sp_min_i64(rows, MOST_ROWS),
            (int)sp_min_i64(columns, MOST_COLUMNS)};
  for (int i = 0; i < g.shown_rows * g.shown_columns; i++) {
    char cell[CELL_BYTES];
    int width = write_cell(&g, i / g.shown_columns, i % g.shown_columns, cell);
    if (width > g.cell_width) g.cell_width = width;
  }
  draw_rule(&g, out);
  for (int row = 0; row < g.shown_rows; row++) {
    draw_row(&g, row, out);
    draw_rule(&g, out);
  }
  if (rows > g.shown_rows) sp_text_format(out, "    and %d more down\n", rows - g.shown_rows);
}

bool sp_same_drawing(const sp_tiles *a, int a_rank, const sp_tiles *b, int b_rank) {
  if (is_whole(a) || is_whole(b)) return is_whole(a) == is_whole(b);
  for (int axis = 0; axis < SP_MAX_RANK; axis++)
    if (sp_tiles_along(a, axis) != sp_tiles_along(b, axis)) return false;
  return count_columns(a, a_rank) == count_columns(b, b_rank) &&
         !memcmp(a->holders.members, b->holders.members,
                 (size_t)a->holders.count * (size_t)a->holders.size * sizeof(int32_t));
}
