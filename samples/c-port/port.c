/* The Fashion-MNIST network, ported by hand to plain C, with switches that plant mistakes.
 *
 *     port WEIGHTS.bin PICTURE.pgm [MISTAKE...]
 *
 * It prints the class, and dumps every layer into the folder trace/.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "refcnn_trace.h"

enum { SIDE = 28, WIDTH = 24, CLASSES = 10, LARGEST = WIDTH * SIDE * SIDE };

/* 0 in a right port. */
static int unscaled, flipped, epsilon, no_sqrt, no_residual, channels_last, no_bias, last_column;

static const struct {
  const char* name;
  int* flag;
} MISTAKES[] = {{"unscaled", &unscaled},       {"flipped", &flipped},
                {"epsilon", &epsilon},         {"no-sqrt", &no_sqrt},
                {"no-residual", &no_residual}, {"channels-last", &channels_last},
                {"no-bias", &no_bias},         {"last-column", &last_column}};

/* Square planes, one after another. */
typedef struct {
  int channels, side;
  float values[LARGEST];
} Maps;

static FILE* weights;

static void die(const char* problem, const char* subject) {
  fprintf(stderr, "port: %s %s\n", problem, subject);
  exit(2);
}

/* The file holds the tensors in the order in which the layers use them. */
static void read_weights(float* values, int count) {
  if (fread(values, sizeof *values, (size_t)count, weights) != (size_t)count) {
    die("too few", "weights");
  }
}

static int size_of(const Maps* x) { return x->channels * x->side * x->side; }

static void dump(const char* name, const Maps* x) {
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
  for (int i = 0; i < SIDE * SIDE; i++) {
    const float gray = unscaled ? pixels[i] : pixels[i] / 255.0f;
    x->values[i] = (gray - 0.286f) / 0.353f;
  }
}

/* 3 by 3, padded by 1, with no bias. */
static void conv(const Maps* x, int outputs, Maps* y) {
  const int side = x->side;
  float filter[WIDTH * 9];
  y->channels = outputs;
  y->side = side;
  for (int out = 0; out < outputs; out++) {
    read_weights(filter, x->channels * 9);
    for (int place = 0; place < side * side; place++) {
      float sum = 0;
      for (int in = 0; in < x->channels; in++) {
        for (int tap = 0; tap < 9; tap++) {
          const int row = place / side + tap / 3 - 1;
          const int column = place % side + tap % 3 - 1;
          if (row < 0 || row >= side || column < 0 || column >= side - last_column) continue;
          sum += filter[in * 9 + (flipped ? 8 - tap : tap)] *
                 x->values[(in * side + row) * side + column];
        }
      }
      y->values[out * side * side + place] = sum;
    }
  }
}

static void batch_norm(Maps* x) {
  float scale[2 * WIDTH], shift[2 * WIDTH], mean[2 * WIDTH], variance[2 * WIDTH], batches;
  read_weights(scale, x->channels);
  read_weights(shift, x->channels);
  read_weights(mean, x->channels);
  read_weights(variance, x->channels);
  read_weights(&batches, 1); /* num_batches_tracked, which only training needs */
  for (int i = 0; i < size_of(x); i++) {
    const int c = i / (x->side * x->side);
    const float padded = variance[c] + (epsilon ? 1e-3f : 1e-5f);
    const float deviation = no_sqrt ? padded : sqrtf(padded);
    x->values[i] = (x->values[i] - mean[c]) / deviation * scale[c] + shift[c];
  }
}

static void relu(Maps* x) {
  for (int i = 0; i < size_of(x); i++) x->values[i] = fmaxf(x->values[i], 0);
}

/* 2 by 2. */
static void max_pool(const Maps* x, Maps* y) {
  y->channels = x->channels;
  y->side = x->side / 2;
  for (int i = 0; i < size_of(y); i++) {
    const int first = i / y->side * 2 * x->side + i % y->side * 2;
    const float *top = &x->values[first], *bottom = top + x->side;
    y->values[i] = fmaxf(fmaxf(top[0], top[1]), fmaxf(bottom[0], bottom[1]));
  }
}

static void add(Maps* x, const Maps* other) {
  for (int i = 0; i < size_of(x) && !no_residual; i++) x->values[i] += other->values[i];
}

static void flatten(const Maps* x, Maps* y) {
  const int area = x->side * x->side;
  y->channels = size_of(x);
  y->side = 1;
  for (int i = 0; i < size_of(x); i++) {
    y->values[channels_last ? i % area * x->channels + i / area : i] = x->values[i];
  }
}

static void linear(const Maps* x, Maps* y) {
  static float row[LARGEST];
  float bias[CLASSES];
  y->channels = CLASSES;
  y->side = 1;
  for (int out = 0; out < CLASSES; out++) {
    read_weights(row, x->channels);
    y->values[out] = 0;
    for (int in = 0; in < x->channels; in++) y->values[out] += row[in] * x->values[in];
  }
  read_weights(bias, CLASSES);
  for (int out = 0; out < CLASSES && !no_bias; out++) y->values[out] += bias[out];
}

static int classify(const char* picture) {
  static Maps a, b, shortcut;
  int best = 0;
  /* clang-format off */
  read_picture(picture, &a);    dump("input", &a);
  conv(&a, WIDTH, &b);          dump("conv1", &b);
  batch_norm(&b);               dump("bn1", &b);
  relu(&b);                     dump("relu1", &b);
  max_pool(&b, &shortcut);      dump("pool1", &shortcut);

  conv(&shortcut, WIDTH, &a);   dump("block.conv1", &a);
  batch_norm(&a);               dump("block.bn1", &a);
  relu(&a);                     dump("block.relu1", &a);
  conv(&a, WIDTH, &b);          dump("block.conv2", &b);
  batch_norm(&b);               dump("block.bn2", &b);
  add(&b, &shortcut);           dump("block.add", &b);
  relu(&b);                     dump("block.relu2", &b);

  conv(&b, 2 * WIDTH, &a);      dump("conv2", &a);
  batch_norm(&a);               dump("bn2", &a);
  relu(&a);                     dump("relu2", &a);
  max_pool(&a, &b);             dump("pool2", &b);
  flatten(&b, &a);              dump("flatten", &a);
  linear(&a, &b);               dump("fc", &b);
  /* clang-format on */
  for (int i = 1; i < CLASSES; i++) best = b.values[i] > b.values[best] ? i : best;
  return best;
}

int main(int argc, char** argv) {
  const size_t known = sizeof MISTAKES / sizeof *MISTAKES;
  if (argc < 3) die("usage:", "port WEIGHTS.bin PICTURE.pgm [MISTAKE...]");
  for (int i = 3; i < argc; i++) {
    size_t k = 0;
    while (k < known && strcmp(argv[i], MISTAKES[k].name) != 0) k++;
    if (k == known) die("there is no mistake called", argv[i]);
    *MISTAKES[k].flag = 1;
  }
  weights = fopen(argv[1], "rb");
  if (!weights) die("cannot open", argv[1]);
  printf("class %d\n", classify(argv[2]));
  fclose(weights);
  return 0;
}
