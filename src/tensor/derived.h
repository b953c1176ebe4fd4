// Other forms of a tensor's elements, such as a weight in the order in which a kernel reads it.
//
// They are kept with the tensor. So all programs that use it share them, and they go when it does.
#pragma once

#include "tensor/tensor.h"

enum { SP_FORM_WORDS = 12, SP_MOST_FORMS = 1024 };

// Equal keys must stand for equal contents.
typedef struct sp_form {
  int64_t bytes;
  int64_t key[SP_FORM_WORDS];
} sp_form;

typedef sp_status *sp_form_maker(const void *context, void *memory);

// The form, which lasts as long as the tensor, or NULL if it is not made yet. It
// is made when it is asked for the second time, and never without memory to spare or beyond
// SP_MOST_FORMS of one tensor. Any number of threads may ask at once, and none waits.
const void *sp_tensor_form(sp_tensor *tensor, const sp_form *form, sp_form_maker *make,
                           const void *context);

// For the only holder of a tensor, which is about to free it or to change its elements.
void sp_tensor_forget_forms(sp_tensor *tensor);
