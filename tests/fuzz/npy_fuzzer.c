// What the command reads tensors from: .npy files, .npz files and the text of --feed.
#include <string.h>

#include "cli/arrays/element.h"
#include "cli/arrays/literal.h"
#include "cli/arrays/npy.h"
#include "cli/arrays/npz.h"
#include "cli/common/report.h"
#include "fuzz/fuzz.h"
#include "tensor/tensor.h"

// In the CLI, whatever returns false has said why.
static bool explained(bool is_ok) {
  REQUIRE(is_ok == !report_withheld());
  report_resume();
  report_withhold();
  return is_ok;
}

static void use(sp_tensor *tensor, sp_arena *arena) {
  if (sp_tensor_element_count(tensor)) element_format_scalar(tensor, ALL_DIGITS);
  const char *path = sp_arena_format(arena, "%s/copy.npy", fuzz_folder());
  sp_tensor *copy;
  REQUIRE(npy_write(path, tensor) && npy_read(path, "x", &copy));
  REQUIRE(sp_tensor_equal(tensor, copy));
  sp_tensor_release(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  sp_bytes input = {(const char *)data, size};
  sp_tensor *tensor = NULL;
  report_withhold();
  if (size && *input.data == *NPY_MAGIC) {
    explained(npy_read(write_fuzz_file("x.npy", input, &arena), "x", &tensor));
  } else if (size && *input.data == 'P') {
    npz_arrays arrays;
    if (explained(npz_read(write_fuzz_file("x.npz", input, &arena), &arrays)) && arrays.count)
      tensor = sp_tensor_retain(arrays.tensors[arrays.count - 1]);
    npz_arrays_free(&arrays);
  } else {
    explained(literal_parse("x", sp_arena_string(&arena, input.data, size), &tensor));
  }
  if (tensor) use(tensor, &arena);
  sp_tensor_release(tensor);
  sp_arena_free(&arena);
  return 0;
}
