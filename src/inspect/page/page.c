// The page: a drawing of each part's pod, with its tables below. It has no script, and loads
// nothing.
#include "inspect/page/page.h"

#include <string.h>

#include "inspect/tables.h"

enum { MOST_ROWS = 500, MOST_OPEN_ROWS = 24, MOST_PARTS = 100 };

const char *sp_html(const sp_page *page, const char *text, int most) {
  sp_text escaped = {0};
  for (text = sp_printable(page->book, text, most); *text; text++) {
    if (strchr("&<>\"'", *text)) sp_text_format(&escaped, "&#%d;", *text);
    else sp_text_append(&escaped, text, 1);
  }
  return sp_note_text(page->book, &escaped);
}

static void put_problem(const sp_page *p, const char *message) {
  SP_PUT(p, "<p class=problem>");
  for (const char *end; (end = strstr(message, "\n  ")); message = end + strlen("\n  ")) {
    const char *line = sp_note_format(p->book, "%.*s", (int)(end - message), message);
    SP_PUT(p, "%s<br>", sp_html(p, line, SP_HTML_CELL));
  }
  SP_PUT(p, "%s</p>\n", sp_html(p, message, SP_HTML_CELL));
}

static void put_table(const sp_page *p, const sp_section *section) {
  bool is_used[SP_TABLE_COLUMNS] = {0};
  for (int i = 0; i < section->rows.count; i++)
    for (int c = 0; c < SP_TABLE_COLUMNS; c++)
      is_used[c] |= *section->rows.items[i].cells[c] != '\0';
  SP_PUT(p, "<table><thead><tr>");
  for (int c = 0; c < SP_TABLE_COLUMNS; c++)
    if (is_used[c]) SP_PUT(p, "<th>%s", section->heading.cells[c]);
  SP_PUT(p, "<tbody>\n");
  for (int i = 0; i < section->rows.count; i++) {
    SP_PUT(p, "<tr>");
    for (int c = 0; c < SP_TABLE_COLUMNS; c++)
      if (is_used[c])
        SP_PUT(p, "<td class=col%d>%s</td>", c,
               sp_html(p, section->rows.items[i].cells[c], SP_HTML_CELL));
    SP_PUT(p, "\n");
  }
  SP_PUT(p, "</table>");
}

static void put_section(const sp_page *p, const sp_section *section) {
  bool folds = section->rows.count;
  SP_PUT(p, "%s<b>%s</b> <span class=dim>%s</span>%s",
         !folds ? "<div class=sheet><p class=title>"
         : section->rows.count > MOST_OPEN_ROWS && !section->problem
             ? "<details class=sheet><summary class=title>"
             : "<details class=sheet open><summary class=title>",
         sp_html(p, section->title, SP_HTML_CELL), sp_html(p, section->summary, SP_HTML_CELL),
         folds ? "</summary>" : "</p>");
  if (section->problem) put_problem(p, section->problem);
  if (folds) put_table(p, section);
  SP_PUT(p, "%s\n", folds ? "</details>" : "</div>");
}

static void put_faults(const sp_page *p, const sp_part_info *part) {
  if (part->faults.count) SP_PUT(p, "<h3>A TPU would refuse it</h3>");
  for (int i = 0; i < part->faults.count && i < MOST_OPEN_ROWS; i++)
    put_problem(p, sp_fault_phrase(p->book, &part->faults.items[i]));
  if (part->faults.count > MOST_OPEN_ROWS)
    SP_PUT(p, "<p class=dim>and %d more</p>", part->faults.count - MOST_OPEN_ROWS);
}

static void put_line(const sp_page *p, const char *title, const char *line) {
  // A span for each word, so that no flag breaks after its dashes.
  SP_PUT(p, "<h3>%s</h3><pre class=command><span>", title);
  for (const char *c = sp_html(p, line, INT32_MAX); *c; c++) {
    if (*c == ' ') SP_PUT(p, "</span> <span>");
    else sp_text_append(p->out, c, 1);
  }
  SP_PUT(p, "</span></pre>\n");
}

static void put_command(const sp_page *p, const sp_command_info *command) {
  if (command->obstacle) {
    SP_PUT(p, "<h3>It cannot run as it stands</h3>");
    put_problem(p, command->obstacle);
  }
  if (!command->line) return;
  put_line(p, sp_command_title(command), command->line);
  if (command->url)
    SP_PUT(p, "<p class=chips><span class=dim>the folder data must hold the files of %s</span></p>",
           sp_html(p, command->url, SP_HTML_CELL));
  if (!command->feeds.count) return;
  SP_PUT(p, "<p class=chips><span class=dim>%s</span>", sp_feeds_phrase(command));
  for (int i = 0; i < command->feeds.count && i < MOST_OPEN_ROWS; i++)
    SP_PUT(p, "<span class=chip>%s <i>%s</i></span>",
           sp_html(p, command->feeds.items[i].name, SP_HTML_CELL),
           sp_type_phrase(p->book, &command->feeds.items[i]));
  if (command->feeds.count > MOST_OPEN_ROWS)
    SP_PUT(p, "<span class=dim>and %d more</span>", command->feeds.count - MOST_OPEN_ROWS);
  SP_PUT(p, "</p>\n");
}

static void put_part(const sp_page *p, const sp_part_info *part, const char *title) {
  SP_PUT(p, "<article>");
  if (title) SP_PUT(p, "<h2>%s</h2>", title);
  if (part->node_count)
    SP_PUT(p, "<p class=dim>%s</p>\n", sp_html(p, sp_part_summary(p->book, part), SP_HTML_CELL));
  if (part->problem) put_problem(p, part->problem);
  if (part->node_count) sp_draw_pod(p, part);
  put_faults(p, part);
  if (part->command.line || part->command.obstacle != part->problem) put_command(p, &part->command);
  if (part->conversion.line) put_line(p, "To cut its forward pass out", part->conversion.line);
  sp_sections sections = sp_tabulate(p->book, part, MOST_ROWS);
  if (sections.count) SP_PUT(p, "<h3>Details</h3>");
  for (int i = 0; i < sections.count; i++) put_section(p, &sections.items[i]);
  SP_PUT(p, "</article>\n");
}

void sp_describe_as_html(const sp_description *description, sp_notebook *book, sp_text *out) {
  const sp_page page = {book, out}, *p = &page;
  const char *path = sp_html(p, description->path, SP_HTML_CELL);
  int count = description->contents.part_count;
  SP_PUT(p,
         "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\n"
         "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
         "'unsafe-inline'\">\n"
         "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
         "<title>%s</title>\n",
         path);
  sp_put_style(p);
  SP_PUT(p, "<main><p class=eyebrow>softpod inspect &middot; %s</p><h1>%s</h1>\n",
         sp_format_phrase(book, description), path);
  for (int i = 0; i < count && i < MOST_PARTS; i++)
    put_part(p, &description->parts[i], sp_part_phrase(book, description, i));
  if (count > MOST_PARTS) SP_PUT(p, "<p class=dim>and %d more</p>", count - MOST_PARTS);
  SP_PUT(p, "</main></html>\n");
}
