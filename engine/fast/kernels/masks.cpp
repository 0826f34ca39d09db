// Comparisons, choices and casts of floats and bytes. A float holds any byte exactly, so one loop
// serves every mix of the two.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "masks.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/requantize-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec load_mixed(const MixedRows& rows, int64_t row, int64_t i) {
  const int64_t start = row * rows.row_stride;
  if (rows.dtype == DType::kFloat32) {
    const float* floats = reinterpret_cast<const float*>(rows.data) + start;
    return rows.step == 0 ? splat(*floats) : load(floats + i);
  }
  const ByteInput bytes{reinterpret_cast<const std::uint8_t*>(rows.data) + start,
                        rows.dtype == DType::kInt8, 0};
  if (rows.step != 0) return hn::ConvertTo(Tag(), load_bytes(bytes, i, kLanes));
  return splat(bytes.is_signed ? float(std::int8_t(*bytes.data)) : float(*bytes.data));
}

HWY_INLINE void store_mixed(Vec value, const MixedRows& rows, int64_t offset) {
  if (rows.dtype == DType::kFloat32)
    return store(value, reinterpret_cast<float*>(rows.data) + offset);
  const Ints bytes = hn::And(hn::ConvertTo(IntTag(), value), ints(255));
  hn::StoreU(hn::DemoteTo(ByteTag(), bytes), ByteTag(),
             reinterpret_cast<std::uint8_t*>(rows.data) + offset);
}

HWY_INLINE hn::Mask<Tag> holds(Compare::Kind kind, Vec a, Vec b) {
  switch (kind) {
    case Compare::kEqual: return hn::Eq(a, b);
    case Compare::kNotEqual: return hn::Not(hn::Eq(a, b));
    case Compare::kLess: return hn::Lt(a, b);
    case Compare::kLessEqual: return hn::Le(a, b);
    case Compare::kGreater: return hn::Gt(a, b);
    default: return hn::Ge(a, b);
  }
}

void mask(const MaskCall& given) {
  const MaskCall call = given;  // A copy, which a store of bytes cannot change.
  for (int64_t row = 0; row < call.rows; ++row) {
    for (int64_t next = 0; next < call.length; next += kLanes) {
      const int64_t i = std::min(next, call.length - kLanes);  // The last vector steps back.
      Vec x = load_mixed(call.a, row, i);
      if (call.function == MaskCall::kCompare) {
        x = hn::IfThenElseZero(holds(call.comparison, x, load_mixed(call.b, row, i)), splat(1));
      } else if (call.function == MaskCall::kSelect) {
        x = hn::IfThenElse(hn::Eq(x, splat(0)), load_mixed(call.c, row, i),
                           load_mixed(call.b, row, i));
      }
      store_mixed(x, call.out, row * call.out.row_stride + i);
    }
  }
}

}  // namespace

void add_masks(Kernels& kernels) { kernels.mask = mask; }

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
