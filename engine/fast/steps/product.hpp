// A convolution or a linear layer, packed for the GEMM kernel.
#pragma once

#include "fast/builder.hpp"
#include "fast/steps/filters.hpp"

namespace refcnn::fast {

/// Up to this many floats of weights stay in the second-level cache, or close to it.
constexpr int64_t kCachedWeights = 160'000;

/// One row of the product for each output pixel, in row-major order.
struct Source {
  Channels channels;
  /// From the start of `channels` to each pixel's window, and from there to each tap.
  Offsets rows, taps;
};

/// Where some rows of a product go. The pointers are to the channel that a panel starts with.
struct Target {
  float* out;
  const std::int32_t* out_rows;
  const float* residual = nullptr;
  const std::int32_t* residual_rows = nullptr;
  bool far = false;
};

/// A tensor that a product fills, and the one that is added to it.
struct Destination {
  View out;
  std::optional<View> residual;
  Offsets out_rows, residual_rows;

  Destination(View result, std::optional<View> added, int64_t channel_axis);
  Target target(const Context& context, const Panel& panel, int64_t first_row) const;
  Views reads() const { return residual ? Views{*residual} : Views{}; }
};

/// The views of both lists.
Views joined(Views first, const Views& second);

/// Applies the activation to `length` floats in place.
void activate_row(const Context& context, const Activation& activation, float* row, int64_t length);

/// Floats for a kernel, padded with zeros to whole cache lines.
const float* padded_floats(ProgramBuilder& builder, const std::vector<double>& values);

Activation activation_of(ProgramBuilder& builder, const FusedLayer& layer);

class Product {
 public:
  /// `form` tells apart the products that one layer is made of.
  Product(ProgramBuilder& builder, Source source, const Filters& filters, const FusedLayer& layer,
          const std::string& form = "panels");

  /// Multiplies each input channel by its value in `gate`, by adding a step that scales a copy of
  /// the weights. That is less work than scaling the input where it has more pixels than outputs.
  void add_gate(ProgramBuilder& builder, const View& gate);

  const std::vector<Panel>& panels() const { return panels_; }
  const Source& source() const { return source_; }
  int64_t flops() const { return flops_; }
  int64_t cycles() const { return std::ssize(source_.rows) * weight_count_ / (2 * lanes_); }
  Views reads() const;
  /// Whether a panel holds several groups, with zeros where an output does not read an input.
  bool shares_panels() const { return shares_panels_; }

  /// Computes these rows of one panel. `input` stands for the start of the source. By default,
  /// the weights that come next are fetched meanwhile.
  void multiply(const Context& context, const float* input, size_t panel, Range rows,
                const Target& target, std::optional<Prefetch> prefetch = {}) const;
  /// One panel's share of the input that these rows read.
  Prefetch input_of(const float* input, size_t panel, Range rows) const;
  /// Computes this thread's share of everything.
  void run(const Context& context, const Destination& destination) const;

 private:
  void mend_leaks(const Context& context, const float* input, size_t panel, Range rows,
                  const Target& target) const;

  Source source_;
  std::vector<Panel> panels_;
  /// Where each panel starts in the weights and in the columns.
  Shape weight_starts_, column_starts_;
  std::shared_ptr<Offsets> columns_ = std::make_shared<Offsets>();
  const float* weights_;
  std::optional<View> gated_weights_;
  const float* bias_;
  Activation activation_;
  int64_t lanes_, weight_count_ = 0, flops_;
  int64_t outputs_, group_outputs_, group_inputs_;
  bool shares_panels_ = false;
};

/// Adds the product as a step of its own.
void add_product(ProgramBuilder& builder, Product product, Destination destination,
                 const std::string& kernel);

}  // namespace refcnn::fast
