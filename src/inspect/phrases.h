// The wording that the text and the page share. Every result lives in the notebook.
#pragma once

#include "inspect/description.h"

// Control characters, those that reorder text, and bytes that are not UTF-8 become \xNN. Past
// `most` characters, the middle becomes "...".
const char *sp_printable(sp_notebook *book, const char *text, int most);
// In characters.
int sp_printed_width(const char *text);
// The words as a shell reads them, with nothing that sp_printable would change.
const char *sp_shell_line(sp_notebook *book, const sp_words *words);

const char *sp_count_phrase(sp_notebook *book, int64_t count, const char *noun); // 1,024 nodes
const char *sp_size_phrase(sp_notebook *book, int64_t bytes);                    // 1.5 MiB
const char *sp_type_phrase(sp_notebook *book, const sp_value_info *value);       // float32[?,3]
// The types of the first `most`.
const char *sp_types_phrase(sp_notebook *book, const sp_value_list *values, int most);
// The first `most`, with the separator between them.
const char *sp_numbers_phrase(sp_notebook *book, const int64_t *numbers, int count, int most,
                              const char *separator);
const char *sp_sharding_phrase(sp_notebook *book, const sp_sharding_info *sharding); // 2x1 tiles
const char *sp_groups_phrase(sp_notebook *book, const sp_tally *collective); // 2 groups of 4
const char *sp_cluster_phrase(sp_notebook *book, const sp_cluster_info *cluster);
// Where it is, what is wrong and, on an indented line, the remedy.
const char *sp_fault_phrase(sp_notebook *book, const sp_fault_info *fault);
// What a line for `softpod run` is good for.
const char *sp_command_title(const sp_command_info *command);
// Leads up to the list of its feeds.
const char *sp_feeds_phrase(const sp_command_info *command);
// An op, with how many nodes have it if there are several.
const char *sp_tally_phrase(sp_notebook *book, const sp_tally *tally);
// A dataset's op without its boilerplate: BatchDatasetV2 is Batch.
const char *sp_stage_phrase(sp_notebook *book, const char *op);
const char *sp_format_phrase(sp_notebook *book, const sp_description *description);
// NULL if the file has only that part.
const char *sp_part_phrase(sp_notebook *book, const sp_description *description, int index);
