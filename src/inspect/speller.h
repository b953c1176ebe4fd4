// Appends the words of a command line.
#pragma once

#include "inspect/describer.h"

typedef struct sp_speller {
  sp_describer *describer;
  sp_command_info *command;
} sp_speller;

void sp_spell_word(const sp_speller *p, const char *word);
void sp_spell_flag(const sp_speller *p, const char *flag, const char *value);
// The flag once for each value.
void sp_spell_each(const sp_speller *p, const char *flag, const sp_words *values);
// The flag once, with commas between the values. Nothing if there are none.
void sp_spell_list(const sp_speller *p, const char *flag, const sp_words *values);
// "softpod VERB MODEL", and the flags that find this part of it.
void sp_spell_model(const sp_speller *p, const char *verb);
void sp_spell_restore(const sp_speller *p);
