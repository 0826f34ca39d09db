#include "core/strided.hpp"

#include "core/bytes.hpp"

namespace refcnn {
namespace {

template <class Word>
Bytes gather(const std::byte* first, Shape rows, Shape strides) {
  std::vector<Word> out(element_count(rows));
  if (rows.empty()) rows = strides = {1};
  const int64_t length = std::exchange(rows.back(), 1);
  const int64_t step = strides.back() * int64_t{sizeof(Word)};
  Shape index(rows.size(), 0);
  for (size_t done = 0; done < out.size(); done += length, next_index(index, rows)) {
    const std::byte* row = first + offset_of(index, strides) * int64_t{sizeof(Word)};
    for (int64_t i = 0; i < length; ++i) out[done + i] = load_unaligned<Word>(row + i * step);
  }
  return own_bytes(std::move(out));
}

}  // namespace

Bytes gather_strided(const std::byte* first, size_t element_size, const Shape& shape,
                     const Shape& strides) {
  switch (element_size) {
    case 1: return gather<std::uint8_t>(first, shape, strides);
    case 2: return gather<std::uint16_t>(first, shape, strides);
    case 4: return gather<std::uint32_t>(first, shape, strides);
    default: return gather<std::uint64_t>(first, shape, strides);
  }
}

Tensor permuted(const Tensor& tensor, const Shape& order) {
  const Shape own = strides_of(tensor.shape());
  Shape shape;
  Shape strides;
  for (const int64_t axis : order) {
    shape.push_back(tensor.shape().at(axis));
    strides.push_back(own.at(axis));
  }
  const Tensor result(
      tensor.dtype(), shape,
      gather_strided(tensor.bytes().data(), dtype_size(tensor.dtype()), shape, strides));
  return tensor.printed_digits() ? result.with_printed_digits(*tensor.printed_digits()) : result;
}

}  // namespace refcnn
