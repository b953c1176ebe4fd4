#include "cli/common/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/arrays/element.h"
#include "cli/common/report.h"

// In seconds.
#define BAR_DELAY 0.5
#define BAR_INTERVAL 0.1
#define LINE_INTERVAL 3.0
#define RATE_MEMORY 5.0

enum {
  SCALAR_DIGITS = 4,
  SCALAR_WIDTH = 7, // Room for a usual value, so that the bar keeps its size as values change.
  MIN_BAR_WIDTH = 10,
  MAX_BAR_WIDTH = 40,
  DEFAULT_COLUMNS = 80,
  MAX_COLUMNS = 400,
  RIGHT_MARGIN = 3, // A "^C" echoed after the bar must not wrap either.
};

static atomic_bool bar_is_drawn;

// Fields that are dropped from the right when there is no room. It counts bytes, which are never
// fewer than columns.
typedef struct {
  char text[MAX_COLUMNS + 1];
  int size, limit;
  bool is_full;
} line;

PRINTF(2) static void add_field(line *l, const char *format, ...) {
  if (l->is_full) return;
  va_list args;
  va_start(args, format);
  int size = vsnprintf(l->text + l->size, (size_t)(l->limit - l->size) + 1, format, args);
  va_end(args);
  l->is_full = size < 0 || size > l->limit - l->size;
  if (l->is_full) l->text[l->size] = '\0';
  else l->size += size;
}

static void add_duration(line *l, double seconds, const char *label) {
  int64_t s = llround(fmin(seconds, INT32_MAX));
  int days = (int)(s / 86400), hours = (int)(s / 3600), minutes = (int)(s / 60 % 60);
  if (days > 1) add_field(l, "  %d days %s", days, label);
  else if (hours) add_field(l, "  %d:%02d:%02d %s", hours, minutes, (int)(s % 60), label);
  else add_field(l, "  %d:%02d %s", minutes, (int)(s % 60), label);
}

static void add_rate(line *l, double rate) {
  int decimals = rate >= 100 ? 0 : rate >= 10 ? 1 : rate >= 0.1 ? 2 : 4;
  add_field(l, "  %.*f steps/s", decimals, rate);
}

static bool is_printable(const char *name) {
  for (; *name; name++)
    if (*name < ' ' || *name > '~') return false;
  return true;
}

static void add_scalars(line *l, const progress *p) {
  for (size_t i = 0; i < p->result_count && !l->is_full; i++) {
    const sp_tensor *result = p->results[i];
    if (!result || sp_tensor_rank(result) || sp_tensor_dtype(result) == SP_STRING) continue;
    if (!is_printable(p->names[i])) continue;
    add_field(l, "  %s %-*s", p->names[i], p->on_terminal ? SCALAR_WIDTH : 0,
              element_format_scalar(result, SCALAR_DIGITS).text);
  }
}

static int terminal_columns(void) {
  struct winsize size;
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) || !size.ws_col) return DEFAULT_COLUMNS;
  return size.ws_col < MAX_COLUMNS ? size.ws_col : MAX_COLUMNS;
}

// The bar takes the room that the fields leave, in coarse increments so that it seldom jumps.
static void draw_bar(const line *fields, double fraction) {
  int width = fields->limit - fields->size - (int)strlen("[] ");
  width = width > MAX_BAR_WIDTH ? MAX_BAR_WIDTH : width - width % MIN_BAR_WIDTH;
  flockfile(stderr);
  fputc('\r', stderr);
  if (width >= MIN_BAR_WIDTH && !isnan(fraction)) {
    int filled = (int)(fraction * width);
    fputc('[', stderr);
    for (int i = 0; i < width; i++) fputc(i < filled ? '=' : i == filled ? '>' : ' ', stderr);
    fputs("] ", stderr);
  }
  fprintf(stderr, "%s\033[K", fields->text);
  fflush(stderr);
  atomic_store(&bar_is_drawn, true);
  funlockfile(stderr);
}

static void show(progress *p, int64_t done, double rate, double seconds, const char *label) {
  line fields = {.limit = p->on_terminal ? terminal_columns() - RIGHT_MARGIN : MAX_COLUMNS};
  if (fields.limit < 0) fields.limit = 0;
  int digits = p->on_terminal ? snprintf(NULL, 0, "%" PRId64, p->total_steps) : 0;
  add_field(&fields, "%*" PRId64, digits, done);
  if (p->total_steps) add_field(&fields, "/%" PRId64, p->total_steps);
  add_rate(&fields, rate);
  add_duration(&fields, seconds, label);
  add_scalars(&fields, p);
  if (p->on_terminal)
    draw_bar(&fields, p->total_steps ? (double)done / (double)p->total_steps : NAN);
  else fprintf(stderr, "step %s\n", fields.text);
  p->has_shown = true;
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void progress_start(progress *p) {
  const char *terminal = getenv("TERM");
  p->on_terminal = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
  p->start = p->mark = seconds_now();
  p->next_show = p->start + (p->on_terminal ? BAR_DELAY : LINE_INTERVAL);
}

// An exponential average over time, which soon forgets a first step that was spent compiling.
static void measure_rate(progress *p, int64_t steps_done, double now) {
  double interval = now - p->mark;
  double weight = expm1(-interval / RATE_MEMORY) / expm1((p->start - now) / RATE_MEMORY);
  p->rate += weight * ((double)(steps_done - p->steps_at_mark) / interval - p->rate);
  p->mark = now;
  p->steps_at_mark = steps_done;
}

void progress_update(progress *p, int64_t steps_done) {
  double now = seconds_now();
  if (now < p->next_show || steps_done == p->total_steps) return;
  measure_rate(p, steps_done, now);
  if (!p->total_steps) show(p, steps_done, p->rate, now - p->start, "so far");
  else show(p, steps_done, p->rate, (double)(p->total_steps - steps_done) / p->rate, "left");
  p->next_show = now + (p->on_terminal ? BAR_INTERVAL : LINE_INTERVAL);
}

void progress_finish(progress *p, int64_t steps_done) {
  if (!p->has_shown) return;
  double elapsed = seconds_now() - p->start;
  show(p, steps_done, (double)steps_done / elapsed, elapsed, "total");
  if (atomic_exchange(&bar_is_drawn, false)) fputc('\n', stderr);
}

void progress_erase_bar(void) {
  if (atomic_exchange(&bar_is_drawn, false)) fputs("\r\033[K", stderr);
}
