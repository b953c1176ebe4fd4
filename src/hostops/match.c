// Matching strings against a regular expression, and replacing what matches.
#include "hostops/files.h"
#include "hostops/regex.h"
#include "hostops/strings.h"
#include "hostops/tables.h"

static sp_status *read_string(const sp_host_call *call, int input, const char *attr,
                              sp_bytes *out) {
  if (call->node->inputs.count > 1) return sp_string_argument(call, input, out);
  *out = sp_attr_bytes(call->node, attr);
  return NULL;
}

static sp_status *match_each(sp_host_call *call, sp_arena *scratch) {
  sp_bytes pattern;
  SP_TRY(read_string(call, 1, "pattern", &pattern));
  sp_regex *regex;
  SP_TRY(sp_regex_compile(pattern, scratch, &regex));

  const sp_bytes *strings = call->inputs[0]->data;
  sp_type type = call->inputs[0]->type;
  type.dtype = SP_BOOL;
  SP_TRY(sp_tensor_create(&type, &call->outputs[0]));
  for (int64_t i = 0; i < sp_type_elements(&type); i++)
    ((uint8_t *)call->outputs[0]->data)[i] = sp_regex_matches(regex, strings[i]);
  return NULL;
}

static sp_status *full_match(sp_host_call *call) { return sp_with_scratch(call, match_each); }

typedef struct {
  sp_regex *regex;
  sp_bytes rewrite;
  bool replaces_all;
} replacement;

static sp_status *check_rewrite(sp_bytes rewrite) {
  for (size_t i = 0; i < rewrite.size; i++)
    if (rewrite.data[i] == '\\' &&
        (++i == rewrite.size || (rewrite.data[i] != '0' && rewrite.data[i] != '\\')))
      return sp_error(SP_UNIMPLEMENTED, "the only escapes that softpod knows in a rewrite are \\0 "
                                        "and \\\\, so not groups such as \\1");
  return NULL;
}

static void append_rewrite(sp_bytes rewrite, sp_bytes match, sp_text *out) {
  for (size_t i = 0; i < rewrite.size; i++) {
    if (rewrite.data[i] == '\\' && rewrite.data[++i] == '0')
      sp_text_append(out, match.data, match.size);
    else sp_text_append(out, rewrite.data + i, 1);
  }
}

static sp_status *replace_in_one(sp_host_call *call, const void *options, int64_t index,
                                 sp_text *out) {
  const replacement *r = options;
  sp_bytes text = sp_string_at(call->inputs[0], index), match;
  if (!text.size) text.data = "";
  size_t copied = 0, from = 0;
  for (bool is_first = true;
       (is_first || r->replaces_all) && sp_regex_find(r->regex, text, from, &match);
       is_first = false) {
    SP_TRY(sp_cancel_check(call->context->cancel));
    size_t start = (size_t)(match.data - text.data);
    if (is_first || match.size || start > copied) {
      sp_text_append(out, text.data + copied, start - copied);
      append_rewrite(r->rewrite, match, out);
      from = copied = start + match.size;
    } else if (from < text.size) { // An empty match cannot begin where the last match ended.
      from += sp_first_character_size((sp_bytes){text.data + from, text.size - from});
    } else {
      break;
    }
  }
  sp_text_append(out, text.data + copied, text.size - copied);
  return sp_store_text(call, index, out);
}

static sp_status *replace_in_each(sp_host_call *call, sp_arena *scratch) {
  replacement r = {.replaces_all = sp_attr_bool(call->node, "replace_global")};
  sp_bytes pattern;
  SP_TRY(read_string(call, 1, "pattern", &pattern));
  SP_TRY(read_string(call, 2, "rewrite", &r.rewrite));
  SP_TRY(check_rewrite(r.rewrite));
  SP_TRY(sp_regex_compile(pattern, scratch, &r.regex));
  return sp_make_each(call, call->inputs[0]->type, replace_in_one, &r);
}

static sp_status *replace(sp_host_call *call) { return sp_with_scratch(call, replace_in_each); }

const sp_op sp_matching_ops[] = {
    {"RegexFullMatch", .run = full_match},
    {"StaticRegexFullMatch", .run = full_match},
    {"RegexReplace", .run = replace},
    {"StaticRegexReplace", .run = replace},
    {0},
};
