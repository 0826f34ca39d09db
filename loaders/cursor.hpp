// Stepping through bytes without ever passing their end.
#pragma once

#include <cstdint>

#include "core/bytes.hpp"
#include "core/fail.hpp"

namespace refcnn {

/// A part of `bytes` with the same owner. The caller checks the bounds.
inline Bytes slice(const Bytes& bytes, std::size_t offset, std::size_t size) {
  return {bytes.view.subspan(offset, size), bytes.owner};
}

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(std::move(bytes)) {}

  std::size_t position() const { return position_; }
  std::size_t remaining() const { return bytes_.view.size() - position_; }
  std::string_view rest() const { return as_text(bytes_.view.subspan(position_)); }

  std::string_view text(std::uint64_t size) {
    if (size > remaining()) {
      fail("the file is truncated: {} bytes are needed at byte {}, but {} are left", size,
           position_, remaining());
    }
    position_ += size;
    return as_text(bytes_.view.subspan(position_ - size, size));
  }

  Bytes bytes(std::uint64_t size) { return {std::as_bytes(std::span(text(size))), bytes_.owner}; }

  /// A little-endian value.
  template <class T>
  T read() {
    return load_unaligned<T>(reinterpret_cast<const std::byte*>(text(sizeof(T)).data()));
  }

  /// An unsigned integer of up to 8 bytes.
  std::uint64_t read_big_endian(std::size_t size) {
    std::uint64_t value = 0;
    for (const char byte : text(size)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  /// The text up to the next line feed, which is skipped.
  std::string_view line() {
    const std::size_t length = rest().find('\n');
    if (length == std::string_view::npos) fail("the file is truncated inside its last line");
    return text(length + 1).substr(0, length);
  }

 private:
  Bytes bytes_;
  std::size_t position_ = 0;
};

}  // namespace refcnn
