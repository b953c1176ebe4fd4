#include "inspect/phrases.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/quote.h"
#include "base/words.h"

// ---- Users' text ----

static size_t harmless_size(const char *text) {
  return sp_harmless_size((sp_bytes){text, strnlen(text, 4)});
}

// Each character of `quoted` gets a backslash.
static void escape(sp_text *out, const char *text, const char *quoted) {
  for (size_t size; *text; text += size ? size : 1) {
    size = harmless_size(text);
    if (strchr(quoted, *text)) sp_text_append(out, "\\", 1);
    if (size) sp_text_append(out, text, size);
    else sp_text_format(out, "\\x%02x", (uint8_t)*text);
  }
}

static bool continues(char byte) { return (byte & 0xc0) == 0x80; }

int sp_printed_width(const char *text) {
  int width = 0;
  for (; *text; text++) width += !continues(*text);
  return width;
}

static const char *skip(const char *text, int characters) {
  for (; characters; characters--) do
      text++;
    while (continues(*text));
  return text;
}

const char *sp_printable(sp_notebook *book, const char *text, int most) {
  sp_text escaped = {0};
  escape(&escaped, text, "");
  text = sp_note_text(book, &escaped);
  int width = sp_printed_width(text), head = (most - 3) / 2;
  if (width <= most) return text;
  return sp_note_format(book, "%.*s...%s", (int)(skip(text, head) - text), text,
                        skip(text, width - (most - 3 - head)));
}

static bool is_harmless(const char *text) {
  for (size_t size; *text; text += size)
    if (!(size = harmless_size(text))) return false;
  return true;
}

static void quote_word(sp_text *out, const char *word) {
  static const char plain[] =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+.,/:=@";
  if (*word && *word != '=' && !word[strspn(word, plain)]) {
    sp_text_format(out, "%s", word);
  } else if (is_harmless(word)) {
    sp_text_append(out, "'", 1);
    for (; *word; word++)
      sp_text_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    sp_text_append(out, "'", 1);
  } else {
    sp_text_append(out, "$'", 2);
    escape(out, word, "\\'");
    sp_text_append(out, "'", 1);
  }
}

const char *sp_shell_line(sp_notebook *book, const sp_words *words) {
  sp_text line = {0};
  for (int i = 0; i < words->count; i++) {
    if (i) sp_text_append(&line, " ", 1);
    quote_word(&line, words->items[i]);
  }
  return sp_note_text(book, &line);
}

// ---- Numbers ----

const char *sp_count_phrase(sp_notebook *book, int64_t count, const char *noun) {
  sp_text text = {0};
  int64_t unit = 1;
  while (count / unit >= 1000) unit *= 1000;
  sp_text_format(&text, "%" PRId64, count / unit);
  while (unit /= 1000) sp_text_format(&text, ",%03" PRId64, count / unit % 1000);
  if (*noun) sp_text_format(&text, " %s%s", noun, sp_plural(count));
  return sp_note_text(book, &text);
}

const char *sp_size_phrase(sp_notebook *book, int64_t bytes) {
  return bytes < 0 ? "" : sp_note_format(book, "%s", sp_size_text(bytes).text);
}

const char *sp_numbers_phrase(sp_notebook *book, const int64_t *numbers, int count, int most,
                              const char *separator) {
  sp_text text = {0};
  for (int i = 0; i < count && i <= most; i++) {
    sp_text_format(&text, "%s", i ? separator : "");
    if (i == most) sp_text_format(&text, "...");
    else if (numbers[i] < 0) sp_text_format(&text, "?");
    else sp_text_format(&text, "%" PRId64, numbers[i]);
  }
  return sp_note_text(book, &text);
}

// ---- Tensors ----

const char *sp_type_phrase(sp_notebook *book, const sp_value_info *value) {
  const char *dtype = value->dtype ? value->dtype : "?";
  if (value->rank < 0) return dtype;
  return sp_note_format(book, "%s[%s]", dtype,
                        sp_numbers_phrase(book, value->dims, value->rank, SP_MAX_RANK, ","));
}

const char *sp_types_phrase(sp_notebook *book, const sp_value_list *values, int most) {
  sp_text text = {0};
  for (int i = 0; i < values->count && i < most; i++)
    sp_text_format(&text, "%s%s", i ? ", " : "", sp_type_phrase(book, &values->items[i]));
  if (values->count > most) sp_text_format(&text, " and %d more", values->count - most);
  return sp_note_text(book, &text);
}

const char *sp_sharding_phrase(sp_notebook *book, const sp_sharding_info *sharding) {
  if (!sharding->kind) return "";
  if (sharding->problem) return sp_note_format(book, "bad sharding: %s", sharding->problem);
  const char *cores = sp_numbers_phrase(book, sharding->cores, sharding->core_count, 8, " ");
  if (!sharding->tiles)
    return *cores ? sp_note_format(book, "whole on core %s", cores) : sharding->kind;
  return sp_note_format(book, "%s tiles on cores %s",
                        sp_numbers_phrase(book, sharding->tiles, sharding->rank, SP_MAX_RANK, "x"),
                        cores);
}

// ---- Programs ----

const char *sp_groups_phrase(sp_notebook *book, const sp_tally *collective) {
  if (!collective->groups) return "";
  if (!strcmp(collective->op, "CollectivePermute"))
    return sp_count_phrase(book, collective->group_count, "pair");
  return sp_note_format(book, "%s of %d", sp_count_phrase(book, collective->group_count, "group"),
                        collective->group_size);
}

const char *sp_cluster_phrase(sp_notebook *book, const sp_cluster_info *cluster) {
  sp_text text = {0};
  sp_text_format(&text, "%s of %s", sp_count_phrase(book, cluster->replicas, "replica"),
                 sp_count_phrase(book, cluster->cores_per_replica, "core"));
  if (cluster->hosts > 1) sp_text_format(&text, " on %d hosts", cluster->hosts);
  sp_text_format(&text, "%s%s, %s", cluster->spmd && cluster->cores_per_replica > 1 ? ", SPMD" : "",
                 cluster->soft_placement ? ", soft placement" : "",
                 sp_count_phrase(book, cluster->node_count, "node"));
  return sp_note_text(book, &text);
}

const char *sp_fault_phrase(sp_notebook *book, const sp_fault_info *fault) {
  sp_text text = {0};
  if (fault->node) sp_text_format(&text, "node '%s'%s", fault->node, fault->function ? " in " : "");
  if (fault->function) sp_text_format(&text, "function '%s'", fault->function);
  sp_text_format(&text, "%s%s\n  %s", text.size ? ": " : "", fault->message, fault->remedy);
  return sp_note_text(book, &text);
}

const char *sp_command_title(const sp_command_info *command) {
  if (command->obstacle) return "To run it, once it has its weights";
  if (command->may_wait_long)
    return "To run it, though a batch that is not full waits long for other requests";
  return "To run it";
}

const char *sp_feeds_phrase(const sp_command_info *command) {
  return command->makes_up_feeds
             ? "its inputs are made up; for yours, use --feeds FILE.npz instead, with"
             : "feeds.npz must hold";
}

const char *sp_tally_phrase(sp_notebook *book, const sp_tally *tally) {
  if (tally->count == 1) return tally->op;
  return sp_note_format(book, "%s (%s)", tally->op, sp_count_phrase(book, tally->count, ""));
}

const char *sp_stage_phrase(sp_notebook *book, const char *op) {
  const char *suffix = strstr(op, "Dataset");
  return suffix && suffix > op ? sp_note_format(book, "%.*s", (int)(suffix - op), op) : op;
}

const char *sp_format_phrase(sp_notebook *book, const sp_description *description) {
  const sp_contents *contents = &description->contents;
  bool is_mlir = !contents->format.descriptor;
  const char *format =
      is_mlir ? description->format
              : sp_note_format(book, "%s %s", contents->format.is_text ? "text" : "binary",
                               description->format);
  if (contents->part_count == 1) return format;
  return sp_note_format(
      book, "%s, %s", format,
      sp_count_phrase(book, contents->part_count, is_mlir ? "module" : "meta graph"));
}

const char *sp_part_phrase(sp_notebook *book, const sp_description *description, int index) {
  const sp_part *part = &description->contents.parts[index];
  if (description->contents.part_count == 1) return NULL;
  if (part->first_line)
    return sp_note_format(book, "Module %d, lines %d-%d", index + 1, part->first_line,
                          part->last_line);
  return sp_note_format(book, "Meta graph %d%s", index + 1,
                        part->is_default ? ", the default" : "");
}
