#include "cli/common/flags.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/common/report.h"

enum { HELP_COLUMN = 23 };

bool is_help_flag(const char *word) { return !strcmp(word, "--help") || !strcmp(word, "-h"); }

bool flags_ask_for_help(char *const *words) {
  for (; *words && strcmp(*words, "--") != 0; words++)
    if (is_help_flag(*words)) return true;
  return false;
}

static bool is_joiner(char c) { return c == '-' || c == '_'; }

bool flag_is_named_by(const char *name, const char *word) {
  if (!*name || strncmp(word, "--", 2) != 0) return false;
  for (word += 2; *name; name++, word++)
    if (*word != *name && !(is_joiner(*word) && is_joiner(*name))) return false;
  return !*word || *word == '=';
}

static const flag *find_flag(const flag *flags, const char *word) {
  size_t dashes = strspn(word, "-");
  suggestion guess = {word + dashes, strcspn(word + dashes, "=")};
  for (const flag *f = flags; f->name; f++) {
    if (flag_is_named_by(f->name, word)) return f;
    if (*f->name) suggestion_consider(&guess, f->name);
  }
  int size = (int)(dashes + guess.size);
  if (guess.best) report(SP_OK, "unknown flag %.*s; did you mean --%s?", size, word, guess.best);
  else report(SP_OK, "unknown flag %.*s", size, word);
  return NULL;
}

static bool store_number(const flag *f, const char *value) {
  errno = 0;
  long long number = strtoll(value, NULL, 10);
  bool only_digits = !value[strspn(value, "0123456789")];
  if (!only_digits || number < f->min)
    return FAIL_USAGE("--%s takes a whole number, %" PRId64 " or more, not '%s'", f->name, f->min,
                      value);
  if (errno || number > f->max)
    return FAIL_USAGE("--%s is at most %" PRId64 ", not %s", f->name, f->max, value);
  *f->number = number;
  return true;
}

// Digits, perhaps with a fraction; 0 if there are none.
static double read_decimal(const char *text, const char **rest) {
  char *end;
  double number = strtod(text, &end);
  *rest = text + strspn(text, "0123456789.");
  return end == *rest ? number : 0;
}

// Every unit is a power of 1024, however it is spelt.
static bool store_size(const flag *f, const char *value) {
  static const char units[] = "KMGT";
  const char *rest;
  double bytes = read_decimal(value, &rest);
  const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  if (unit) {
    bytes *= (double)(INT64_C(1) << 10 * (unit - units + 1));
    rest += !strcasecmp(rest + 1, "iB") || !strcasecmp(rest + 1, "i") ? 2 : 1;
  }
  if (bytes < 1 || bytes >= 0x1p63 || (*rest && strcasecmp(rest, "B") != 0))
    return FAIL_USAGE("--%s takes a size such as 512M or 2G, not '%s'", f->name, value);
  *f->size = (size_t)bytes;
  return true;
}

static bool store_seconds(const flag *f, const char *value) {
  enum { MOST_SECONDS = 1000000000 };
  char *rest;
  double seconds = strtod(value, &rest);
  if (*rest || !(seconds > 0 && seconds <= MOST_SECONDS))
    return FAIL_USAGE("--%s takes a number of seconds above 0 and at most %d, not '%s'", f->name,
                      MOST_SECONDS, value);
  *f->seconds = seconds;
  return true;
}

static bool store(const flag *f, const char *value) {
  if (f->is_given) {
    *f->is_given = true;
    return !value || FAIL_USAGE("--%s takes no value", f->name);
  }
  if (!value || !*value)
    return FAIL_USAGE("--%s needs a value, as in --%s=%s", f->name, f->name, f->value_name);
  if (f->is_pair && (*value == '=' || !strchr(value, '=')))
    return FAIL_USAGE("--%s takes %s, not '%s'", f->name, f->value_name, value);
  if (f->list) return names_add(f->list, value);
  if (f->number) return store_number(f, value);
  if (f->size) return store_size(f, value);
  if (f->seconds) return store_seconds(f, value);
  *f->text = value;
  return true;
}

bool flags_parse(const flag *flags, char *const *words, name_list *operands) {
  bool flags_ended = false;
  while (*words) {
    const char *word = *words++;
    if (flags_ended || word[0] != '-' || !word[1]) {
      if (!names_add(operands, word)) return false;
    } else if (!strcmp(word, "--")) {
      flags_ended = true;
    } else {
      const flag *f = find_flag(flags, word);
      if (!f) return false;
      const char *equals = strchr(word, '=');
      const char *value = equals ? equals + 1 : f->implied;
      if (!value && !f->is_given && *words && strncmp(*words, "--", 2) != 0) value = *words++;
      if (!store(f, value)) return false;
    }
  }
  return true;
}

void flags_print(const flag *flags) {
  for (const flag *f = flags; f->name; f++) {
    if (!*f->name) {
      if (f[1].name && *f[1].name) printf("\n%s:\n", f->help);
      continue;
    }
    int width = printf("  --%s", f->name);
    if (!f->is_given) width += printf(f->implied ? "[=%s]" : " %s", f->value_name);
    if (width + 2 > HELP_COLUMN) {
      putchar('\n');
      width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", f->help);
  }
}
