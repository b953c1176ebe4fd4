// Writing the page. Markup comes only from format strings, and users' text only through sp_html.
#pragma once

#include "inspect/phrases.h"

typedef struct sp_page {
  sp_notebook *book;
  sp_text *out;
} sp_page;

#define SP_PUT(page, ...) sp_text_format((page)->out, __VA_ARGS__)

// Safe in an element or a quoted attribute. It is cut to `most` characters.
const char *sp_html(const sp_page *page, const char *text, int most);
enum { SP_HTML_LABEL = 64, SP_HTML_CELL = 2000 };

// The host, and the clusters that it drives.
void sp_draw_pod(const sp_page *page, const sp_part_info *part);
void sp_draw_cluster(const sp_page *page, const sp_cluster_info *cluster);

void sp_put_style(const sp_page *page);
