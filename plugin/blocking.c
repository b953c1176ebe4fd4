// SoftpodBlockingLaunch: a launch on a thread of its own. While it waits, TensorFlow's threads are
// free to run the nodes that it is waiting for.
#include <pthread.h>
#include <stdlib.h>

#include "completion.h"
#include "kernels.h"
#include "step_watch.h"

typedef struct job {
  struct job *next;
  void *kernel;
  TF_OpKernelContext *context;
  step_watch *watch;
  completion done;
} job;

// Every queued job has a worker of its own on the way, since any job may wait for any other.
static struct {
  pthread_mutex_t mutex;
  pthread_cond_t queued;
  job *oldest, **end;
  int idle_workers; // Those that no queued job is counting on.
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .end = &queue.oldest};

static job *await_job(void) {
  pthread_mutex_lock(&queue.mutex);
  while (!queue.oldest) pthread_cond_wait(&queue.queued, &queue.mutex);
  job *j = queue.oldest;
  queue.oldest = j->next;
  if (!queue.oldest) queue.end = &queue.oldest;
  pthread_mutex_unlock(&queue.mutex);
  return j;
}

// A worker counts as idle only after the completion, in which TensorFlow may run other nodes.
static void *work(void *unused) {
  for (;;) {
    job *j = await_job();
    launch(j->kernel, j->context, cancel_of(j->watch));
    end_step_watch(j->watch);
    complete(&j->done);
    free(j);
    pthread_mutex_lock(&queue.mutex);
    queue.idle_workers++;
    pthread_mutex_unlock(&queue.mutex);
  }
  return unused;
}

static bool reserve_worker(TF_Status *status) {
  pthread_mutex_lock(&queue.mutex);
  bool has_idle = queue.idle_workers > 0;
  queue.idle_workers -= has_idle;
  pthread_mutex_unlock(&queue.mutex);
  if (has_idle) return true;

  pthread_t thread;
  if (pthread_create(&thread, NULL, work, NULL))
    return tf_fail(status, SP_RESOURCE_EXHAUSTED, "cannot start a thread for a launch that waits");
  pthread_setname_np(thread, "softpod-launch");
  pthread_detach(thread);
  return true;
}

static void enqueue(job *j) {
  pthread_mutex_lock(&queue.mutex);
  *queue.end = j;
  queue.end = &j->next;
  pthread_cond_signal(&queue.queued);
  pthread_mutex_unlock(&queue.mutex);
}

void compute_blocking_launch(void *kernel, TF_OpKernelContext *context,
                             TF_AsyncOpKernelDoneCallback *done) {
  TF_Status *status = tf.NewStatus();
  job *j = malloc(sizeof *j);
  if (!j) tf_out_of_memory(status);
  step_watch *watch = j ? start_step_watch(context, status) : NULL;
  if (watch && reserve_worker(status)) {
    *j = (job){NULL, kernel, context, watch, take_completion(done)};
    enqueue(j);
  } else {
    end_step_watch(watch);
    free(j);
    tf.OpKernelContext_Failure(context, status);
    tf.RunAsyncOpKernelDoneCallback(done);
  }
  tf.DeleteStatus(status);
}
