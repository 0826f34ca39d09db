#include "models/nearest_size.hpp"

#include <chrono>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace refcnn {
namespace {

/// Finds some sizes that work, and then moves each as near to the wanted one as it can go.
class SizeSearch {
 public:
  SizeSearch(const Network& network, const std::vector<Shape>& shapes)
      : network_(network), shapes_(shapes) {
    for (size_t input = 0; input < shapes.size(); ++input) {
      const NetworkInput& own = network.inputs[input];
      for (size_t axis = 1; own.shape.size() == shapes[input].size() && axis < own.shape.size();
           ++axis) {
        if (own.free[axis]) add_axis(input, axis);
      }
    }
  }

  /// What to add to the error; empty where nothing was found.
  std::string advice() {
    if (axes_.empty() || !find_any()) return {};
    for (size_t i = 0; i < axes_.size(); ++i) approach(i);
    std::vector<std::string> texts;
    for (const Shape& shape : shapes_for(best_)) texts.push_back(shape_text(shape));
    std::string text = fmt::format("; {} that the model takes is {}",
                                   is_late() ? "a size" : "the nearest size", listed(texts));
    if (shapes_[0].size() == 4 && axes_.size() == 2 && axes_[0].axis + 1 == axes_[1].axis) {
      text +=
          fmt::format(", which a picture gets with {} {}x{}", option::kResize, best_[0], best_[1]);
    }
    return text;
  }

 private:
  /// Inputs that have one size on an axis are taken to need that.
  struct FreeAxis {
    size_t axis;
    int64_t wanted, usual;
    std::vector<size_t> inputs;
  };

  void add_axis(size_t input, size_t axis) {
    const int64_t wanted = shapes_[input][axis];
    for (FreeAxis& known : axes_) {
      if (known.axis == axis && known.wanted == wanted) return known.inputs.push_back(input);
    }
    axes_.push_back({axis, wanted, network_.inputs[input].shape[axis], {input}});
  }

  std::vector<Shape> shapes_for(const Shape& sizes) const {
    std::vector<Shape> shapes = shapes_;
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (const size_t input : axes_[i].inputs) shapes[input][axes_[i].axis] = sizes[i];
    }
    return shapes;
  }

  /// Each try builds the whole graph, which takes long for a large model.
  bool is_late() const { return std::chrono::steady_clock::now() > deadline_; }

  bool take(const Shape& sizes) {
    if (is_late() || std::ranges::min(sizes) < 1) return false;
    try {
      build_graph(network_, shapes_for(sizes));
    } catch (const Error&) {
      return false;
    }
    best_ = sizes;
    return true;
  }

  bool find_any() {
    const auto take_each = [&](const std::function<int64_t(const FreeAxis&)>& size_of) {
      Shape sizes;
      for (const FreeAxis& axis : axes_) sizes.push_back(size_of(axis));
      return take(sizes);
    };
    for (const int64_t step : {32, 128}) {
      if (take_each([&](const FreeAxis& axis) { return round_up(axis.wanted, step); })) return true;
    }
    if (take_each([](const FreeAxis& axis) { return axis.usual; })) return true;
    // Patches of 3, 5 or 7 pixels, and the odd sizes of networks that align corners.
    for (const int64_t step : {96, 160, 224}) {
      if (take_each([&](const FreeAxis& axis) { return round_up(axis.wanted, step); })) return true;
    }
    return take_each([](const FreeAxis& axis) { return round_up(axis.wanted, 32) + 1; });
  }

  void approach(size_t i) {
    constexpr int64_t kWidestScan = 128;
    const int64_t wanted = axes_[i].wanted;
    const auto gap = [&] { return std::abs(best_[i] - wanted); };
    const auto take_size = [&](int64_t size) {
      Shape sizes = best_;
      sizes[i] = size;
      return take(sizes);
    };
    // Long strides find the end of a range, and the scan then finds the nearest multiple.
    for (int64_t step = int64_t{1} << 30; step > 0; step /= 2) {
      if (step <= gap()) take_size(best_[i] + (best_[i] < wanted ? step : -step));
    }
    for (int64_t distance = 0; distance < std::min(gap(), kWidestScan); ++distance) {
      if (take_size(wanted + distance) || take_size(wanted - distance)) return;
    }
  }

  const Network& network_;
  const std::vector<Shape>& shapes_;
  const std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(2);
  std::vector<FreeAxis> axes_;
  /// A size for each of `axes_`.
  Shape best_;
};

}  // namespace

Graph graph_or_nearest_size(const Network& network, const std::vector<Shape>& input_shapes) {
  try {
    return build_graph(network, input_shapes);
  } catch (const Error& error) {
    std::vector<Shape> shapes = input_shapes;
    for (size_t i = 0; input_shapes.empty() && i < network.inputs.size(); ++i) {
      shapes.push_back(network.inputs[i].shape);
    }
    const auto is_open = [](const Shape& shape) { return std::ranges::count(shape, -1) > 0; };
    if (shapes.size() != network.inputs.size() || std::ranges::any_of(shapes, is_open)) throw;
    throw Error(error.cause() + SizeSearch(network, shapes).advice(), error.file());
  }
}

}  // namespace refcnn
