#pragma once

#include "tensor/tensor.h"

// NumPy's float64 and int64 suit a float32 or int32 placeholder. Any number becomes a float, but
// nothing becomes an integer or a bool unless every value survives. The caller releases *out.
SP_MUST_USE sp_status *sp_convert_feed(sp_tensor *feed, sp_dtype wanted, sp_tensor **out);
