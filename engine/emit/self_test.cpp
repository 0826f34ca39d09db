#include "emit/self_test.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/format.hpp"
#include "emit/function.hpp"

namespace refcnn::emit {
namespace {

constexpr std::string_view kSelfTest =
    R"(/* Checks {name}_run against an answer from refcnn's reference. Exits with 0 if it agrees. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "{name}.h"

typedef {real} real;

{arrays}static union {{
  unsigned char bytes[{NAME}_WORKSPACE_BYTES];
  real real_alignment;
  int64_t alignment;
}} workspace;

/* The input that the answer belongs to is made of these numbers from 0 to 255. */
static long pattern(long i) {{ return i % 251 * (i % 241) % 256; }}

{count_wrong}int main(void) {{
  long wrong = 0;
{statements}  if (wrong == 0) puts("{name}: passed");
  if (wrong != 0) printf("{name}: FAILED, %ld values are wrong\n", wrong);
  return wrong != 0;
}}
)";

constexpr std::string_view kCountWrong =
    R"(/* How many values are off by more than {tolerance} of the largest. */
static long count_wrong(const real *got, const real *wanted, long n) {{
  double largest = 0;
  long wrong = 0;
  for (long i = 0; i < n; ++i) {{
    if (isfinite(wanted[i]) && fabs(wanted[i]) > largest) largest = fabs(wanted[i]);
  }}
  for (long i = 0; i < n; ++i) {{
    const int same = got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i]));
    if (!same && !(fabs(got[i] - wanted[i]) <= {tolerance} * largest)) ++wrong;
  }}
  return wrong;
}}

)";

/// As the self-test makes it.
Tensor test_input(const CTensor& input) {
  Shape pattern(input.size());
  for (int64_t i = 0; i < input.size(); ++i) {
    pattern[i] = i % 251 * (i % 241) % (input.dtype == DType::kBool ? 2 : 256);
  }
  if (!input.is_real()) return integer_tensor(input.dtype, input.shape, pattern);
  std::vector<double> values(pattern.begin(), pattern.end());
  for (double& value : values) value /= 256;
  return {input.shape, std::move(values)};
}

/// Whether real numbers that a layer computed are quantized. One that lies near a tie may then
/// round the other way than in the reference, and later layers make that step a few.
bool quantizes_computed_reals(const Graph& graph) {
  std::vector<bool> is_computed;
  for (const Node& node : graph.nodes) {
    const bool reads_computed = std::any_of(node.inputs.begin(), node.inputs.end(),
                                            [&](NodeId id) { return is_computed[id]; });
    if (reads_computed && node.element.quantization) return true;
    const bool computes = !node.inputs.empty() && traits_of(node.op).role != Role::kMoves &&
                          !std::holds_alternative<Cast>(node.op);
    is_computed.push_back(node.element.is_real() && (computes || reads_computed));
  }
  return false;
}

}  // namespace

EmittedFile self_test(const Graph& graph, const EmitOptions& options) {
  const std::vector<CTensor> parameters = parameters_of(graph);
  std::vector<Tensor> inputs;
  std::vector<std::string> arguments;
  std::string arrays;
  std::string statements;
  for (const CTensor& parameter : parameters) {
    const std::string type = c_type(parameter.dtype);
    arrays += fmt::format("static {} {}[{}];\n", type, parameter.pointer, parameter.size());
    arguments.push_back(parameter.pointer);
    if (inputs.size() == graph.inputs.size()) continue;
    inputs.push_back(test_input(parameter));
    statements += fmt::format("  for (long i = 0; i < {}; ++i) {}[i] = ({})pattern(i){};\n",
                              parameter.size(), parameter.pointer, type,
                              parameter.is_real()               ? " / 256"
                              : parameter.dtype == DType::kBool ? " % 2"
                                                                : "");
  }
  arguments.emplace_back("&workspace");
  statements += call_text(options.name + "_run", arguments);
  auto output = parameters.begin() + std::ssize(inputs);
  auto layer = graph.outputs.begin();
  const bool may_drift = quantizes_computed_reals(graph);
  const char* tolerance = may_drift ? "0.05" : options.dtype == DType::kFloat32 ? "1e-4" : "1e-10";
  std::string count_wrong;
  for (const Tensor& answer : options.reference(inputs)) {
    std::vector<std::string> items;
    if (output->is_real()) {
      for (const double value : answer.to_vector<double>())
        items.push_back(literal(value, options.dtype));
      statements += fmt::format("  wrong += count_wrong({0}, wanted_{0}, {1});\n", output->pointer,
                                answer.size());
      count_wrong = fmt::format(kCountWrong, fmt::arg("tolerance", tolerance));
    } else {
      for (const int64_t value : answer.to_vector<int64_t>())
        items.push_back(integer_literal(value));
      const char* differs = may_drift && graph.nodes[layer->node].element.quantization
                                ? "abs({0}[i] - wanted_{0}[i]) > 255 / 20"
                                : "{0}[i] != wanted_{0}[i]";
      statements += fmt::format("  for (long i = 0; i < {}; ++i) wrong += {};\n", answer.size(),
                                fmt::format(fmt::runtime(differs), output->pointer));
    }
    arrays += array_definition(c_type(output->dtype), "wanted_" + output->pointer, items);
    ++output, ++layer;
  }
  // NAME*.c is the library, so the program's name must not start with NAME.
  return {(upper_case(options.name)[0] == 'T' ? "check_" : "test_") + options.name + ".c",
          fmt::format(kSelfTest, fmt::arg("name", options.name),
                      fmt::arg("NAME", upper_case(options.name)),
                      fmt::arg("real", real_type(options.dtype)), fmt::arg("arrays", arrays),
                      fmt::arg("statements", statements), fmt::arg("count_wrong", count_wrong))};
}

}  // namespace refcnn::emit
