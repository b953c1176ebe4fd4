// Arrays of numbers that TensorFlow and softpod both hold, without a copy.
//
// Neither side writes into one: TensorFlow copies a buffer that is shared or not its own, and
// softpod never changes a tensor that anything else holds. So an address and a type identify a
// value, and one table for the process gives each a single sp_tensor. That is what keeps a weight's
// packed forms, and lets replicas see at a glance that their weights are the same.
#pragma once

#include "tensorflow.h"

enum { MOST_DIMS = 12 };

typedef struct array_type {
  sp_dtype dtype;
  int rank;
  int64_t dims[MOST_DIMS];
} array_type;

// A use of one of TensorFlow's buffers. While there is one, the buffer keeps its sp_tensor, unless
// sweep_loans finds that TensorFlow has dropped it.
typedef struct shared_buffer loan;

// Takes over `tensor`, which has elements. The caller releases the result and ends *use, which may
// be NULL.
sp_tensor *borrow_buffer(TF_Tensor *tensor, const array_type *type, loan **use, TF_Status *status);
void end_loan(loan *use);

// For a tensor that has elements. The caller deletes the result.
TF_Tensor *lend_buffer(sp_tensor *tensor, TF_Status *status);

// If `other` has the bits of `tensor`, it stands for the buffer from now on. That saves the next
// launch from comparing them.
void offer_stand_in(const TF_Tensor *tensor, sp_tensor *other);

// Looks at a few loans, and lets go of the buffers that only they keep alive.
void sweep_loans(void);
