#include "graph/signature.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static const sp_op_signature signatures[] = {
#include "graph/signatures.inc"
};

#define FOREIGN(name)                                                                              \
  {                                                                                                \
    name, "inputs:Tin", "outputs:Tout",                                                            \
        "Tin:type[] Tout:type[] request:string[] output_shapes:shape[]=", true                     \
  }

static const sp_op_signature own_signatures[] = {FOREIGN("SoftpodForeignCall"),
                                                 FOREIGN("SoftpodForeignQuery")};

static const char *const kind_names[] = {
    [SP_ATTR_INT] = "int",       [SP_ATTR_FLOAT] = "float", [SP_ATTR_BOOL] = "bool",
    [SP_ATTR_STRING] = "string", [SP_ATTR_TYPE] = "type",   [SP_ATTR_SHAPE] = "shape",
    [SP_ATTR_TENSOR] = "tensor", [SP_ATTR_FUNC] = "func",
};

const char *sp_attr_kind_name(sp_attr_kind kind) { return kind_names[kind]; }

static int compare_name(const void *name, const void *signature) {
  return strcmp(name, ((const sp_op_signature *)signature)->name);
}

const sp_op_signature *sp_find_op_signature(const char *name) {
  const sp_op_signature *found =
      bsearch(name, signatures, SP_LENGTH(signatures), sizeof *signatures, compare_name);
  return found ? found
               : bsearch(name, own_signatures, SP_LENGTH(own_signatures), sizeof *own_signatures,
                         compare_name);
}

// The text up to the first of `stops`, or the end.
static sp_bytes take_until(const char **cursor, const char *stops) {
  sp_bytes word = {*cursor, strcspn(*cursor, stops)};
  *cursor += word.size;
  return word;
}

static bool take(const char **cursor, char wanted) {
  if (**cursor != wanted) return false;
  ++*cursor;
  return true;
}

bool sp_next_argument(const char **cursor, sp_argument_spec *out) {
  if (!**cursor) return false;
  *out = (sp_argument_spec){.name = take_until(cursor, ":")};
  take(cursor, ':');
  out->is_reference = take(cursor, '&');
  out->type = take_until(cursor, "* ");
  if (take(cursor, '*')) {
    out->count_attr = out->type;
    out->type = take_until(cursor, " ");
  }
  take(cursor, ' ');
  return true;
}

bool sp_next_attr(const char **cursor, sp_attr_spec *out) {
  if (!**cursor) return false;
  *out = (sp_attr_spec){.name = take_until(cursor, ":")};
  take(cursor, ':');
  sp_bytes kind = take_until(cursor, "[{= ");
  while (out->kind < SP_ATTR_FUNC && !sp_bytes_equal(kind, sp_bytes_of(kind_names[out->kind])))
    out->kind++;
  out->is_list = take(cursor, '[') && take(cursor, ']');
  if (take(cursor, '{')) {
    out->choices = take_until(cursor, "}");
    take(cursor, '}');
  }
  if (take(cursor, '=')) {
    const char *start = *cursor;
    for (bool quoted = false; **cursor && (quoted || **cursor != ' '); ++*cursor)
      quoted ^= **cursor == '\'';
    out->fallback = (sp_bytes){start, (size_t)(*cursor - start)};
  }
  take(cursor, ' ');
  return true;
}

static const sp_attr *attr_named(const sp_node *node, sp_bytes name) {
  for (int i = 0; i < node->attrs.count; i++)
    if (sp_bytes_equal(name, sp_bytes_of(node->attrs.items[i].name))) return &node->attrs.items[i];
  return NULL;
}

int64_t sp_argument_length(const sp_node *node, const sp_argument_spec *argument) {
  if (argument->count_attr.size) return *attr_named(node, argument->count_attr)->ints;
  const sp_attr *types = attr_named(node, argument->type);
  return types ? types->count : 1;
}

sp_dtype sp_argument_dtype(const sp_node *node, const sp_argument_spec *argument, int index) {
  const sp_attr *types = attr_named(node, argument->type);
  if (!types) return sp_dtype_named(argument->type.data, argument->type.size);
  return types->types[argument->count_attr.size ? 0 : index];
}

static sp_range find_range(const sp_node *node, const char *list, const char *name) {
  sp_argument_spec argument;
  for (sp_range range = {0}; sp_next_argument(&list, &argument); range.first += range.count) {
    range.count = (int)sp_argument_length(node, &argument);
    if (sp_bytes_equal(argument.name, sp_bytes_of(name))) return range;
  }
  return (sp_range){-1, 0};
}

sp_range sp_input_range(const sp_node *node, const char *argument) {
  return find_range(node, node->signature->inputs, argument);
}

sp_range sp_output_range(const sp_node *node, const char *argument) {
  return find_range(node, node->signature->outputs, argument);
}
