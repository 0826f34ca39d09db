#include "fast/steps/product.hpp"

#include <algorithm>
#include <cmath>

namespace refcnn::fast {

namespace {

// In floats, for a second-level cache of 512 KB to 1 MB.
// The first bounds kc, the depth of the weights that one call of the kernel goes through.
constexpr int64_t kDepthBlockFloats = 32'768;
constexpr int64_t kCachedOutput = 150'000;
// Rows that go through all the panels together: more where the weights must be fetched each time.
constexpr int64_t kShortBlock = 48;
constexpr int64_t kLongBlock = 216;
// Of every tile height of the kernel.
constexpr int64_t kTileMultiple = 24;

/// Scales a copy of a product's weights by a gate for each input channel.
struct GateWeights {
  View gate, scaled;
  const float* weights;
  std::vector<Panel> panels;
  Shape starts;

  Views reads() const { return {gate}; }
  Views writes() const { return {scaled}; }

  void operator()(const Context& context) const {
    const Activation none;
    for (size_t i = 0; i < panels.size(); ++i) {
      const int64_t width = int64_t{panels[i].vectors} * context.kernels.lanes;
      const Operand rows{.data = weights + starts[i], .row_stride = width, .step = 1};
      const Operand gates{.data = context.at(gate), .row_stride = gate.strides[1], .step = 0};
      context.kernels.elementwise({.function = ElementwiseCall::kMul,
                                   .a = rows,
                                   .b = gates,
                                   .c = rows,
                                   .out = context.at(scaled) + starts[i],
                                   .out_stride = width,
                                   .rows = panels[i].inputs,
                                   .length = width,
                                   .activation = &none});
    }
  }
};

struct WholeProduct {
  Product product;
  Destination destination;

  Views reads() const { return joined(product.reads(), destination.reads()); }
  Views writes() const { return {destination.out}; }
  void operator()(const Context& context) const { product.run(context, destination); }
};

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

Views joined(Views first, const Views& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void activate_row(const Context& context, const Activation& activation, float* row,
                  int64_t length) {
  const Operand values{.data = row, .row_stride = 0, .step = 1};
  context.kernels.elementwise({.function = ElementwiseCall::kCopy,
                               .a = values,
                               .b = values,
                               .c = values,
                               .out = row,
                               .out_stride = 0,
                               .rows = 1,
                               .length = length,
                               .activation = &activation});
}

const float* padded_floats(ProgramBuilder& builder, const std::vector<double>& values) {
  float* floats = builder.zeros(round_up(std::ssize(values), kLine));
  std::copy(values.begin(), values.end(), floats);
  return floats;
}

Activation activation_of(ProgramBuilder& builder, const FusedLayer& layer) {
  Activation activation(layer.activation);
  if (!layer.slopes.empty()) activation.slopes = padded_floats(builder, layer.slopes);
  return activation;
}

Product::Product(ProgramBuilder& builder, Source source, const Filters& filters,
                 const FusedLayer& layer, const std::string& form)
    : source_(std::move(source)),
      panels_(filters.panels(builder.kernels())),
      bias_(padded_floats(builder, layer.shift)),
      activation_(activation_of(builder, layer)),
      lanes_(builder.kernels().lanes),
      flops_(2 * std::ssize(source_.rows) * filters.outputs * filters.group_inputs * filters.taps),
      outputs_(filters.outputs),
      group_outputs_(filters.outputs / filters.groups),
      group_inputs_(filters.group_inputs) {
  std::vector<Panel> distinct;  // Panels that read the same inputs share their columns.
  int64_t column_count = 0;
  for (const Panel& panel : panels_) {
    const int64_t depth = filters.taps * panel.inputs;
    if (distinct.empty() || distinct.back().first_input != panel.first_input ||
        distinct.back().inputs != panel.inputs) {
      distinct.push_back(panel);
      column_count += depth;
    }
    shares_panels_ |= panel.inputs > group_inputs_;
    column_starts_.push_back(column_count - depth);
    weight_starts_.push_back(weight_count_);
    weight_count_ += depth * panel.vectors * lanes_;
  }
  weights_ = builder.packed<float>(layer, form, weight_count_, [&](float* packed) {
    for (size_t i = 0; i < panels_.size(); ++i)
      filters.pack(panels_[i], lanes_, packed + weight_starts_[i]);
  });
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
  builder.add(GateWeights{gate, scaled, weights_, panels_, weight_starts_},
              {.kernel = "gate weights"});
  gated_weights_ = scaled;
}

Views Product::reads() const {
  return joined(source_.channels.pieces, gated_weights_ ? Views{*gated_weights_} : Views{});
}

void Product::multiply(const Context& context, const float* input, size_t panel, Range rows,
                       const Target& target, std::optional<Prefetch> prefetch) const {
  const int vectors = panels_[panel].vectors;
  const int64_t width = vectors * lanes_;
  const int64_t depth = std::ssize(source_.taps) * panels_[panel].inputs;
  const float* weights = gated_weights_ ? context.at(*gated_weights_) : weights_;
  const Activation activation = activation_.from_channel(panels_[panel].first_output);
  // Every tile of rows reads the weights again, so they go in blocks that stay in the cache.
  const int64_t blocks = std::max<int64_t>(ceil_div(depth * width, kDepthBlockFloats), 1);
  for (int64_t i = 0; i < blocks; ++i) {
    const int64_t first = depth * i / blocks;
    const int64_t kc = depth * (i + 1) / blocks - first;
    const int64_t start = weight_starts_[panel] + first * width;
    context.kernels.gemm(
        {.a = input,
         .rows = &source_.rows[rows.first],
         .row_count = rows.size(),
         .columns = columns_->data() + column_starts_[panel] + first,
         .depth = kc,
         .weights = weights + start,
         .vectors = vectors,
         .bias = i == 0 ? bias_ + panels_[panel].first_output : nullptr,
         .out = target.out,
         .out_rows = target.out_rows,
         .residual = i == 0 ? target.residual : nullptr,
         .residual_rows = target.residual_rows,
         .activation = i + 1 == blocks ? &activation : nullptr,
         .prefetch = prefetch.value_or(Prefetch(weights, start + kc * width, kc * width)),
         .far_output = target.far && i == 0});
  }
  if (shares_panels_) mend_leaks(context, input, panel, rows, target);
}

// A weight of 0 makes NaN of another group's NaN or infinity. That shows in the panel's first or
// last output, which are of different groups, and the row is then computed group by group.
void Product::mend_leaks(const Context& context, const float* input, size_t index, Range rows,
                         const Target& target) const {
  const Panel& panel = panels_[index];
  const int64_t width = panel.vectors * lanes_;
  const int64_t count = std::min(width, outputs_ - panel.first_output);
  const std::int32_t* columns = columns_->data() + column_starts_[index];
  for (int64_t row = 0; row < rows.size(); ++row) {
    float* out = target.out + target.out_rows[row];
    if (!std::isnan(out[0]) && !std::isnan(out[count - 1])) continue;
    const float* window = input + source_.rows[rows.first + row];
    for (int64_t lane = 0; lane < count; ++lane) {
      const int64_t output = panel.first_output + lane;
      const int64_t own = output / group_outputs_ * group_inputs_ - panel.first_input;
      float sum = bias_[output];
      if (target.residual != nullptr) sum += target.residual[target.residual_rows[row] + lane];
      for (int64_t tap = 0; tap < std::ssize(source_.taps); ++tap) {
        for (int64_t k = tap * panel.inputs + own; k < tap * panel.inputs + own + group_inputs_;
             ++k) {
          sum += window[columns[k]] * weights_[weight_starts_[index] + k * width + lane];
        }
      }
      out[lane] = sum;
    }
    activate_row(context, activation_.from_channel(panel.first_output), out, count);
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
  // With few rows the time goes into reading the weights.
  constexpr int64_t kRowsToPayForWeights = 6;
  const int64_t rows = std::ssize(product.source().rows);
  const Cost cost{.kernel = kernel,
                  .flops = product.flops(),
                  .cycles = product.cycles() / rows * std::max(rows, kRowsToPayForWeights)};
  // mend_leaks() reads the residual again.
  const std::optional<View> spent = product.shares_panels() ? std::nullopt : destination.residual;
  const View out = destination.out;
  builder.add(WholeProduct{std::move(product), std::move(destination)}, cost);
  if (spent) builder.allow_overwriting(*spent, out);
}

}  // namespace refcnn::fast
