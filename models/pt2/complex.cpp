#include "models/pt2/complex.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace refcnn {
namespace {

/// The codes of complex32, complex64 and complex128 follow those of their parts' types.
constexpr int64_t kFirstComplex = 9, kLastComplex = 11, kCodesAfterReal = 3;

FxArgument reference_to(std::string name) { return {FxArgument::kReference, std::move(name)}; }
FxArgument integer_argument(int64_t value) {
  return {.kind = FxArgument::kInteger, .integer = value};
}

class ComplexSplitter {
 public:
  explicit ComplexSplitter(FxProgram& program) : program_(program) {}

  void run() {
    for (const FxNode& node : std::exchange(program_.nodes, {})) rewrite(node);
  }

 private:
  bool is_complex(const std::string& name) const {
    const auto found = program_.tensors.find(name);
    return found != program_.tensors.end() && found->second.dtype_code >= kFirstComplex &&
           found->second.dtype_code <= kLastComplex;
  }

  bool holds_complex(const FxArgument& argument) const {
    return (argument.kind == FxArgument::kReference && is_complex(argument.text)) ||
           std::any_of(argument.items.begin(), argument.items.end(),
                       [&](const FxArgument& item) { return holds_complex(item); });
  }

  FxArgument emit(const FxNode& source, std::string op,
                  std::vector<std::pair<std::string, FxArgument>> arguments,
                  const std::string& output) {
    program_.nodes.push_back(
        {std::move(op), false, std::move(arguments), {output}, source.modules});
    return reference_to(output);
  }

  /// The name of a complex result's part, which is recorded from then on.
  std::string new_part(const std::string& name, const char* part) {
    if (!is_complex(name)) return name;
    FxTensor& recorded = program_.tensors[name + part] = program_.tensors.at(name);
    recorded.dtype_code -= kCodesAfterReal;
    recorded.contiguous = false;
    return name + part;
  }

  /// The importers of the transforms give both parts on one more axis.
  void split_transform(const FxNode& node) {
    const std::string& name = node.outputs[0];
    const FxArgument pairs = emit(node, node.op, node.arguments, name + "/pairs");
    for (const int64_t index : {0, 1}) {
      emit(node, "select",
           {{"self", pairs}, {"dim", integer_argument(-1)}, {"index", integer_argument(index)}},
           new_part(name, kParts[index]));
    }
  }

  void repeat_for_each_part(const FxNode& node) {
    for (const char* part : kParts) {
      FxNode& copy = program_.nodes.emplace_back(node);
      copy.arguments[0].second.text += part;
      for (std::string& output : copy.outputs) output = new_part(output, part);
    }
  }

  /// False for an operator that is none of those that lead back to real numbers.
  bool join_parts(const FxNode& node) {
    const std::string &name = node.outputs[0], &source = node.arguments[0].second.text;
    const FxArgument real = reference_to(source + kParts[0]),
                     imaginary = reference_to(source + kParts[1]);
    if (node.op == "real" || node.op == "imag" || node.op == "sym_size") {
      auto arguments = node.arguments;
      arguments[0].second = node.op == "imag" ? imaginary : real;
      emit(node, node.op == "sym_size" ? node.op : "alias", arguments, name);
    } else if (node.op == "view_as_real") {
      emit(node, "stack",
           {{"tensors", {.kind = FxArgument::kList, .items = {real, imaginary}}},
            {"dim", integer_argument(-1)}},
           name);
    } else if (node.op == "abs") {
      const FxArgument a = emit(node, "square", {{"self", real}}, name + "/a");
      const FxArgument b = emit(node, "square", {{"self", imaginary}}, name + "/b");
      emit(node, "sqrt", {{"self", emit(node, "add", {{"self", a}, {"other", b}}, name + "/sum")}},
           name);
    } else {
      return false;
    }
    return true;
  }

  void rewrite(const FxNode& node) {
    static const std::set<std::string> transforms = {"_fft_r2c", "fft_fft", "fft_rfft", "stft"};
    // With a real number as the second argument, these treat both parts alike.
    static const std::set<std::string> partwise = {
        "_unsafe_view",     "alias",   "chunk",     "clone",     "contiguous",
        "detach",           "div",     "flatten",   "mul",       "narrow",
        "permute",          "reshape", "select",    "slice",     "split",
        "split_with_sizes", "squeeze", "transpose", "unsqueeze", "view"};
    const auto complex_arguments =
        std::count_if(node.arguments.begin(), node.arguments.end(),
                      [&](const auto& named) { return holds_complex(named.second); });
    const bool gives_complex = !node.outputs.empty() && is_complex(node.outputs[0]);
    if (complex_arguments == 0 && !gives_complex) return program_.nodes.push_back(node);
    if (node.op == "_assert_tensor_metadata") return;
    if (complex_arguments == 0 && transforms.contains(node.op)) return split_transform(node);
    if (complex_arguments == 1 && is_complex(node.arguments[0].second.text) &&
        !node.outputs.empty()) {
      if (partwise.contains(node.op) && gives_complex) return repeat_for_each_part(node);
      if (!node.in_place && join_parts(node)) return;
    }
    program_.nodes.emplace_back(node).op += " on complex numbers";
  }

  static constexpr const char* kParts[] = {"/real", "/imaginary"};
  FxProgram& program_;
};

}  // namespace

void split_complex_tensors(FxProgram& program) { ComplexSplitter(program).run(); }

}  // namespace refcnn
