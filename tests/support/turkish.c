#include "support/turkish.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/testing.h"

void enter_turkish_locale(void) {
  setenv("LOCPATH", LOCALES_FOLDER, 1);
  const char *name = setlocale(LC_ALL, "tr_TR.ISO-8859-9");
  unsetenv("LOCPATH");
  if (!name) skip();
  char half[8];
  snprintf(half, sizeof half, "%g", 0.5);
  assert_string_equal(half, "0,5");
}

void leave_turkish_locale(void) { assert_non_null(setlocale(LC_ALL, "C")); }
