// Softmax, reductions and norms: what is computed from whole lines of a tensor.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lines.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/group-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

/// A long sum is made of sums of this many terms, so that it loses few digits.
constexpr int64_t kTerms = 64;

/// Each lane is a line, so a group takes four vectors of them.
struct Across {
  const LinesCall& call;
  GroupPlaces at;

  HWY_INLINE Group operator[](int64_t i) const { return load(call.in + call.in_offsets[i], at); }

  template <class Term>
  HWY_INLINE Group sum(Term term) const {
    Group total = group_of(0.0F);
    for (int64_t first = 0; first < call.size; first += kTerms) {
      Group part = group_of(0.0F);
      for (int64_t i = first; i < std::min(first + kTerms, call.size); ++i)
        part = plus(part, term(i));
      total = plus(total, part);
    }
    return total;
  }

  template <bool kLargest>
  HWY_INLINE Group extreme() const {
    Group best = (*this)[0];
    for (int64_t i = 1; i < call.size; ++i)
      best = kLargest ? larger(best, (*this)[i]) : smaller(best, (*this)[i]);
    return best;
  }

  HWY_INLINE void softmax() const {
    const Group largest = extreme<true>();
    auto* out = static_cast<float*>(call.out);
    Group total = sum([&](int64_t i) REFCNN_LAMBDA {
      const Group power = exponential(minus((*this)[i], largest));
      store(power, out + call.out_offsets[i], at);
      return power;
    });
    if (call.function == LinesCall::kSoftmax) {
      total = over(1.0F, total);
      for (int64_t i = 0; i < call.size; ++i)
        store(times(load(out + call.out_offsets[i], at), total), out + call.out_offsets[i], at);
      return;
    }
    constexpr GroupPlaces kInOrder = {0, kLanes, 2 * kLanes, 3 * kLanes};
    constexpr std::int32_t kStart = 0;
    float totals[Group::kVectors * kLanes];
    store(total, totals, kInOrder);
    activate(Activation(Unary{Unary::kLog}), totals, totals, &kStart, 1, std::ssize(totals));
    total = load(totals, kInOrder);
    for (int64_t i = 0; i < call.size; ++i)
      store(minus(minus((*this)[i], largest), total), out + call.out_offsets[i], at);
  }

  /// The first position of the extreme, or of a NaN, which the extreme then is.
  HWY_INLINE void find(Vec best, int64_t place) const {
    const hn::RebindToSigned<Tag> integers;
    auto found = hn::Zero(integers);
    for (int64_t i = call.size; i-- > 0;) {
      const Vec x = load(call.in + call.in_offsets[i] + place);
      const auto differs = hn::AndNot(hn::Eq(x, best), hn::Eq(x, x));
      found = hn::IfThenElse(hn::RebindMask(integers, differs), found,
                             hn::Set(integers, std::int32_t(i)));
    }
    std::int32_t lanes[kLanes];
    hn::StoreU(found, integers, lanes);
    std::copy_n(lanes, kLanes, static_cast<int64_t*>(call.out) + place);
  }
};

void across_lines(const LinesCall& given) {
  const LinesCall call = given;
  for (int64_t first = 0; first < call.lines; first += Group::kVectors * kLanes) {
    Across lines{call};
    place_along(lines.at, first, call.lines);
    const auto finish = [&](const Group& result) REFCNN_LAMBDA {
      store(result, static_cast<float*>(call.out), lines.at);
    };
    switch (call.function) {
      case LinesCall::kSoftmax:
      case LinesCall::kLogSoftmax: lines.softmax(); break;
      case LinesCall::kSum:
      case LinesCall::kMean:
        finish(over(lines.sum([&](int64_t i) REFCNN_LAMBDA { return lines[i]; }),
                    float(call.function == LinesCall::kMean ? call.size : 1)));
        break;
      case LinesCall::kL2:
        finish(root(lines.sum([&](int64_t i) REFCNN_LAMBDA { return times(lines[i], lines[i]); })));
        break;
      case LinesCall::kMax: finish(lines.extreme<true>()); break;
      case LinesCall::kMin: finish(lines.extreme<false>()); break;
      case LinesCall::kArgMax:
      case LinesCall::kArgMin: {
        const Group best =
            call.function == LinesCall::kArgMax ? lines.extreme<true>() : lines.extreme<false>();
        lines.find(best.a, lines.at[0]), lines.find(best.b, lines.at[1]);
        lines.find(best.c, lines.at[2]), lines.find(best.d, lines.at[3]);
      }
    }
  }
}

/// The sum of `term` over a row. Blocks are added in double, so a long row loses nothing.
template <class Term>
HWY_INLINE double sum_along(const float* in, int64_t length, Term term) {
  double total = 0;
  for (int64_t first = 0; first < length; first += kTerms * kLanes) {
    const int64_t last = std::min(first + kTerms * kLanes, length);
    Vec sum = splat(0);
    int64_t i = first;
    for (; i + kLanes <= last; i += kLanes) sum += term(load(in + i));
    if (i < last) sum += hn::IfThenElseZero(hn::FirstN(Tag(), last - i), term(load(in + i)));
    total += hn::GetLane(hn::SumOfLanes(Tag(), sum));
  }
  return total;
}

/// A row's sums depend on each other, so each stage goes through this many rows before the next.
constexpr int64_t kRowsTogether = 16;

void softmax_rows(const RowsCall& given, bool logarithm) {
  const RowsCall call = given;
  for (int64_t first = 0; first < call.rows; first += kRowsTogether) {
    const int64_t count = std::min(kRowsTogether, call.rows - first);
    const std::int32_t *from = call.in_offsets + first, *to = call.out_offsets + first;
    float largest[kRowsTogether];
    for (int64_t r = 0; r < count; ++r) {
      const float* in = call.in + from[r];
      // A NaN that the maximum misses still reaches the sum.
      Vec best = hn::IfThenElse(hn::FirstN(Tag(), call.length), load(in), splat(in[0]));
      for (int64_t i = kLanes; i < call.length; i += kLanes)
        best = hn::Max(best, load(in + std::min(i, call.length - kLanes)));
      largest[r] = hn::GetLane(hn::MaxOfLanes(Tag(), best));
      for (int64_t i = 0; i < call.length; i += kLanes)
        store(load(in + i) - splat(largest[r]), call.out + to[r] + i);
    }
    activate(Activation(Unary{Unary::kExp}), call.out, call.out, to, count,
             round_up(call.length, kLanes));
    for (int64_t r = 0; r < count; ++r) {
      float* out = call.out + to[r];
      const double total = sum_along(out, call.length, [](Vec x) REFCNN_LAMBDA { return x; });
      const Vec factor = splat(float(logarithm ? std::log(total) : 1 / total));
      for (int64_t i = 0; i < call.length; i += kLanes)
        store(logarithm ? load(call.in + from[r] + i) - splat(largest[r]) - factor
                        : load(out + i) * factor,
              out + i);
    }
  }
}

void normalize_rows(const RowsCall& given, const float* weight, const float* bias, float eps) {
  const RowsCall call = given;
  const double share = 1 / double(call.length);
  for (int64_t first = 0; first < call.rows; first += kRowsTogether) {
    const int64_t count = std::min(kRowsTogether, call.rows - first);
    const std::int32_t* from = call.in_offsets + first;
    float means[kRowsTogether], factors[kRowsTogether] = {};
    for (int64_t r = 0; r < count; ++r)
      means[r] = float(
          share * sum_along(call.in + from[r], call.length, [](Vec x) REFCNN_LAMBDA { return x; }));
    for (int64_t r = 0; r < count; ++r) {
      const Vec mean = splat(means[r]);
      factors[r] =
          float(share * sum_along(call.in + from[r], call.length,
                                  [&](Vec x) REFCNN_LAMBDA { return (x - mean) * (x - mean); }));
    }
    for (int64_t r = 0; r < count; r += kLanes)
      store(splat(1) / hn::Sqrt(load(factors + r) + splat(eps)), factors + r);
    for (int64_t r = 0; r < count; ++r) {
      const float* in = call.in + from[r];
      float* out = call.out + call.out_offsets[first + r];
      const Vec mean = splat(means[r]), factor = splat(factors[r]);
      for (int64_t i = 0; i < call.length; i += kLanes)
        store(hn::MulAdd((load(in + i) - mean) * factor, load(weight + i), load(bias + i)),
              out + i);
    }
  }
}

void moments(const MomentsCall& given) {
  const MomentsCall call = given;
  for (int64_t c = 0; c < call.channels; c += kLanes) {
    const float* in = call.in + c;
    const Vec first = load(in);
    const int64_t step = call.pixel_stride;
    const GroupPlaces at = {0, step, 2 * step, 3 * step};
    Group sums = group_of(0.0F), squares = sums;
    int64_t pixel = 0;
    for (; pixel + Group::kVectors <= call.pixels; pixel += Group::kVectors) {
      const Group x = minus(load(in + pixel * step, at), first);
      sums = plus(sums, x);
      squares = mul_add(x, x, squares);
    }
    for (; pixel < call.pixels; ++pixel) {
      const Vec x = load(in + pixel * step) - first;
      sums.a += x;
      squares.a = hn::MulAdd(x, x, squares.a);
    }
    store(first, call.out + c);
    store((sums.a + sums.b) + (sums.c + sums.d), call.out + call.channels + c);
    store((squares.a + squares.b) + (squares.c + squares.d), call.out + 2 * call.channels + c);
  }
}

void standardize(const StandardizeCall& given) {
  const StandardizeCall call = given;
  const Vec low = splat(call.activation->low), high = splat(call.activation->high);
  constexpr int64_t kBlock = 32;
  std::int32_t offsets[kBlock];
  for (int64_t i = 0; i < kBlock; ++i) offsets[i] = std::int32_t(i * call.out_stride);
  for (int64_t first = 0; first < call.pixels; first += kBlock) {
    const int64_t count = std::min(kBlock, call.pixels - first);
    float* out = call.out + first * call.out_stride;
    for (int64_t c = 0; c < call.channels; c += kLanes) {
      const Vec mean = load(call.means + c), factor = load(call.factors + c),
                shift = load(call.shifts + c), slope = load(call.slopes + c);
      const float* in = call.in + first * call.in_stride + c;
      for (int64_t i = 0; i < count; ++i, in += call.in_stride) {
        const Vec y = clamped(hn::MulAdd(load(in) - mean, factor, shift), low, high);
        store(where_less(y, splat(0), y * slope, y), out + offsets[i] + c);
      }
    }
    if (call.activation->then != Unary::kIdentity)
      activate(*call.activation, out, out, offsets, count, call.channels);
  }
}

}  // namespace

void add_lines(Kernels& kernels) {
  kernels.across_lines = across_lines;
  kernels.softmax_rows = softmax_rows;
  kernels.normalize_rows = normalize_rows;
  kernels.moments = moments;
  kernels.standardize = standardize;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
