// The kernels for quantized values. Products are of int16, so that no sum can saturate.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantized.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/requantize-inl.hpp"
#include "graph/quantized.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

// A tile of sums fills most of the registers. NEON takes two for each sum.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int kTileRows = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 6 : 5;

void widen(const ByteInput& in, std::int16_t* out, int64_t length) {
  for (int64_t i = 0; i < length; i += kLanes) {
    store_some<ShortTag>(hn::DemoteTo(ShortTag(), load_bytes(in, i, length - i)), out + i,
                         length - i);
  }
}

HWY_NOINLINE void requantize(const std::int32_t* sums, const Rescaler& rescaler,
                             const ByteOutput& output, std::uint8_t* out, int64_t length) {
  // Copies, which a store of bytes cannot change behind the compiler's back.
  const Rescaler by = rescaler;
  const ByteOutput range = output;
  for (int64_t i = 0; i < length; i += kLanes)
    store_bytes(rescaled(load(sums + i), by, i), range, out + i, length - i);
}

/// In each lane, a sum of products of two pairs of int16.
struct PairSums {
  Ints first, second;

  // A default member initializer would not be compiled for this instruction set.
  HWY_INLINE PairSums() : first(ints(0)), second(ints(0)) {}

  HWY_INLINE void add(Ints pairs, const std::int16_t* weights) {
#if HWY_TARGET == HWY_SCALAR
    std::int16_t pair[2];
    std::memcpy(pair, &pairs.raw, sizeof(pair));
    first = first + ints(pair[0] * weights[0] + pair[1] * weights[1]);
#else
    const hn::Repartition<std::int16_t, IntTag> shorts;
    first = hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(shorts, pairs),
                                          hn::LoadU(shorts, weights), first, second);
#endif
  }

  HWY_INLINE Ints total() const { return hn::RearrangeToOddPlusEven(first, second); }
};

template <int kRows, int kVectors>
HWY_NOINLINE void product_tile(const QuantizedProductCall& call, int64_t first) {
  PairSums sums[kRows][kVectors];
  const std::int16_t* weights = call.weights;
  for (int64_t tap = 0; tap < call.tap_count; ++tap) {
    const std::int16_t* rows[kRows];
    // A tile that reaches past the last pixel repeats it.
    REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
      rows[r] = call.in + call.windows[std::min(first + r, call.pixels - 1)] + call.taps[tap];
    }
    for (int64_t k = 0; k < call.pairs; ++k, weights += 2 * kVectors * kLanes) {
      REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
        std::int32_t pair = 0;
        std::memcpy(&pair, rows[r] + 2 * k, sizeof(pair));
        REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v].add(ints(pair),
                                                                        weights + 2 * v * kLanes);
      }
    }
  }
  std::int32_t tile[kRows][kVectors * kLanes];
  REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
    REFCNN_UNROLL for (int v = 0; v < kVectors; ++v)
        store(sums[r][v].total() + load(call.bias + v * kLanes), tile[r] + v * kLanes);
  }
  for (int64_t r = 0; r < std::min<int64_t>(kRows, call.pixels - first); ++r) {
    requantize(tile[r], call.rescaler, call.output, call.out + call.out_offsets[first + r],
               call.channels);
  }
}

template <int kVectors>
void product(const QuantizedProductCall& call) {
  if constexpr (kVectors > 1) {
    if (call.channels <= (kVectors - 1) * kLanes) return product<kVectors - 1>(call);
  }
  for (int64_t first = 0; first < call.pixels; first += kTileRows) {
    first + 1 == call.pixels ? product_tile<1, kVectors>(call, first)
                             : product_tile<kTileRows, kVectors>(call, first);
  }
}

void depthwise(const QuantizedProductCall& given) {
  const QuantizedProductCall call = given;
  const int64_t row = (call.channels + kLanes - 1) / kLanes * kLanes;
  const auto widened = [](const std::int16_t* from) REFCNN_LAMBDA {
    return hn::PromoteTo(IntTag(), hn::LoadU(ShortTag(), from));
  };
  for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
    for (int64_t c = 0; c < call.channels; c += kLanes) {
      const std::int16_t* in = call.in + call.windows[pixel] + c;
      Ints sum = load(call.bias + c);
      for (int64_t tap = 0; tap < call.tap_count; ++tap)
        sum = sum + widened(in + call.taps[tap]) * widened(call.weights + tap * row + c);
      store_bytes(rescaled(sum, call.rescaler, c), call.output,
                  call.out + call.out_offsets[pixel] + c, call.channels - c);
    }
  }
}

void binary(const QuantizedBinaryCall& given) {
  const QuantizedBinaryCall call = given;
  for (int64_t i = 0; i < call.length; i += kLanes) {
    const auto operand = [&](const ByteInput& in, int64_t step, const Rescaler& by) REFCNN_LAMBDA {
      const Ints x =
          step == 0 ? ints(hn::GetLane(load_bytes(in, 0, 1))) : load_bytes(in, i, call.length - i);
      return call.function == QuantizedBinaryCall::kMul
                 ? x
                 : rescaled(hn::ShiftLeft<kAdditionBits>(x), by, 0);
    };
    const Ints a = operand(call.a, call.a_step, call.first),
               b = operand(call.b, call.b_step, call.second);
    const Ints result = call.function == QuantizedBinaryCall::kAdd   ? a + b
                        : call.function == QuantizedBinaryCall::kSub ? a - b
                                                                     : a * b;
    store_bytes(rescaled(result, call.result, 0), call.output, call.out + i, call.length - i);
  }
}

void window(const QuantizedWindowCall& call) {
  for (int64_t c = 0; c < call.length; c += kLanes) {
    Ints result = ints(call.weights != nullptr ? 0 : hwy::LimitsMin<std::int16_t>());
    for (int64_t i = 0; i < call.count; ++i) {
      const Ints x = load_bytes(call.in, call.offsets[i] + c, call.length - c);
      result = call.weights != nullptr ? result + x * ints(call.weights[i]) : hn::Max(result, x);
    }
    store(result, call.sums + c);
  }
}

void quantize(const float* in, const Requantization& to, std::uint8_t* out, int64_t length) {
  const ByteOutput output{to.quantization.zero_point, to.low(), to.high()};
  for (int64_t i = 0; i < length; i += kLanes) {
    Vec x = (length - i < kLanes ? load_first(in + i, length - i) : load(in + i)) /
            splat(to.quantization.scale);
    x = hn::IfThenElse(hn::Eq(x, x), clamped(x, splat(-1024), splat(1024)), splat(-1024));
    // Just under a half, because a whole half would round the number below it up as well.
    const Ints away = hn::ConvertTo(IntTag(), x + hn::CopySign(splat(0.49999997F), x));
    store_bytes(to.rounding == Rescaling::kFloat32 ? hn::NearestInt(x) : away, output, out + i,
                length - i);
  }
}

}  // namespace

void add_quantized(Kernels& kernels) {
  kernels.quantized = {.panel = kTileVectors * kLanes,
                       .tile = kTileRows,
                       .widen = widen,
                       .product = product<kTileVectors>,
                       .depthwise = depthwise,
                       .binary = binary,
                       .window = window,
                       .requantize = requantize,
                       .quantize = quantize};
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
