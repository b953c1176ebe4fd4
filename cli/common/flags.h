// A command's flags as one table, which drives both parsing and --help. The man page and the
// shells' completion are made from --help: after changing a table, run `make share`.
#pragma once

#include <stdint.h>

#include "cli/common/names.h"

// Exactly one of `text`, `list`, `number`, `size`, `seconds` and `is_given` says where the value
// goes. A list collects every value; otherwise the last one wins.
typedef struct {
  const char *name; // Without the dashes. NULL ends a table.
  // "a|b" lists the choices. The shells complete FILE, FILE.EXT, DIR, PATH, PREFIX and MODEL.
  const char *value_name;
  const char *help;
  const char **text;
  name_list *list;
  int64_t *number;
  int64_t min, max;
  size_t *size;        // In bytes, from a value such as 512M.
  double *seconds;     // Above 0.
  bool *is_given;      // For a flag that takes no value.
  const char *implied; // If set, the value of the bare flag; another must follow an equals sign.
  int only_for;        // If not 0, the set of commands that have it, in a table that they share.
  bool is_pair;        // Its value has an equals sign, with something before it.
} flag;

// A row that starts a group in --help.
#define FLAG_GROUP(title)                                                                          \
  { "", .help = (title) }

bool is_help_flag(const char *word);
// Whether --help or -h comes before any "--". `words` ends with NULL.
bool flags_ask_for_help(char *const *words);
// Whether `word` is "--name" or "--name=...". In the name, '-' and '_' stand for each other.
bool flag_is_named_by(const char *name, const char *word);
// Reads "--name value" and "--name=value". Other words, and all after "--", are operands.
bool flags_parse(const flag *flags, char *const *words, name_list *operands);
void flags_print(const flag *flags);
