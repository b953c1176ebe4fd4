// CRC-32C, the checksum of checkpoints and TFRecord files.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Extends `crc`, the checksum of what came before (0 at the start), over `data`.
uint32_t sp_crc32c(uint32_t crc, const void *data, size_t size);
// The same without the CPU's CRC instructions.
uint32_t sp_crc32c_portable(uint32_t crc, const void *data, size_t size);

// The form in which files store a checksum.
static inline uint32_t sp_crc32c_mask(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8; }
