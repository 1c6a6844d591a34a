// An application in C that is also C++. It reads 8 images, and prints the digit that it sees in each.
#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "digits.h"

enum { THREADS = 4, IMAGES = DIGITS_SERVE_BATCH8_IN_IMAGE_DIM0, CLASSES = DIGITS_SERVE_BATCH1_OUT_PROBABILITIES_SIZE };

struct share {
  void (*work)(void *, int);
  void *job;
  int number;
  pthread_t thread;
};

static void *run_share(void *argument) {
  struct share *share = (struct share *)argument;
  share->work(share->job, share->number);
  return NULL;
}

static void on_threads(void *uses, int count, void (*work)(void *, int), void *job) {
  struct share shares[THREADS];
  assert(count <= THREADS);
  for (int i = 0; i < count; i++) {
    shares[i].work = work, shares[i].job = job, shares[i].number = i;
    pthread_create(&shares[i].thread, NULL, run_share, &shares[i]);
  }
  for (int i = 0; i < count; i++) pthread_join(shares[i].thread, NULL);
  ++*(int *)uses;
}

static char arena[DIGITS_ARENA_SIZE(THREADS)];
static float images[DIGITS_SERVE_BATCH8_IN_IMAGE_SIZE], alone[IMAGES * CLASSES], shared[IMAGES * CLASSES];
static digits_context context;

int main(void) {
  assert(fread(images, sizeof images, 1, stdin) == 1);
  digits_serve_inputs inputs = {images}, missing = {NULL};
  digits_serve_outputs outputs = {alone};

  assert(digits_cpu_supported());
  assert(digits_run_serve_batch8(&context, &inputs, &outputs) == DIGITS_INVALID_ARGUMENT);
  assert(strstr(context.message, "arena"));
  context.arena = arena, context.arena_size = sizeof arena;
  assert(digits_run_serve_batch8(&context, &missing, &outputs) == DIGITS_INVALID_ARGUMENT);
  assert(strcmp(context.message, "input \"image\" is NULL") == 0);
  assert(digits_run_serve_batch8(&context, &inputs, NULL) == DIGITS_INVALID_ARGUMENT);

  // The caller's floating-point mode neither reaches the kernels nor is lost.
  fesetround(FE_UPWARD);
  assert(digits_run_serve_batch8(&context, &inputs, &outputs) == DIGITS_OK && !context.message[0]);
  volatile float tiny = 1e-40f, one = 1;
  assert(tiny * one != 0 && one + tiny > 1);
  fesetround(FE_TONEAREST);

  int uses = 0;
  context.threads = THREADS, context.parallel_for = on_threads, context.pool = &uses;
  outputs.probabilities = shared;
  assert(digits_run_serve_batch8(&context, &inputs, &outputs) == DIGITS_OK);
  assert(uses > 0 && memcmp(alone, shared, sizeof alone) == 0);

  for (int image = 0; image < IMAGES; image++) {
    int best = 0;
    for (int i = 0; i < CLASSES; i++) best = alone[image * CLASSES + i] > alone[image * CLASSES + best] ? i : best;
    printf("%d", best);
  }
  return 0;
}
