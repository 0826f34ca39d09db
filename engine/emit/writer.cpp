#include "emit/writer.hpp"

#include <algorithm>
#include <numeric>

#include "core/format.hpp"
#include "emit/kernel_library.hpp"

namespace refcnn::emit {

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
  CTensor value{identifiers_.make(layer_, "out"), shape, order, static_cast<int>(buffers_.size()),
                dtype};
  buffer_types_.push_back(dtype);
  buffers_.push_back({value.size(), statement_, statement_});
  pieces_.push_back({value.buffer, value.pointer});
  return value;
}

CTensor Writer::constant(const std::string& role, const Shape& shape,
                         const std::vector<double>& values) {
  CTensor value{identifiers_.make(layer_, role), shape, plain_order(shape.size())};
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double item : values) items.push_back(number(item));
  constants_ += fmt::format("\n/* {}: {} */\n", escaped(layer_), shape_text(shape)) +
                array_definition("real", value.pointer, items);
  constant_bytes_ += value.size() * static_cast<int64_t>(dtype_size(dtype_));
  return value;
}

CTensor Writer::integer_constant(const std::string& role, const Tensor& values) {
  CTensor value{identifiers_.make(layer_, role), values.shape(), plain_order(values.shape().size()),
                -1, values.dtype()};
  std::vector<std::string> items;
  for (const int64_t item : values.to_vector<int64_t>()) items.push_back(integer_literal(item));
  constants_ += fmt::format("\n/* {}: {} */\n", escaped(layer_), shape_text(value.shape)) +
                array_definition(c_type(value.dtype), value.pointer, items);
  constant_bytes_ += std::ssize(values.bytes());
  return value;
}

std::string Writer::table(const std::string& role, const Shape& values) {
  std::string name = identifiers_.make(layer_, role);
  std::vector<std::string> items;
  for (const int64_t item : values) items.push_back(std::to_string(item));
  constants_ += "\n" + array_definition("long", name, items);
  constant_bytes_ += std::ssize(values) * int64_t{sizeof(long)};
  return name;
}

std::string Writer::define(const std::string& type, const std::string& role,
                           const std::string& initializer) {
  std::string name = identifiers_.make(layer_, role);
  append(fmt::format("  static const {} {}{} = {};\n", type, name, type == "axis" ? "[]" : "",
                     initializer));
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
  kernels_.insert(kernels.begin(), kernels.end());
  append(text);
  ++statement_;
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

Writer::Code Writer::finish() {
  // Each type has a part of the workspace to itself, because C lets a compiler assume that
  // pointers to different types never meet.
  Shape offsets(buffers_.size());
  std::string body = buffers_.empty() ? "  (void)workspace;\n" : "";
  const auto memory_of = [](DType type) {
    return type == DType::kFloat32 ? "memory" : fmt::format("memory_{}", dtype_name(type));
  };
  int64_t bytes = 0;
  for (const DType type : std::set(buffer_types_.begin(), buffer_types_.end())) {
    std::vector<Lifetime> own = buffers_;
    for (size_t i = 0; i < own.size(); ++i) own[i].size *= buffer_types_[i] == type ? 1 : 0;
    const ArenaLayout layout = plan_arena(own);
    for (size_t i = 0; i < own.size(); ++i) offsets[i] += own[i].size > 0 ? layout.offsets[i] : 0;
    const auto size = static_cast<int64_t>(dtype_size(type == DType::kFloat32 ? dtype_ : type));
    const int64_t first = ceil_div(bytes, size);
    body += fmt::format("  {0} *const {1} = ({0} *)workspace{2};\n", c_type(type), memory_of(type),
                        first > 0 ? fmt::format(" + {}", first) : "");
    bytes = (first + layout.size) * size;
  }
  for (const Piece& piece : pieces_) {
    if (piece.buffer >= 0) {
      const DType type = buffer_types_[piece.buffer];
      body += fmt::format("  {} *const {} = {} + {};\n", c_type(type), piece.pointer,
                          memory_of(type), offsets[piece.buffer]);
    }
    body += piece.text;
  }
  // Whole reals, so that an array of them can be the workspace.
  bytes = round_up(std::max<int64_t>(bytes, 1), static_cast<int64_t>(dtype_size(dtype_)));
  return {kernel_definitions(kernels_), std::move(constants_), body, constant_bytes_, bytes};
}

}  // namespace refcnn::emit
