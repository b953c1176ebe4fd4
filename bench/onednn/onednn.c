#include "onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>

// OpenMP's, declared here because not every checker has omp.h.
void omp_set_num_threads(int count);

enum { TENSORS = 3 }; // Two operands, then the result.

// Version 3 made descriptors opaque, and merged an operation's with its primitive's.
#if DNNL_VERSION_MAJOR >= 3
#define ADDRESS(descriptor) (descriptor)
#define BY_STRIDES dnnl_memory_desc_create_with_strides
#define BY_TAG dnnl_memory_desc_create_with_tag
#define DESTROY(descriptor) dnnl_memory_desc_destroy(descriptor)
typedef const_dnnl_memory_desc_t layout;
#else
#define ADDRESS(descriptor) (&(descriptor))
#define BY_STRIDES dnnl_memory_desc_init_by_strides
#define BY_TAG dnnl_memory_desc_init_by_tag
#define DESTROY(descriptor) ((void)(descriptor))
typedef const dnnl_memory_desc_t *layout;
#endif

// One of a kernel's tensors: how softpod stores it, and what oneDNN is asked to accept.
typedef struct {
  dnnl_memory_desc_t stored, asked;
} tensor;

struct onednn_kernel {
  dnnl_primitive_desc_t plan;
  dnnl_primitive_t primitive;
  dnnl_exec_arg_t arguments[TENSORS];
  dnnl_memory_t stored[TENSORS]; // Differs from the argument where oneDNN has its own layout.
};

static dnnl_engine_t engine;
static dnnl_stream_t stream;

static void check(dnnl_status_t status) {
  if (status == dnnl_success) return;
  (void)fprintf(stderr, "oneDNN failed: %s\n", dnnl_status2str(status));
  exit(EXIT_FAILURE);
}

const char *onednn_start(int threads) {
  static char name[32];
  omp_set_num_threads(threads);
  check(dnnl_engine_create(&engine, dnnl_cpu, 0));
  check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
  const dnnl_version_t *v = dnnl_version();
  (void)snprintf(name, sizeof name, "oneDNN %d.%d.%d", v->major, v->minor, v->patch);
  return name;
}

// ---- Tensors ----

static tensor tensor_of(int rank, const dnnl_dims_t dims, const dnnl_dims_t strides,
                        bool any_layout) {
  tensor t;
  check(BY_STRIDES(&t.stored, rank, dims, dnnl_f32, strides));
  check(any_layout ? BY_TAG(&t.asked, rank, dims, dnnl_f32, dnnl_format_tag_any)
                   : BY_STRIDES(&t.asked, rank, dims, dnnl_f32, strides));
  return t;
}

static layout layout_of(dnnl_memory_t memory) {
  layout found;
  check(dnnl_memory_get_memory_desc(memory, &found));
  return found;
}

static void reorder(dnnl_memory_t from, dnnl_memory_t to) {
  if (from == to) return;
  dnnl_primitive_desc_t plan;
  dnnl_primitive_t primitive;
  check(dnnl_reorder_primitive_desc_create(&plan, layout_of(from), engine, layout_of(to), engine,
                                           NULL));
  check(dnnl_primitive_create(&primitive, plan));
  check(dnnl_primitive_execute(primitive, stream, 2,
                               (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}));
  check(dnnl_stream_wait(stream));
  check(dnnl_primitive_destroy(primitive));
  check(dnnl_primitive_desc_destroy(plan));
}

// Takes the plan and the tensors.
static onednn_kernel *create(dnnl_primitive_desc_t plan, const int roles[TENSORS],
                             const tensor tensors[TENSORS], const void *const data[TENSORS]) {
  onednn_kernel *k = calloc(1, sizeof *k);
  if (!k) check(dnnl_out_of_memory);
  k->plan = plan;
  check(dnnl_primitive_create(&k->primitive, plan));
  for (int i = 0; i < TENSORS; i++) {
    layout chosen = dnnl_primitive_desc_query_md(plan, dnnl_query_exec_arg_md, roles[i]);
    check(dnnl_memory_create(&k->stored[i], ADDRESS(tensors[i].stored), engine, (void *)data[i]));
    k->arguments[i] = (dnnl_exec_arg_t){roles[i], k->stored[i]};
    if (!dnnl_memory_desc_equal(chosen, ADDRESS(tensors[i].stored)))
      check(dnnl_memory_create(&k->arguments[i].memory, chosen, engine,
                               DNNL_MEMORY_ALLOCATE)); // NOLINT(performance-no-int-to-ptr)
    if (i < TENSORS - 1) reorder(k->stored[i], k->arguments[i].memory);
    DESTROY(tensors[i].stored);
    DESTROY(tensors[i].asked);
  }
  return k;
}

// ---- Products ----

// A batch of one is given as a plain matrix.
static tensor matrices_of(const sp_matrices *m, int64_t batch, int64_t rows, int64_t columns,
                          bool any_layout) {
  dnnl_dim_t dims[DNNL_MAX_NDIMS + 1] = {batch, rows, columns};
  dnnl_dim_t strides[DNNL_MAX_NDIMS + 1] = {m->batch_stride, m->row_stride, m->column_stride};
  int skipped = batch == 1;
  return tensor_of(3 - skipped, dims + skipped, strides + skipped, any_layout);
}

onednn_kernel *onednn_matmul(const sp_matmul *p, bool prepared, void *result) {
  tensor t[] = {
      matrices_of(&p->a, p->batch, p->m, p->k, false),
      matrices_of(&p->b, p->batch, p->k, p->n, prepared),
      matrices_of(&(sp_matrices){NULL, p->m * p->n, p->n, 1}, p->batch, p->m, p->n, false)};
  layout a = ADDRESS(t[0].asked), b = ADDRESS(t[1].asked), c = ADDRESS(t[2].asked);
  dnnl_primitive_desc_t plan;
#if DNNL_VERSION_MAJOR >= 3
  check(dnnl_matmul_primitive_desc_create(&plan, engine, a, b, NULL, c, NULL));
#else
  dnnl_matmul_desc_t operation;
  check(dnnl_matmul_desc_init(&operation, a, b, NULL, c));
  check(dnnl_primitive_desc_create(&plan, &operation, NULL, engine, NULL));
#endif
  return create(plan, (int[]){DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, t,
                (const void *[]){p->a.data, p->b.data, result});
}

// ---- Convolutions, over softpod's last two spatial axes ----

static tensor image_of(int64_t batch, int64_t channels, const int64_t *sides) {
  int64_t row = sides[2] * channels;
  return tensor_of(4, (dnnl_dims_t){batch, channels, sides[1], sides[2]},
                   (dnnl_dims_t){sides[1] * row, 1, row, channels}, false);
}

static tensor filter_of(const sp_sliding *s, int64_t groups) {
  int64_t in = s->in_channels / groups, out = s->out_channels / groups;
  int64_t tap = in * s->out_channels, height = s->window.size[1], width = s->window.size[2];
  dnnl_dim_t dims[DNNL_MAX_NDIMS + 1] = {groups, out, in, height, width};
  dnnl_dim_t strides[DNNL_MAX_NDIMS + 1] = {out, 1, s->out_channels, width * tap, tap};
  int skipped = groups == 1;
  return tensor_of(5 - skipped, dims + skipped, strides + skipped, true);
}

// A gradient needs the forward pass's plan as a hint.
static dnnl_primitive_desc_t plan_conv(sp_conv_pass pass, const sp_sliding *s, layout x, layout w,
                                       layout y, dnnl_primitive_desc_t hint) {
  const sp_window *window = &s->window;
  dnnl_dims_t stride = {0}, low = {0}, high = {0};
  for (int i = 1; i < SP_MAX_SPATIAL; i++) {
    stride[i - 1] = window->stride[i];
    low[i - 1] = window->pad[i];
    high[i - 1] = (s->out[i] - 1) * window->stride[i] + window->size[i] - s->in[i] - window->pad[i];
  }
  const dnnl_alg_kind_t direct = dnnl_convolution_direct;
  dnnl_primitive_desc_t plan;
#if DNNL_VERSION_MAJOR >= 3
  if (pass == SP_CONV_FORWARD)
    check(dnnl_convolution_forward_primitive_desc_create(&plan, engine, dnnl_forward, direct, x, w,
                                                         NULL, y, stride, NULL, low, high, NULL));
  else if (pass == SP_CONV_INPUT_GRAD)
    check(dnnl_convolution_backward_data_primitive_desc_create(
        &plan, engine, direct, x, w, y, stride, NULL, low, high, hint, NULL));
  else
    check(dnnl_convolution_backward_weights_primitive_desc_create(
        &plan, engine, direct, x, w, NULL, y, stride, NULL, low, high, hint, NULL));
#else
  dnnl_convolution_desc_t op;
  if (pass == SP_CONV_FORWARD)
    check(dnnl_convolution_forward_desc_init(&op, dnnl_forward, direct, x, w, NULL, y, stride, low,
                                             high));
  else if (pass == SP_CONV_INPUT_GRAD)
    check(dnnl_convolution_backward_data_desc_init(&op, direct, x, w, y, stride, low, high));
  else
    check(
        dnnl_convolution_backward_weights_desc_init(&op, direct, x, w, NULL, y, stride, low, high));
  check(dnnl_primitive_desc_create(&plan, &op, NULL, engine, hint));
#endif
  return plan;
}

onednn_kernel *onednn_conv(const sp_convolution *conv, void *result) {
  const sp_sliding *s = &conv->shape;
  tensor x = image_of(s->batch, s->in_channels, s->in), w = filter_of(s, conv->groups),
         y = image_of(s->batch, s->out_channels, s->out);
  const void *data[] = {conv->a, conv->b, result};
  dnnl_primitive_desc_t forward =
      plan_conv(SP_CONV_FORWARD, s, ADDRESS(x.asked), ADDRESS(w.asked), ADDRESS(y.asked), NULL);
  if (conv->pass == SP_CONV_FORWARD)
    return create(forward, (int[]){DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
                  (tensor[]){x, w, y}, data);
  dnnl_primitive_desc_t plan =
      plan_conv(conv->pass, s, ADDRESS(x.asked), ADDRESS(w.asked), ADDRESS(y.asked), forward);
  check(dnnl_primitive_desc_destroy(forward));
  if (conv->pass == SP_CONV_INPUT_GRAD)
    return create(plan, (int[]){DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC},
                  (tensor[]){y, w, x}, data);
  return create(plan, (int[]){DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS},
                (tensor[]){x, y, w}, data);
}

// ---- Running ----

const char *onednn_method(const onednn_kernel *k) {
  const char *name;
  check(dnnl_primitive_desc_query(k->plan, dnnl_query_impl_info_str, 0, (void *)&name));
  return name;
}

void onednn_run(const onednn_kernel *k) {
  check(dnnl_primitive_execute(k->primitive, stream, TENSORS, k->arguments));
  check(dnnl_stream_wait(stream));
}

void onednn_finish(onednn_kernel *k) {
  reorder(k->arguments[TENSORS - 1].memory, k->stored[TENSORS - 1]);
  for (int i = 0; i < TENSORS; i++) {
    if (k->arguments[i].memory != k->stored[i]) check(dnnl_memory_destroy(k->arguments[i].memory));
    check(dnnl_memory_destroy(k->stored[i]));
  }
  check(dnnl_primitive_destroy(k->primitive));
  check(dnnl_primitive_desc_destroy(k->plan));
  free(k);
}
