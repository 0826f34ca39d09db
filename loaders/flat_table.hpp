// A table of a FlatBuffer, read without a generated schema.
#pragma once

#include <string>
#include <vector>

#include "core/bytes.hpp"
#include "core/shape.hpp"

namespace refcnn {

/// A field is asked for by its number in the schema. Each access is verified, and throws where the
/// buffer is damaged. An absent table has no fields, and an absent list is empty.
class FlatTable {
 public:
  FlatTable() = default;
  static FlatTable root(const Bytes& buffer);

  explicit operator bool() const { return position_ != 0; }

  template <class T>
  T scalar(int field, T fallback = {}) const {
    const std::byte* bytes = field_bytes(field, sizeof(T));
    return bytes == nullptr ? fallback : load_unaligned<T>(bytes);
  }
  bool flag(int field) const { return scalar<std::uint8_t>(field) != 0; }

  /// The elements of a list, which may be aligned to only four bytes.
  Bytes list_bytes(int field, size_t element_size = 1) const;

  template <class T, class Result = T>
  std::vector<Result> list(int field) const {
    const std::span<const std::byte> bytes = list_bytes(field, sizeof(T)).view;
    std::vector<Result> values;
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      values.push_back(load_unaligned<T>(&bytes[at]));
    }
    return values;
  }

  std::string text(int field) const { return std::string(as_text(list_bytes(field).view)); }
  FlatTable table(int field) const;
  std::vector<FlatTable> tables(int field) const;

 private:
  /// The table that the offset at byte `reference` leads to.
  FlatTable(Bytes buffer, size_t reference);

  /// Null where the field is absent.
  const std::byte* field_bytes(int field, size_t size) const;

  Bytes buffer_;
  size_t position_ = 0;
};

}  // namespace refcnn
