#pragma once

#include "base/status.h"

// TensorFlow's Fingerprint64.
uint64_t sp_fingerprint(sp_bytes text);
