#include "emit/writer.hpp"

#include <algorithm>
#include <numeric>

#include "core/format.hpp"
#include "emit/kernel_library.hpp"

namespace refcnn::emit {
namespace {

/// A long or a pointer, on the 32-bit processors for which flash is counted.
constexpr int64_t kWordBytes = 4;

}  // namespace

Shape CTensor::strides() const {
  Shape result(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++]) {
    result[*axis] = stride;
  }
  return result;
}

bool CTensor::lies_as(const Shape& other) const {
  const auto without_ones = [&](Shape axes) {
    std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
    return axes;
  };
  return without_ones(order) == without_ones(other);
}

Shape plain_order(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape channels_last_order(size_t rank) {
  Shape order = plain_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

void Writer::begin(const std::string& layer, const std::string& comment) {
  layer_ = layer;
  append(fmt::format("\n  /* {} */\n", escaped(comment)));
}

CTensor Writer::allocate(const Shape& shape, const Shape& order, DType dtype) {
  return add_buffer("out", {.shape = shape, .order = order, .dtype = dtype});
}

CTensor Writer::scratch(int64_t words) {
  return add_buffer("scratch", {.shape = {words}, .order = {0}, .dtype = DType::kInt32});
}

CTensor Writer::add_buffer(const std::string& role, CTensor value) {
  value.pointer = identifiers_.make(layer_, role);
  value.buffer = static_cast<int>(buffers_.size());
  buffers_.push_back({value.size() * size_of(value.dtype), value.dtype, statement_, statement_});
  pieces_.push_back({value.buffer, value.pointer});
  return value;
}

void Writer::allow_overlap(const CTensor& y, const CTensor& x, int64_t lead) {
  if (x.buffer >= 0) buffers_[y.buffer].leads[x.buffer] = lead;
}

bool Writer::write_directly(const CTensor& value, const CTensor& output) {
  if (value.buffer < 0 || !value.lies_as(output.order)) return false;
  buffers_[value.buffer].bytes = 0;
  return outputs_.emplace(value.buffer, output.pointer).second;
}

int64_t Writer::size_of(DType dtype) const {
  return static_cast<int64_t>(dtype_size(dtype == DType::kFloat32 ? dtype_ : dtype));
}

void Writer::add_constant(const Shape& shape, DType dtype, const std::string& definition) {
  constants_ += fmt::format("\n/* {}: {} */\n{}", escaped(layer_), shape_text(shape), definition);
  constant_bytes_ += element_count(shape) * static_cast<int64_t>(dtype_size(dtype));
}

CTensor Writer::constant(const std::string& role, const Shape& shape,
                         const std::vector<double>& values) {
  CTensor value{identifiers_.make(layer_, role), shape, plain_order(shape.size())};
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double item : values) items.push_back(number(item));
  add_constant(shape, dtype_, array_definition("real", value.pointer, items));
  return value;
}

CTensor Writer::integer_constant(const std::string& role, const Tensor& values) {
  CTensor value{identifiers_.make(layer_, role), values.shape(), plain_order(values.shape().size()),
                -1, values.dtype()};
  std::vector<std::string> items;
  for (const int64_t item : values.to_vector<int64_t>()) items.push_back(integer_literal(item));
  add_constant(value.shape, value.dtype,
               array_definition(c_type(value.dtype), value.pointer, items));
  return value;
}

std::string Writer::table(const std::string& role, const Shape& values) {
  std::string name = identifiers_.make(layer_, role);
  std::vector<std::string> items;
  for (const int64_t item : values) items.push_back(std::to_string(item));
  constants_ += "\n" + array_definition("long", name, items);
  constant_bytes_ += std::ssize(values) * kWordBytes;
  return name;
}

std::string Writer::packed(const std::string& role, DType dtype, const Shape& values) {
  const std::string name = identifiers_.make(layer_, role);
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const int64_t item : values) items.push_back(std::to_string(item));
  const bool is_words = dtype == DType::kInt32;
  add_constant({std::ssize(values)}, dtype,
               (is_words ? array_definition : aligned_definition)(c_type(dtype), name, items));
  return is_words ? name : name + ".values";
}

std::string Writer::floats(const std::string& role, DType dtype,
                           const std::vector<double>& values) {
  std::string name = identifiers_.make(layer_, role);
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double item : values) items.push_back(literal(item, dtype));
  add_constant({std::ssize(values)}, dtype, array_definition(real_type(dtype), name, items));
  return name;
}

std::string Writer::define(const std::string& type, const std::string& role,
                           const std::string& initializer) {
  std::string name = identifiers_.make(layer_, role);
  append(fmt::format("  static const {} {}{} = {};\n", type, name, type == "axis" ? "[]" : "",
                     initializer));
  constant_bytes_ += (std::count(initializer.begin(), initializer.end(), ',') + 1) * kWordBytes;
  return name;
}

std::string Writer::define_axes(const std::vector<Axis>& axes) {
  if (axes.empty()) return define_axes({{1, 0, 0, 0}});
  std::string list;
  for (const auto& [size, y, a, b] : axes) {
    list += fmt::format("{}{{{}, {}, {}, {}}}", list.empty() ? "" : ", ", size, y, a, b);
  }
  return fmt::format("{}, {}", define("axis", "axes", "{" + list + "}"), axes.size());
}

std::string Writer::use(const CTensor& value) {
  if (value.buffer >= 0) buffers_[value.buffer].last = statement_;
  return value.pointer;
}

void Writer::call(const std::string& kernel, const std::vector<std::string>& arguments) {
  statement(call_text(kernel, arguments), {kernel});
}

void Writer::statement(const std::string& text, const std::set<std::string>& kernels) {
  require(kernels);
  append(text);
  end_statement();
}

void Writer::end_statement() {
  if (depth_ > 0) return;
  statement_layers_.push_back(layer_);
  ++statement_;
}

void Writer::append(const std::string& text) {
  std::string& all = pieces_.back().text;
  for (const char letter : text) {
    if (letter == ' ' && (all.empty() || all.back() == '\n')) all.append(2 * depth_, ' ');
    all += letter;
  }
}

void Writer::require(const std::set<std::string>& kernels) {
  kernels_.insert(kernels.begin(), kernels.end());
}

void Writer::open(const std::string& head, const std::set<std::string>& kernels) {
  require(kernels);
  append(fmt::format("  {} {{\n", head));
  ++depth_;
}

void Writer::close() {
  --depth_;
  append("  }\n");
  end_statement();
}

void Writer::each_row(const std::string& function, const std::string& y, const std::string& a,
                      const std::string& b, std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  for (size_t i = axes.size(); i-- > 1;) {
    const Axis inner = axes[i];
    Axis& outer = axes[i - 1];
    if (outer.y == inner.y * inner.size && outer.a == inner.a * inner.size &&
        outer.b == inner.b * inner.size) {
      outer = {outer.size * inner.size, inner.y, inner.a, inner.b};
      axes.erase(axes.begin() + static_cast<int64_t>(i));
    }
  }
  kernels_.insert("row_" + function);
  call("each_row", {"row_" + function, y, a, b, define_axes(axes)});
}

// Nothing recurses, so the stack holds one kernel's arrays and a few frames of saved registers.
int64_t Writer::stack_estimate() const {
  constexpr int64_t kFrames = 448;
  const int64_t real = size_of(DType::kFloat32);
  const std::pair<const char*, int64_t> local_arrays[] = {
      {"dense", 128 * real},       {"conv", 16 * real},          {"convolve", 272},
      {"depthwise_3x3_int8", 292}, {"depthwise_3x3_uint8", 292}, {"depthwise_int8", 452},
      {"depthwise_uint8", 452}};
  int64_t most = 0;
  for (const auto& [kernel, bytes] : local_arrays) {
    if (kernels_.contains(kernel)) most = std::max(most, bytes);
  }
  return kFrames + most;
}

Writer::Code Writer::finish() {
  const int64_t real = size_of(DType::kFloat32);
  const Workspace workspace = plan_workspace(buffers_, real);
  std::string body = workspace.bytes == 0 ? "  (void)workspace;\n" : "";
  for (const Piece& piece : pieces_) {
    if (piece.buffer >= 0) {
      const DType dtype = buffers_[piece.buffer].dtype;
      const auto output = outputs_.find(piece.buffer);
      body += fmt::format("  {} *const {} = {};\n", c_type(dtype), piece.pointer,
                          output != outputs_.end()
                              ? output->second
                              : fmt::format("({} *)workspace + {}", c_type(dtype),
                                            workspace.offsets[piece.buffer] / size_of(dtype)));
    }
    body += piece.text;
  }
  return {.kernels = kernel_definitions(kernels_),
          .constants = std::move(constants_),
          .body = body,
          .constant_bytes = constant_bytes_,
          // Whole reals, so that an array of them can be the workspace.
          .workspace_bytes = round_up(std::max<int64_t>(workspace.bytes, 1), real),
          .stack_bytes = stack_estimate(),
          .peak_layer = workspace.bytes > 0 ? statement_layers_[workspace.fullest] : ""};
}

}  // namespace refcnn::emit
