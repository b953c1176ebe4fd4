// The description for a terminal: short, aligned, and with no control character but the newline.
#include <string.h>

#include "base/numbers.h"
#include "inspect/phrases.h"
#include "inspect/tables.h"

enum {
  MOST_ROWS = 8,
  MOST_PARTS = 64,
  WIDEST_COLUMN = 48,
  WIDEST_PHRASE = 160,
  LONGEST_MESSAGE = 400,
};

typedef struct {
  sp_notebook *book;
  sp_text *out;
} printer;

static void print_line(const printer *p, const char *lead, const char *text) {
  sp_text_format(p->out, "%s%s\n", lead, sp_printable(p->book, text, LONGEST_MESSAGE));
}

// The library's messages list things on lines of their own, each indented.
static void print_message(const printer *p, const char *lead, const char *message) {
  for (int i = 0; i <= MOST_ROWS; i++) {
    const char *end = strstr(message, "\n  ");
    print_line(p, i ? "    " : lead,
               end ? sp_note_format(p->book, "%.*s", (int)(end - message), message) : message);
    if (!end) return;
    message = end + strlen("\n  ");
  }
  print_line(p, "    ", "...");
}

static int last_cell(const sp_row *row) {
  int last = SP_TABLE_COLUMNS - 1;
  while (last && !*row->cells[last]) last--;
  return last;
}

// A row's last cell may run on, and so does not widen its column.
static void print_rows(const printer *p, sp_row *rows, int count) {
  int widths[SP_TABLE_COLUMNS] = {0};
  for (sp_row *row = rows; row < rows + count; row++) {
    for (int c = 0, last = last_cell(row); c <= last; c++) {
      row->cells[c] =
          sp_printable(p->book, row->cells[c], c < last ? WIDEST_COLUMN : WIDEST_PHRASE);
      if (c < last) widths[c] = (int)sp_max_i64(widths[c], sp_printed_width(row->cells[c]));
    }
  }
  for (const sp_row *row = rows; row < rows + count; row++) {
    int last = last_cell(row);
    for (int c = 0; c < last; c++)
      if (widths[c])
        sp_text_format(p->out, "  %s%*s", row->cells[c],
                       widths[c] - sp_printed_width(row->cells[c]), "");
    sp_text_format(p->out, "  %s\n", row->cells[last]);
  }
}

static void print_section(const printer *p, sp_section *section) {
  sp_text_format(p->out, "\n%s", sp_printable(p->book, section->title, WIDEST_PHRASE));
  print_line(p, *section->summary ? ": " : "", section->summary);
  if (section->problem) print_message(p, "  problem: ", section->problem);
  if (section->rows.count) print_rows(p, section->rows.items, section->rows.count);
}

static void print_command(const printer *p, const sp_command_info *command) {
  if (command->obstacle) print_message(p, "\nIt cannot run as it stands\n  ", command->obstacle);
  if (!command->line) return;
  sp_text_format(p->out, "\n%s\n  %s\n", sp_command_title(command), command->line);
  if (command->url) print_line(p, "  the folder data must hold the files of ", command->url);
  if (!command->feeds.count) return;
  sp_text_format(p->out, "  %s", sp_feeds_phrase(command));
  for (int i = 0; i < command->feeds.count && i < MOST_ROWS; i++) {
    const sp_value_info *feed = &command->feeds.items[i];
    sp_text_format(p->out, "%s %s %s", i ? "," : "",
                   sp_printable(p->book, feed->name, WIDEST_PHRASE), sp_type_phrase(p->book, feed));
  }
  if (command->feeds.count > MOST_ROWS)
    sp_text_format(p->out, " and %d more", command->feeds.count - MOST_ROWS);
  sp_text_format(p->out, "\n");
}

static void print_faults(const printer *p, const sp_part_info *part) {
  if (part->faults.count) sp_text_format(p->out, "\nA TPU would refuse it\n");
  for (int i = 0; i < part->faults.count && i < MOST_ROWS; i++)
    print_message(p, "  ", sp_fault_phrase(p->book, &part->faults.items[i]));
  if (part->faults.count > MOST_ROWS)
    sp_text_format(p->out, "  ... and %d more\n", part->faults.count - MOST_ROWS);
}

static void print_part(const printer *p, const sp_part_info *part) {
  if (part->node_count) print_line(p, "", sp_part_summary(p->book, part));
  if (part->problem) print_message(p, "problem: ", part->problem);
  sp_sections sections = sp_tabulate(p->book, part, MOST_ROWS);
  for (int i = 0; i < sections.count; i++) print_section(p, &sections.items[i]);
  print_faults(p, part);
  if (part->conversion.line)
    sp_text_format(p->out, "\nTo cut its forward pass out\n  %s\n", part->conversion.line);
  if (part->command.line || part->command.obstacle != part->problem)
    print_command(p, &part->command);
}

void sp_describe_as_text(const sp_description *description, sp_notebook *book, sp_text *out) {
  printer p = {book, out};
  int count = description->contents.part_count;
  sp_text_format(out, "%s: %s\n", sp_printable(book, description->contents.path, LONGEST_MESSAGE),
                 sp_format_phrase(book, description));
  for (int i = 0; i < count && i < MOST_PARTS; i++) {
    const char *title = sp_part_phrase(book, description, i);
    if (title) sp_text_format(out, "\n==== %s ====\n", title);
    print_part(&p, &description->parts[i]);
  }
  if (count > MOST_PARTS)
    sp_text_format(out, "\n... and %d more; --json has all\n", count - MOST_PARTS);
}
