// The fields of a protobuf message, and ONNX's TensorProto.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include "loaders/reading.hpp"

namespace refcnn {

struct WireField {
  enum Type { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
  std::uint32_t tag;
  Type type;
  std::uint64_t number;
  std::string_view content;

  /// Each throws where the field has another wire type.
  int64_t integer() const;
  std::string_view bytes() const;
  std::string text() const { return std::string(bytes()); }
  /// Appends a repeated field's values, packed or not.
  void append_integers(Shape& values) const;
  void append_fixed(std::string& bytes, size_t width) const;
};

/// Throws where the message is damaged.
void for_each_field(std::string_view message, const std::function<void(const WireField&)>& action);

/// A StringStringEntryProto.
std::pair<std::string, std::string> read_entry(std::string_view message);

/// Reads the TensorProtos of one file, which share its bytes and those of its external data.
class TensorProtoReader {
 public:
  TensorProtoReader(const Bytes& content, Reading& reading)
      : owner_(content.owner), reading_(reading) {}

  /// No tensor where the element type is one that a Tensor cannot hold.
  std::pair<std::string, std::optional<Tensor>> read(std::string_view message);

 private:
  Bytes external(const std::map<std::string, std::string>& place, size_t size);

  std::shared_ptr<const void> owner_;
  Reading& reading_;
  std::map<std::filesystem::path, Bytes> files_;
};

}  // namespace refcnn
