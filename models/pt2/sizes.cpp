#include "models/pt2/sizes.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>

#include "core/fail.hpp"
#include "loaders/pt2.hpp"
#include "models/size_conditions.hpp"

namespace refcnn {
namespace {

/// What follows `opening` in `text`, up to `closing`.
std::string_view between(std::string_view text, std::string_view opening, char closing) {
  const size_t start = text.find(opening);
  if (start == text.npos) return {};
  text.remove_prefix(start + opening.size());
  return text.substr(0, text.find(closing));
}

/// A size that is a symbol times a factor, plus an offset.
struct LinearSize {
  std::string symbol;
  int factor = 1, offset = 0;
};

/// From SymPy's form. PyTorch leaves any other kind of size to its guards.
std::optional<LinearSize> linear_size(std::string_view text) {
  const auto take = [&](std::string_view start) {
    const bool found = text.starts_with(start);
    if (found) text.remove_prefix(start.size());
    return found;
  };
  const auto number = [&](int& value) {
    text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), value).ptr -
                       text.data());
  };
  LinearSize size;
  const bool adds = take("Add("), multiplies = take("Mul(Integer(");
  if (multiplies) number(size.factor), take("), ");
  if (!text.starts_with("Symbol('") || text.find(')') == text.npos) return std::nullopt;
  size.symbol = between(text, "'", '\'');
  text.remove_prefix(text.find(')') + 1);
  if (multiplies) take(")");
  if (adds && take(", Integer(")) number(size.offset), take("))");
  return text.empty() && size.factor > 0 ? std::optional(size) : std::nullopt;
}

std::string size_name(const NetworkInput& input, size_t axis) {
  return fmt::format("{}.shape[{}]", input.name, axis);
}

/// `symbols` has, for each symbol seen so far, its value in terms of a size.
void add_range(const FxProgram& program, const LinearSize& size, const std::string& name,
               std::map<std::string, std::string>& symbols, std::vector<std::string>& conditions) {
  const bool plain = size.factor == 1 && size.offset == 0;
  const auto [known, is_new] = symbols.try_emplace(
      size.symbol, plain ? name : fmt::format("({} - {}) // {}", name, size.offset, size.factor));
  if (!is_new) {
    conditions.push_back(
        plain ? fmt::format("{} == {}", name, known->second)
              : fmt::format("{} == {} * {} + {}", name, known->second, size.factor, size.offset));
    return;
  }
  if (size.factor > 1) {
    conditions.push_back(fmt::format("{} % {} == {}", name, size.factor,
                                     (size.offset % size.factor + size.factor) % size.factor));
  }
  const auto range = program.ranges.find(size.symbol);
  if (range == program.ranges.end()) return;
  const auto at = [&](int64_t symbol) { return double(symbol) * size.factor + size.offset; };
  const auto [least, most] = range->second;
  // The exporter assumes 2 or more of every free size, and PyTorch itself lets 1 pass.
  if (at(least) > 2) conditions.push_back(fmt::format("{} >= {}", name, at(least)));
  if (most < std::numeric_limits<int>::max())
    conditions.push_back(fmt::format("{} <= {}", name, at(most)));
}

/// The placeholder for an argument such as ['batch']['image'] or ['args'][0].
std::string placeholder_of(std::string_view path, const FxProgram& program) {
  if (program.inputs.size() == 1) return program.inputs[0];
  std::string name;
  for (const unsigned char letter : path) {
    const bool kept = std::isalnum(letter) != 0 || letter == '_';
    if (kept) name += char(std::tolower(letter));
    if ((letter == '[' || letter == '.') && !name.empty()) name += '_';
  }
  // The name of a Python builtin gets a suffix.
  return std::count(program.inputs.begin(), program.inputs.end(), name) > 0 ? name : name + "_1";
}

/// L['x'].size()[2] becomes x.shape[2].
std::string condition_of(std::string guard, const FxProgram& program) {
  constexpr std::string_view kSize = ".size()";
  for (size_t end = guard.find(kSize); end != guard.npos; end = guard.find(kSize, end)) {
    const size_t start = guard.rfind("L[", end);
    if (start == guard.npos) break;
    const std::string name =
        placeholder_of(std::string_view(guard).substr(start + 1, end - start - 1), program);
    guard.replace(start, end + kSize.size() - start, name + ".shape");
    end = start + name.size();
  }
  return guard;
}

bool all_hold(const std::vector<std::string>& conditions,
              const std::map<std::string, Shape>& shapes) {
  try {
    return std::all_of(conditions.begin(), conditions.end(),
                       [&](const auto& text) { return condition_holds(text, shapes); });
  } catch (const Error&) {
    return false;
  }
}

void add_guards(const FxProgram& program, const std::map<std::string, Shape>& examples,
                std::vector<NetworkInput>& inputs) {
  for (const std::string& guard : program.guards) {
    // The others are about strides, or about arguments that are no tensors.
    if (guard.find(".size()") == guard.npos || guard.find(".stride()") != guard.npos) continue;
    const std::string condition = condition_of(guard, program);
    if (!all_hold({condition}, examples)) {
      // Only the example is known to meet a guard that cannot be read.
      for (NetworkInput& input : inputs) input.free.assign(input.free.size(), false);
      return;
    }
    const auto named = std::find_if(inputs.rbegin(), inputs.rend(), [&](const NetworkInput& input) {
      return condition.find(input.name + ".shape") != condition.npos;
    });
    if (named != inputs.rend()) named->conditions.push_back(condition);
  }
}

/// A free batch is 1 unless told otherwise, if the program allows that.
void prefer_one_sample(std::map<std::string, Shape> shapes, std::vector<NetworkInput>& inputs) {
  for (const NetworkInput& input : inputs) {
    if (!input.free.empty() && input.free[0]) shapes[input.name][0] = 1;
  }
  for (const NetworkInput& input : inputs) {
    if (!all_hold(input.conditions, shapes)) return;
  }
  for (NetworkInput& input : inputs) input.shape = shapes[input.name];
}

}  // namespace

std::vector<NetworkInput> exported_inputs(const FxProgram& program) {
  std::vector<NetworkInput> inputs;
  std::map<std::string, Shape> examples;
  std::map<std::string, std::string> symbols;
  for (const std::string& name : program.inputs) {
    const FxTensor& recorded = program.tensors.at(name);
    NetworkInput& input = inputs.emplace_back(NetworkInput{name, examples[name] = recorded.shape});
    within("input '" + name + "'", [&] {
      element_count(input.shape);
      input.element = element_type(pt2_dtype(recorded.dtype_code));
    });
    for (size_t axis = 0; axis < recorded.shape.size(); ++axis) {
      input.free.push_back(!recorded.expressions[axis].empty());
      if (const auto size = linear_size(recorded.expressions[axis]))
        add_range(program, *size, size_name(input, axis), symbols, input.conditions);
    }
  }
  add_guards(program, examples, inputs);
  prefer_one_sample(examples, inputs);
  return inputs;
}

}  // namespace refcnn
