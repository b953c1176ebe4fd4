// Changing the meta graph around a graph: signatures, collections, and fields without a schema.
#pragma once

#include "edit/editor.h"

// Any message, with no field set. NULL on failure.
void *sp_editor_message(sp_editor *editor, const ProtobufCMessageDescriptor *descriptor);

// A new, empty signature for prediction, which replaces any of that name. NULL on failure.
Sp__SignatureDef *sp_editor_add_signature(sp_editor *editor, const char *name);
// `shape` may be NULL, for the outlet's own or else an unknown one. Both accept a NULL signature.
void sp_signature_add_input(Sp__SignatureDef *signature, const char *key, sp_outlet value,
                            const Sp__TensorShapeProto *shape);
void sp_signature_add_output(Sp__SignatureDef *signature, const char *key, sp_outlet value,
                             const Sp__TensorShapeProto *shape);

// Appends to a short list of pointers in a message; `list` is the address of that member.
void sp_message_append(sp_editor *editor, void *list, size_t *count, void *item);

// NULL if there is none.
Sp__CollectionDef *sp_editor_collection(const sp_editor *editor, const char *name);
// NULL removes it.
void sp_editor_set_collection(sp_editor *editor, const char *name, Sp__CollectionDef *collection);

// The content of a delimited field that the message's schema lacks; `data` is NULL if it is absent.
sp_bytes sp_unknown_field(const void *message, uint32_t number);
// Replaces or adds one; NULL `data` removes it. The message must be the editor's own.
void sp_set_unknown_field(sp_editor *editor, void *message, uint32_t number, sp_bytes content);
