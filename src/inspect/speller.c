#include "inspect/speller.h"

void sp_spell_word(const sp_speller *p, const char *word) {
  SP_NOTE_PUSH(p->describer->book, &p->command->words, word);
}

void sp_spell_flag(const sp_speller *p, const char *flag, const char *value) {
  sp_spell_word(p, flag);
  sp_spell_word(p, value);
}

void sp_spell_each(const sp_speller *p, const char *flag, const sp_words *values) {
  for (int i = 0; i < values->count; i++) sp_spell_flag(p, flag, values->items[i]);
}

void sp_spell_list(const sp_speller *p, const char *flag, const sp_words *values) {
  sp_text list = {0};
  for (int i = 0; i < values->count; i++)
    sp_text_format(&list, "%s%s", i ? "," : "", values->items[i]);
  if (values->count) sp_spell_flag(p, flag, sp_note_text(p->describer->book, &list));
}

void sp_spell_model(const sp_speller *p, const char *verb) {
  const sp_describer *s = p->describer;
  const char *path = s->description->path;
  sp_spell_flag(p, "softpod", verb);
  sp_spell_word(p, *path == '-' ? sp_note_format(s->book, "./%s", path) : path);
  for (size_t i = 0; i < s->options->path_mapping_count; i++) {
    const sp_path_mapping *mapping = &s->options->path_mappings[i];
    sp_spell_flag(p, "--map-path", sp_note_format(s->book, "%s=%s", mapping->url, mapping->folder));
  }
  if (!s->part->source->is_default) sp_spell_flag(p, "--tags", s->part->source->tags);
}

void sp_spell_restore(const sp_speller *p) {
  const char *prefix = p->describer->part->checkpoint.prefix;
  sp_spell_flag(p, "--restore", prefix ? prefix : "CHECKPOINT");
}
