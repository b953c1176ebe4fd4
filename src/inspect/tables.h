// A part of a model as tables of words, which the text and the page both lay out.
#pragma once

#include "inspect/description.h"

enum { SP_TABLE_COLUMNS = 4 };

// Cells are as the file has them: neither escaped nor cut.
typedef struct sp_row {
  const char *cells[SP_TABLE_COLUMNS];
} sp_row;

typedef struct sp_section {
  const char *title, *summary;
  const char *problem; // Or NULL.
  sp_row heading;
  SP_VECTOR(sp_row) rows;
} sp_section;

typedef SP_VECTOR(sp_section) sp_sections;

// Each list has at most `most` rows, and then one that says how many are left out.
sp_sections sp_tabulate(sp_notebook *book, const sp_part_info *part, int most);
// Its tags, producer and size.
const char *sp_part_summary(sp_notebook *book, const sp_part_info *part);
