// Calls any export that is named "model". A request is an entry's number as one byte, and then its inputs,
// each after a byte that is 0 to leave it out. The answer is the status as one byte, and then either the
// outputs or the message and a newline.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { THREADS = 3, MOST_TENSORS = 128 };

static void backwards(void *pool, int count, void (*work)(void *, int), void *job) {
  (void)pool;
  while (count-- > 0) work(job, count);
}

int main(void) {
  model_context context = {0};
  context.arena_size = MODEL_ARENA_SIZE(THREADS);
  context.arena = (char *)malloc(context.arena_size + 1) + 1;
  context.state = malloc(MODEL_STATE_SIZE + 1);
  context.threads = THREADS;
  context.parallel_for = backwards;
  model_init_state(context.state);
  for (int number; (number = getchar()) != EOF;) {
    const model_entry *entry = model_describe(number);
    const void *inputs[MOST_TENSORS] = {0};
    void *outputs[MOST_TENSORS] = {0};
    for (int i = 0; i < entry->input_count; i++) {
      size_t bytes = entry->inputs[i].bytes;
      if (getchar() == 0) continue;
      void *input = malloc(bytes);
      if (fread(input, 1, bytes, stdin) != bytes) return 1;
      inputs[i] = input;
    }
    for (int i = 0; i < entry->output_count; i++) outputs[i] = malloc(entry->outputs[i].bytes);
    memset(context.arena, 0xff, context.arena_size);
    model_status status = model_call(&context, number, inputs, outputs);
    putchar(status);
    if (status != MODEL_OK) {
      puts(context.message);
      continue;
    }
    for (int i = 0; i < entry->output_count; i++) fwrite(outputs[i], 1, entry->outputs[i].bytes, stdout);
  }
  return 0;
}
