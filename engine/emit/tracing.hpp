// The statements that dump each layer for `refcnn verify`.
#pragma once

#include "emit/loops.hpp"

namespace refcnn::emit {

/// All its text is behind the macro. Values are dumped in row-major order, through a static buffer
/// for each type.
class Tracing {
 public:
  Tracing(Writer& writer, std::string macro) : writer_(writer), macro_(std::move(macro)) {}

  void dump(const std::string& layer, const CTensor& value);

  /// Where the rows of a map that never exists whole are collected, until end_band().
  CTensor collector(const Shape& shape, DType dtype);
  /// Both are one row of a map.
  void collect(const Place& to, const Place& from, const Shape& shape);
  void end_band() { taken_.clear(); }

  /// The buffers, for the top of the function.
  std::string definitions() const;

 private:
  Writer& writer_;
  std::string macro_;
  /// Elements of each buffer.
  std::map<DType, int64_t> sizes_, taken_;
};

}  // namespace refcnn::emit
