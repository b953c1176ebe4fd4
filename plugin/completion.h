// Keeping an asynchronous kernel's callback until the work is done.
//
// The C API hands the kernel a pointer to a std::function on its caller's stack, and has no way to
// keep it. So the plugin moves it out, by the layout that libstdc++'s ABI fixes for it.
#pragma once

#include "tensorflow.h"

typedef struct completion {
  void *callable[2]; // In place only if it can be moved as bytes; otherwise a pointer to it.
  bool (*manage)(void *target, const void *source, int operation); // NULL if it is empty.
  void (*invoke)(const void *callable);
} completion;

// Whether TensorFlow was built with libstdc++, as its wheels for Linux are.
static inline bool can_take_completions(void) {
  return tf_symbol("_ZSt25__throw_bad_function_callv");
}

static inline completion take_completion(TF_AsyncOpKernelDoneCallback *done) {
  completion *original = (completion *)done, taken = *original;
  original->manage = NULL;
  original->invoke = NULL;
  return taken;
}

// Calls it and destroys it. TensorFlow may have deleted the kernel and its context by then.
static inline void complete(completion *done) {
  enum { DESTROY = 3 };
  tf.RunAsyncOpKernelDoneCallback((TF_AsyncOpKernelDoneCallback *)done);
  done->manage(done->callable, done->callable, DESTROY);
}
