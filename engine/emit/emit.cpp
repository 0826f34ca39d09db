#include "emit/emit.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "emit/function.hpp"
#include "emit/kernel_library.hpp"
#include "passes/simplify.hpp"

namespace refcnn {
namespace {

using emit::Value;

constexpr std::string_view kHeader =
    R"(/* The network {name}, emitted by refcnn. C99; link with libm. */
#ifndef {NAME}_NETWORK_H
#define {NAME}_NETWORK_H

/* Elements of each input and output, which are row-major. */
{sizes}
/* The workspace needs no more than malloc's alignment, and may hold anything. */
#define {NAME}_WORKSPACE_BYTES {workspace}

#ifdef __cplusplus
extern "C" {{
#endif

/* Keeps no state: threads may call it at once, each with a workspace of its own. */
{signature};

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kSource = R"(/* The network {name}, emitted by refcnn.
 * With {NAME}_TRACE defined, each layer is dumped for `refcnn verify`. */
#include "{name}.h"

#include <math.h>

typedef {real} real;
#define MATH(function) function{suffix}

#include "{name}_weights.h"

#ifdef {NAME}_TRACE
#include "refcnn_trace.h"
real {name}_trace_buffer[{largest}];
#define trace_buffer {name}_trace_buffer
#endif

{kernels}{signature} {{
{body}}}
)";

constexpr std::string_view kSelfTest =
    R"(/* Checks {name}_run against an answer from refcnn's float64 reference. Exits with 0 if it agrees. */
#include <math.h>
#include <stdio.h>

#include "{name}.h"

typedef {real} real;

{arrays}static real workspace[{NAME}_WORKSPACE_BYTES / sizeof(real)];

/* The input that the answer belongs to. */
static void make_input(real *x, long n) {{
  for (long i = 0; i < n; ++i) x[i] = (real)(i % 251 * (i % 241) % 256) / 256;
}}

/* How many values are off by more than {tolerance} of the largest. */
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

int main(void) {{
  long wrong = 0;
{statements}  if (wrong == 0) puts("{name}: passed");
  if (wrong != 0) printf("{name}: FAILED, %ld values are wrong\n", wrong);
  return wrong != 0;
}}
)";

std::string upper_case(std::string text) {
  for (char& letter : text) letter = letter >= 'a' && letter <= 'z' ? char(letter - 32) : letter;
  return text;
}

void require_valid(const EmitOptions& options) {
  const std::string name = upper_case(options.name);
  if (name.empty() || name[0] < 'A' || name[0] > 'Z' ||
      name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != name.npos) {
    fail("the name '{}' must be a letter followed by letters, digits and underscores",
         options.name);
  }
  // NAME.h would hide these where its folder is on the include path.
  for (const char* taken : {"MATH", "STDIO", "STDLIB", "STRING", "REFCNN_TRACE"}) {
    if (name == taken)
      fail("the name '{}' is that of a header that the code includes", options.name);
  }
  if (options.dtype != DType::kFloat32 && options.dtype != DType::kFloat64) {
    fail("C can be emitted in float32 or float64, not {}", dtype_name(options.dtype));
  }
}

const char* real_of(DType dtype) { return dtype == DType::kFloat32 ? "float" : "double"; }

EmittedFile self_test(const Graph& graph, const EmitOptions& options) {
  const std::vector<Value> parameters = emit::parameters_of(graph);
  std::vector<Tensor> inputs;
  std::vector<std::string> arguments;
  std::string arrays;
  std::string statements;
  for (const Value& parameter : parameters) {
    arrays += fmt::format("static real {}[{}];\n", parameter.pointer, parameter.size());
    arguments.push_back(parameter.pointer);
    if (inputs.size() == graph.inputs.size()) continue;
    std::vector<double> values(parameter.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = double(i % 251 * (i % 241) % 256) / 256;
    inputs.emplace_back(parameter.shape, std::move(values));
    statements += fmt::format("  make_input({}, {});\n", parameter.pointer, parameter.size());
  }
  arguments.emplace_back("workspace");
  statements += emit::call_text(options.name + "_run", arguments);
  auto output = parameters.begin() + std::ssize(inputs);
  for (const Tensor& answer : options.reference(inputs)) {
    std::vector<std::string> items;
    for (const double value : answer.to_vector<double>())
      items.push_back(emit::literal(value, options.dtype));
    arrays += emit::array_definition("real", "wanted_" + output->pointer, items);
    statements += fmt::format("  wrong += count_wrong({0}, wanted_{0}, {1});\n", output->pointer,
                              answer.size());
    ++output;
  }
  // NAME*.c is the library, so the program's name must not start with NAME.
  return {(upper_case(options.name)[0] == 'T' ? "check_" : "test_") + options.name + ".c",
          fmt::format(kSelfTest, fmt::arg("name", options.name),
                      fmt::arg("NAME", upper_case(options.name)),
                      fmt::arg("real", real_of(options.dtype)), fmt::arg("arrays", arrays),
                      fmt::arg("statements", statements),
                      fmt::arg("tolerance", options.dtype == DType::kFloat32 ? "1e-4" : "1e-10"))};
}

}  // namespace

EmittedC emit_c(const Graph& graph, const EmitOptions& options) {
  require_valid(options);
  const std::string& name = options.name;
  const std::string prefix = upper_case(name);
  const bool single = options.dtype == DType::kFloat32;
  const emit::Writer::Code code =
      emit::write_function(simplify(graph, options.dtype), options.dtype, prefix + "_TRACE");
  const int64_t workspace = std::max<int64_t>(code.workspace_elements, 1) * (single ? 4 : 8);

  std::string sizes;
  std::string signature = fmt::format("void {}_run(", name);
  const std::vector<Value> parameters = emit::parameters_of(graph);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_input = i < graph.inputs.size();
    const std::string& layer =
        is_input ? graph.nodes[graph.inputs[i]].name : graph.outputs[i - graph.inputs.size()].name;
    sizes += fmt::format("#define {}_{}_SIZE {} /* {}: {} */\n", prefix,
                         upper_case(parameters[i].pointer), parameters[i].size(),
                         emit::escaped(layer), shape_text(parameters[i].shape));
    signature += fmt::format("{}{} *{}, ", is_input ? "const " : "", real_of(options.dtype),
                             parameters[i].pointer);
  }
  signature += "void *workspace)";
  int64_t largest = 1;
  for (const Node& node : graph.nodes) largest = std::max(largest, element_count(node.shape));

  EmittedC emitted{{}, code.constant_bytes, workspace};
  emitted.files = {
      {name + ".h", fmt::format(kHeader, fmt::arg("name", name), fmt::arg("NAME", prefix),
                                fmt::arg("sizes", sizes), fmt::arg("workspace", workspace),
                                fmt::arg("signature", signature))},
      {name + ".c", fmt::format(kSource, fmt::arg("name", name), fmt::arg("NAME", prefix),
                                fmt::arg("real", real_of(options.dtype)),
                                fmt::arg("suffix", single ? "##f" : ""),

                                fmt::arg("largest", largest), fmt::arg("kernels", code.kernels),
                                fmt::arg("signature", signature), fmt::arg("body", code.body))},
      {name + "_weights.h",
       fmt::format(
           "/* The constants of {}.c, which alone includes this. Batch norm is folded in. */\n{}",
           name, code.constants)},
      {"refcnn_trace.h", std::string(emit::trace_header())}};
  if (options.reference) emitted.files.push_back(self_test(graph, options));
  return emitted;
}

}  // namespace refcnn
