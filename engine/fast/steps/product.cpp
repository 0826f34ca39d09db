#include "fast/steps/product.hpp"

#include <algorithm>

namespace refcnn::fast {

namespace {

// In floats, for a second-level cache of 512 KB to 1 MB.
constexpr int64_t kStretchFloats = 32'768;
constexpr int64_t kCachedOutput = 150'000;
// Rows that go through all the panels together: more where the weights must be fetched each time.
constexpr int64_t kShortBlock = 48;
constexpr int64_t kLongBlock = 216;
// Of every tile height of the kernel.
constexpr int64_t kTileMultiple = 24;

}  // namespace

Destination::Destination(View result, std::optional<View> added, int64_t channel_axis)
    : out(std::move(result)), residual(std::move(added)) {
  const Shape pixel_axes = other_axes(out.rank(), {channel_axis});
  out_rows = out.offsets(pixel_axes);
  if (residual) residual_rows = residual->offsets(pixel_axes);
}

Target Destination::target(const Context& context, const Panel& panel, int64_t first_row) const {
  Target target{context.at(out) + panel.first_output, &out_rows[first_row]};
  target.far = std::ssize(out_rows) * out_rows[out_rows.size() > 1 ? 1 : 0] > kCachedOutput;
  if (residual) {
    target.residual = context.at(*residual) + panel.first_output;
    target.residual_rows = &residual_rows[first_row];
  }
  return target;
}

void Destination::add_views(std::vector<View>& used) const {
  used.push_back(out);
  if (residual) used.push_back(*residual);
}

const float* padded_floats(ProgramBuilder& builder, const std::vector<double>& values) {
  float* floats = builder.zeros(round_up(std::ssize(values), kLine));
  std::copy(values.begin(), values.end(), floats);
  return floats;
}

Product::Product(ProgramBuilder& builder, Source source, const Filters& filters,
                 const FusedLayer& layer)
    : source_(std::move(source)),
      panels_(filters.panels(builder.kernels())),
      bias_(padded_floats(builder, layer.shift)),
      activation_(layer.activation),
      lanes_(builder.kernels().lanes),
      flops_(2 * std::ssize(source_.rows) * filters.outputs * filters.group_inputs * filters.taps) {
  std::vector<Panel> distinct;  // Panels that read the same inputs share their columns.
  int64_t column_count = 0;
  for (const Panel& panel : panels_) {
    const int64_t depth = filters.taps * panel.inputs;
    if (distinct.empty() || distinct.back().first_input != panel.first_input ||
        distinct.back().inputs != panel.inputs) {
      distinct.push_back(panel);
      column_count += depth;
    }
    column_starts_.push_back(column_count - depth);
    weight_starts_.push_back(weight_count_);
    weight_count_ += depth * panel.vectors * lanes_;
  }
  float* packed = builder.weights(weight_count_);
  for (size_t i = 0; i < panels_.size(); ++i) {
    filters.pack(panels_[i], lanes_, packed + weight_starts_[i]);
  }
  weights_ = packed;
  builder.when_placed(
      [distinct, taps = source_.taps, channels = source_.channels.offsets, columns = columns_] {
        for (const Panel& panel : distinct) {
          for (const std::int32_t tap : taps) {
            for (int64_t c = 0; c < panel.inputs; ++c) {
              columns->push_back(tap + (*channels)[panel.first_input + c]);
            }
          }
        }
      });
}

void Product::add_gate(ProgramBuilder& builder, const View& gate) {
  const View scaled = builder.allocate({weight_count_}, {0}, true);
  const auto run = [=, weights = weights_, panels = panels_,
                    starts = weight_starts_](const Context& context) {
    const Activation none;
    for (size_t i = 0; i < panels.size(); ++i) {
      const int64_t width = int64_t{panels[i].vectors} * context.kernels.lanes;
      const Operand rows{weights + starts[i], width, 1};
      context.kernels.elementwise({ElementwiseCall::kMul,
                                   rows,
                                   {context.at(gate), gate.strides[1], 0},
                                   rows,
                                   context.at(scaled) + starts[i],
                                   width,
                                   panels[i].inputs,
                                   width,
                                   &none});
    }
  };
  builder.add({{"", "gate weights"}, run}, {gate, scaled});
  gated_weights_ = scaled;
}

void Product::add_views(std::vector<View>& used) const {
  used.insert(used.end(), source_.channels.pieces.begin(), source_.channels.pieces.end());
  if (gated_weights_) used.push_back(*gated_weights_);
}

void Product::multiply(const Context& context, const float* input, size_t panel, Range rows,
                       const Target& target, std::optional<Prefetch> prefetch) const {
  const int vectors = panels_[panel].vectors;
  const int64_t width = vectors * lanes_;
  const int64_t depth = std::ssize(source_.taps) * panels_[panel].inputs;
  const float* weights = gated_weights_ ? context.at(*gated_weights_) : weights_;
  // Every tile of rows reads the weights again, so they go in stretches that stay in the cache.
  const int64_t stretches = std::max<int64_t>(ceil_div(depth * width, kStretchFloats), 1);
  for (int64_t i = 0; i < stretches; ++i) {
    const int64_t first = depth * i / stretches;
    const int64_t count = depth * (i + 1) / stretches - first;
    const int64_t start = weight_starts_[panel] + first * width;
    const bool last = i + 1 == stretches;
    context.kernels.gemm(
        {input, &source_.rows[rows.first], rows.size(),
         columns_->data() + column_starts_[panel] + first, count, weights + start, vectors,
         i == 0 ? bias_ + panels_[panel].first_output : nullptr, target.out, target.out_rows,
         i == 0 ? target.residual : nullptr, target.residual_rows, last ? &activation_ : nullptr,
         prefetch.value_or(Prefetch(weights, start + count * width, count * width)),
         target.far && i == 0});
  }
}

Prefetch Product::input_of(const float* input, size_t panel, Range rows) const {
  const int64_t last = std::min(rows.last, std::ssize(source_.rows) - 1);
  if (rows.first >= last || columns_->empty()) return {};
  const int64_t share = (source_.rows[last] - source_.rows[rows.first]) / std::ssize(panels_);
  // The last tap is the one that reaches rows which nothing has read yet.
  return {input, source_.rows[rows.first] + source_.taps.back() + share * int64_t(panel), share};
}

void Product::run(const Context& context, const Destination& destination) const {
  const float* input = context.at(source_.channels.view);
  const int64_t rows = std::ssize(source_.rows);
  const int64_t outputs = panels_.back().first_output + panels_.back().vectors * lanes_;
  if (rows < outputs) {
    // Few pixels: each thread reads only its share of the weights, which may end within a panel.
    const Range mine = context.share(rows * outputs);
    for (size_t i = 0; i < panels_.size(); ++i) {
      const auto row_at = [&](int64_t work) {
        return std::clamp<int64_t>(
            (work - panels_[i].first_output * rows) / (panels_[i].vectors * lanes_), 0, rows);
      };
      const Range own{row_at(mine.first), row_at(mine.last)};
      if (own.size() == 0) continue;
      multiply(context, input, i, own, destination.target(context, panels_[i], own.first));
    }
    return;
  }
  // Many pixels: a block of them stays in the cache while all the panels pass.
  const Range mine = context.share(rows);
  const bool small_weights = weight_count_ < kCachedWeights;
  const int64_t blocks = ceil_div(mine.size(), small_weights ? kShortBlock : kLongBlock);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t size = round_up(ceil_div(mine.size(), blocks), kTileMultiple);
    const Range own{mine.first + block * size,
                    std::min(mine.first + (block + 1) * size, mine.last)};
    for (size_t i = 0; i < panels_.size() && own.size() > 0; ++i) {
      multiply(context, input, i, own, destination.target(context, panels_[i], own.first),
               block == 0 || !small_weights
                   ? std::nullopt
                   : std::optional(input_of(input, i, {own.last, own.last + size})));
    }
  }
}

void add_product(ProgramBuilder& builder, Product product, Destination destination,
                 const std::string& kernel) {
  std::vector<View> used;
  product.add_views(used);
  destination.add_views(used);
  // With few rows the time goes into reading the weights.
  const int64_t rows = std::ssize(product.source().rows);
  Step step{
      {"", kernel, product.flops()}, {}, product.cycles() / rows * std::max<int64_t>(rows, 6)};
  const std::optional<View> residual = destination.residual;
  const View out = destination.out;
  step.run = [product = std::move(product), destination = std::move(destination)](
                 const Context& context) { product.run(context, destination); };
  builder.add(std::move(step), used);
  if (residual) builder.allow_overwriting(*residual, out, used);
}

}  // namespace refcnn::fast
