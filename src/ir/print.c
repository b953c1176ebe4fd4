// Printing. It does not trust the uses of values, so it can show what a faulty pass made.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "ir/literal.h"
#include "ir/syntax.h"
#include "ir/text.h"

enum { BRIEF_ELEMENTS = 16 };

typedef struct {
  sp_text *text;
  int64_t most_elements;
  int id_limit;
  int *numbers; // By id: one more than the value's number, or 0 before its definition.
  int defined;
} printer;

static void put(printer *p, const char *string) { sp_text_append(p->text, string, strlen(string)); }

static void indent(printer *p, int depth) { sp_text_format(p->text, "%*s", 2 * depth, ""); }

// ---- Values ----

static bool has_id(const printer *p, const sp_instr *instr) {
  return instr->id >= 0 && instr->id < p->id_limit;
}

static void print_definition(printer *p, const sp_instr *instr) {
  sp_text_format(p->text, "%%%d", p->defined++);
  if (has_id(p, instr)) p->numbers[instr->id] = p->defined;
  if (instr->type.dtype == SP_NO_DTYPE) return;
  sp_shape shape = sp_shape_of(&instr->type);
  sp_text_format(p->text, ": %s%s", sp_dtype_short_name(instr->type.dtype),
                 sp_shape_text(&shape).text);
}

static void print_uses(printer *p, sp_instr *const *values, int count) {
  for (int i = 0; i < count; i++) {
    put(p, i ? ", %" : " %");
    int number = has_id(p, values[i]) ? p->numbers[values[i]->id] : 0;
    if (number) sp_text_format(p->text, "%d", number - 1);
    else put(p, "undefined");
  }
}

// ---- Constants ----

static void print_element(printer *p, const sp_tensor *tensor, int64_t index) {
  sp_dtype dtype = tensor->type.dtype;
  const void *element = (const char *)tensor->data + (size_t)index * sp_dtype_size(dtype);
  if (dtype == SP_STRING) {
    sp_print_quoted(*(const sp_bytes *)element, p->text);
  } else if (sp_dtype_in(dtype, SP_OBJECTS)) {
    const sp_object *object = *(sp_object *const *)element;
    sp_text_format(p->text, "<%s>", object ? object->class->name : "empty");
  } else if (dtype == SP_C64) {
    for (int part = 0; part < 2; part++) {
      put(p, part ? ", " : "(");
      sp_print_number(SP_F32, (const float *)element + part, p->text);
    }
    put(p, ")");
  } else {
    sp_print_number(dtype, element, p->text);
  }
}

static bool is_splat(const sp_tensor *tensor) {
  int64_t count = sp_type_elements(&tensor->type);
  if (!count || count > SP_MAX_SPLAT) return false;
  if (!sp_dtype_in(tensor->type.dtype, SP_PLAIN)) return count == 1;
  size_t size = sp_dtype_size(tensor->type.dtype);
  return !memcmp(tensor->data, (const char *)tensor->data + size, (size_t)(count - 1) * size);
}

static void print_constant(printer *p, const sp_tensor *tensor) {
  if (is_splat(tensor)) {
    put(p, " ");
    print_element(p, tensor, 0);
    return;
  }
  int64_t count = sp_type_elements(&tensor->type), shown = sp_min_i64(count, p->most_elements);
  put(p, " [");
  for (int64_t i = 0; i < shown; i++) {
    if (i) put(p, ", ");
    print_element(p, tensor, i);
  }
  put(p, shown < count ? ", ...]" : "]");
}

// ---- Attributes ----

static void print_entry(printer *p, int position, int64_t value) {
  sp_text_format(p->text, "%s%" PRId64, position ? "," : "", value);
}

static void print_groups(printer *p, const sp_groups *groups) {
  const int32_t *member = groups->members;
  for (int group = 0; group < groups->count; group++) {
    put(p, group ? ",[" : "[");
    for (int i = 0; i < groups->size; i++) print_entry(p, i, *member++);
    put(p, "]");
  }
}

static void print_entries(printer *p, const sp_field *field, const sp_instr *instr) {
  if (field->kind == SP_FIELD_GROUPS) {
    print_groups(p, &instr->attrs.groups);
  } else if (field->kind == SP_FIELD_AXES) {
    int position = 0;
    for (sp_axes rest = instr->attrs.axes; rest; rest &= rest - 1)
      print_entry(p, position++, __builtin_ctz(rest));
  } else {
    for (int i = 0; i < sp_field_length(field, instr); i++)
      print_entry(p, i, sp_field_get(field, instr, i));
  }
}

static void print_field(printer *p, const sp_field *field, const sp_instr *instr) {
  bool needed = !field->optional || (field->kind == SP_FIELD_GROUPS && instr->attrs.groups.count);
  for (int i = 0; i < sp_field_length(field, instr); i++)
    needed |= sp_field_get(field, instr, i) != field->fallback;
  if (!needed) return;
  sp_text_format(p->text, " %s", field->name);
  if (field->kind == SP_FIELD_FLAG) return;
  put(p, field->kind == SP_FIELD_NUMBER ? "=" : "=[");
  print_entries(p, field, instr);
  if (field->kind != SP_FIELD_NUMBER) put(p, "]");
}

// ---- Instructions and blocks ----

static void print_parameters(printer *p, const sp_block *block) {
  put(p, "(");
  for (int i = 0; i < block->parameters.count; i++) {
    if (i) put(p, ", ");
    print_definition(p, block->parameters.items[i]);
  }
  put(p, ")");
}

static void print_braces(printer *p, const sp_block *block, int depth);

static void print_instr(printer *p, const sp_instr *instr, int depth) {
  const sp_syntax *syntax = sp_syntax_of(instr->op);
  indent(p, depth);
  print_definition(p, instr);
  sp_text_format(p->text, " = %s", sp_instr_name(instr));
  if (syntax->names_function)
    sp_text_format(p->text, " %s", sp_function_name(instr->attrs.function));
  if (instr->op == SP_OP_CONSTANT && instr->value) print_constant(p, instr->value);
  print_uses(p, instr->operands, instr->operand_count);
  for (const sp_field *const *field = syntax->fields; *field; field++)
    print_field(p, *field, instr);
  for (int i = 0; i < instr->block_count; i++) {
    if (i) sp_text_format(p->text, " %s", sp_block_joint(instr->op));
    if (instr->blocks[i].parameters.count) {
      put(p, " ");
      print_parameters(p, &instr->blocks[i]);
    }
    print_braces(p, &instr->blocks[i], depth);
  }
  if (instr->origin && *instr->origin) {
    put(p, " from ");
    sp_print_quoted(sp_bytes_of(instr->origin), p->text);
  }
  put(p, "\n");
}

static void print_braces(printer *p, const sp_block *block, int depth) {
  if (depth > SP_MAX_BLOCK_DEPTH) {
    put(p, " {...}");
    return;
  }
  put(p, " {\n");
  for (int i = 0; i < block->instrs.count; i++) print_instr(p, block->instrs.items[i], depth + 1);
  indent(p, depth + 1);
  put(p, depth ? "yield" : "return");
  print_uses(p, block->results.items, block->results.count);
  put(p, "\n");
  indent(p, depth);
  put(p, "}");
}

static void print_program(const sp_program *program, int64_t most_elements, sp_text *text) {
  printer p = {text, most_elements, program->id_limit};
  p.numbers = calloc((size_t)program->id_limit + 1, sizeof *p.numbers);
  if (p.numbers) {
    locale_t previous = uselocale(sp_c_locale());
    put(&p, "func main");
    print_parameters(&p, &program->body);
    if (program->replica_count != 1) sp_text_format(text, " replicas=%d", program->replica_count);
    print_braces(&p, &program->body, 0);
    put(&p, "\n");
    uselocale(previous);
  } else {
    text->failed = true;
  }
  free(p.numbers);
}

void sp_print_program(const sp_program *program, sp_text *text) {
  print_program(program, INT64_MAX, text);
}

void sp_print_program_briefly(const sp_program *program, sp_text *text) {
  print_program(program, BRIEF_ELEMENTS, text);
}
