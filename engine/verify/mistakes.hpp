// The catalogue of mistakes that ports make. Each is a small change to one layer.
#pragma once

#include <functional>
#include <string>

#include "graph/graph.hpp"
#include "verify/cause.hpp"
#include "verify/number_format.hpp"
#include "verify/preparation.hpp"

namespace refcnn::verify {

/// What a port computes for one node of the graph.
struct PortLayer {
  const Node* node = nullptr;
  /// Of its first input in the model.
  Shape input_shape;
  ElementType input_type;
  /// How many terms each element of that input sums, if it is a convolution or a product.
  int64_t input_terms = 0;
  /// Set for an input.
  const GivenInput* given = nullptr;
  /// Set in a fixed-point port.
  const LayerFormat* fixed = nullptr;

  Preparation preparation;
  /// The one input that is read, where the others are dropped.
  std::optional<size_t> only_input;
  std::vector<Op> before;
  Op op;
  std::vector<Op> after;
  std::optional<FloatFormat> input_format, output_format;

  std::vector<Op> ops() const {
    std::vector<Op> all = before;
    all.push_back(op);
    all.insert(all.end(), after.begin(), after.end());
    return all;
  }
};

using Constants = std::vector<double>;

struct Mistake {
  Cause cause = Cause::kUnknown;
  /// Changes the layer and says what the port does; empty where the mistake cannot be made there.
  std::function<std::string(PortLayer&, const Constants&)> make;

  /// The first guess at the constants that are fitted.
  Constants guess;
  /// For one constant: the value with which the layer is right.
  double (*right_value)(const PortLayer&) = nullptr;
  /// For several: finds them from the layer's output with the guess, and the port's.
  Constants (*solve)(const Array& guessed, const Array& actual) = nullptr;

  /// Tried after the common ones.
  bool rare = false;
  /// It seldom changes an output by more than this share, so a larger error has it tried last.
  double largest_effect = std::numeric_limits<double>::infinity();
  /// Whether other kinds of layer may make other variants of the cause at the same time.
  bool mixes = true;
  /// Whether it is made in all kinds of layer at once, or not at all.
  bool spans_kinds = false;
};

const std::vector<Mistake>& catalogue();

/// Ways to print weights that lose digits, but are no mistake. They have no cause.
const std::vector<Mistake>& printed_weights();

/// The entries for an input's values, for a picture's geometry and colours, for rounding to narrow
/// types, and for quantized layers.
void add_input_mistakes(std::vector<Mistake>& mistakes);
void add_picture_mistakes(std::vector<Mistake>& mistakes);
void add_precision_mistakes(std::vector<Mistake>& mistakes);
void add_quantized_mistakes(std::vector<Mistake>& mistakes);

/// A weight whose values are worked out only if it is used: most candidates never are.
Weight derived(const Weight& weight, std::function<void(Array&)> change);

/// "1e-5", "0.2".
std::string number_text(double value);

}  // namespace refcnn::verify
