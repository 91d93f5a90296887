/* Runs `of_tensors` of test/support/deployed.py on several threads at once, and then in a forked child. If all
 * agree, it writes the bytes of the outputs to standard output. */

#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model.h"

enum { ROWS = 6007, CALLERS = 3, CALLS = 3, OUTPUTS = tw_model_output_count };

static float x[ROWS * 8];
static int64_t ids[] = {5, -1, 5, 0, 4000};
static tw_tensor first[OUTPUTS];

static void run(tw_model_context *context, tw_tensor *outputs) {
    tw_tensor inputs[tw_model_input_count] = {
        [tw_model_input_x] = {x, sizeof x, TW_FLOAT32, 2, {ROWS, 8}},
        [tw_model_input_ids] = {ids, sizeof ids, TW_INT64, 1, {5}},
    };
    if (tw_model_run(context, inputs, tw_model_input_count, outputs, OUTPUTS) != TW_OK) {
        fputs(tw_model_error(context), stderr);
        exit(1);
    }
}

static void *repeat(void *threads) {
    tw_model_context *context = tw_model_create(*(int *)threads);
    tw_tensor outputs[OUTPUTS] = {{0}};
    for (int call = 0; call < CALLS; call++) {
        run(context, outputs);
        for (int k = 0; k < OUTPUTS; k++) {
            if (outputs[k].bytes != first[k].bytes || memcmp(outputs[k].data, first[k].data, first[k].bytes))
                exit(2);
            memset(outputs[k].data, 0, outputs[k].bytes);
        }
    }
    for (int k = 0; k < OUTPUTS; k++)
        free(outputs[k].data);
    tw_model_destroy(context);
    return NULL;
}

int main(int argc, char **argv) {
    int threads = 2, status = 0;
    pthread_t callers[CALLERS];
    tw_model_context *context = tw_model_create(threads);
    for (int k = 0; k < ROWS * 8; k++)
        x[k] = (float)(k % 13 - 6) / 4;
    run(context, first);
    for (int k = 0; k < CALLERS; k++)
        if (pthread_create(&callers[k], NULL, repeat, &threads))
            return 3;
    for (int k = 0; k < CALLERS; k++)
        pthread_join(callers[k], NULL);
    if (argc > 1 && !strcmp(argv[1], "fork")) {
        if (fork() == 0) {
            alarm(60);
            repeat(&threads);
            _exit(0);
        }
        wait(&status);
    }
    for (int k = 0; k < OUTPUTS; k++)
        fwrite(first[k].data, 1, first[k].bytes, stdout);
    tw_model_destroy(context);
    return status != 0;
}
