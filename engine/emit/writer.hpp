// Collects the statements and constants of the emitted function, and plans its workspace.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "emit/c_text.hpp"
#include "passes/arena.hpp"

namespace refcnn::emit {

/// A tensor in the emitted code. Its elements have no gaps, but its axes may lie in any order.
struct CTensor {
  std::string pointer;
  Shape shape;
  /// The axes from the outermost in memory to the innermost.
  Shape order;
  /// Its buffer in the workspace; -1 for an input, an output or a constant.
  int buffer = -1;
  /// Float32 stands for `real`, whichever type that is.
  DType dtype = DType::kFloat32;

  int64_t size() const { return element_count(shape); }
  bool is_real() const { return dtype == DType::kFloat32; }
  Shape strides() const;
  /// Whether its elements lie as they would in `other`. Axes of size 1 make no difference.
  bool lies_as(const Shape& other) const;
};

Shape plain_order(size_t rank);
Shape channels_last_order(size_t rank);

/// What each_row() steps by on one axis: in the result, and in each operand.
struct Axis {
  int64_t size, y, a, b;
};

class Writer {
 public:
  explicit Writer(DType dtype) : dtype_(dtype) {}

  /// Starts a paragraph. What is made from now on is named after `layer`.
  void begin(const std::string& layer, const std::string& comment);
  std::string number(double value) const { return literal(value, dtype_); }

  CTensor allocate(const Shape& shape, const Shape& order, DType dtype = DType::kFloat32);
  CTensor constant(const std::string& role, const Shape& shape, const std::vector<double>& values);
  CTensor integer_constant(const std::string& role, const Tensor& values);
  std::string table(const std::string& role, const Shape& values);
  /// Defines a static constant in the function, and gives its name.
  std::string define(const std::string& type, const std::string& role,
                     const std::string& initializer);
  /// Defines an array of axes, which is never empty, and gives it and its length as two arguments.
  std::string define_axes(const std::vector<Axis>& axes);

  /// The value's pointer, for use in the next statement.
  std::string use(const CTensor& value);
  void call(const std::string& kernel, const std::vector<std::string>& arguments);
  /// y = function(a, b) over the axes, outermost first. `y`, `a` and `b` are pointer expressions.
  void each_row(const std::string& function, const std::string& y, const std::string& a,
                const std::string& b, std::vector<Axis> axes);
  /// Adds a statement that calls these kernels.
  void statement(const std::string& text, const std::set<std::string>& kernels);
  /// Adds text as it is.
  void append(const std::string& text) { pieces_.back().text += text; }

  struct Code {
    std::string kernels, constants, body;
    int64_t constant_bytes, workspace_bytes;
  };
  Code finish();

 private:
  /// Text, after the declaration of a buffer's pointer if `buffer` is one.
  struct Piece {
    int buffer;
    std::string pointer, text;
  };

  DType dtype_;
  std::string layer_;
  Identifiers identifiers_;
  std::set<std::string> kernels_;
  std::string constants_;
  int64_t constant_bytes_ = 0;
  std::vector<Piece> pieces_ = {{-1}};
  std::vector<Lifetime> buffers_;
  std::vector<DType> buffer_types_;
  int statement_ = 0;
};

}  // namespace refcnn::emit
