// One node of an exported program, as the function that imports its operator sees it.
#pragma once

#include <set>

#include "core/fail.hpp"
#include "models/pt2/memory.hpp"
#include "models/pt2/program.hpp"

namespace refcnn {

/// The program's tensors and numbers while it is carried out.
struct FxState {
  const FxProgram& program;
  Algebra math;
  Memory memory{math};
  std::map<std::string, TensorId> names;

  TensorId tensor_of(const FxArgument& argument);
  Value value_of(const FxArgument& argument) { return memory.read(tensor_of(argument)); }
  /// Null where the exporter recorded nothing, as for a size.
  const FxTensor* recorded(const std::string& name) const;
};

/// Arguments go by the names in ATen's schemas. Those at their defaults are left out of a file.
class AtenCall {
 public:
  AtenCall(FxState& shared, const FxNode& source)
      : state(shared), math(shared.math), node(source) {}

  /// Null where it is left out or None. Asking for an argument counts as understanding it.
  const FxArgument* find(const std::string& name);
  const FxArgument& at(const std::string& name);
  const FxArgument& at(size_t position);
  bool has(const std::string& name) { return find(name) != nullptr; }

  /// A tensor, or a number as a tensor of rank 0.
  Value operator[](const std::string& name) { return state.value_of(at(name)); }
  Value operand(size_t position) { return state.value_of(at(position)); }
  Value self() { return operand(0); }
  std::optional<Value> optional(const std::string& name) {
    return has(name) ? std::optional((*this)[name]) : std::nullopt;
  }
  std::vector<Value> values(const std::string& name);
  /// No elements where it is left out.
  Weight weight(const std::string& name) { return has(name) ? (*this)[name].weight() : Weight(); }

  int64_t integer(const std::string& name) { return (*this)[name].integer(); }
  int64_t integer(const std::string& name, int64_t fallback) {
    return has(name) ? integer(name) : fallback;
  }
  double real(const std::string& name, double fallback) {
    return has(name) ? (*this)[name].number() : fallback;
  }
  bool flag(const std::string& name, bool fallback = false) {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  std::string text(const std::string& name, const std::string& fallback) {
    return has(name) ? at(name).text : fallback;
  }
  /// Empty where it is left out; one number is a list of one.
  Shape integers(const std::string& name);

  void require_all_understood() const;

  /// The op on the first argument.
  Value apply(Op op) { return math.apply(std::move(op), {self()}); }

  FxState& state;
  Algebra& math;
  const FxNode& node;
  /// Results after the first, which the function returns.
  std::vector<Value> more_outputs;

 private:
  std::set<std::string> understood_;
};

/// Operators whose results are new tensors; their in-place forms come with them.
using AtenOperators = std::map<std::string, Value (*)(AtenCall&)>;
/// Operators whose results share their argument's memory, or that have none.
using AtenViews = std::map<std::string, std::vector<TensorId> (*)(AtenCall&)>;

AtenOperators aten_layer_operators();
AtenOperators aten_math_operators();
AtenOperators aten_reductions();
AtenOperators aten_shape_operators();
AtenOperators aten_signal_operators();
AtenViews aten_views();

/// `x` as the type that the exporter recorded for the call's result.
Value converted(AtenCall& call, const Value& x);

/// For each of the windows that fit an axis, the positions in it: windows x `size`.
Value window_positions(Algebra& math, int64_t length, int64_t size, int64_t step, int64_t dilation);

}  // namespace refcnn
