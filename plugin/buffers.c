#include "buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// TensorFlow's kernels need this alignment.
enum { ALIGNMENT = 64, FIRST_BUCKETS = 256, LIVE_LOANS_PER_SWEEP = 16 };

// Either a loan, which softpod has borrowed from TensorFlow, or a buffer that softpod has lent.
typedef struct shared_buffer {
  struct shared_buffer *next; // In its bucket.
  void *address;
  size_t size;
  sp_tensor *tensor, *stand_in; // References. A loan gives both up when it lapses.
  int users;                    // The uses of a loan, or the TensorFlow buffers that wrap this one.

  // A loan is in the table until softpod has finished with it, which may be after it lapses.
  TF_Tensor *lender;
  struct shared_buffer *earlier, *later; // In the ring of loans that have not lapsed.
} buffer;

static buffer *first_buckets[FIRST_BUCKETS];

// Releasing a tensor of either kind may come back for the mutex, so none is released under it.
static struct {
  pthread_mutex_t mutex;
  buffer **buckets;
  size_t bucket_count, count;
  buffer ring;
} table = {PTHREAD_MUTEX_INITIALIZER, first_buckets, FIRST_BUCKETS,
           .ring = {.earlier = &table.ring, .later = &table.ring}};

static void lock_table(void) { pthread_mutex_lock(&table.mutex); }
static void unlock_table(void) { pthread_mutex_unlock(&table.mutex); }

// The child of a fork may free the tensors that it inherits, so the lock must reach it free.
__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(lock_table, unlock_table, unlock_table);
}

// ---- The table, whose mutex the caller holds ----

static buffer **bucket_of(const void *address) {
  uint64_t hash = (uint64_t)(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15);
  return &table.buckets[(hash >> 32) & (table.bucket_count - 1)];
}

static void put_in_bucket(buffer *b) {
  buffer **bucket = bucket_of(b->address);
  b->next = *bucket;
  *bucket = b;
}

// Without memory, the buckets just get longer.
static void grow(void) {
  buffer **old = table.buckets, **larger = calloc(2 * table.bucket_count, sizeof(buffer *));
  if (!larger) return;
  table.buckets = larger;
  table.bucket_count *= 2;
  for (size_t i = 0; i < table.bucket_count / 2; i++) {
    for (buffer *b = old[i], *next; b; b = next) {
      next = b->next;
      put_in_bucket(b);
    }
  }
  if (old != first_buckets) free(old);
}

static void add(buffer *b) {
  if (++table.count > table.bucket_count) grow();
  put_in_bucket(b);
}

static void take_out(const buffer *b) {
  buffer **link = bucket_of(b->address);
  while (*link != b) link = &(*link)->next;
  *link = b->next;
  table.count--;
}

static bool has_type(const sp_tensor *tensor, const array_type *type) {
  return sp_tensor_dtype(tensor) == type->dtype && sp_tensor_rank(tensor) == type->rank &&
         !memcmp(sp_tensor_dims(tensor), type->dims, (size_t)type->rank * sizeof *type->dims);
}

static buffer *find(const void *address, const array_type *type) {
  buffer *b = *bucket_of(address);
  while (b && !(b->address == address && b->tensor && has_type(b->tensor, type))) b = b->next;
  return b;
}

static void join_ring(loan *l) {
  l->earlier = table.ring.earlier;
  l->later = &table.ring;
  l->earlier->later = l->later->earlier = l;
}

static void leave_ring(const loan *l) {
  l->earlier->later = l->later;
  l->later->earlier = l->earlier;
}

// ---- Borrowing ----

static array_type type_of(const sp_tensor *tensor) {
  array_type type = {sp_tensor_dtype(tensor), sp_tensor_rank(tensor)};
  memcpy(type.dims, sp_tensor_dims(tensor), (size_t)type.rank * sizeof *type.dims);
  return type;
}

static size_t size_of(const sp_tensor *tensor) {
  return (size_t)sp_tensor_element_count(tensor) * sp_dtype_size(sp_tensor_dtype(tensor));
}

// softpod has finished with the loan's tensor.
static void repay(void *context) {
  loan *l = context;
  lock_table();
  take_out(l);
  TF_Tensor *lender = l->lender;
  l->lender = NULL;
  bool is_unused = !l->users;
  unlock_table();
  tf.DeleteTensor(lender);
  if (is_unused) free(l);
}

// Unlocks the table. The loan may be gone afterwards.
static void lapse_and_unlock(loan *l) {
  sp_tensor *tensor = l->tensor, *stand_in = l->stand_in;
  l->tensor = l->stand_in = NULL;
  leave_ring(l);
  unlock_table();
  sp_tensor_release(stand_in);
  sp_tensor_release(tensor);
}

static sp_tensor *start_loan(TF_Tensor *lender, const array_type *type, loan **use,
                             TF_Status *status) {
  void *address = tf.TensorData(lender);
  loan *l = malloc(sizeof *l);
  sp_tensor *tensor = NULL;
  if (!l) tf_out_of_memory(status);
  if (!l ||
      !tf_check(sp_tensor_borrow(type->dtype, type->rank, type->dims, address, repay, l, &tensor),
                status)) {
    free(l);
    tf.DeleteTensor(lender);
    return NULL;
  }
  *l = (loan){NULL, address, size_of(tensor), sp_tensor_retain(tensor), .users = 1, lender};
  lock_table();
  add(l);
  join_ring(l);
  unlock_table();
  *use = l;
  return tensor;
}

sp_tensor *borrow_buffer(TF_Tensor *tensor, const array_type *type, loan **use, TF_Status *status) {
  const void *address = tf.TensorData(tensor);
  lock_table();
  buffer *b = find(address, type);
  sp_tensor *known = b ? sp_tensor_retain(b->stand_in ? b->stand_in : b->tensor) : NULL;
  *use = b && b->lender ? b : NULL;
  if (*use) b->users++;
  unlock_table();
  if (!known) return start_loan(tensor, type, use, status);
  tf.DeleteTensor(tensor);
  return known;
}

void end_loan(loan *use) {
  if (!use) return;
  lock_table();
  bool is_unused = !--use->users, is_repaid = !use->lender;
  if (is_unused && use->tensor) lapse_and_unlock(use);
  else unlock_table();
  if (is_unused && is_repaid) free(use);
}

void sweep_loans(void) {
  lock_table();
  for (int live = 0; live < LIVE_LOANS_PER_SWEEP && table.ring.later != &table.ring;) {
    loan *l = table.ring.later;
    // Despite its header's comment, this only asks: it returns its argument and deletes nothing.
    if (tf.TensorMaybeMove(l->lender)) { // It is the buffer's only holder.
      lapse_and_unlock(l);
      lock_table();
    } else {
      leave_ring(l);
      join_ring(l);
      live++;
    }
  }
  unlock_table();
}

void offer_stand_in(const TF_Tensor *tensor, sp_tensor *other) {
  const void *address = tf.TensorData(tensor);
  size_t size = size_of(other);
  if (tf.TensorByteSize(tensor) < size || memcmp(address, sp_tensor_data(other), size) != 0) return;
  array_type type = type_of(other);
  lock_table();
  buffer *b = find(address, &type);
  sp_tensor *unwanted = b ? b->stand_in : NULL;
  if (b) b->stand_in = sp_tensor_retain(other);
  unlock_table();
  sp_tensor_release(unwanted);
}

// ---- Lending ----

// TensorFlow has finished with a wrapper.
static void take_back(void *data, size_t size, void *context) {
  (void)data, (void)size;
  buffer *b = context;
  lock_table();
  bool is_unused = !--b->users;
  if (is_unused) take_out(b);
  unlock_table();
  if (!is_unused) return;
  sp_tensor_release(b->stand_in);
  sp_tensor_release(b->tensor);
  free(b);
}

// Wrapping what was borrowed could build a chain, one link for each trip between the two sides.
static TF_Tensor *reshape_lender(const loan *l, const array_type *type, TF_Status *status) {
  TF_Tensor *reshaped = tf_empty_tensor(type->dtype);
  tf.TensorBitcastFrom(l->lender, type->dtype, reshaped, type->dims, type->rank, status);
  if (tf_ok(status)) return reshaped;
  tf.DeleteTensor(reshaped);
  return NULL;
}

static const loan *find_loan(const void *address, size_t size) {
  const buffer *b = *bucket_of(address);
  while (b && !(b->address == address && b->lender && b->size == size)) b = b->next;
  return b;
}

static size_t round_up(size_t size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

// Small tensors, and some slices, are not aligned. Their copy follows the struct.
static buffer *start_lending(sp_tensor *tensor) {
  void *address = (void *)sp_tensor_data(tensor);
  size_t size = size_of(tensor);
  bool copies = (uintptr_t)address % ALIGNMENT;
  buffer *b = malloc(sizeof *b + (copies ? ALIGNMENT + size : 0));
  if (!b) return NULL;
  if (copies) {
    char *room = (char *)(b + 1);
    address = memcpy(room + (round_up((uintptr_t)room) - (uintptr_t)room), address, size);
  }
  *b = (buffer){NULL, address, size, sp_tensor_retain(tensor), .users = 1};
  lock_table();
  add(b);
  unlock_table();
  return b;
}

TF_Tensor *lend_buffer(sp_tensor *tensor, TF_Status *status) {
  const void *address = sp_tensor_data(tensor);
  array_type type = type_of(tensor);
  lock_table();
  const loan *l = find_loan(address, size_of(tensor));
  TF_Tensor *borrowed = l ? reshape_lender(l, &type, status) : NULL;
  buffer *b = l ? NULL : find(address, &type);
  if (b) b->users++;
  unlock_table();
  if (l) return borrowed;

  if (!b) b = start_lending(tensor);
  if (b) return tf.NewTensor(type.dtype, type.dims, type.rank, b->address, b->size, take_back, b);
  tf_out_of_memory(status);
  return NULL;
}
