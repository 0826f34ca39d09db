// The transforms of Winograd's minimal filtering, for 3x3 kernels.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "winograd.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

// F(4, 3) interpolates at 0, +-kA, +-kB and infinity. These points have about half the rounding
// error of the usual +-1 and +-2, and kA * kB = 1 saves multiplications.
constexpr float kA = 0.70710678118654752F;
constexpr float kB = 1.41421356237309505F;

// Each transform works on one axis. The sizes of its arrays tell the forms apart.
//
// At a stride of 2, the outer taps see the even inputs as F(2, 2) does, and the middle tap's two
// products join the first and the last of its three.

HWY_INLINE void weight_transform(const Vec (&g)[3], Vec (&u)[4]) {
  u[0] = g[0];
  u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
  u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
  u[3] = g[2];
}

HWY_INLINE void weight_transform(const Vec (&g)[3], Vec (&u)[5]) {
  u[0] = g[0];
  u[1] = g[1];
  u[2] = g[0] + g[2];
  u[3] = g[1];
  u[4] = g[2];
}

HWY_INLINE void weight_transform(const Vec (&g)[3], Vec (&u)[6]) {
  const Vec even_a = hn::MulAdd(g[2], splat(0.5F), g[0]);
  const Vec even_b = hn::MulAdd(g[2], splat(2), g[0]);
  u[0] = g[0];
  u[1] = hn::MulAdd(g[1], splat(kA), even_a) * splat(-2.0F / 3);
  u[2] = hn::NegMulAdd(g[1], splat(kA), even_a) * splat(-2.0F / 3);
  u[3] = hn::MulAdd(g[1], splat(kB), even_b) * splat(1.0F / 6);
  u[4] = hn::NegMulAdd(g[1], splat(kB), even_b) * splat(1.0F / 6);
  u[5] = g[2];
}

HWY_INLINE void input_transform(const Vec (&d)[4], Vec (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[1] + d[2];
  v[2] = d[2] - d[1];
  v[3] = d[1] - d[3];
}

HWY_INLINE void input_transform(const Vec (&d)[5], Vec (&v)[5]) {
  v[0] = d[0] - d[2];
  v[1] = d[1];
  v[2] = d[2];
  v[3] = d[3];
  v[4] = d[4] - d[2];
}

HWY_INLINE void input_transform(const Vec (&d)[6], Vec (&v)[6]) {
  const Vec even_a = hn::NegMulAdd(d[2], splat(2), d[4]);
  const Vec odd_a = hn::NegMulAdd(d[1], splat(2), d[3]);
  const Vec even_b = hn::NegMulAdd(d[2], splat(0.5F), d[4]);
  const Vec odd_b = hn::NegMulAdd(d[1], splat(0.5F), d[3]);
  v[0] = hn::NegMulAdd(d[2], splat(2.5F), d[0] + d[4]);
  v[1] = hn::MulAdd(odd_a, splat(kA), even_a);
  v[2] = hn::NegMulAdd(odd_a, splat(kA), even_a);
  v[3] = hn::MulAdd(odd_b, splat(kB), even_b);
  v[4] = hn::NegMulAdd(odd_b, splat(kB), even_b);
  v[5] = hn::NegMulAdd(d[3], splat(2.5F), d[1] + d[5]);
}

HWY_INLINE void output_transform(const Vec (&m)[3], Vec (&y)[2]) {
  y[0] = m[0] + m[1];
  y[1] = m[2] + m[1];
}

HWY_INLINE void output_transform(const Vec (&m)[4], Vec (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] - m[3];
}

HWY_INLINE void output_transform(const Vec (&m)[6], Vec (&y)[4]) {
  const Vec even_a = m[1] + m[2];
  const Vec odd_a = m[1] - m[2];
  const Vec even_b = m[3] + m[4];
  const Vec odd_b = m[3] - m[4];
  y[0] = m[0] + even_a + even_b;
  y[1] = hn::MulAdd(odd_a, splat(kA), odd_b * splat(kB));
  y[2] = hn::MulAdd(even_a, splat(0.5F), even_b + even_b);
  y[3] = hn::MulAdd(odd_a, splat(kA / 2), hn::MulAdd(odd_b, splat(kB * 2), m[5]));
}

/// Applies `transform` to the columns of what `read(y, x)` gives, then to the rows.
template <int kIn, int kOut, class Read, class Transform, class Write>
HWY_INLINE void transform_tile(Read read, Transform transform, Write write) {
  Vec half[kIn][kOut];
  Vec line[kIn];
  REFCNN_UNROLL for (int x = 0; x < kIn; ++x) {
    REFCNN_UNROLL for (int y = 0; y < kIn; ++y) line[y] = read(y, x);
    transform(line, half[x]);
  }
  REFCNN_UNROLL for (int y = 0; y < kOut; ++y) {
    Vec result[kOut];
    REFCNN_UNROLL for (int x = 0; x < kIn; ++x) line[x] = half[x][y];
    transform(line, result);
    REFCNN_UNROLL for (int x = 0; x < kOut; ++x) write(y, x, result[x]);
  }
}

/// The plane of a transformed tile's element, in the order that keeps each sum's terms together.
constexpr int plane_of(WinogradForm form, int y, int x) {
  if (form.stride == 1) return y * form.side() + x;
  const int top = y < 2 ? 0 : std::min(y, 3), left = x < 2 ? 0 : std::min(x, 3);
  const int rows = y == 2 ? 1 : 2, columns = x == 2 ? 1 : 2;
  return top * form.side() + rows * left + (y - top) * columns + x - left;
}

template <int kM, int kStride>
void transform_weights(const float* taps, int64_t count, float* planes) {
  static constexpr WinogradForm kForm{kM, kStride};
  for (int64_t i = 0; i < count; i += kLanes) {
    transform_tile<3, kForm.side()>(
        [=](int y, int x) REFCNN_LAMBDA { return load(taps + (y * 3 + x) * count + i); },
        [](auto& from, auto& to) REFCNN_LAMBDA { weight_transform(from, to); },
        [=](int y, int x, Vec u)
            REFCNN_LAMBDA { store(u, planes + plane_of(kForm, y, x) * count + i); });
  }
}

template <int kM, int kStride>
void transform_inputs(const WinogradInput& call) {
  static constexpr WinogradForm kForm{kM, kStride};
  constexpr int kSide = kForm.side();
  const WinogradTiles tiles = call.tiles;
  for (int64_t t = 0; t < tiles.count; ++t) {
    const int64_t top = (tiles.first + t) / tiles.tiles_across * kM * kStride - call.pad_top;
    const int64_t left = (tiles.first + t) % tiles.tiles_across * kM * kStride - call.pad_left;
    const float* pixels[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      const bool row_inside = top + y >= 0 && top + y < tiles.height;
      REFCNN_UNROLL for (int x = 0; x < kSide; ++x) {
        const bool inside = row_inside && left + x >= 0 && left + x < tiles.width;
        pixels[y][x] = inside ? call.in.at(top + y, left + x) : call.zeros;
      }
    }
    for (int64_t c = 0; c < tiles.vectors * kLanes; c += kLanes) {
      float* plane = tiles.planes + t * tiles.tile_stride + c / kLanes * tiles.vector_stride;
      transform_tile<kSide, kSide>(
          [&](int y, int x) REFCNN_LAMBDA { return load(pixels[y][x] + c); },
          [](auto& from, auto& to) REFCNN_LAMBDA { input_transform(from, to); },
          [&](int y, int x, Vec v)
              REFCNN_LAMBDA { store(v, plane + plane_of(kForm, y, x) * tiles.plane_stride); });
    }
  }
}

template <int kM, int kStride>
void transform_outputs(const WinogradOutput& given) {
  constexpr int kSide = WinogradForm{kM, kStride}.sum_side();
  const WinogradOutput call = given;  // A copy that stores cannot alias stays in registers.
  const WinogradTiles& tiles = call.tiles;
  const Vec low = splat(call.activation->low);
  const Vec high = splat(call.activation->high);
  for (int64_t t = 0; t < tiles.count; ++t) {
    const int64_t top = (tiles.first + t) / tiles.tiles_across * kM;
    const int64_t left = (tiles.first + t) % tiles.tiles_across * kM;
    const int64_t rows = std::min<int64_t>(kM, tiles.height - top);
    const int64_t columns = std::min<int64_t>(kM, tiles.width - left);
    for (int64_t c = 0; c < tiles.vectors * kLanes; c += kLanes) {
      const float* plane = tiles.planes + t * tiles.tile_stride + c / kLanes * tiles.vector_stride;
      const Vec bias = load(call.bias + c);
      transform_tile<kSide, kM>(
          [&](int y, int x)
              REFCNN_LAMBDA { return load(plane + (y * kSide + x) * tiles.plane_stride); },
          [](auto& from, auto& to) REFCNN_LAMBDA { output_transform(from, to); },
          [&](int y, int x, Vec sum) REFCNN_LAMBDA {
            if (y >= rows || x >= columns) return;
            sum += bias;
            if (call.residual.data != nullptr) sum += load(call.residual.at(top + y, left + x) + c);
            store(clamped(sum, low, high), call.out.at(top + y, left + x) + c);
          });
    }
    if (call.activation->then == Unary::kIdentity) continue;
    std::int32_t offsets[kM * kM];
    for (int64_t i = 0; i < rows * columns; ++i) {
      offsets[i] = static_cast<std::int32_t>(call.out.at(top + i / columns, left + i % columns) -
                                             call.out.data);
    }
    activate(*call.activation, call.out.data, call.out.data, offsets, rows * columns,
             tiles.vectors * kLanes);
  }
}

/// Value kPoint of weight_transform(), less its factor in kPointFactors. Halving the last two lets
/// all four share two constants, which is all that the registers have room for.
template <int kPoint>
HWY_INLINE Vec at_point(Vec g0, Vec g1, Vec g2) {
  if constexpr (kPoint == 0 || kPoint == 5) return kPoint == 0 ? g0 : g2;
  const Vec even = kPoint < 3 ? hn::MulAdd(g2, splat(0.5F), g0) : hn::MulAdd(g0, splat(0.5F), g2);
  return kPoint % 2 == 1 ? hn::MulAdd(g1, splat(kA), even) : hn::NegMulAdd(g1, splat(kA), even);
}
constexpr float kPointFactors[] = {1, -2.0F / 3, -2.0F / 3, 1.0F / 3, 1.0F / 3, 1};

constexpr int kFewTiles = WinogradFewTiles::kTiles;
constexpr int64_t kFewPlane = kFewTiles * kLanes;

template <int kColumn>
HWY_INLINE void add_products(const Vec (&row)[3], const float* inputs, Vec (&sums)[6][kFewTiles]) {
  const Vec weight = at_point<kColumn>(row[0], row[1], row[2]);
  REFCNN_UNROLL for (int t = 0; t < kFewTiles; ++t) {
    const Vec x = splat(inputs[kColumn * kFewPlane + t * kLanes]);
    sums[kColumn][t] = hn::MulAdd(x, weight, sums[kColumn][t]);
  }
  if constexpr (kColumn < 5) add_products<kColumn + 1>(row, inputs, sums);
}

/// Adds what the channels from `first` to `last` give to each row of planes from kRow on.
template <int kRow>
HWY_NOINLINE void add_plane_rows(const WinogradFewTiles& call, int64_t first, int64_t last) {
  float* products = call.products + kRow * 6 * kFewPlane;
  Vec sums[6][kFewTiles];
  REFCNN_UNROLL for (int i = 0; i < 6 * kFewTiles; ++i) {
    sums[i / kFewTiles][i % kFewTiles] = load(products + i * kLanes);
  }
  const float* taps = call.weights + first * 9 * kLanes;
  // Each of the six rows fetches a sixth of the weights that come two rounds later.
  std::uintptr_t ahead = Prefetch(taps, (last - first) * 9 * kLanes * (12 + kRow) / 6, 0).address;
  for (int64_t block = first; block < last; block += kLanes) {
    const float* inputs = call.inputs + (block / kLanes * 36 + kRow * 6) * kFewPlane;
    for (const float* end = inputs + std::min(kLanes, last - block); inputs != end;
         ++inputs, taps += 9 * kLanes) {
      Vec row[3];
      REFCNN_UNROLL for (int x = 0; x < 3; ++x) {
        row[x] = at_point<kRow>(load(taps + x * kLanes), load(taps + (3 + x) * kLanes),
                                load(taps + (6 + x) * kLanes));
      }
      REFCNN_UNROLL for (int i = 0; i < 2; ++i, ahead += 3 * kLanes) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      }
      add_products<0>(row, inputs, sums);
    }
  }
  REFCNN_UNROLL for (int i = 0; i < 6 * kFewTiles; ++i) {
    store(sums[i / kFewTiles][i % kFewTiles], products + i * kLanes);
  }
  if constexpr (kRow < 5) add_plane_rows<kRow + 1>(call, first, last);
}

void winograd_few_tiles(const WinogradFewTiles& call) {
  constexpr int64_t kRound = 32;  // Channels whose weights stay in the first-level cache.
  std::fill_n(call.products, 36 * kFewPlane, 0.0F);
  for (int64_t first = 0; first < call.channels; first += kRound) {
    add_plane_rows<0>(call, first, std::min(first + kRound, call.channels));
  }
  for (int64_t i = 0; i < 36 * kFewPlane; i += kLanes) {
    const float factor = kPointFactors[i / kFewPlane / 6] * kPointFactors[i / kFewPlane % 6];
    store(load(call.products + i) * splat(factor), call.products + i);
  }
}

void winograd_weights(WinogradForm form, const float* taps, int64_t count, float* planes) {
  if (form.stride == 2) return transform_weights<2, 2>(taps, count, planes);
  (form.m == 2 ? transform_weights<2, 1> : transform_weights<4, 1>)(taps, count, planes);
}

void winograd_input(const WinogradInput& call) {
  if (call.tiles.form.stride == 2) return transform_inputs<2, 2>(call);
  (call.tiles.form.m == 2 ? transform_inputs<2, 1> : transform_inputs<4, 1>)(call);
}

void winograd_output(const WinogradOutput& call) {
  if (call.tiles.form.stride == 2) return transform_outputs<2, 2>(call);
  (call.tiles.form.m == 2 ? transform_outputs<2, 1> : transform_outputs<4, 1>)(call);
}

}  // namespace

void add_winograd(Kernels& kernels) {
  kernels.winograd_weights = winograd_weights;
  kernels.winograd_input = winograd_input;
  kernels.winograd_few_tiles = winograd_few_tiles;
  kernels.winograd_output = winograd_output;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
