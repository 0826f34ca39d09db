// Making and viewing Bytes.
#pragma once

#include <cstring>
#include <string_view>
#include <utility>

#include "refcnn/tensor.hpp"

namespace refcnn {

/// Takes over a vector or a string.
template <class Container>
Bytes own_bytes(Container container) {
  auto owner = std::make_shared<const Container>(std::move(container));
  return {std::as_bytes(std::span(owner->data(), owner->size())), owner};
}

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Reads a value at any alignment.
template <class T>
T load_unaligned(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace refcnn
