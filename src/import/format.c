#include "import/format.h"

#include "base/numbers.h"
#include "import/locate.h"
#include "import/mlir/mlir.h"
#include "io/bundle.h"
#include "io/file.h"
#include "io/table.h"
#include "proto/lexer.h"
#include "proto/reflect.h"
#include "proto/saved_model.pb-c.h"
#include "proto/wire.h"

static const ProtobufCMessageDescriptor *const model_messages[] = {
    &sp__graph_def__descriptor, &sp__meta_graph_def__descriptor, &sp__saved_model__descriptor};

// ---- Files that are not models ----

#define EXPORT_FROM_KERAS "load it in Keras and export a SavedModel with model.export(FOLDER)"
#define SAVE_AS_UTF8 "UTF-16 or UTF-32 text; save it as UTF-8"

static const struct {
  size_t offset;
  const char *magic, *description;
} foreign_formats[] = {
    {0, "\x89HDF\r\n\x1a\n", "a Keras HDF5 file; " EXPORT_FROM_KERAS},
    {4, "TFL3", "a TensorFlow Lite model; give the SavedModel that it was converted from"},
    {0, "PK\3\4", "a zip archive; unpack it, and give the model inside"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it, and give the model inside"},
    {257, "ustar", "a tar archive; unpack it, and give the model inside"},
    {0, "\x93NUMPY", "a NumPy array, not a model"},
    {0, "\xff\xfe", SAVE_AS_UTF8},
    {0, "\xfe\xff", SAVE_AS_UTF8},
};

static bool has_magic(sp_bytes content, size_t offset, const char *magic) {
  size_t size = strlen(magic);
  return content.size >= offset + size && !memcmp(content.data + offset, magic, size);
}

static bool mentions(sp_bytes content, const char *word) {
  return memmem(content.data, content.size, word, strlen(word));
}

// Without a byte order mark, wide text shows as ASCII with a zero byte beside each character.
static bool is_wide_text(sp_bytes content) {
  enum { SAMPLE_BYTES = 16 };
  if (content.size < SAMPLE_BYTES) return false;
  for (int i = 0; i < SAMPLE_BYTES; i++)
    if (!content.data[i] != (!content.data[0] == (i % 2 == 0))) return false;
  return true;
}

// What the file is, to follow "PATH is", or NULL.
static const char *describe_foreign_format(sp_bytes content) {
  if (has_magic(content, 0, "PK\3\4") && mentions(content, "model.weights."))
    return "a Keras archive; " EXPORT_FROM_KERAS;
  for (int i = 0; i < SP_LENGTH(foreign_formats); i++)
    if (has_magic(content, foreign_formats[i].offset, foreign_formats[i].magic))
      return foreign_formats[i].description;
  return is_wide_text(content) ? SAVE_AS_UTF8 : NULL;
}

static sp_status *refuse_foreign_binary(const char *path, sp_bytes content) {
  const char *description = describe_foreign_format(content);
  if (description) return sp_error(SP_INVALID_ARGUMENT, "%s is %s", path, description);
  if (has_magic(content, 0, "ML\xefR"))
    return sp_error(SP_UNIMPLEMENTED,
                    "%s is MLIR bytecode; print it as text, for instance with tf-opt", path);
  // A checkpoint's data file is bare numbers, so only its name gives it away.
  if (sp_is_table(content) || path[sp_bundle_prefix_size(path)])
    return sp_checkpoint_as_model_error(path);
  return NULL;
}

static sp_status *refuse_foreign_text(const char *path, sp_bytes content) {
  sp_lexer lexer = sp_lexer_start(content);
  if (lexer.kind == SP_TOKEN_END)
    return sp_error(SP_INVALID_ARGUMENT, "%s is empty%s", path,
                    content.size ? ", apart from blanks and comments" : "");
  SP_TRY(sp_refuse_lfs_pointer(path, content));
  if (sp_lexer_sees(&lexer, "model_checkpoint_path")) return sp_checkpoint_as_model_error(path);
  if (sp_lexer_sees(&lexer, "<"))
    return sp_error(SP_INVALID_ARGUMENT, "%s is a web page or XML; download the model's raw file",
                    path);
  if (sp_lexer_sees(&lexer, "{"))
    return sp_error(SP_INVALID_ARGUMENT, "%s is JSON; give a GraphDef or a SavedModel", path);
  return NULL;
}

// ---- Text ----

// The three messages share no field's name, so the first name tells them apart. NULL if the
// content does not start with such a field.
static const ProtobufCMessageDescriptor *text_message(sp_bytes content) {
  sp_lexer lexer = sp_lexer_start(content);
  sp_bytes name = lexer.token;
  sp_lexer_advance(&lexer);
  if (!sp_lexer_sees(&lexer, "{") && !sp_lexer_sees(&lexer, "<") && !sp_lexer_sees(&lexer, ":") &&
      !sp_lexer_sees(&lexer, "["))
    return NULL;
  for (int i = 0; i < SP_LENGTH(model_messages); i++)
    if (sp_field_named(model_messages[i], name)) return model_messages[i];
  return NULL;
}

// Every binary model has control characters: the tag of a node's op is one.
static bool is_plain_text(sp_bytes content) {
  for (size_t i = 0; i < content.size; i++) {
    uint8_t byte = (uint8_t)content.data[i];
    if (byte < '\t' || (byte > '\r' && byte < ' ')) return false;
  }
  return true;
}

// ---- Binary ----
// All three messages have a field 1 and a field 2, so it takes finding the nodes. They are field 1
// of a GraphDef, which is field 2 of a MetaGraphDef, which is field 2 of a SavedModel.

// The next delimited field with that number. False at the end, and at anything malformed.
static bool take_delimited(sp_bytes *rest, uint32_t number, sp_bytes *out) {
  for (sp_wire_field field; rest->size && !sp_take_field(rest, &field);) {
    if (field.number != number || field.type != SP_WIRE_DELIMITED) continue;
    *out = field.value;
    return true;
  }
  return false;
}

// A node's field 2 is its op's name. In a MetaInfoDef it is a message, which starts with a tag.
static bool holds_nodes(sp_bytes message) {
  for (sp_bytes item, op; take_delimited(&message, 1, &item);)
    if (take_delimited(&item, 2, &op) && op.size && (uint8_t)op.data[0] > ' ') return true;
  return false;
}

static const ProtobufCMessageDescriptor *binary_message(sp_bytes content) {
  enum { SCHEMA_VERSION_TAG = 1 << 3 | SP_WIRE_VARINT };
  if (content.data[0] == SCHEMA_VERSION_TAG) return &sp__saved_model__descriptor;
  for (int i = 0; i < SP_LENGTH(model_messages); i++) {
    sp_bytes rest = content;
    if (holds_nodes(content)) return model_messages[i];
    if (!take_delimited(&rest, 2, &content)) break;
  }
  return &sp__graph_def__descriptor;
}

// A file that is cut short could pass for the wrong message, whose errors would then mislead.
static sp_status *check_outermost_fields(const char *path, sp_bytes content) {
  for (sp_bytes rest = content; rest.size;) {
    size_t offset = content.size - rest.size;
    sp_wire_field field;
    const char *problem = sp_take_field(&rest, &field);
    if (problem)
      return sp_error(SP_DATA_LOSS, "%s is damaged, or is not a TensorFlow model: byte %zu: %s",
                      path, offset, problem);
  }
  return NULL;
}

sp_status *sp_detect_format(const char *path, sp_bytes content, sp_format *out) {
  *out = (sp_format){text_message(content), true};
  if (out->descriptor) return NULL;
  if (is_plain_text(content)) {
    if (sp_is_mlir_text(content)) return NULL;
    out->descriptor = &sp__graph_def__descriptor; // Parsing will say where it goes wrong.
    return refuse_foreign_text(path, content);
  }

  *out = (sp_format){binary_message(content), false};
  // A model's names and constants may hold any magic number, so a whole model is never foreign.
  sp_status *damage = check_outermost_fields(path, content);
  if (!damage && (out->descriptor != &sp__graph_def__descriptor || holds_nodes(content)))
    return NULL;
  sp_status *foreign = refuse_foreign_binary(path, content);
  // MLIR with a stray control character, such as a log's colours: its parser will say where.
  bool is_mlir = !foreign && damage && !holds_nodes(content) && sp_is_mlir_text(content);
  if (!foreign && !is_mlir) return damage;
  if (is_mlir) *out = (sp_format){NULL, true};
  sp_status_free(damage);
  return foreign;
}

sp_status *sp_decode_format(const char *path, sp_format format, sp_bytes content, sp_arena *arena,
                            ProtobufCMessage **out) {
  sp_status *status = format.is_text ? sp_proto_parse_text(format.descriptor, content, arena, out)
                                     : sp_proto_decode(format.descriptor, content, arena, out);
  return sp_annotate(status, "reading %s as a %s %s", path, format.is_text ? "text" : "binary",
                     format.descriptor->short_name);
}
