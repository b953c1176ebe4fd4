// TFRecord files: a sequence of byte strings, each with checksums.
#pragma once

#include "io/stream.h"

// Reads the next record, which lives until the next call on the stream. At the end of the file
// out->data is NULL. DATA_LOSS: the record is truncated, or fails its checksum.
SP_MUST_USE sp_status *sp_tfrecord_next(sp_stream *stream, sp_bytes *out);
