// Quantities in three significant digits, returned by value: puts(time_text(1500).text).
#pragma once

typedef struct {
  char text[32];
} quantity_text;

quantity_text time_text(double nanoseconds);            // 1.50 us
quantity_text rate_text(double rate, const char *unit); // 93.2 GFLOP/s
