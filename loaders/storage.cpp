#include "loaders/storage.hpp"

#include <algorithm>

#include "core/strided.hpp"
#include "loaders/cursor.hpp"
#include "loaders/file.hpp"

namespace refcnn {
namespace {

Shape flat(size_t size) { return {static_cast<int64_t>(size)}; }

bool fits(const View& view, int64_t elements) {
  if (view.offset < 0 || view.offset >= elements) return false;
  int64_t room = elements - 1 - view.offset;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps == 0) continue;
    if (view.strides[axis] < 0 || view.strides[axis] > room / steps) return false;
    room -= steps * view.strides[axis];
  }
  return true;
}

Bytes byte_swapped(const Bytes& bytes, size_t element_size) {
  std::vector<std::byte> swapped(bytes.view.begin(), bytes.view.end());
  for (auto element = swapped.begin(); element != swapped.end(); element += element_size) {
    std::reverse(element, element + element_size);
  }
  return own_bytes(std::move(swapped));
}

Bytes read_view(const Storage& storage, const View& view) {
  const Bytes all = storage.read();
  const size_t size = dtype_size(view.dtype);
  const Bytes elements =
      view.strides == strides_of(view.shape)
          ? slice(all, view.offset * size, element_count(view.shape) * size)
          : gather_strided(all.view.data() + view.offset * size, size, view.shape, view.strides);
  return view.big_endian ? byte_swapped(elements, size) : elements;
}

}  // namespace

Storage::Storage(const Bytes& bytes)
    : Storage(bytes.view.size(), [bytes] { return snapshot(bytes); }) {}

Storage::Storage(size_t size, std::function<Bytes()> read)
    : bytes_(std::make_shared<const Tensor>(DType::kUInt8, flat(size), std::move(read))) {}

Storage Storage::part(std::uint64_t offset, std::uint64_t length) const {
  if (offset > size() || length > size() - offset) {
    fail("{} bytes at offset {} exceed their storage of {} bytes", length, offset, size());
  }
  return {length, [whole = *this, offset, length] { return slice(whole.read(), offset, length); }};
}

Tensor stored_tensor(DType dtype, Shape shape, const Bytes& bytes) {
  return {dtype, std::move(shape), [bytes] { return snapshot(bytes); }};
}

Tensor view_tensor(const Storage& storage, const View& view) {
  if (view.strides.size() != view.shape.size()) {
    fail("the shape {} comes with {} strides", shape_text(view.shape), view.strides.size());
  }
  if (element_count(view.shape) == 0) return {view.dtype, view.shape, Bytes{}};
  const auto elements = static_cast<int64_t>(storage.size() / dtype_size(view.dtype));
  if (!fits(view, elements)) {
    fail("a view of shape {} with strides {} at offset {} exceeds its storage of {} elements",
         shape_text(view.shape), shape_text(view.strides), view.offset, elements);
  }
  // The stride of an axis of size 1 can be anything.
  View tidy = view;
  const Shape row_major = strides_of(view.shape);
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) tidy.strides[axis] = row_major[axis];
  }
  return {view.dtype, view.shape, [storage, tidy] { return read_view(storage, tidy); }};
}

}  // namespace refcnn
