// Why some of TensorFlow's ops are left out on purpose, and what to do instead.
#pragma once

// NULL if there is nothing to say.
const char *sp_advice_for_missing_op(const char *name);
