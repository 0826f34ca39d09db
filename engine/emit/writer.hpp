// Collects the statements and constants of the emitted function, and plans its workspace.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "emit/c_text.hpp"
#include "emit/workspace.hpp"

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
  /// Words for the next statement alone.
  CTensor scratch(int64_t words);
  /// Lets the next statement write `y` over `x`, if `y` starts at least `lead` bytes before it.
  void allow_overlap(const CTensor& y, const CTensor& x, int64_t lead);
  /// Makes the value's buffer the caller's `output`, if it lies as that does. Says whether it did.
  bool write_directly(const CTensor& value, const CTensor& output);

  CTensor constant(const std::string& role, const Shape& shape, const std::vector<double>& values);
  CTensor integer_constant(const std::string& role, const Tensor& values);
  std::string table(const std::string& role, const Shape& values);
  /// Integers that start on a word, so that a kernel can load them as words.
  std::string packed(const std::string& role, DType dtype, const Shape& values);
  /// Floats or doubles, whichever type `real` is.
  std::string floats(const std::string& role, DType dtype, const std::vector<double>& values);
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
  /// Adds text, indented for the blocks that are open.
  void append(const std::string& text);
  /// Notes kernels that a constant points to.
  void require(const std::set<std::string>& kernels);
  /// Starts a block, such as a loop's. All its statements count as one, so the buffers that they
  /// use share no memory. Allocate those before.
  void open(const std::string& head, const std::set<std::string>& kernels = {});
  void close();

  struct Code {
    std::string kernels, constants, body;
    int64_t constant_bytes, workspace_bytes, stack_bytes;
    /// The layer during which the workspace is fullest; empty if it is never used.
    std::string peak_layer;
  };
  Code finish();

 private:
  /// Text, after the declaration of a buffer's pointer if `buffer` is one.
  struct Piece {
    int buffer;
    std::string pointer, text;
  };

  CTensor add_buffer(const std::string& role, CTensor value);
  int64_t size_of(DType dtype) const;
  void add_constant(const Shape& shape, DType dtype, const std::string& definition);
  void end_statement();
  int64_t stack_estimate() const;

  DType dtype_;
  std::string layer_;
  Identifiers identifiers_;
  std::set<std::string> kernels_;
  std::string constants_;
  int64_t constant_bytes_ = 0;
  std::vector<Piece> pieces_ = {{-1}};
  std::vector<Buffer> buffers_;
  /// The parameter that stands for each buffer that is written directly.
  std::map<int, std::string> outputs_;
  /// For each statement so far.
  std::vector<std::string> statement_layers_;
  int statement_ = 0;
  size_t depth_ = 0;
};

}  // namespace refcnn::emit
