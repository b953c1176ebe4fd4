#include "cli/common/units.h"

#include <stdio.h>

// `prefixes` rise by factors of 1000, and end with NULL.
static quantity_text scale(double value, const char *const *prefixes, const char *unit) {
  for (; value >= 999.5 && prefixes[1]; prefixes++) value /= 1000;
  int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  quantity_text out;
  snprintf(out.text, sizeof out.text, "%.*f %s%s", decimals, value, *prefixes, unit);
  return out;
}

quantity_text time_text(double nanoseconds) {
  return scale(nanoseconds, (const char *[]){"n", "u", "m", "", NULL}, "s");
}

quantity_text rate_text(double rate, const char *unit) {
  return scale(rate, (const char *[]){"", "k", "M", "G", "T", NULL}, unit);
}
