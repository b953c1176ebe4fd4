// A node's attributes. MLIR leaves out those that follow from the types of operands and results,
// and where it does print them a pass may have left them stale, so what is derived comes first.
#include <string.h>

#include "import/mlir/translate.h"

typedef struct {
  mlir_reader *reader;
  const mlir_op *op;
  const sp_op_signature *signature;
  mlir_entries derived;
} deriver;

// The inputs or the outputs.
typedef struct {
  const char *noun, *arguments;
  const char *segments, *older_segments; // The attribute that gives each argument's length.
  mlir_types types;
} side;

static const mlir_attr *find(const mlir_entries *entries, sp_bytes name) {
  for (int i = entries->count; i-- > 0;)
    if (sp_bytes_equal(entries->items[i].name, name)) return entries->items[i].value;
  return NULL;
}

static const mlir_attr *known(const deriver *d, sp_bytes name) {
  const mlir_attr *attr = find(&d->derived, name);
  return attr ? attr : find(&d->op->attrs, name);
}

static mlir_types tensor_types(mlir_reader *r, const mlir_values *values) {
  mlir_types types = {0};
  for (int i = 0; i < values->count; i++)
    if (values->items[i]->type->kind == MLIR_TENSOR) MLIR_PUSH(r, &types, values->items[i]->type);
  return types;
}

// ---- How many tensors each argument stands for ----

static bool is_type_list(const deriver *d, sp_bytes name) {
  sp_attr_spec spec;
  for (const char *list = d->signature->attrs; sp_next_attr(&list, &spec);)
    if (sp_bytes_equal(spec.name, name)) return spec.is_list;
  return false;
}

static bool is_variadic(const deriver *d, const sp_argument_spec *argument) {
  return argument->count_attr.size || is_type_list(d, argument->type);
}

// -1 if no attribute says.
static int declared_length(const deriver *d, const sp_argument_spec *argument) {
  const mlir_attr *attr =
      known(d, argument->count_attr.size ? argument->count_attr : argument->type);
  if (attr && attr->kind == MLIR_UNIT) return 0;
  if (attr && attr->kind == MLIR_ARRAY) return attr->entries.count;
  bool is_count = attr && attr->kind == MLIR_NUMBER && attr->number.magnitude <= INT32_MAX;
  return is_count ? (int)attr->number.magnitude : -1;
}

static bool read_segments(const deriver *d, const side *s, mlir_lengths *out) {
  static const sp_attr_spec integers = {.kind = SP_ATTR_INT, .is_list = true};
  const mlir_attr *attr = sp_mlir_find(&d->op->attrs, s->segments);
  if (!attr) attr = sp_mlir_find(&d->op->attrs, s->older_segments);
  if (!attr) return false;
  const Sp__AttrValue *sizes = sp_mlir_attr_value(&(mlir_module){d->reader}, attr, &integers);
  if (!sizes || sizes->list->n_i != (size_t)out->count)
    MLIR_FAIL(d->reader, attr->at, "%s must list %d integers", s->segments, out->count);
  for (int i = 0; i < out->count; i++) {
    int64_t size = sizes->list->i[i];
    out->items[i] = size < 0 || size > INT32_MAX ? INT32_MAX : (int)size;
  }
  return true;
}

// The lists whose lengths nothing declares share equally what the other arguments leave.
static void share_out(const deriver *d, const side *s, int list_count, mlir_lengths *out) {
  int64_t left = s->types.count;
  int open = 0, i = 0;
  sp_argument_spec argument;
  for (const char *list = s->arguments; i < out->count && sp_next_argument(&list, &argument); i++) {
    if (out->items[i] < 0 && list_count > 1) out->items[i] = declared_length(d, &argument);
    if (out->items[i] < 0) open++;
    else left -= out->items[i];
  }
  for (i = 0; open && i < out->count; i++)
    if (out->items[i] < 0) out->items[i] = left > 0 ? (int)(left / open) : 0;
}

static mlir_lengths measure(const deriver *d, const side *s) {
  mlir_lengths lengths = {0};
  int list_count = 0;
  sp_argument_spec argument;
  for (const char *list = s->arguments; sp_next_argument(&list, &argument);) {
    bool is_list = is_variadic(d, &argument);
    list_count += is_list;
    MLIR_PUSH(d->reader, &lengths, is_list ? -1 : 1);
  }
  if (!list_count || !read_segments(d, s, &lengths)) share_out(d, s, list_count, &lengths);
  int64_t total = 0;
  for (int i = 0; i < lengths.count; i++) total += lengths.items[i];
  if (total != s->types.count)
    MLIR_FAIL(d->reader, d->op->at, "%s cannot have %d %s; they are (%s)", d->signature->name,
              s->types.count, s->noun, s->arguments);
  return lengths;
}

// ---- Derived attributes ----

static void derive(deriver *d, sp_bytes name, const mlir_attr *value) {
  if (!find(&d->derived, name)) MLIR_PUSH(d->reader, &d->derived, (mlir_entry){name, value});
}

// It serves as a dtype or as a shape, whichever the op declares.
static const mlir_attr *type_attr(const deriver *d, const mlir_type *type) {
  mlir_attr *attr = MLIR_NEW(d->reader, mlir_attr);
  *attr = (mlir_attr){MLIR_TYPE, d->op->at, type};
  return attr;
}

static const mlir_attr *type_list_attr(const deriver *d, const mlir_types *types, int first,
                                       int count) {
  mlir_attr *list = MLIR_NEW(d->reader, mlir_attr);
  list->kind = MLIR_ARRAY;
  list->at = d->op->at;
  for (int i = first; i < first + count && i < types->count; i++) {
    mlir_entry item = {.value = type_attr(d, types->items[i])};
    MLIR_PUSH(d->reader, &list->entries, item);
  }
  return list;
}

static mlir_lengths derive_from_side(deriver *d, const side *s) {
  mlir_lengths lengths = measure(d, s);
  const char *list = s->arguments;
  sp_argument_spec argument;
  for (int i = 0, first = 0; i < lengths.count && sp_next_argument(&list, &argument); i++) {
    int length = lengths.items[i];
    if (argument.count_attr.size)
      derive(d, argument.count_attr,
             sp_mlir_integer_attr(d->reader, SP__DATA_TYPE__DT_INT64, length));
    if (is_type_list(d, argument.type))
      derive(d, argument.type, type_list_attr(d, &s->types, first, length));
    else if (length && first < s->types.count)
      derive(d, argument.type, type_attr(d, s->types.items[first]));
    first += length;
  }
  return lengths;
}

// What the op's signature does not tie to a result, but the tf dialect does. NULL if nothing.
static const mlir_attr *implied_by_results(const deriver *d, const sp_attr_spec *spec,
                                           const mlir_types *results) {
  if (spec->kind == SP_ATTR_SHAPE && spec->is_list &&
      (sp_mlir_is(spec->name, "shapes") || sp_mlir_is(spec->name, "output_shapes")))
    return spec->fallback.data ? NULL : type_list_attr(d, results, 0, results->count);
  if (results->count != 1 || spec->is_list) return NULL;
  const mlir_type *result = results->items[0];
  bool is_dtype = sp_mlir_is(spec->name, "dtype") || sp_mlir_is(spec->name, "element_dtype");
  if (is_dtype) return result->subtype ? type_attr(d, result->subtype) : NULL;
  if (spec->kind != SP_ATTR_SHAPE || !sp_mlir_is(spec->name, "shape")) return NULL;
  return type_attr(d, result->subtype ? result->subtype : result);
}

// ---- The NodeDef ----

typedef SP_VECTOR(Sp__AttrEntry *) def_entries;

static void add_entry(mlir_reader *r, def_entries *entries, sp_bytes name, Sp__AttrValue *value) {
  if (!value) return;
  Sp__AttrEntry *entry = sp_mlir_message(r, &sp__attr_entry__descriptor);
  entry->key = sp_mlir_allocated(r, sp_arena_string(r->arena, name.data, name.size));
  entry->value = value;
  if (!SP_PUSH(r->arena, entries, entry)) sp_mlir_out_of_memory(r);
}

static mlir_lengths add_declared(const mlir_place *place, const mlir_op *op,
                                 const sp_op_signature *signature, def_entries *entries) {
  mlir_reader *r = place->reader;
  deriver d = {r, op, signature};
  side inputs = {"operands", signature->inputs, "operandSegmentSizes", "operand_segment_sizes",
                 tensor_types(r, &op->operands)};
  side outputs = {"results", signature->outputs, "resultSegmentSizes", "result_segment_sizes",
                  tensor_types(r, &op->results)};
  derive_from_side(&d, &inputs);
  mlir_lengths lengths = derive_from_side(&d, &outputs);

  sp_attr_spec spec;
  for (const char *list = signature->attrs; sp_next_attr(&list, &spec);) {
    const mlir_attr *attr = known(&d, spec.name);
    if (!attr) attr = implied_by_results(&d, &spec, &outputs.types);
    if (!attr || attr->kind == MLIR_ELIDED) continue;
    Sp__AttrValue *value = sp_mlir_attr_value(place->body->module, attr, &spec);
    if (!value)
      MLIR_FAIL(r, attr->at, "the attribute '%.*s' of %s must be %s %s", MLIR_SHOW(spec.name),
                signature->name, spec.is_list ? "a list of" : "of kind",
                sp_attr_kind_name(spec.kind));
    add_entry(r, entries, spec.name, value);
  }
  return lengths;
}

static bool is_inheritable(sp_bytes name) {
  for (int i = 0; i < MLIR_INHERITED_COUNT; i++)
    if (sp_mlir_is(name, sp_mlir_inherited_names[i])) return true;
  return false;
}

// It names no cluster, and is kept so that `softpod check` can report it.
static bool is_empty_mark(const mlir_place *place, const mlir_op *op, mlir_entry entry) {
  return (sp_mlir_is(entry.name, "_tpu_replicate") ||
          sp_mlir_is(entry.name, "_replication_info")) &&
         entry.value->kind == MLIR_STRING && !entry.value->string.size &&
         !sp_mlir_cluster_of(place, op).size;
}

void sp_mlir_set_attrs(const mlir_place *place, const mlir_op *op, const sp_op_signature *signature,
                       Sp__NodeDef *def, mlir_lengths *lengths) {
  mlir_reader *r = place->reader;
  mlir_module *module = place->body->module;
  def_entries entries = {0};
  if (signature) *lengths = add_declared(place, op, signature, &entries);
  for (int i = 0; i < op->attrs.count; i++) {
    mlir_entry entry = op->attrs.items[i];
    if (*entry.name.data == '_' && (!is_inheritable(entry.name) || is_empty_mark(place, op, entry)))
      add_entry(r, &entries, entry.name, sp_mlir_attr_value(module, entry.value, NULL));
  }
  for (int i = 0; i < MLIR_INHERITED_COUNT; i++) {
    const mlir_attr *attr = sp_mlir_inherited(place, op, i);
    const char *name = sp_mlir_inherited_names[i];
    if (!attr) continue;
    Sp__AttrValue *value = sp_mlir_attr_value(module, attr, NULL);
    if (!strcmp(name, "device")) def->device = (char *)value->s.data;
    else add_entry(r, &entries, sp_bytes_of(name), value);
  }
  def->attr = entries.items;
  def->n_attr = (size_t)entries.count;
}
