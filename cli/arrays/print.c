#include "cli/arrays/print.h"

#include <inttypes.h>
#include <string.h>

#include "cli/arrays/element.h"

enum { LINE_WIDTH = 80, ARRAY_DIGITS = 6, MAX_UNELIDED_ELEMENTS = 1000, EDGE_ITEMS = 3 };

typedef struct printer printer;
struct printer {
  const sp_tensor *tensor;
  int rank;
  const int64_t *dims;
  bool elide;
  float_style style;
  int width;  // Of the widest number.
  int column; // Of the cursor.
};

// The next position along `axis` that is shown.
static int64_t next_shown(const printer *p, int axis, int64_t i) {
  int64_t tail = p->dims[axis] - EDGE_ITEMS;
  return p->elide && i + 1 == EDGE_ITEMS && tail > EDGE_ITEMS ? tail : i + 1;
}

// `block` numbers the subarrays of this axis. The recursion is as deep as the rank.
static void visit_shown(printer *p, int axis, int64_t block, void (*visit)(printer *, int64_t)) {
  if (axis == p->rank) visit(p, block);
  else
    for (int64_t i = 0; i < p->dims[axis]; i = next_shown(p, axis, i))
      visit_shown(p, axis + 1, block * p->dims[axis] + i, visit);
}

static void fit_style(printer *p, int64_t index) { element_fit_style(p->tensor, index, &p->style); }

static void fit_width(printer *p, int64_t index) {
  int width = (int)strlen(element_format(p->tensor, index, &p->style).text);
  if (width > p->width) p->width = width;
}

static void start_line(printer *p, int blank_lines, int indent) {
  for (int i = 0; i <= blank_lines; i++) putchar('\n');
  p->column = printf("%*s", indent, "");
}

static void put_word(printer *p, bool is_first, int width, const char *word) {
  int size = (int)strlen(word);
  bool fits = p->column + 1 + (size > width ? size : width) + p->rank <= LINE_WIDTH;
  if (!is_first && fits) p->column += printf(" ");
  else if (!is_first) start_line(p, 0, p->rank);
  p->column += printf("%*s", width, word);
}

static void put_row(printer *p, int64_t row) {
  int axis = p->rank - 1;
  for (int64_t i = 0, previous = -1; i < p->dims[axis]; previous = i, i = next_shown(p, axis, i)) {
    if (i != previous + 1) put_word(p, false, 0, "...");
    element_text element = element_format(p->tensor, row * p->dims[axis] + i, &p->style);
    put_word(p, i == 0, p->width, element.text);
  }
}

static void put_block(printer *p, int axis, int64_t block) {
  p->column += printf("[");
  int blank_lines = p->rank - axis - 2;
  if (axis == p->rank - 1) put_row(p, block);
  else
    for (int64_t i = 0, previous = -1; i < p->dims[axis];
         previous = i, i = next_shown(p, axis, i)) {
      if (i != previous + 1) {
        start_line(p, blank_lines, axis + 1);
        fputs("...", stdout);
      }
      if (i) start_line(p, blank_lines, axis + 1);
      put_block(p, axis + 1, block * p->dims[axis] + i);
    }
  putchar(']');
}

static void put_elements(const sp_tensor *tensor) {
  printer p = {tensor, sp_tensor_rank(tensor), sp_tensor_dims(tensor),
               .elide = sp_tensor_element_count(tensor) > MAX_UNELIDED_ELEMENTS,
               .style = {ARRAY_DIGITS}};
  visit_shown(&p, 0, 0, fit_style);
  if (sp_tensor_dtype(tensor) != SP_STRING) visit_shown(&p, 0, 0, fit_width);
  put_block(&p, 0, 0);
}

void print_tensor(const char *name, const sp_tensor *tensor) {
  put_escaped(name, strlen(name), stdout);
  if (sp_tensor_rank(tensor) == 0) {
    printf(" %s\n", element_format_scalar(tensor, ALL_DIGITS).text);
    return;
  }
  printf(" %s", sp_dtype_name(sp_tensor_dtype(tensor)));
  for (int i = 0; i < sp_tensor_rank(tensor); i++)
    printf("%c%" PRId64, i ? ',' : '[', sp_tensor_dims(tensor)[i]);
  puts("]");
  if (sp_tensor_element_count(tensor)) put_elements(tensor);
  else fputs("[]", stdout);
  putchar('\n');
}
