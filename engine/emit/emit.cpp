#include "emit/emit.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "emit/function.hpp"
#include "emit/kernel_library.hpp"
#include "emit/self_test.hpp"
#include "graph/quantized.hpp"
#include "passes/simplify.hpp"

namespace refcnn {
namespace {

using emit::CTensor;
using emit::upper_case;

constexpr std::string_view kHeader =
    R"(/* The network {name}, emitted by refcnn. C99{libm}. */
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

/* Keeps no state: threads may call it at once, each with a workspace of its own.{overlap} */
{signature};

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kSource = R"(/* The network {name}, emitted by refcnn.
 * With {NAME}_TRACE defined, each layer is dumped for `refcnn verify`. */
#include "{name}.h"

{prelude}#include "{name}_weights.h"

#ifdef {NAME}_TRACE
#include "refcnn_trace.h"
#endif

{kernels}{signature} {{
{body}}}
)";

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

std::string size_macros(const std::string& prefix, const CTensor& parameter,
                        const std::string& layer, const std::optional<Quantization>& quantization) {
  const std::string name = prefix + "_" + upper_case(parameter.pointer);
  std::string text = fmt::format("#define {}_SIZE {} /* {}: {} */\n", name, parameter.size(),
                                 emit::escaped(layer), shape_text(parameter.shape));
  if (!quantization) return text;
  return text + fmt::format(
                    "#define {0}_SCALE {1} /* A value q stands for (q - zero point) * scale. */\n"
                    "#define {0}_ZERO_POINT ({2})\n",
                    name, emit::literal(quantization->scale, DType::kFloat32),
                    quantization->zero_point);
}

}  // namespace

EmittedC emit_c(const Graph& graph, const EmitOptions& options) {
  require_valid(options);
  const std::string& name = options.name;
  const std::string prefix = upper_case(name);
  const char* const real = emit::real_type(options.dtype);
  const emit::Writer::Code code =
      emit::write_function(simplify(graph, options.dtype), options.dtype, prefix + "_TRACE");

  std::string sizes;
  std::string signature = fmt::format("void {}_run(", name);
  const std::vector<CTensor> parameters = emit::parameters_of(graph);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_input = i < graph.inputs.size();
    const GraphOutput end = is_input
                                ? GraphOutput{graph.nodes[graph.inputs[i]].name, graph.inputs[i]}
                                : graph.outputs[i - graph.inputs.size()];
    sizes +=
        size_macros(prefix, parameters[i], end.name, graph.nodes[end.node].element.quantization);
    signature += fmt::format("{}{} *{}, ", is_input ? "const " : "",
                             parameters[i].is_real() ? real : emit::c_type(parameters[i].dtype),
                             parameters[i].pointer);
  }
  signature += "void *workspace)";

  const bool is_quantized = has_quantized_values(graph);
  const bool has_reals = std::any_of(graph.nodes.begin(), graph.nodes.end(),
                                     [](const Node& node) { return node.element.is_real(); });
  std::string prelude = is_quantized ? "#include <string.h>\n\n" : "";
  if (has_reals) {
    prelude +=
        fmt::format("#include <math.h>\n\ntypedef {} real;\n#define MATH(function) function{}\n\n",
                    real, options.dtype == DType::kFloat32 ? "##f" : "");
  }

  EmittedC emitted{
      {}, code.constant_bytes, code.workspace_bytes, code.stack_bytes, code.peak_layer};
  emitted.files = {
      {name + ".h",
       fmt::format(kHeader, fmt::arg("name", name), fmt::arg("NAME", prefix),
                   fmt::arg("libm", has_reals ? "; link with libm" : ""),
                   fmt::arg("overlap", is_quantized ? "\n * No two arguments may overlap." : ""),
                   fmt::arg("sizes", sizes), fmt::arg("workspace", code.workspace_bytes),
                   fmt::arg("signature", signature))},
      {name + ".c", fmt::format(kSource, fmt::arg("name", name), fmt::arg("NAME", prefix),
                                fmt::arg("prelude", prelude), fmt::arg("kernels", code.kernels),
                                fmt::arg("signature", signature), fmt::arg("body", code.body))},
      {name + "_weights.h",
       fmt::format(
           "/* The constants of {}.c, which alone includes this. Batch norm is folded in. */\n{}",
           name, code.constants)},
      {"refcnn_trace.h", std::string(emit::trace_header())}};
  if (options.reference) emitted.files.push_back(emit::self_test(graph, options));
  return emitted;
}

}  // namespace refcnn
