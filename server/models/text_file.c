#include "models/text_file.h"

#include <string.h>

#include "io/file.h"
#include "server/default_limits.h"

sp_status *sv_read_text_file(const char *path, sp_arena *arena, sp_bytes *out) {
  return sp_read_file(path, SV_MAX_CONFIG_BYTES, arena, out);
}

sp_status *sv_parse_text(const ProtobufCMessageDescriptor *descriptor, sp_bytes text,
                         sp_arena *arena, void *out) {
  if (text.size && memchr(text.data, 0, text.size))
    return sp_error(SP_INVALID_ARGUMENT, "it is binary or UTF-16; save it as text in UTF-8");
  sp_status *status = sp_proto_parse_text_strictly(descriptor, text, arena, out);
  if (sp_status_code(status) != SP_DATA_LOSS) return status;
  sp_status *refusal = sp_error(SP_INVALID_ARGUMENT, "%s", sp_status_message(status));
  sp_status_free(status);
  return refusal;
}
