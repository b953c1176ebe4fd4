// The tree that MLIR text parses to. It lives in the reader's scratch arena, apart from the
// protocol buffers that it points to.
#pragma once

#include "import/mlir/reader.h"
#include "proto/graph.pb-c.h"

// ---- Types (types.c) ----

enum { MLIR_REFERENCE_OFFSET = SP__DATA_TYPE__DT_FLOAT_REF - SP__DATA_TYPE__DT_FLOAT };

typedef struct mlir_type mlir_type;
typedef SP_VECTOR(const mlir_type *) mlir_types;

// An element type is a tensor of rank 0. A type that TensorFlow lacks has the dtype DT_INVALID.
struct mlir_type {
  enum { MLIR_TENSOR, MLIR_CONTROL, MLIR_LOOP_TOKEN, MLIR_FUNCTION } kind;
  Sp__DataType dtype;
  bool is_reference;
  bool is_unranked;
  SP_VECTOR(int64_t) dims;    // -1 is dynamic.
  const mlir_type *subtype;   // What a resource or a variant holds, or NULL.
  mlir_types inputs, results; // Of a function.
};

const mlir_type *sp_mlir_parse_type(mlir_reader *r);
// "2x?x3", with or without a final x, or "*".
void sp_mlir_parse_dims(mlir_reader *r, mlir_type *type);
Sp__TensorShapeProto *sp_mlir_shape(mlir_reader *r, const mlir_type *type);

// ---- Attributes (attributes.c) ----

typedef struct mlir_attr mlir_attr;

typedef struct mlir_entry {
  sp_bytes name;
  const mlir_attr *value;
} mlir_entry;

typedef SP_VECTOR(mlir_entry) mlir_entries;

struct mlir_attr {
  enum {
    MLIR_OPAQUE, // Parsed, but of no use to a graph.
    MLIR_UNIT,
    MLIR_NUMBER,
    MLIR_STRING,
    MLIR_SYMBOL,
    MLIR_TYPE,
    MLIR_SHAPE,
    MLIR_ELEMENTS,
    MLIR_ELIDED, // Elements that the printer left out.
    MLIR_ARRAY,
    MLIR_DICTIONARY,
  } kind;
  const char *at;
  const mlir_type *type; // Of a number or of elements; the value of a type.
  union {
    mlir_number number;
    sp_bytes string; // Also a symbol. Terminated, and kept by the model.
    Sp__TensorShapeProto *shape;
    Sp__TensorProto *tensor;
    mlir_entries entries; // An array's have no names.
  };
  size_t text_size; // Of a value that is written out, or that an alias stands for.
};

const mlir_attr *sp_mlir_parse_attr(mlir_reader *r);
// Appends the entries of {...}, if that is next.
void sp_mlir_parse_dictionary(mlir_reader *r, mlir_entries *out);
// @name or @"name".
const mlir_attr *sp_mlir_parse_symbol(mlir_reader *r);
// NULL if there is none.
const mlir_attr *sp_mlir_find(const mlir_entries *entries, const char *name);
// Empty unless the entry is there and is a string or a symbol.
sp_bytes sp_mlir_find_string(const mlir_entries *entries, const char *name);
const mlir_attr *sp_mlir_string_attr(mlir_reader *r, int kind, sp_bytes string);
const mlir_attr *sp_mlir_integer_attr(mlir_reader *r, Sp__DataType dtype, int64_t value);

// ---- Constants (elements.c) ----

// Each starts after its keyword, at "<...> : type", and fills in `type` and `tensor`.
void sp_mlir_parse_dense(mlir_reader *r, mlir_attr *out);
void sp_mlir_parse_tensor_proto(mlir_reader *r, mlir_attr *out);

// A number as an element of `dtype` would hold it, in the low bits. Fails if it does not fit.
uint64_t sp_mlir_bits(mlir_reader *r, const mlir_number *number, Sp__DataType dtype);
double sp_mlir_real(mlir_reader *r, const mlir_attr *number);
Sp__TensorProto *sp_mlir_scalar(mlir_reader *r, const mlir_attr *number);

// ---- Operations (operations.c, custom_forms.c) ----

typedef struct mlir_value {
  const mlir_type *type;
  // Set by the translation.
  struct mlir_body *owner;
  struct mlir_node *node;
  char *input; // How a NodeDef of the owner names it.
} mlir_value;

typedef SP_VECTOR(mlir_value *) mlir_values;
typedef struct mlir_op mlir_op;

// A region has at most one block.
typedef struct mlir_region {
  mlir_values arguments;
  SP_VECTOR(mlir_op *) ops;
} mlir_region;

// Every custom form is parsed to its generic form.
struct mlir_op {
  const char *at;
  int line;
  sp_bytes name; // In full: func.return, not return.
  mlir_values operands, results;
  mlir_entries attrs; // Properties included.
  SP_VECTOR(mlir_region *) regions;
};

// All that is left of the text.
mlir_region *sp_mlir_parse_file(mlir_reader *r);

mlir_op *sp_mlir_new_op(mlir_reader *r, const char *at, sp_bytes name);
mlir_op *sp_mlir_parse_generic(mlir_reader *r);
mlir_op *sp_mlir_parse_custom(mlir_reader *r);
// "%a, %b#1", or nothing.
void sp_mlir_parse_operands(mlir_reader *r, mlir_op *op);
// "(types) -> types": checks the operands and adds the results.
void sp_mlir_apply_function_type(mlir_reader *r, mlir_op *op, const mlir_type *type);
void sp_mlir_add_result(mlir_reader *r, mlir_op *op, const mlir_type *type);

// The names that are defined after `open` go out of scope with `close`.
mlir_region *sp_mlir_open_region(mlir_reader *r, int *mark);
// "%name: type {attributes} loc(...)".
void sp_mlir_parse_argument(mlir_reader *r, mlir_region *region);
// Parses "{...}" and adds the region to `op`.
void sp_mlir_close_region(mlir_reader *r, mlir_op *op, mlir_region *region, int mark);
// Instead of `close`, for a region that turns out to have no text.
void sp_mlir_forget_names(mlir_reader *r, int mark);
mlir_region *sp_mlir_parse_region(mlir_reader *r, mlir_op *op);

// The region's last op, which must have that name.
const mlir_op *sp_mlir_terminator(mlir_reader *r, const mlir_op *parent, const mlir_region *region,
                                  const char *name);
