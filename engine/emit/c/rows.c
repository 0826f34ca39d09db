/* Arithmetic and copies between tensors of any layout. */
#include "real.h"

/* axis: its size, and the step along it in the result and in each operand. A step of 0 repeats an
 * operand, or collects a reduction in the result. */
typedef struct {
  long size, y, a, b;
} axis;

/* position: the offsets of element `index`, counted over these axes with the last one fastest. */
static axis position(long index, const axis* axes, int rank) {
  axis at = {0, 0, 0, 0};
  while (rank-- > 0) {
    const long i = index % axes[rank].size;
    index /= axes[rank].size;
    at.y += i * axes[rank].y;
    at.a += i * axes[rank].a;
    at.b += i * axes[rank].b;
  }
  return at;
}

/* element_count: the product of the sizes. */
static long element_count(const axis* axes, int rank) {
  long count = 1;
  while (rank-- > 0) count *= axes[rank].size;
  return count;
}

/* each_row: calls `function` on each run of elements along the last axis. */
static void each_row(void (*function)(real*, const real*, const real*, axis), real* y,
                     const real* a, const real* b, const axis* axes, int rank) {
  const long rows = element_count(axes, rank - 1);
  for (long row = 0; row < rows; ++row) {
    const axis at = position(row, axes, rank - 1);
    function(y + at.y, a + at.a, b + at.b, axes[rank - 1]);
  }
}

/* row_copy: a. */
static void row_copy(real* y, const real* a, const real* b, axis r) {
  (void)b;
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a];
}

/* row_add: a + b. */
static void row_add(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a] + b[i * r.b];
}

/* row_sub: a - b. */
static void row_sub(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a] - b[i * r.b];
}

/* row_mul: a * b. */
static void row_mul(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a] * b[i * r.b];
}

/* row_div: a / b. */
static void row_div(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a] / b[i * r.b];
}

/* row_pow: a to the power of b. */
static void row_pow(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = MATH(pow)(a[i * r.a], b[i * r.b]);
}

/* row_fmod: what is left of a over b, with the sign of a. */
static void row_fmod(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = MATH(fmod)(a[i * r.a], b[i * r.b]);
}

/* row_remainder: what is left of a over b, with the sign of b. */
static void row_remainder(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) {
    const real divisor = b[i * r.b], rest = MATH(fmod)(a[i * r.a], divisor);
    y[i * r.y] = rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
  }
}

/* row_floor_divide: a / b, rounded down before anything else rounds it up. */
static void row_floor_divide(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) {
    const real x = a[i * r.a], divisor = b[i * r.b], rest = MATH(fmod)(x, divisor);
    const int below = rest != 0 && (rest < 0) != (divisor < 0);
    y[i * r.y] = divisor == 0 ? x / divisor : MATH(nearbyint)((x - rest) / divisor - (real)below);
  }
}

/* row_add_square: a + b * b. */
static void row_add_square(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a] + b[i * r.b] * b[i * r.b];
}

/* row_prelu: a, times b where it is negative. */
static void row_prelu(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = a[i * r.a] * (a[i * r.a] < 0 ? b[i * r.b] : 1);
}

/* larger: NaN where either is. */
static real larger(real a, real b) { return a < b || b != b ? b : a; }

/* row_maximum: the larger of a and b. */
static void row_maximum(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = larger(a[i * r.a], b[i * r.b]);
}

/* row_minimum: the smaller of a and b. */
static void row_minimum(real* y, const real* a, const real* b, axis r) {
  for (long i = 0; i < r.size; ++i) y[i * r.y] = -larger(-a[i * r.a], -b[i * r.b]);
}

/* fill: sets n elements to one value. */
static void fill(real* y, long n, real value) {
  for (long i = 0; i < n; ++i) y[i] = value;
}

/* matmul: a [rows][depth] times b [depth][columns], for each element of the batch axes. */
static void matmul(real* y, const real* a, const real* b, long rows, long depth, long columns,
                   const axis* batch, int rank) {
  for (long m = 0; m < element_count(batch, rank) * rows; ++m, y += columns) {
    const axis at = position(m / rows, batch, rank);
    fill(y, columns, 0);
    for (long k = 0; k < depth; ++k) {
      const real value = a[at.a + m % rows * depth + k];
      for (long j = 0; j < columns; ++j) y[j] += value * b[at.b + k * columns + j];
    }
  }
}

/* taps: output i of one axis reads index[j], times weight[j], for j from first[i] to first[i + 1].
 * With no weights it takes the largest. */
typedef struct {
  long inputs, outputs;
  const long *first, *index;
  const real* weight;
} taps;

/* resample_pixel: combines the taps of one output row by those of one output column. */
static void resample_pixel(real* restrict y, const real* restrict x, const taps* rows, long row,
                           const taps* columns, long column, long inner) {
  fill(y, inner, rows->weight ? 0 : (real)-HUGE_VAL);
  for (long i = rows->first[row]; i < rows->first[row + 1]; ++i) {
    for (long j = columns->first[column]; j < columns->first[column + 1]; ++j) {
      const real* pixel = x + (rows->index[i] * columns->inputs + columns->index[j]) * inner;
      if (rows->weight) {
        const real weight = rows->weight[i] * columns->weight[j];
        for (long c = 0; c < inner; ++c) y[c] += weight * pixel[c];
      } else {
        for (long c = 0; c < inner; ++c) y[c] = larger(y[c], pixel[c]);
      }
    }
  }
}

/* resample: pools, resizes or pads [outer][rows][columns][inner]. `empty` is for no taps at all. */
static void resample(real* y, const real* x, long outer, const taps* rows, const taps* columns,
                     long inner, real empty) {
  for (long n = 0; n < outer; ++n, x += rows->inputs * columns->inputs * inner) {
    for (long i = 0; i < rows->outputs; ++i) {
      for (long j = 0; j < columns->outputs; ++j, y += inner) {
        if (rows->first[i] == rows->first[i + 1] || columns->first[j] == columns->first[j + 1]) {
          fill(y, inner, empty);
        } else {
          resample_pixel(y, x, rows, i, columns, j, inner);
        }
      }
    }
  }
}

/* standardize: gives each run of `size` elements a mean of 0 and a variance of 1. */
static void standardize(real* y, const real* x, long runs, long size, real eps) {
  for (long run = 0; run < runs; ++run, x += size, y += size) {
    double mean = 0, variance = 0;
    for (long i = 0; i < size; ++i) mean += x[i];
    mean /= (double)size;
    for (long i = 0; i < size; ++i) variance += (x[i] - mean) * (x[i] - mean);
    const real factor = (real)(1 / sqrt(variance / (double)size + eps));
    for (long i = 0; i < size; ++i) y[i] = (x[i] - (real)mean) * factor;
  }
}

/* softmax: along the middle axis of [outer][size][inner], or its logarithm. */
static void softmax(real* y, const real* x, long outer, long size, long inner, int logarithm) {
  for (long line = 0; line < outer * inner; ++line) {
    const long first = line / inner * size * inner + line % inner, end = first + size * inner;
    real largest = x[first], total = 0;
    for (long i = first; i < end; i += inner) largest = larger(largest, x[i]);
    for (long i = first; i < end; i += inner) total += MATH(exp)(x[i] - largest);
    const real log_total = MATH(log)(total);
    for (long i = first; i < end; i += inner) {
      y[i] = logarithm ? x[i] - largest - log_total : MATH(exp)(x[i] - largest) / total;
    }
  }
}
