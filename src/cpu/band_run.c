// Running steps band by band.
#include "base/buffer.h"
#include "cpu/band.h"
#include "eval/eval.h"

typedef struct {
  const sp_gang *gang;
  const sp_cpu_step *steps;
  const sp_banding *banding;
  char *partials;
  char *scratch; // For each thread.
} band_job;

static sp_status *run_band(void *context, int64_t index) {
  const band_job *job = context;
  const sp_banding *banding = job->banding;
  int64_t lane = index / banding->bands, band = index % banding->bands;
  bool last = band == banding->bands - 1;
  char *scratch =
      job->scratch + (size_t)sp_pool_own_index(job->gang->pool) * banding->scratch_bytes;
  void *pointers[SP_MOST_BAND_PLACES];
  for (int i = 0; i < banding->step_count; i++) {
    const sp_cpu_step *step = &job->steps[i];
    const sp_band_step *part = &banding->steps[i];
    for (int j = 0; j < step->input_count + step->output_count; j++) {
      const sp_band_place *place = &part->places[j];
      if (place->where == SP_BAND_IN_SCRATCH) pointers[j] = scratch + place->offset;
      else if (place->where == SP_BAND_PARTIAL)
        pointers[j] = job->partials + place->offset + index * place->stride;
      else
        pointers[j] =
            (char *)sp_gang_address(job->gang, &step->places[j], lane) + band * place->stride;
    }
    const void *const *inputs = (const void *const *)pointers;
    void *const *outputs = pointers + step->input_count;
    SP_TRY(part->loops[last] ? sp_loop_run(part->loops[last], inputs, outputs, NULL)
                             : sp_eval_into(part->instrs[last], inputs, outputs[0], NULL));
  }
  return NULL;
}

static sp_status *join_partials(const band_job *job) {
  for (int i = 0; i < job->banding->step_count; i++) {
    const sp_cpu_step *step = &job->steps[i];
    for (int j = step->input_count; j < step->input_count + step->output_count; j++) {
      const sp_band_place *place = &job->banding->steps[i].places[j];
      if (!place->join) continue;
      const void *partials = job->partials + place->offset;
      void *sums = sp_gang_address(job->gang, &step->places[j], 0);
      SP_TRY(sp_loop_run(place->join, &partials, &sums, job->gang->pool));
    }
  }
  return NULL;
}

sp_status *sp_run_bands(const sp_gang *gang, const sp_cpu_step *first) {
  const sp_banding *banding = first->banding;
  size_t threads = (size_t)sp_pool_threads(gang->pool);
  char *memory = sp_buffer_alloc(banding->partial_bytes + threads * banding->scratch_bytes);
  if (!memory) return sp_out_of_memory();
  band_job job = {gang, first, banding, memory, memory + banding->partial_bytes};
  sp_status *status = sp_parallel_try(gang->pool, banding->lanes * banding->bands, run_band, &job);
  if (!status) status = join_partials(&job);
  sp_buffer_free(memory);
  return status;
}
