#include "models/size_conditions.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/fail.hpp"
#include "loaders/json_value.hpp"

namespace refcnn {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
constexpr int kDeepestNesting = 200;

/// Each method reads one level of Python's precedence, from the loosest to the tightest.
class ConditionReader {
 public:
  ConditionReader(std::string_view text, const std::map<std::string, Shape>& inputs)
      : rest_(text), inputs_(inputs) {}

  bool whole() {
    const double value = disjunction();
    if (!at_end()) refuse();
    return value != 0;
  }

 private:
  [[noreturn]] void refuse() const { fail("cannot be read from '{}' on", rest_.substr(0, 20)); }

  bool at_end() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.empty();
  }

  bool take(std::string_view token) {
    if (at_end() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse();
  }

  double disjunction() {
    double value = conjunction();
    while (take("or ")) value = conjunction() != 0 || value != 0 ? 1 : 0;
    return value;
  }

  double conjunction() {
    double value = negation();
    while (take("and ")) value = negation() != 0 && value != 0 ? 1 : 0;
    return value;
  }

  double negation() {
    int nots = 0;
    while (take("not ")) ++nots;
    const double value = comparison();
    return nots == 0 ? value : double((value != 0) == (nots % 2 == 0));
  }

  /// a < b < c means a < b and b < c.
  double comparison() {
    constexpr std::string_view kSigns[] = {"==", "!=", "<=", ">=", "<", ">"};
    double left = sum();
    for (std::optional<bool> all;;) {
      const auto sign =
          std::find_if(std::begin(kSigns), std::end(kSigns), [&](auto text) { return take(text); });
      if (sign == std::end(kSigns)) return all ? double(*all) : left;
      const double right = sum();
      const bool results[] = {left == right, left != right, left <= right, left >= right,
                              left<right, left> right};
      all = all.value_or(true) && results[sign - std::begin(kSigns)];
      left = right;
    }
  }

  double sum() {
    for (double value = product();;) {
      if (take("+")) {
        value += product();
      } else if (take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    for (double value = factor();;) {
      if (take("*")) {
        value *= factor();
      } else if (take("//")) {
        value = std::floor(value / factor());
      } else if (take("/")) {
        value /= factor();
      } else if (take("%")) {
        const double divisor = factor();
        value -= std::floor(value / divisor) * divisor;
      } else {
        return value;
      }
    }
  }

  double factor() {
    if (++depth_ > kDeepestNesting) fail("is nested too deeply");
    const bool negative = take("-");
    double value = negative ? -factor() : atom();
    if (!negative && take("**")) value = std::pow(value, factor());
    --depth_;
    return value;
  }

  double atom() {
    if (take("(")) {
      const double value = disjunction();
      expect(")");
      return value;
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_not_of(kNameLetters));
    if (word.empty()) refuse();
    rest_.remove_prefix(word.size());
    if (kDigits.find(word[0]) != kDigits.npos) return JsonValue::parse(word, {}).number();
    if (word == "True" || word == "False") return double(word == "True");
    if (word.ends_with(".shape")) return size_of(std::string(word.substr(0, word.rfind('.'))));
    expect("(");
    std::vector<double> arguments = {disjunction()};
    while (take(",")) arguments.push_back(disjunction());
    expect(")");
    return call(word.substr(word.find_last_of("._") + 1), arguments);
  }

  double size_of(const std::string& name) {
    const auto input = inputs_.find(name);
    if (input == inputs_.end()) fail("names '{}', which is no input", name);
    expect("[");
    const double axis = disjunction();
    expect("]");
    if (!(axis >= 0 && axis < double(input->second.size())))
      fail("names an axis that '{}' lacks", name);
    return double(input->second[size_t(axis)]);
  }

  /// `name` is without its module: math.floor is floor, and torch.sym_max is max.
  static double call(std::string_view name, const std::vector<double>& x) {
    if (name == "max") return *std::max_element(x.begin(), x.end());
    if (name == "min") return *std::min_element(x.begin(), x.end());
    if (x.size() == 1) {
      if (name == "floor") return std::floor(x[0]);
      if (name == "ceil") return std::ceil(x[0]);
      if (name == "trunc" || name == "int") return std::trunc(x[0]);
      if (name == "round") return std::nearbyint(x[0]);
      if (name == "abs") return std::abs(x[0]);
      if (name == "sqrt") return std::sqrt(x[0]);
      if (name == "float") return x[0];
    }
    fail("calls '{}', which is not supported", name);
  }

  std::string_view rest_;
  const std::map<std::string, Shape>& inputs_;
  int depth_ = 0;
};

}  // namespace

bool condition_holds(std::string_view condition, const std::map<std::string, Shape>& inputs) {
  return within(fmt::format("the condition '{}'", condition),
                [&] { return ConditionReader(condition, inputs).whole(); });
}

}  // namespace refcnn
