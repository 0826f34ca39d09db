#include "fast/quantized/lower.hpp"

#include "fast/quantized/steps.hpp"

namespace refcnn::fast {

Multipliers::Multipliers(const std::vector<Multiplier>& factors, const Requantization& output)
    : rounding_(output.rounding),
      drops_negatives_(output.low() >= output.quantization.zero_point),
      step_(factors.size() > 1 ? 1 : 0) {
  for (int64_t i = 0; i < std::ssize(factors) + kLine; ++i) {
    const Multiplier& factor = factors[std::min<int64_t>(i, std::ssize(factors) - 1)];
    fractions_.push_back(factor.fraction);
    exponents_.push_back(factor.exponent);
    singles_.push_back(static_cast<float>(factor.real));
    doubles_.push_back(factor.real);
  }
}

Rescaler::Form Multipliers::form_of(int64_t first, int64_t count) const {
  if (rounding_ == Rescaling::kFloat32) return Rescaler::kFloat32;
  if (rounding_ == Rescaling::kFloat64) return Rescaler::kGeneral;
  for (int64_t i = first; i < first + count; ++i) {
    if (exponents_[i * step_] >= 0 && fractions_[i * step_] != 0) return Rescaler::kGeneral;
  }
  return rounding_ == Rescaling::kDouble && !drops_negatives_ ? Rescaler::kTiesAway
                                                              : Rescaler::kTiesUp;
}

Rescaler Multipliers::from(int64_t first, Rescaler::Form form) const {
  const int64_t at = first * step_;
  return {.form = form,
          .rounding = rounding_,
          .fractions = &fractions_[at],
          .exponents = &exponents_[at],
          .singles = &singles_[at],
          .doubles = &doubles_[at],
          .step = step_};
}

bool is_quantized_layer(const Graph& graph, const Node& node) {
  if (requantization_of(node.op) != nullptr) return true;
  if (node.inputs.empty() || !graph.nodes[node.inputs[0]].element.quantization) return false;
  // Only a cast leads from stored integers to real numbers.
  return node.element.is_real() || !takes_integers(node.op) ||
         (is_kind<Reduce>(node.op, Reduce::kMax) && dtype_size(node.element.dtype) == 1);
}

void add_quantized(ProgramBuilder& builder, const FusedLayer& layer) {
  const Op& op = builder.node(layer.head).op;
  if (traits_of(op).multiplies) return add_quantized_product(builder, layer);
  if (std::holds_alternative<Softmax>(op)) return add_quantized_softmax(builder, layer.head);
  if (traits_of(op).role == Role::kCombines) return add_quantized_windows(builder, layer.head);
  if (std::holds_alternative<Binary>(op)) return add_quantized_binary(builder, layer.head);
  add_quantized_conversion(builder, layer.head);
}

}  // namespace refcnn::fast
