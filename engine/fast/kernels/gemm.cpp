// The matrix product behind every dense layer.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

constexpr int kMostVectors = kHas32Registers ? 4 : 3;

/// The sums, a row of weights and one input must fit the vector registers, and a pointer for each
/// row the general ones.
constexpr int most_rows(int vectors) {
  return std::min(8, ((kHas32Registers ? 32 : 16) - 1 - vectors) / vectors);
}

/// Walks through what the next call reads in step with this call's arithmetic.
struct Prefetcher {
  std::uintptr_t address, step;

  template <int kCount>
  HWY_INLINE void advance() {
    REFCNN_UNROLL for (int i = 0; i < kCount; ++i) {
      __builtin_prefetch(reinterpret_cast<const void*>(address + i * step), 0, 2);
    }
    address += kCount * step;
  }
};

/// Rows of weights in one turn of the inner loop. With 16 registers a row has only 12
/// multiply-adds, and a core that is shared with another thread cannot also issue the loop's own
/// instructions.
constexpr int turn_of(int rows, int vectors) {
  return !kHas32Registers && rows >= most_rows(vectors) - 1 ? 8 : 1;
}

/// Enough for a call of two tiles to fetch as much as it reads.
constexpr int prefetches_for(int turn, int vectors) { return (turn * vectors * kLanes + 31) / 32; }

template <int kRows, int kVectors>
HWY_INLINE void add_products(const float* (&a)[kRows], int64_t column, const float* weights,
                             Vec (&sums)[kRows][kVectors]) {
  Vec w[kVectors];
  REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
  REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vec x = splat(a[r][column]);
    REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, w[v], sums[r][v]);
    keep(x);
  }
  REFCNN_UNROLL for (const Vec weight : w) keep(weight);
}

template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const GemmCall& call, int64_t m, Prefetcher& prefetcher) {
  Vec sums[kRows][kVectors];
  const float* a[kRows];
  REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = opaque(call.a + call.rows[m + r]);
    const float* start = call.bias != nullptr ? call.bias : call.out + call.out_rows[m + r];
    REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = load(start + v * kLanes);
  }

  if (call.far_output) {
    REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
      REFCNN_UNROLL for (int i = 0; i < kVectors * kLanes; i += 16) {
        __builtin_prefetch(call.out + call.out_rows[m + r] + i);
      }
    }
  }

  constexpr int kTurn = turn_of(kRows, kVectors);
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* weights = call.weights;
  const std::int32_t* column = call.columns;
  for (const std::int32_t* end = column + (call.depth & -kTurn); column != end;
       column += kTurn, weights += kTurn * kWidth) {
    prefetcher.advance<prefetches_for(kTurn, kVectors)>();
    REFCNN_UNROLL for (int k = 0; k < kTurn; ++k) {
      add_products(a, column[k], weights + k * kWidth, sums);
    }
  }
  for (int64_t k = 0; k < (call.depth & (kTurn - 1)); ++k) {
    add_products(a, column[k], weights + k * kWidth, sums);
  }

  if (call.residual != nullptr) {
    REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* residual = call.residual + call.residual_rows[m + r];
      REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] += load(residual + v * kLanes);
    }
  }
  // On a short sum, a bound that changes nothing would cost several percent.
  if (call.activation != nullptr && call.activation->has_low) {
    const Vec low = splat(call.activation->low);
    REFCNN_UNROLL for (auto& row : sums) {
      REFCNN_UNROLL for (Vec& sum : row) sum = at_least(sum, low);
    }
  }
  if (call.activation != nullptr && call.activation->has_high) {
    const Vec high = splat(call.activation->high);
    REFCNN_UNROLL for (auto& row : sums) {
      REFCNN_UNROLL for (Vec& sum : row) sum = at_most(sum, high);
    }
  }
  float* const out = call.out;
  const std::int32_t* const out_rows = call.out_rows + m;
  REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
    float* row = out + out_rows[r];
    REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], row + v * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const GemmCall& call, int64_t first, int64_t last,
                                 Prefetcher& progress) {
  Prefetcher prefetcher = progress;
  const bool activates = call.activation != nullptr && call.activation->then != Unary::kIdentity;
  // Four tiles are still in the first-level cache, and pay for the call.
  const int64_t group = activates ? 4 * kRows : last - first;
  for (int64_t start = first; start < last; start += group) {
    const int64_t end = std::min(start + group, last);
    for (int64_t m = start; m < end; m += kRows)
      multiply_tile<kRows, kVectors>(call, m, prefetcher);
    if (activates) {
      activate(*call.activation, call.out, call.out, call.out_rows + start, end - start,
               kVectors * kLanes);
    }
  }
  progress = prefetcher;
}

template <int kVectors, int kRows = most_rows(kVectors)>
HWY_INLINE void multiply_rows(int64_t rows, const GemmCall& call, int64_t first, int64_t last,
                              Prefetcher& prefetcher) {
  if (rows == kRows) return multiply_tiles<kRows, kVectors>(call, first, last, prefetcher);
  if constexpr (kRows > 1) multiply_rows<kVectors, kRows - 1>(rows, call, first, last, prefetcher);
}

template <int kVectors = kMostVectors>
void gemm(const GemmCall& call) {
  if constexpr (kVectors > 1) {
    if (call.vectors < kVectors) return gemm<kVectors - 1>(call);
  }
  // Tiles of nearly equal height: a last tile of one row would take as long as one of three.
  const int64_t tiles = ceil_div(call.row_count, most_rows(kVectors));
  const int64_t rows = call.row_count / tiles;
  const int64_t taller = call.row_count % tiles * (rows + 1);
  constexpr int64_t kCacheLine = 64;
  const int turn = turn_of(int(rows), kVectors);
  const int64_t turns = std::max<int64_t>(call.depth / turn, 1);
  const int64_t step = ceil_div(call.prefetch.count * int64_t{sizeof(float)},
                                tiles * turns * prefetches_for(turn, kVectors));
  Prefetcher prefetcher{
      step > 0 ? call.prefetch.address : reinterpret_cast<std::uintptr_t>(call.weights),
      static_cast<std::uintptr_t>(std::min(step, kCacheLine))};
  if (taller > 0) multiply_rows<kVectors>(rows + 1, call, 0, taller, prefetcher);
  multiply_rows<kVectors>(rows, call, taller, call.row_count, prefetcher);
}

double fma_loop(int64_t iterations) {
  constexpr int kChains = 12;  // Enough to hide the latency on two or three pipes.
  volatile float seed = 0.5F;
  const Vec x = splat(seed);
  Vec sums[kChains];
  REFCNN_UNROLL for (Vec& sum : sums) sum = splat(seed);
  for (int64_t i = 0; i < iterations; ++i) {
    REFCNN_UNROLL for (Vec& sum : sums) sum = hn::MulAdd(sum, x, x);
  }
  REFCNN_UNROLL for (const Vec& sum : sums) seed = hn::GetLane(sum);
  return 2.0 * kChains * kLanes * double(iterations);
}

}  // namespace

void add_gemm(Kernels& kernels) {
  kernels.most_vectors = kMostVectors;
  kernels.best_vectors = kHas32Registers ? 4 : 2;
  kernels.gemm = gemm<>;
  kernels.fma_loop = fma_loop;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
