// Matching strings against a regular expression.
#include "hostops/files.h"
#include "hostops/regex.h"
#include "hostops/tables.h"

static sp_status *match_each(sp_host_call *call, sp_arena *scratch) {
  sp_bytes pattern;
  if (call->node->inputs.count > 1) SP_TRY(sp_string_argument(call, 1, &pattern));
  else pattern = sp_attr_bytes(call->node, "pattern");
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

const sp_op sp_matching_ops[] = {
    {"RegexFullMatch", .run = full_match},
    {"StaticRegexFullMatch", .run = full_match},
    {0},
};
