// The products of quantized layers, and what goes into and comes out of them. No sum can saturate.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantized_product.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

// A tile of sums fills most of the registers.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int kTileRows = HWY_TARGET == HWY_SSE4 ? 4 : 6;

template <class Element>
void stage(const StageCall& given) {
  const StageCall call = given;
  constexpr bool kWidens = sizeof(Element) == 2;
  const hn::ScalableTag<Element> elements;
  const hn::Rebind<std::uint8_t, decltype(elements)> bytes;
  constexpr int64_t kCount = hn::MaxLanes(elements);
  // With its top bit flipped, a signed byte is an unsigned one that is 128 larger.
  const bool stays_signed = !kWidens && kByteInputs == IntegerProduct::kSignedBytes;
  const std::uint8_t flip = call.in.is_signed != stays_signed ? 128 : 0;
  const auto zero = hn::Set(elements, static_cast<std::uint8_t>(call.in.zero_point ^ flip));
  const auto staged = [&](const std::uint8_t* from) REFCNN_LAMBDA {
    const auto x = hn::Xor(hn::LoadU(bytes, from), hn::Set(bytes, flip));
    if constexpr (kWidens) {
      return hn::PromoteTo(elements, x) - zero;
    } else {
      return x;
    }
  };
  for (const Segment* segment = call.segments; segment->start < call.last; ++segment) {
    const int64_t first = std::max<int64_t>(segment->start, call.first);
    const int64_t length = std::min<int64_t>(segment[1].start, call.last) - first;
    Element* out = static_cast<Element*>(call.out) + (first - call.first);
    if (segment->source == Segment::kPadding) {
      for (int64_t i = 0; i < length; i += kCount)
        hn::StoreU(kWidens ? hn::Zero(elements) : zero, elements, out + i);
      continue;
    }
    const int64_t source = segment->source + first - segment->start;
    const int64_t safe = std::min(length, call.readable - source - kCount + 1);
    int64_t i = 0;
    for (; i < safe; i += kCount) hn::StoreU(staged(call.in.data + source + i), elements, out + i);
    if (i < length) {
      std::uint8_t rest[kCount] = {};
      std::copy_n(call.in.data + source + i, length - i, rest);
      hn::StoreU(staged(rest), elements, out + i);
    }
  }
}

void real_pixels(const RealPixelsCall& given) {
  const RealPixelsCall call = given;
  // A byte in the low bits of 2^23 adds its value to that.
  const std::int32_t flip = call.in.is_signed ? 128 : 0;
  const Ints pattern = ints(0x4B000000 | flip);
  const Vec zero = splat(0x1p23F + float(flip + call.in.zero_point));
  const auto convert = [&](const std::uint8_t* from, float* to) REFCNN_LAMBDA {
    const Ints bits = hn::Xor(hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), from)), pattern);
    store(hn::BitCast(Tag(), bits) - zero, to);
  };
  const int64_t width = call.vectors * kLanes;
  for (int64_t c = 0; c < width; c += 2 * kLanes) {
    const int64_t second = c + kLanes < width ? kLanes : 0;
    const std::uint8_t* in = call.in.data + c;
    for (float *out = call.out + c, *end = out + call.pixels * width; out != end;
         out += width, in += call.pixel_stride) {
      convert(in, out);
      convert(in + second, out + second);
    }
  }
}

/// One vector of channels at a time, whose multipliers then stay in registers.
template <Rescaler::Form kForm>
HWY_NOINLINE void requantize_as(const std::int32_t* sums, int64_t stride, int64_t pixels,
                                const QuantizedEpilogue& given) {
  const QuantizedEpilogue to = given;  // A copy, which a store of bytes cannot change.
  const BytePacker packer(to.output);
  for (int64_t c = 0; c < to.channels; c += kLanes) {
    const VectorRescaler<kForm> rescale(to.rescaler, c);
    const Ints bias = load(to.bias + c);
    const std::int32_t* in = sums + c;
    int64_t pixel = 0;
    for (; pixel + 4 <= pixels && c + kLanes <= to.channels; pixel += 4, in += 4 * stride) {
      Ints steps[4];
      std::uint8_t bytes[4 * kLanes];
      REFCNN_UNROLL for (int i = 0; i < 4; ++i) steps[i] = rescale(load(in + i * stride) + bias);
      packer.store(steps, bytes);
      REFCNN_UNROLL for (int i = 0; i < 4; ++i) {
        std::memcpy(to.out + to.out_offsets[pixel + i] + c, bytes + i * kLanes, kLanes);
      }
    }
    for (; pixel < pixels; ++pixel, in += stride) {
      store_bytes(rescale(load(in) + bias), to.output, to.out + to.out_offsets[pixel] + c,
                  to.channels - c);
    }
  }
}

void requantize(const std::int32_t* sums, int64_t stride, int64_t pixels,
                const QuantizedEpilogue& to) {
  constexpr decltype(&requantize) kForms[] = {
      requantize_as<Rescaler::kTiesUp>, requantize_as<Rescaler::kTiesAway>,
      requantize_as<Rescaler::kFloat32>, requantize_as<Rescaler::kGeneral>};
  kForms[to.rescaler.form](sums, stride, pixels, to);
}

template <class Sums, int kRows, int kVectors>
HWY_INLINE void add_word(const std::byte* (&rows)[kRows], int64_t offset,
                         const std::int32_t* weights, Ints (&sums)[kRows][kVectors],
                         Ints (&seconds)[kRows][kVectors]) {
  Ints w[kVectors];
  REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
  REFCNN_UNROLL for (int r = 0; r < kRows; ++r) {
    std::int32_t word = 0;
    std::memcpy(&word, rows[r] + offset, sizeof(word));
    const Ints x = ints(word);
    REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) Sums::add(x, w[v], sums[r][v], seconds[r][v]);
  }
}

/// `ahead` walks through the next panel's weights by `step` bytes for every two words.
template <class Sums, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const QuantizedProductCall& call, int64_t first, int64_t last,
                                 std::int32_t* out, std::uintptr_t& ahead, std::uintptr_t step) {
  constexpr int64_t kWidth = kVectors * kLanes;
  std::uintptr_t fetched = ahead;
  for (int64_t m = first; m < last; m += kRows, out += kRows * kWidth) {
    Ints sums[kRows][kVectors], seconds[kRows][kVectors];
    REFCNN_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] =
        seconds[i / kVectors][i % kVectors] = ints(0);
    const std::byte* rows[kRows];
    // A tile that reaches past the last pixel repeats it.
    REFCNN_UNROLL for (int r = 0; r < kRows; ++r) rows[r] =
        opaque(call.in + call.windows[std::min(m + r, last - 1)]);
    const std::int32_t* weights = call.weights;
    for (int64_t run = 0; run < call.run_count; ++run) {
      int64_t offset = call.runs[run];
      for (const int64_t end = offset + call.run_words / 2 * 8; offset != end;
           offset += 8, weights += 2 * kWidth, fetched += step) {
        __builtin_prefetch(reinterpret_cast<const void*>(fetched), 0, 2);
        add_word<Sums>(rows, offset, weights, sums, seconds);
        add_word<Sums>(rows, offset + 4, weights + kWidth, sums, seconds);
      }
      if (call.run_words % 2 == 0) continue;
      add_word<Sums>(rows, offset, weights, sums, seconds);
      weights += kWidth;
    }
    REFCNN_UNROLL for (int i = 0; i < kRows * kVectors; ++i)
        store(Sums::total(sums[i / kVectors][i % kVectors], seconds[i / kVectors][i % kVectors]),
              out + i * kLanes);
  }
  ahead = fetched;
}

template <class Sums, int kRows, int kVectors>
void multiply(const QuantizedProductCall& call) {
  if constexpr (kVectors > 1) {
    if (call.epilogue.channels <= (kVectors - 1) * kLanes)
      return multiply<Sums, kRows, kVectors - 1>(call);
  }
  // Enough sums to pay for loading their multipliers, and few enough for the first-level cache.
  constexpr int64_t kRound = 48, kWidth = kVectors * kLanes, kCacheLine = 64;
  HWY_ALIGN std::int32_t sums[(kRound + kRows) * kWidth];
  const int64_t bytes = call.run_count * call.run_words * kWidth * 4;
  auto ahead = reinterpret_cast<std::uintptr_t>(call.weights) + (call.fetches_next ? bytes : 0);
  const int64_t step =
      call.fetches_next ? std::min(ceil_div(8 * kWidth * kRows, call.pixels), kCacheLine) : 0;
  QuantizedEpilogue epilogue = call.epilogue;
  for (int64_t first = 0, count = 0; first < call.pixels; first += count) {
    count = call.pixels - first < kRound + kRows ? call.pixels - first : kRound;
    // A few rows that are left over go one by one.
    const int64_t tiled = count % kRows <= kRows / 2 ? count - count % kRows : count;
    multiply_tiles<Sums, kRows, kVectors>(call, first, first + tiled, sums, ahead, step);
    multiply_tiles<Sums, 1, kVectors>(call, first + tiled, first + count, sums + tiled * kWidth,
                                      ahead, step);
    requantize(sums, kWidth, count, epilogue);
    epilogue.out_offsets += count;
  }
}

template <class Sums, class Element, int kRows = kTileRows, int kVectors = kTileVectors>
IntegerProduct product_of() {
  return {.inputs = sizeof(Element) == 2 ? IntegerProduct::kInt16 : kByteInputs,
          .panel = kVectors * kLanes,
          .tile = kRows,
          .stage = stage<Element>,
          .multiply = multiply<Sums, kRows, kVectors>};
}

}  // namespace

void add_quantized_products(Kernels& kernels) {
  QuantizedKernels& table = kernels.quantized;
  table.wide = product_of<PairSums, std::int16_t>();
  table.narrow = has_byte_products() ? product_of<ByteSums, std::uint8_t>() : table.wide;
  table.single = table.narrow;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (!has_byte_products()) table.single = product_of<SplitByteSums, std::uint8_t, 1, 4>();
#endif
  table.real_pixels = real_pixels;
  table.requantize = requantize;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
