/* Runs Tilewright's built-in network from C, on a batch of made-up images.
 *
 *     tilewright compile -o model.so
 *     cc -I. examples/c/classify.c ./model.so -o classify
 *     ./classify 3
 */

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(int argc, char **argv) {
    int64_t batch = argc > 1 ? atoi(argv[1]) : 1;
    size_t count = batch > 0 ? (size_t)batch * 3 * 32 * 32 : 1;
    float *pixels = malloc(count * sizeof *pixels);
    tw_model_context *context = tw_model_create(0);
    if (!pixels || !context) {
        fputs("error: out of memory\n", stderr);
        return 1;
    }
    for (size_t k = 0; k < count; k++)
        pixels[k] = (float)(k % 251) / 125 - 1;

    tw_tensor image = {pixels, count * sizeof *pixels, TW_FLOAT32, 4, {batch, 3, 32, 32}};
    tw_tensor scores = {0}; /* With no data, so that the library allocates it. */
    int status = tw_model_run(context, &image, 1, &scores, 1);
    if (status == TW_OK) {
        const float *score = scores.data;
        for (int64_t row = 0; row < scores.shape[0]; row++)
            for (int64_t left = scores.shape[1]; left > 0; left--)
                printf("%.6f%c", *score++, left > 1 ? ' ' : '\n');
    } else {
        fprintf(stderr, "error: %s\n", tw_model_error(context));
    }

    free(scores.data);
    free(pixels);
    tw_model_destroy(context);
    return status != TW_OK;
}
