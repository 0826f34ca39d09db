// The kernels for quantized values that have no weights.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantized.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/requantize-inl.hpp"
#include "graph/quantized.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

constexpr int64_t kFourVectors = 4 * kLanes;

/// The definition, for any operands.
HWY_NOINLINE void combine_exactly(const QuantizedBinaryCall& call, int64_t row, int64_t first,
                                  int64_t last) {
  for (int64_t i = first; i < last; i += kLanes) {
    const auto operand = [&](const ByteInput& in, int64_t stride, int64_t step,
                             const Rescaler& by) REFCNN_LAMBDA {
      const Ints x = step == 0 ? ints(hn::GetLane(load_bytes(in, row * stride, 1)))
                               : load_bytes(in, row * stride + i, last - i);
      return call.function == QuantizedBinaryCall::kMul
                 ? x
                 : rescaled(hn::ShiftLeft<kAdditionBits>(x), by, 0);
    };
    const Ints a = operand(call.a, call.a_stride, call.a_step, call.first),
               b = operand(call.b, call.b_stride, call.b_step, call.second);
    const Ints result = call.function == QuantizedBinaryCall::kAdd   ? a + b
                        : call.function == QuantizedBinaryCall::kSub ? a - b
                                                                     : a * b;
    store_bytes(rescaled(result, call.result, 0), call.output, call.out + row * call.out_stride + i,
                last - i);
  }
}

/// Calls compute(a, b) for four vectors at a time, in rows of at least one. Where is_doubtful()
/// then holds, the definition replaces them.
template <class Compute, class IsDoubtful>
HWY_INLINE void combine_quickly(const QuantizedBinaryCall& call, Compute compute,
                                IsDoubtful is_doubtful) {
  const BytePacker packer(call.output);
  const int64_t length = call.length, a_step = call.a_step, b_step = call.b_step;
  for (int64_t row = 0; row < call.rows; ++row) {
    ByteInput a = call.a, b = call.b;
    a.data += row * call.a_stride;
    b.data += row * call.b_stride;
    // A broadcast operand is read from a vector of copies.
    std::uint8_t copies[2][kLanes];
    if (a_step == 0) a.data = std::fill_n(copies[0], kLanes, std::uint8_t{*a.data}) - kLanes;
    if (b_step == 0) b.data = std::fill_n(copies[1], kLanes, std::uint8_t{*b.data}) - kLanes;
    std::uint8_t* const out = call.out + row * call.out_stride;
    for (int64_t first = 0; first < length; first += kFourVectors) {
      // Vectors that would reach past the end step back.
      int64_t starts[4];
      Ints steps[4];
      REFCNN_UNROLL for (int i = 0; i < 4; ++i) {
        starts[i] = std::min(first + i * kLanes, length - kLanes);
        steps[i] = compute(load_bytes(a, starts[i] * a_step, kLanes),
                           load_bytes(b, starts[i] * b_step, kLanes));
      }
      if (first + kFourVectors <= length) {
        packer.store(steps, out + first);
      } else {
        std::uint8_t bytes[kFourVectors];
        packer.store(steps, bytes);
        REFCNN_UNROLL for (int i = 0; i < 4; ++i)
            std::memcpy(out + starts[i], bytes + i * kLanes, kLanes);
      }
      if (is_doubtful()) combine_exactly(call, row, starts[0], starts[3] + kLanes);
    }
  }
}

void add_by_estimate(const QuantizedBinaryCall& call) {
  const SumEstimate estimate = call.estimate;
  const Ints mask = ints((1 << estimate.bits) - 1);
  Ints least = mask;
  combine_quickly(
      call,
      [&](Ints a, Ints b) REFCNN_LAMBDA {
        const Ints sum =
            a * ints(estimate.first) + b * ints(estimate.second) + ints(estimate.offset);
        least = hn::Min(least, hn::And(sum, mask));
        return hn::ShiftRightSame(sum, estimate.bits);
      },
      [&]() REFCNN_LAMBDA {
        const bool is_sure = hn::AllTrue(IntTag(), hn::Gt(least, ints(estimate.doubt)));
        least = mask;
        return !is_sure;
      });
}

template <Rescaler::Form kForm>
void multiply_as(const QuantizedBinaryCall& call) {
  const VectorRescaler<kForm> rescale(call.result, 0);
  combine_quickly(
      call, [&](Ints a, Ints b) REFCNN_LAMBDA { return rescale(a * b); }, [] { return false; });
}

void binary(const QuantizedBinaryCall& call) {
  if (call.length >= kLanes && call.estimate.bits > 0) return add_by_estimate(call);
  if (call.length >= kLanes && call.function == QuantizedBinaryCall::kMul) {
    switch (call.result.form) {
      case Rescaler::kTiesUp: return multiply_as<Rescaler::kTiesUp>(call);
      case Rescaler::kTiesAway: return multiply_as<Rescaler::kTiesAway>(call);
      case Rescaler::kFloat32: return multiply_as<Rescaler::kFloat32>(call);
      case Rescaler::kGeneral: break;
    }
  }
  for (int64_t row = 0; row < call.rows; ++row) combine_exactly(call, row, 0, call.length);
}

/// Takes as many vectors of `tag` as fit from channel `c` on, and returns the next channel.
template <class AnyByteTag>
HWY_INLINE int64_t largest_bytes(AnyByteTag tag, const QuantizedWindowCall& call, int64_t pixel,
                                 int64_t c) {
  const auto flip = hn::Set(tag, call.in.is_signed ? 128 : 0);
  const std::int32_t *first = call.offsets + call.starts[pixel],
                     *last = call.offsets + call.starts[pixel + 1];
  for (constexpr int64_t kCount = hn::MaxLanes(AnyByteTag()); c + kCount <= call.length;
       c += kCount) {
    auto largest = hn::Zero(tag);
    for (const std::int32_t* offset = first; offset != last; ++offset)
      largest = hn::Max(largest, hn::Xor(hn::LoadU(tag, call.in.data + *offset + c), flip));
    hn::StoreU(hn::Xor(largest, flip), tag, call.out + call.out_offsets[pixel] + c);
  }
  return c;
}

/// sum / count, with ties away from 0.
HWY_INLINE Ints averaged(Ints sum, std::int32_t count) {
  constexpr std::int32_t kExactInFloat = 1 << 15;
  if (count <= kExactInFloat) {
    const Vec size = hn::ConvertTo(Tag(), hn::Abs(sum) + ints(count / 2)) / splat(float(count));
    return hn::ConvertTo(IntTag(), hn::CopySign(size, hn::BitCast(Tag(), sum)));
  }
  std::int32_t lanes[kLanes];
  store(sum, lanes);
  for (std::int32_t& lane : lanes) lane = (lane + (lane < 0 ? -count : count) / 2) / count;
  return load(lanes);
}

HWY_INLINE void sum_window(const QuantizedWindowCall& call, int64_t pixel, int64_t c) {
  const std::int32_t first = call.starts[pixel], last = call.starts[pixel + 1];
  const int64_t count = call.length - c;
  Ints sum = ints(0);
  if (call.ending == QuantizedWindowCall::kInterpolation) {
    for (int64_t i = first; i < last; ++i)
      sum = sum + load_bytes(call.in, call.offsets[i] + c, count) * ints(call.weights[i]);
    sum = hn::ShiftRight<20>(sum + ints(1 << 19) + hn::BroadcastSignBit(sum));
  } else {
    for (int64_t i = first; i < last; ++i)
      sum = sum + load_bytes(call.in, call.offsets[i] + c, count);
    sum = call.ending == QuantizedWindowCall::kAverage ? averaged(sum, std::max(last - first, 1))
                                                       : rescaled(sum, call.rescaler, 0);
  }
  store_bytes(sum, call.output, call.out + call.out_offsets[pixel] + c, count);
}

void window(const QuantizedWindowCall& given) {
  const QuantizedWindowCall call = given;
  for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
    if (call.ending == QuantizedWindowCall::kLargest) {
      int64_t c = largest_bytes(hn::ScalableTag<std::uint8_t>(), call, pixel, 0);
      c = largest_bytes(ByteTag(), call, pixel, c);
      largest_bytes(hn::CappedTag<std::uint8_t, 1>(), call, pixel, c);
    } else {
      for (int64_t c = 0; c < call.length; c += kLanes) sum_window(call, pixel, c);
    }
  }
}

void look_up(const std::uint8_t* table, const std::uint8_t* in, std::uint8_t* out, int64_t length) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  // The low four bits pick from each row of 16 entries, and each higher bit between two rows.
  const hn::ScalableTag<std::uint8_t> tag;
  for (; i + kFourVectors <= length; i += kFourVectors) {
    const auto x = hn::LoadU(tag, in + i);
    const auto column = hn::And(x, hn::Set(tag, 15));
    const auto pick = [&](int bit, auto clear, auto set) REFCNN_LAMBDA {
      return hn::IfThenElse(hn::TestBit(x, hn::Set(tag, std::uint8_t(1 << bit))), set, clear);
    };
    const auto row = [&](int64_t r) REFCNN_LAMBDA {
      return hn::TableLookupBytes(hn::LoadDup128(tag, table + 16 * r), column);
    };
    const auto four = [&](int64_t r) REFCNN_LAMBDA {
      return pick(5, pick(4, row(r), row(r + 1)), pick(4, row(r + 2), row(r + 3)));
    };
    hn::StoreU(pick(7, pick(6, four(0), four(4)), pick(6, four(8), four(12))), tag, out + i);
  }
#endif
  for (; i < length; ++i) out[i] = table[in[i]];
}

void quantize(const float* in, const Requantization& to, std::uint8_t* out, int64_t length) {
  const ByteOutput output{to.quantization.zero_point, to.low(), to.high()};
  const Vec scale = splat(to.quantization.scale);
  const bool to_even = to.rounding == Rescaling::kFloat32;
  const auto steps_of = [&](Vec real) REFCNN_LAMBDA {
    Vec x = real / scale;
    x = hn::IfThenElse(hn::Eq(x, x), clamped(x, splat(-1024), splat(1024)), splat(-1024));
    if (to_even) return hn::NearestInt(x);
    // Just under a half, because a whole half would round the number below it up as well.
    return hn::ConvertTo(IntTag(), x + hn::CopySign(splat(0.49999997F), x));
  };
  const BytePacker packer(output);
  int64_t i = 0;
  for (; i + kFourVectors <= length; i += kFourVectors) {
    Ints steps[4];
    REFCNN_UNROLL for (int v = 0; v < 4; ++v) steps[v] = steps_of(load(in + i + v * kLanes));
    packer.store(steps, out + i);
  }
  for (; i < length; i += kLanes) {
    store_bytes(steps_of(load_first(in + i, std::min(length - i, kLanes))), output, out + i,
                length - i);
  }
}

void dequantize(const ByteInput& given, float scale, float* out, int64_t length) {
  const ByteInput in = given;
  const auto real = [&](int64_t i, int64_t count) REFCNN_LAMBDA {
    return hn::ConvertTo(Tag(), load_bytes(in, i, count)) * splat(scale);
  };
  if (length < kLanes) return store_first(real(0, length), out, length);
  for (int64_t i = 0; i + kLanes < length; i += kLanes) store(real(i, kLanes), out + i);
  store(real(length - kLanes, kLanes), out + length - kLanes);
}

}  // namespace

void add_quantized(Kernels& kernels) {
  kernels.quantized.binary = binary;
  kernels.quantized.window = window;
  kernels.quantized.look_up = look_up;
  kernels.quantized.quantize = quantize;
  kernels.quantized.dequantize = dequantize;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
