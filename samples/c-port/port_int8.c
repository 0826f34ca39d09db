/* The Fashion-MNIST network in 8-bit fixed point, as one would write it for a microcontroller.
 *
 *     port_int8 WEIGHTS.bin PICTURE.pgm [MISTAKE]
 *
 * It prints its buffers, under names of its own, as a board would on its serial line.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REFCNN_TRACE_PRINT
#include "refcnn_trace.h"

enum { SIDE = 28, WIDTH = 24, CLASSES = 10, LARGEST = WIDTH * SIDE * SIDE };
enum { MOST_WEIGHTS = CLASSES * 2 * WIDTH * 7 * 7 };

/* An integer q stands for q / 2^bits. */
enum { INPUT_BITS = 5, MAP_BITS = 4, SCORE_BITS = 2 };

static const char* const MISTAKES[] = {"", "bias-unshifted", "short-loop"};
static enum { NONE, BIAS_UNSHIFTED, SHORT_LOOP, MISTAKE_COUNT } mistake;

/* Square planes, one after another. */
typedef struct {
  int channels, side, bits;
  int8_t values[LARGEST];
} Maps;

/* A convolution with its batch norm folded in, or the dense layer. */
typedef struct {
  int outputs, bits;
  int8_t weights[MOST_WEIGHTS];
  int16_t bias[2 * WIDTH];
} Layer;

static void die(const char* problem, const char* subject) {
  fprintf(stderr, "port_int8: %s %s\n", problem, subject);
  exit(2);
}

/* On a board, these two would run on the host, and leave constant arrays. */

static void read_floats(FILE* file, float* values, int count) {
  if (fread(values, sizeof *values, (size_t)count, file) != (size_t)count)
    die("too few", "weights");
}

static void load_layer(FILE* file, int outputs, int terms, int has_norm, Layer* layer) {
  static float weights[MOST_WEIGHTS];
  float scale[2 * WIDTH], bias[2 * WIDTH], mean[2 * WIDTH], variance[2 * WIDTH], batches;
  float largest = 0;
  read_floats(file, weights, outputs * terms);
  if (has_norm) read_floats(file, scale, outputs);
  read_floats(file, bias, outputs);
  if (has_norm) {
    read_floats(file, mean, outputs);
    read_floats(file, variance, outputs);
    read_floats(file, &batches, 1);
    for (int out = 0; out < outputs; out++) {
      const float gain = scale[out] / sqrtf(variance[out] + 1e-5f);
      for (int i = 0; i < terms; i++) weights[out * terms + i] *= gain;
      bias[out] -= mean[out] * gain;
    }
  }
  for (int i = 0; i < outputs * terms; i++) largest = fmaxf(largest, fabsf(weights[i]));
  layer->outputs = outputs;
  layer->bits = (int)floorf(log2f(127 / largest));
  for (int i = 0; i < outputs * terms; i++) {
    layer->weights[i] = (int8_t)lroundf(ldexpf(weights[i], layer->bits));
  }
  for (int out = 0; out < outputs; out++) {
    layer->bias[out] = (int16_t)lroundf(ldexpf(bias[out], layer->bits));
  }
}

static int size_of(const Maps* x) { return x->channels * x->side * x->side; }

static void print(const char* name, const Maps* x) {
  if (REFCNN_TRACE(name, x->values, size_of(x)) != 0) exit(2);
}

static void read_picture(const char* path, Maps* x) {
  unsigned char pixels[SIDE * SIDE];
  int width = 0, height = 0;
  FILE* file = fopen(path, "rb");
  if (!file || fscanf(file, "P5 %4d %4d 255", &width, &height) != 2 || width != SIDE ||
      height != SIDE || fgetc(file) == EOF ||
      fread(pixels, 1, sizeof pixels, file) != sizeof pixels) {
    die("cannot read a 28 by 28 PGM picture from", path);
  }
  fclose(file);
  x->channels = 1;
  x->side = SIDE;
  x->bits = INPUT_BITS;
  for (int i = 0; i < SIDE * SIDE; i++) {
    x->values[i] = (int8_t)lroundf(ldexpf((pixels[i] / 255.0f - 0.286f) / 0.353f, INPUT_BITS));
  }
}

static int8_t rescaled(int32_t sum, int shift) {
  const int32_t value = (sum + (1 << (shift - 1))) >> shift;
  if (value > INT8_MAX) return INT8_MAX;
  return (int8_t)(value < INT8_MIN ? INT8_MIN : value);
}

/* The bias has the weights' bits, and a product has the input's as well. */
static int32_t bias_of(const Layer* layer, int out, const Maps* x) {
  return layer->bias[out] * (mistake == BIAS_UNSHIFTED ? 1 : 1 << x->bits);
}

/* 3 by 3, padded by 1, plus any shortcut, and then a ReLU. */
static void conv(const Maps* x, const Layer* layer, const Maps* shortcut, Maps* y) {
  const int side = x->side;
  /* As if the loop were unrolled by 16, with nothing after it for the rest. */
  const int channels = mistake == SHORT_LOOP && shortcut ? x->channels / 16 * 16 : x->channels;
  y->channels = layer->outputs;
  y->side = side;
  y->bits = MAP_BITS;
  for (int i = 0; i < size_of(y); i++) {
    const int out = i / (side * side);
    int32_t sum = bias_of(layer, out, x);
    for (int in = 0; in < channels; in++) {
      for (int tap = 0; tap < 9; tap++) {
        const int row = i / side % side + tap / 3 - 1;
        const int column = i % side + tap % 3 - 1;
        if (row < 0 || row >= side || column < 0 || column >= side) continue;
        sum += layer->weights[(out * x->channels + in) * 9 + tap] *
               x->values[(in * side + row) * side + column];
      }
    }
    if (shortcut) sum += shortcut->values[i] * (1 << layer->bits);
    y->values[i] = rescaled(sum < 0 ? 0 : sum, x->bits + layer->bits - y->bits);
  }
}

/* 2 by 2. */
static void max_pool(const Maps* x, Maps* y) {
  y->channels = x->channels;
  y->side = x->side / 2;
  y->bits = x->bits;
  for (int i = 0; i < size_of(y); i++) {
    const int8_t* window = &x->values[i / y->side * 2 * x->side + i % y->side * 2];
    y->values[i] = INT8_MIN;
    for (int cell = 0; cell < 4; cell++) {
      const int8_t value = window[cell / 2 * x->side + cell % 2];
      if (value > y->values[i]) y->values[i] = value;
    }
  }
}

static void dense(const Maps* x, const Layer* layer, Maps* y) {
  const int terms = size_of(x);
  y->channels = layer->outputs;
  y->side = 1;
  y->bits = SCORE_BITS;
  for (int out = 0; out < layer->outputs; out++) {
    int32_t sum = bias_of(layer, out, x);
    for (int in = 0; in < terms; in++) sum += layer->weights[out * terms + in] * x->values[in];
    y->values[out] = rescaled(sum, x->bits + layer->bits - y->bits);
  }
}

static int classify(const Layer* layers, const char* picture) {
  static Maps a, b, shortcut;
  int best = 0;
  /* clang-format off */
  read_picture(picture, &a);              print("in", &a);
  conv(&a, &layers[0], NULL, &b);         print("buf1", &b);
  max_pool(&b, &shortcut);                print("buf2", &shortcut);
  conv(&shortcut, &layers[1], NULL, &a);  print("buf3", &a);
  conv(&a, &layers[2], &shortcut, &b);    print("buf4", &b);
  conv(&b, &layers[3], NULL, &a);         print("buf5", &a);
  max_pool(&a, &b);                       print("buf6", &b);
  dense(&b, &layers[4], &a);              print("scores", &a);
  /* clang-format on */
  for (int i = 1; i < CLASSES; i++) best = a.values[i] > a.values[best] ? i : best;
  return best;
}

int main(int argc, char** argv) {
  static Layer layers[5];
  FILE* file;
  if (argc < 3 || argc > 4) die("usage:", "port_int8 WEIGHTS.bin PICTURE.pgm [MISTAKE]");
  while (argc == 4 && strcmp(argv[3], MISTAKES[mistake]) != 0) {
    if (++mistake == MISTAKE_COUNT) die("there is no mistake called", argv[3]);
  }
  file = fopen(argv[1], "rb");
  if (!file) die("cannot open", argv[1]);
  load_layer(file, WIDTH, 9, 1, &layers[0]);
  load_layer(file, WIDTH, WIDTH * 9, 1, &layers[1]);
  load_layer(file, WIDTH, WIDTH * 9, 1, &layers[2]);
  load_layer(file, 2 * WIDTH, WIDTH * 9, 1, &layers[3]);
  load_layer(file, CLASSES, 2 * WIDTH * 7 * 7, 0, &layers[4]);
  fclose(file);
  printf("The picture shows class %d.\n", classify(layers, argv[2]));
  return 0;
}
