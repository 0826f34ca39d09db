#include "c_interface/calls.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"
#include "loaders/file.hpp"

namespace refcnn::c {
namespace {

static_assert(REFCNN_INT64 == int(DType::kInt64) && REFCNN_BOOL == int(DType::kBool),
              "refcnn_dtype follows the order of DType");

thread_local std::string last_error;
thread_local std::vector<std::string> last_notes;

}  // namespace

refcnn_status failure_status() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      last_error = respelled(error.what(), FrontEnd::kC);
      return REFCNN_ERROR;
    }
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
    return REFCNN_OUT_OF_MEMORY;
  }
}

void for_each_option(const char* const* list, const std::function<void(const TextOption&)>& set) {
  for (; list != nullptr && *list != nullptr; list += 2) {
    within(fmt::format("option '{}'", list[0]), [&] {
      set({list[0], required(list[1], "its value")});
    });
  }
}

void set_last_notes(const std::vector<std::string>& notes) {
  last_notes = respelled(notes, FrontEnd::kC);
}

std::filesystem::path path_of(const char* text) { return path_from_text(required(text, "path")); }

Bytes copy_of(const void* content, size_t size) {
  const auto* first = static_cast<const std::byte*>(required(content, "content"));
  return own_bytes(std::vector(first, first + size));
}

const char* text_at(const std::vector<std::string>& texts, size_t index) {
  return index < texts.size() ? texts[index].c_str() : nullptr;
}

refcnn_tensor_info info_of(const std::string& name, const Shape& shape) {
  return {name.c_str(), shape.size(), shape.data(), static_cast<size_t>(element_count(shape))};
}

Tensor view_of(const refcnn_array& array, std::string_view name, const Shape& shape) {
  // C lets the field hold any integer, which C++ may not read as the enum.
  const auto code = load_unaligned<std::underlying_type_t<refcnn_dtype>>(
      reinterpret_cast<const std::byte*>(&array.dtype));
  if (static_cast<unsigned>(code) > REFCNN_BOOL) fail("{} is not an element type", code);
  if (array.count != static_cast<size_t>(element_count(shape))) {
    fail("'{}' is {}, which is {} elements, but the array has {}", name, shape_text(shape),
         element_count(shape), array.count);
  }
  if (array.count > 0 && array.values == nullptr) fail("the array for '{}' is NULL", name);
  const auto dtype = static_cast<DType>(code);
  return {dtype, shape,
          Bytes{{static_cast<const std::byte*>(array.values), array.count * dtype_size(dtype)}}};
}

void copy_out(const Tensor& tensor, const TensorInfo& info, const refcnn_array& array) {
  const DType dtype = view_of(array, info.name, tensor.shape()).dtype();
  const Tensor converted = within(fmt::format("'{}'", info.name), [&] {
    return (is_floating(dtype) ? dequantized(tensor, info) : tensor).cast(dtype);
  });
  std::ranges::copy(converted.bytes(), static_cast<std::byte*>(array.values));
}

}  // namespace refcnn::c

const char* refcnn_last_error() { return refcnn::c::last_error.c_str(); }

const char* refcnn_last_note(size_t index) {
  return refcnn::c::text_at(refcnn::c::last_notes, index);
}
