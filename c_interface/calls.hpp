// What every function of the C interface does: check arguments, read options and catch errors.
#pragma once

#include "core/fail.hpp"
#include "refcnn/options.hpp"
#include "refcnn/refcnn.h"

namespace refcnn::c {

/// Turns the exception that is being handled into a status and this thread's last error.
refcnn_status failure_status() noexcept;

template <class Action>
refcnn_status guarded(const Action& action) noexcept {
  try {
    action();
    return REFCNN_OK;
  } catch (const std::exception&) {
    return failure_status();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

template <class Handle, class Open>
refcnn_status open_handle(Handle** handle, const Open& open) noexcept {
  return guarded([&] {
    *required(handle, "the place for the handle") = nullptr;
    *handle = new Handle(open());
  });
}

void for_each_option(const char* const* list, const std::function<void(const TextOption&)>& set);

template <class Options>
Options options_of(const char* const* list) {
  Options options;
  for_each_option(list, [&](const TextOption& option) { set_option(options, option); });
  return options;
}

void set_last_notes(const std::vector<std::string>& notes);

std::filesystem::path path_of(const char* text);
Bytes copy_of(const void* content, size_t size);
/// Null after the last.
const char* text_at(const std::vector<std::string>& texts, size_t index);

/// It points into both arguments.
refcnn_tensor_info info_of(const std::string& name, const Shape& shape);

/// The caller's array, without a copy. Throws unless it has the shape's number of elements.
Tensor view_of(const refcnn_array& array, std::string_view name, const Shape& shape);
/// Throws unless the array has the tensor's number of elements.
void copy_out(const Tensor& tensor, const TensorInfo& info, const refcnn_array& array);

}  // namespace refcnn::c
