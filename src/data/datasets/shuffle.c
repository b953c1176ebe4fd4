#include "data/datasets/shuffle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "data/datasets/repeat.h"
#include "data/tables.h"
#include "kernels/philox.h"

// ---- Random words ----

enum { BLOCK_WORDS = 4, BUFFERED_WORDS = 64 };

typedef struct {
  uint64_t seed, seed2;
  uint64_t drawn;
  uint32_t buffered[BUFFERED_WORDS];
} random_words;

static uint32_t next_word(random_words *words) {
  uint64_t index = words->drawn++;
  if (index % BUFFERED_WORDS == 0) {
    sp_philox_stream stream = {words->seed, index / BLOCK_WORDS, words->seed2, words->buffered};
    sp_run_philox(&stream, BUFFERED_WORDS / BLOCK_WORDS, NULL);
  }
  return words->buffered[index % BUFFERED_WORDS];
}

// ---- Seed generators, which give each pass its seeds ----

typedef struct {
  sp_object object;
  uint64_t seeds[2];
  bool reshuffle;
  atomic_uint_least64_t passes;
} seed_generator;

static void destroy_generator(sp_object *object) { free(object); }

static const sp_object_class generator_class = {"seed generator", destroy_generator};

// From the inputs `seed` and `seed2`. If both are 0 or absent, the seeds are unpredictable.
static sp_status *create_generator(const sp_host_call *call, bool reshuffle, sp_object **out) {
  int64_t seeds[2] = {0};
  int first = sp_input_range(call->node, "seed").first;
  for (int i = 0; first >= 0 && i < 2; i++) SP_TRY(sp_int_argument(call, first + i, &seeds[i]));
  if (!seeds[0] && !seeds[1] && getrandom(seeds, sizeof seeds, 0) != sizeof seeds)
    return sp_error(SP_UNAVAILABLE, "the system gave no random seed; give the shuffle a seed");

  seed_generator *generator = malloc(sizeof *generator);
  if (!generator) return sp_out_of_memory();
  *generator =
      (seed_generator){.seeds = {(uint64_t)seeds[0], (uint64_t)seeds[1]}, .reshuffle = reshuffle};
  sp_object_init(&generator->object, &generator_class);
  *out = &generator->object;
  return NULL;
}

// To reshuffle, each pass takes the next two words of the generator's own stream as its seeds.
static random_words words_for_next_pass(seed_generator *generator) {
  if (!generator->reshuffle) return (random_words){generator->seeds[0], generator->seeds[1]};
  uint64_t first = 2 * atomic_fetch_add(&generator->passes, 1);
  uint32_t block[BLOCK_WORDS];
  sp_philox_stream stream = {generator->seeds[0], first / BLOCK_WORDS, generator->seeds[1], block};
  sp_run_philox(&stream, 1, NULL);
  return (random_words){block[first % BLOCK_WORDS], block[first % BLOCK_WORDS + 1]};
}

static sp_status *seed_generator_op(sp_host_call *call) {
  int64_t reshuffle = true;
  if (call->node->inputs.count > 2) SP_TRY(sp_int_argument(call, 2, &reshuffle));
  sp_object *generator = NULL;
  SP_TRY(create_generator(call, reshuffle, &generator));
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, generator, &call->outputs[0]));
  return sp_tensor_create(&SP_SCALAR(SP_VARIANT), &call->outputs[1]);
}

// ---- The dataset ----

typedef struct {
  sp_dataset base;
  int64_t buffer_size;
  seed_generator *generator;
} shuffle_dataset;

// The buffer grows until the first draw, and is a ring from then on.
typedef struct {
  sp_cursor base;
  random_words words;
  sp_elements buffer;
  int64_t front, held;
} shuffle_cursor;

// The input is opened at the first read, as in TensorFlow: opening it may use up seeds.
static sp_status *open_shuffle(sp_cursor *cursor) {
  shuffle_cursor *at = (shuffle_cursor *)cursor;
  at->words = words_for_next_pass(((shuffle_dataset *)cursor->dataset)->generator);
  at->buffer.width = sp_cursor_width(cursor);
  return NULL;
}

static sp_tensor **held_element(const shuffle_cursor *at, int64_t offset) {
  int64_t index = at->front + offset;
  return sp_element_at(&at->buffer, index < at->buffer.count ? index : index - at->buffer.count);
}

static sp_status *fill(shuffle_cursor *at, const sp_context *context) {
  const shuffle_dataset *shuffle = (shuffle_dataset *)at->base.dataset;
  if (!at->base.input) SP_TRY(sp_cursor_open_input(&at->base, shuffle->base.input));
  sp_cursor *input = at->base.input;
  while (at->held < shuffle->buffer_size && !input->ended) {
    SP_TRY(at->held == at->buffer.count
               ? sp_cursor_append(input, context, &at->buffer)
               : sp_cursor_next(input, context, held_element(at, at->held)));
    at->held += !input->ended;
  }
  return NULL;
}

static sp_status *next_shuffled(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  shuffle_cursor *at = (shuffle_cursor *)cursor;
  SP_TRY(fill(at, context));
  if (!at->held) return NULL;
  int64_t drawn = next_word(&at->words) % at->held;
  sp_element_move(element, held_element(at, drawn), at->buffer.width);
  if (drawn) sp_element_move(held_element(at, drawn), held_element(at, 0), at->buffer.width);
  if (++at->front == at->buffer.count) at->front = 0;
  at->held--;
  return NULL;
}

static void close_shuffle(sp_cursor *cursor) {
  sp_elements_free(&((shuffle_cursor *)cursor)->buffer);
}

const sp_dataset_kind sp_shuffle_kind = {sizeof(shuffle_dataset), sizeof(shuffle_cursor),
                                         open_shuffle, next_shuffled, close_shuffle};

static sp_status *set_generator(shuffle_dataset *shuffle, const sp_host_call *call) {
  sp_object *generator;
  SP_TRY(sp_helper_resource(call, "seed_generator", &generator_class, &generator));
  if (!generator) {
    const sp_attr *reshuffle = sp_find_attr(call->node, "reshuffle_each_iteration");
    SP_TRY(create_generator(call, !reshuffle || reshuffle->bools[0], &generator));
  }
  shuffle->generator = (seed_generator *)generator;
  shuffle->base.takes_seeds |= shuffle->generator->reshuffle;
  sp_status *status = sp_dataset_hold(&shuffle->base, generator);
  sp_object_release(generator);
  return status;
}

static sp_status *shuffle_op(sp_host_call *call) {
  shuffle_dataset *shuffle;
  SP_TRY(sp_dataset_derive(call, &sp_shuffle_kind, &shuffle));
  shuffle->base.cardinality = shuffle->base.input->cardinality;
  SP_TRY(sp_int_argument(call, 1, &shuffle->buffer_size));
  if (shuffle->buffer_size == SP_UNCOUNTED) shuffle->buffer_size = INT64_MAX;
  if (shuffle->buffer_size <= 0)
    return sp_error(SP_INVALID_ARGUMENT,
                    "buffer_size must be positive, or %d for the whole dataset, but is %" PRId64,
                    SP_UNCOUNTED, shuffle->buffer_size);
  return set_generator(shuffle, call);
}

// TensorFlow's fused dataset never mixes two passes, so it gives the order of the two in a row.
static sp_status *shuffle_and_repeat_op(sp_host_call *call) {
  int64_t count;
  SP_TRY(sp_size_argument(call, "count", -1, &count));
  if (!count) return sp_error(SP_INVALID_ARGUMENT, "count must be positive, or -1 for no end");
  SP_TRY(shuffle_op(call));
  sp_tensor *shuffled = call->outputs[0];
  call->outputs[0] = NULL;
  sp_status *status = sp_output_repeat(call, *(sp_dataset **)shuffled->data, count);
  sp_tensor_release(shuffled);
  return status;
}

const sp_op sp_shuffle_ops[] = {
    {"ShuffleDataset", .run = shuffle_op},
    {"ShuffleDatasetV2", .run = shuffle_op},
    {"ShuffleDatasetV3", .run = shuffle_op},
    {"ShuffleAndRepeatDataset", .run = shuffle_and_repeat_op},
    {"ShuffleAndRepeatDatasetV2", .run = shuffle_and_repeat_op},
    {"AnonymousSeedGenerator", .run = seed_generator_op},
    {"AnonymousRandomSeedGenerator", .run = seed_generator_op},
    {0},
};
