#include "emit/emit.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "emit/function.hpp"
#include "emit/kernel_library.hpp"
#include "graph/quantized.hpp"
#include "passes/simplify.hpp"

namespace refcnn {
namespace {

using emit::CTensor;

constexpr std::string_view kHeader =
    R"(/* The network {name}, emitted by refcnn. C99; link with libm. */
#ifndef {NAME}_NETWORK_H
#define {NAME}_NETWORK_H

#include <stdint.h>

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

{arrays}static union {{
  real reals[{NAME}_WORKSPACE_BYTES / sizeof(real)];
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
  // NAME.h would hide a header of that name where its folder is on the include path: those of C,
  // and those that glibc, musl, newlib and Microsoft's library include from theirs.
  constexpr std::string_view kHeaders =
      " ASSERT COMPLEX CTYPE ERRNO FENV FLOAT INTTYPES ISO646 LIMITS LOCALE MATH SETJMP SIGNAL"
      " STDALIGN STDARG STDATOMIC STDBOOL STDDEF STDINT STDIO STDLIB STDNORETURN STRING TGMATH"
      " THREADS TIME UCHAR WCHAR WCTYPE ALLOCA ENDIAN FEATURES MALLOC STRINGS UNISTD NEWLIB REENT"
      " CORECRT CRTDEFS SAL VADEFS VCRUNTIME REFCNN_TRACE ";
  if (kHeaders.find(" " + name + " ") != kHeaders.npos) {
    fail("the name '{0}' would hide the header {0}.h: choose another", options.name);
  }
  if (name == "REFCNN")
    fail("the name '{}' would redefine REFCNN_TRACE: choose another", options.name);
  if (options.dtype != DType::kFloat32 && options.dtype != DType::kFloat64) {
    fail("C can be emitted in float32 or float64, not {}", dtype_name(options.dtype));
  }
}

const char* real_of(DType dtype) { return dtype == DType::kFloat32 ? "float" : "double"; }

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

EmittedFile self_test(const Graph& graph, const EmitOptions& options) {
  const std::vector<CTensor> parameters = emit::parameters_of(graph);
  std::vector<Tensor> inputs;
  std::vector<std::string> arguments;
  std::string arrays;
  std::string statements;
  for (const CTensor& parameter : parameters) {
    const std::string type = emit::c_type(parameter.dtype);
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
  statements += emit::call_text(options.name + "_run", arguments);
  auto output = parameters.begin() + std::ssize(inputs);
  std::string count_wrong;
  for (const Tensor& answer : options.reference(inputs)) {
    std::vector<std::string> items;
    if (output->is_real()) {
      for (const double value : answer.to_vector<double>())
        items.push_back(emit::literal(value, options.dtype));
      statements += fmt::format("  wrong += count_wrong({0}, wanted_{0}, {1});\n", output->pointer,
                                answer.size());
      count_wrong = fmt::format(
          kCountWrong, fmt::arg("tolerance", options.dtype == DType::kFloat32 ? "1e-4" : "1e-10"));
    } else {
      for (const int64_t value : answer.to_vector<int64_t>())
        items.push_back(emit::integer_literal(value));
      statements +=
          fmt::format("  for (long i = 0; i < {1}; ++i) wrong += {0}[i] != wanted_{0}[i];\n",
                      output->pointer, answer.size());
    }
    arrays +=
        emit::array_definition(emit::c_type(output->dtype), "wanted_" + output->pointer, items);
    ++output;
  }
  // NAME*.c is the library, so the program's name must not start with NAME.
  return {(upper_case(options.name)[0] == 'T' ? "check_" : "test_") + options.name + ".c",
          fmt::format(kSelfTest, fmt::arg("name", options.name),
                      fmt::arg("NAME", upper_case(options.name)),
                      fmt::arg("real", real_of(options.dtype)), fmt::arg("arrays", arrays),
                      fmt::arg("statements", statements), fmt::arg("count_wrong", count_wrong))};
}

}  // namespace

EmittedC emit_c(const Graph& graph, const EmitOptions& options) {
  require_valid(options);
  if (has_quantized_values(graph)) fail("a quantized model cannot be emitted as C");
  const std::string& name = options.name;
  const std::string prefix = upper_case(name);
  const bool single = options.dtype == DType::kFloat32;
  const emit::Writer::Code code =
      emit::write_function(simplify(graph, options.dtype), options.dtype, prefix + "_TRACE");
  const int64_t workspace = code.workspace_bytes;

  std::string sizes;
  std::string signature = fmt::format("void {}_run(", name);
  const std::vector<CTensor> parameters = emit::parameters_of(graph);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_input = i < graph.inputs.size();
    const std::string& layer =
        is_input ? graph.nodes[graph.inputs[i]].name : graph.outputs[i - graph.inputs.size()].name;
    sizes += fmt::format("#define {}_{}_SIZE {} /* {}: {} */\n", prefix,
                         upper_case(parameters[i].pointer), parameters[i].size(),
                         emit::escaped(layer), shape_text(parameters[i].shape));
    signature += fmt::format(
        "{}{} *{}, ", is_input ? "const " : "",
        parameters[i].is_real() ? real_of(options.dtype) : emit::c_type(parameters[i].dtype),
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
