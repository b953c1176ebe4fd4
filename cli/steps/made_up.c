#include "cli/steps/made_up.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"
#include "cli/common/storage.h"
#include "cli/common/text.h"
#include "cli/steps/feeds.h"

enum { MOST_ELEMENTS = 1 << 28 };

static size_t size_without_index_0(const char *name) {
  return strlen(name) - (ends_with(name, ":0") ? 2 : 0);
}

static bool is_fed(const name_list *feeds, const char *tensor) {
  size_t size = size_without_index_0(tensor);
  for (size_t i = 0; i < feeds->count; i++)
    if (size_without_index_0(feeds->items[i]) == size && !memcmp(feeds->items[i], tensor, size))
      return true;
  return false;
}

bool made_up_name_inputs(setup *s) {
  const sp_signature *signature = s->plan.signature;
  name_list *feeds = &s->plan.feed_tensors;
  for (size_t i = 0; signature && i < signature->input_count; i++) {
    if (is_fed(feeds, signature->input_tensors[i])) continue;
    if (!feeds_slot(&s->feeds, signature->input_keys[i]) ||
        !names_add(feeds, signature->input_tensors[i]))
      return false;
  }
  return true;
}

static bool is_float(sp_dtype dtype) {
  return dtype == SP_F32 || dtype == SP_F64 || dtype == SP_F16 || dtype == SP_BF16;
}

static void fill_randomly(float *values, size_t count) {
  uint64_t state = 0;
  for (size_t i = 0; i < count; i++) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    values[i] = (float)(state >> 56) / 256; // Exact in every float type.
  }
}

static bool make_tensor(sp_dtype dtype, int rank, const int64_t *dims, size_t count,
                        sp_tensor **out) {
  sp_dtype stored = is_float(dtype) ? SP_F32 : dtype;
  storage data = {0};
  if (!succeeded(storage_create(count, sp_dtype_size(stored), &data))) return false;
  if (is_float(dtype)) fill_randomly((float *)data.bytes, count);
  else memset(data.bytes, 0, count * sp_dtype_size(stored));
  sp_tensor *tensor = NULL;
  bool ok = succeeded(sp_tensor_copy_from(stored, rank, dims, data.bytes, &tensor));
  storage_free(&data);
  if (ok && stored == dtype) *out = sp_tensor_retain(tensor);
  else ok = ok && succeeded(sp_tensor_cast(tensor, dtype, out));
  sp_tensor_release(tensor);
  return ok;
}

static void announce(const char *key, const sp_tensor *tensor) {
  fputs("softpod: made up the input '", stderr);
  put_escaped(key, strlen(key), stderr);
  fprintf(stderr, "' as %s[", sp_dtype_name(sp_tensor_dtype(tensor)));
  for (int axis = 0; axis < sp_tensor_rank(tensor); axis++)
    fprintf(stderr, "%s%" PRId64, axis ? "," : "", sp_tensor_dims(tensor)[axis]);
  fputs("]\n", stderr);
}

static bool make_input(const char *key, sp_tensor_spec type, int64_t batch, bool *uses_batch,
                       sp_tensor **out) {
  if (type.rank < 0)
    return FAIL(SP_INVALID_ARGUMENT,
                "cannot make up the input '%s', whose rank is unknown; give it with --feed", key);
  int64_t *dims = allocate((size_t)type.rank, sizeof *dims);
  if (!dims) return false;
  double count = 1;
  for (int axis = 0; axis < type.rank; axis++) {
    *uses_batch |= type.dims[axis] < 0;
    dims[axis] = type.dims[axis] < 0 ? batch : type.dims[axis];
    count *= (double)dims[axis];
  }
  bool ok = count <= MOST_ELEMENTS
                ? make_tensor(type.dtype, type.rank, dims, (size_t)count, out)
                : FAIL(SP_RESOURCE_EXHAUSTED,
                       "a made-up input has at most %d elements, but '%s' would have %.0f; lower "
                       "--batch-size, or give it with --feed",
                       MOST_ELEMENTS, key, count);
  free(dims);
  if (ok) announce(key, *out);
  return ok;
}

// A signature may know more than the graph does.
static sp_tensor_spec type_of_feed(const setup *s, size_t index) {
  const plan *p = &s->plan;
  sp_step *step = p->step ? p->step : p->final;
  if (!step && s->options.inits.count) step = p->inits[0];
  sp_tensor_spec type = step ? sp_step_feed_spec(step, index) : (sp_tensor_spec){.rank = -1};
  for (size_t i = 0; type.rank < 0 && p->signature && i < p->signature->input_count; i++)
    if (!strcmp(p->signature->input_keys[i], s->feeds.keys[index])) {
      type.rank = p->signature->input_specs[i].rank;
      type.dims = p->signature->input_specs[i].dims;
    }
  return type;
}

bool made_up_fill_inputs(setup *s, bool *uses_batch) {
  int64_t batch = s->options.batch_size ? s->options.batch_size : 1;
  *uses_batch = false;
  for (size_t i = 0; i < s->feeds.count; i++)
    if (!s->feeds.tensors[i] &&
        !make_input(s->feeds.keys[i], type_of_feed(s, i), batch, uses_batch, &s->feeds.tensors[i]))
      return false;
  return *uses_batch || !s->options.batch_size || s->options.made_up.count ||
         FAIL(SP_INVALID_ARGUMENT,
              "--batch-size sets the unknown sizes of inputs that are made up, and "
              "there are none; leave it out");
}
