#include "hostops/lists/sequence.h"

#include "base/memory.h"

enum { BITS = 4, WIDTH = 1 << BITS };

// A radix tree. Nodes of height 0 hold tensors.
typedef struct sp_sequence_node {
  sp_object object;
  int height;
  int64_t count;
  union {
    struct sp_sequence_node *children[WIDTH];
    sp_tensor *tensors[WIDTH];
  };
} node;

static void destroy_node(sp_object *object) {
  node *n = (node *)object;
  for (int i = 0; i < WIDTH; i++)
    if (n->height) sp_object_release((sp_object *)n->children[i]);
    else sp_tensor_release(n->tensors[i]);
  sp_memory_free(n);
}

static const sp_object_class node_class = {"part of a list", destroy_node};

void sp_sequence_retain(sp_sequence sequence) { sp_object_retain((sp_object *)sequence.root); }
void sp_sequence_release(sp_sequence sequence) { sp_object_release((sp_object *)sequence.root); }

static int64_t span_of(int height) { return INT64_C(1) << BITS * (height + 1); }
static int digit(int64_t index, int height) { return (int)(index >> BITS * height) & (WIDTH - 1); }
static int64_t count_in(const node *n) { return n ? n->count : 0; }

int64_t sp_sequence_count(sp_sequence sequence) { return count_in(sequence.root); }

sp_tensor *sp_sequence_get(sp_sequence sequence, int64_t index) {
  const node *n = index < span_of(sequence.height) ? sequence.root : NULL;
  while (n && n->height) n = n->children[digit(index, n->height)];
  return n ? n->tensors[digit(index, 0)] : NULL;
}

static int64_t next_in(const node *n, int64_t index) {
  if (!count_in(n)) return -1;
  int64_t step = span_of(n->height) / WIDTH;
  for (int i = digit(index, n->height); i < WIDTH; i++, index = (index / step + 1) * step) {
    int64_t found = n->height ? next_in(n->children[i], index) : n->tensors[i] ? index : -1;
    if (found >= 0) return found;
  }
  return -1;
}

int64_t sp_sequence_next(sp_sequence sequence, int64_t index) {
  return index < span_of(sequence.height) ? next_in(sequence.root, index) : -1;
}

static void release_node(void *n) { sp_object_release(n); }

// A copy of `model`, which may be NULL, that the builder holds.
static node *copy_node(sp_builder *b, const node *model, int height) {
  node *n = sp_failed(b) ? NULL : sp_memory_zeroed(sizeof *n);
  if (n) {
    sp_object_init(&n->object, &node_class);
    n->height = height;
    n->count = count_in(model);
    for (int i = 0; model && i < WIDTH; i++)
      if (height) n->children[i] = (node *)sp_object_retain((sp_object *)model->children[i]);
      else if (model->tensors[i]) n->tensors[i] = sp_tensor_retain(model->tensors[i]);
  }
  if (n && sp_arena_defer(&b->program->arena, release_node, n)) return n;
  sp_fail_with(b, sp_out_of_memory());
  return NULL;
}

static void set_child(node *parent, int slot, node *child) {
  node *old = parent->children[slot];
  parent->count += count_in(child) - count_in(old);
  parent->children[slot] = (node *)sp_object_retain((sp_object *)child);
  sp_object_release((sp_object *)old);
}

static node *set_in(sp_builder *b, const node *old, int height, int64_t index, sp_tensor *tensor) {
  node *n = copy_node(b, old, height);
  if (!n) return NULL;
  int slot = digit(index, height);
  if (height) {
    set_child(n, slot, set_in(b, n->children[slot], height - 1, index, tensor));
    return n;
  }
  sp_tensor *replaced = n->tensors[slot];
  n->count += (tensor != NULL) - (replaced != NULL);
  n->tensors[slot] = tensor ? sp_tensor_retain(tensor) : NULL;
  sp_tensor_release(replaced);
  return n;
}

sp_sequence sp_sequence_set(sp_builder *b, sp_sequence sequence, int64_t index, sp_tensor *tensor) {
  while (index >= span_of(sequence.height)) {
    sequence.height++;
    node *root = sequence.root ? copy_node(b, NULL, sequence.height) : NULL;
    if (root) set_child(root, 0, sequence.root);
    sequence.root = root;
  }
  sequence.root = set_in(b, sequence.root, sequence.height, index, tensor);
  return sequence;
}
