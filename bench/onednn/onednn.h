// The same float32 products and convolutions in oneDNN 2 or 3, as a peer for bench/kernels.c.
// Any failure ends the process.
#pragma once

#include "kernels/conv.h"
#include "kernels/matmul.h"

typedef struct onednn_kernel onednn_kernel;

// Returns the library's name and version.
const char *onednn_start(int threads);

// Both take softpod's description, and write to `result` instead. Activations keep their layout.
// A filter, or b with `prepared`, is reordered now into whatever oneDNN reads fastest.
onednn_kernel *onednn_matmul(const sp_matmul *product, bool prepared, void *result);
onednn_kernel *onednn_conv(const sp_convolution *conv, void *result);

// Which of its implementations oneDNN chose.
const char *onednn_method(const onednn_kernel *kernel);
void onednn_run(const onednn_kernel *kernel);
// Puts the result into softpod's layout, if it is a filter's gradient, and frees the kernel.
void onednn_finish(onednn_kernel *kernel);
