#include "emit/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "emit/kernel_library.hpp"

namespace refcnn::emit {

Shape Value::strides() const {
  Shape result(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++]) {
    result[*axis] = stride;
  }
  return result;
}

bool Value::lies_as(const Shape& other) const {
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

Value Writer::allocate(const Shape& shape, const Shape& order) {
  Value value{identifiers_.make(layer_, "out"), shape, order, static_cast<int>(buffers_.size())};
  buffers_.push_back({value.size(), statement_, statement_});
  pieces_.push_back({value.buffer, value.pointer});
  return value;
}

Value Writer::constant(const std::string& role, const Shape& shape,
                       const std::vector<double>& values) {
  Value value{identifiers_.make(layer_, role), shape, plain_order(shape.size())};
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double item : values) items.push_back(number(item));
  constants_ += fmt::format("\n/* {}: {} */\n", escaped(layer_), shape_text(shape)) +
                array_definition("real", value.pointer, items);
  constant_bytes_ += value.size() * static_cast<int64_t>(dtype_size(dtype_));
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

std::string Writer::use(const Value& value) {
  if (value.buffer >= 0) buffers_[value.buffer].last = statement_;
  return value.pointer;
}

void Writer::call(const std::string& kernel, const std::vector<std::string>& arguments) {
  kernels_.insert(kernel);
  append(call_text(kernel, arguments));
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
  const ArenaLayout layout = plan_arena(buffers_);
  std::string body =
      buffers_.empty() ? "  (void)workspace;\n" : "  real *const memory = (real *)workspace;\n";
  for (const Piece& piece : pieces_) {
    if (piece.buffer >= 0) {
      body += fmt::format("  real *const {} = memory + {};\n", piece.pointer,
                          layout.offsets[piece.buffer]);
    }
    body += piece.text;
  }
  return {kernel_definitions(kernels_), std::move(constants_), body, constant_bytes_, layout.size};
}

}  // namespace refcnn::emit
