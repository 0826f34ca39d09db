#include "graph/ops.hpp"

namespace refcnn {
namespace {

template <class T>
T of_kind(size_t kind) {
  if constexpr (std::is_same_v<T, Unary>) {
    return make_unary(static_cast<Unary::Kind>(kind));
  } else if constexpr (requires { T::kind; }) {
    return T{static_cast<typename T::Kind>(kind)};
  } else {
    return T{};
  }
}

template <class... Ops>
std::vector<Op> one_of_each(const std::variant<Ops...>* /*unused*/) {
  std::vector<Op> ops;
  const auto add_kinds = [&]<class T>(const T* /*unused*/) {
    for (size_t kind = 0; kind < T::kNames.size(); ++kind) ops.emplace_back(of_kind<T>(kind));
  };
  (add_kinds(static_cast<const Ops*>(nullptr)), ...);
  return ops;
}

const std::vector<Op>& default_ops() {
  static const std::vector<Op> ops = one_of_each(static_cast<const Op*>(nullptr));
  return ops;
}

}  // namespace

Unary make_unary(Unary::Kind kind) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (kind) {
    case Unary::kClamp: return {kind, -kInfinity, kInfinity};
    case Unary::kLeakyRelu: return {kind, 0.01};
    case Unary::kElu: return {kind, 1};
    case Unary::kSelu: return {kind, 1.6732632423543772, 1.0507009873554805};
    case Unary::kHardSigmoid: return {kind, 1.0 / 6, 0.5};
    case Unary::kSoftplus: return {kind, 1, 20};
    default: return {kind};
  }
}

Traits traits_of(const Op& op) {
  return std::visit([](const auto& known) { return known.kTraits; }, op);
}

bool mixes_axis(const Op& op, int64_t axis, int64_t rank) {
  const auto mixes = [&]<class T>(const T& known) {
    if constexpr (T::kTraits.role == Role::kMoves || T::kTraits.role == Role::kCombines) {
      return known.mixes(axis, rank);
    } else {
      return false;
    }
  };
  return std::visit(mixes, op);
}

int64_t terms_of(const Op& op, const Shape& input, const Shape& output) {
  const auto terms = [&]<class T>(const T& known) -> int64_t {
    if constexpr (T::kTraits.role == Role::kCombines) {
      return known.terms(input, output);
    } else {
      return 1;
    }
  };
  return std::visit(terms, op);
}

bool takes_integers(const Op& op) {
  const auto takes = []<class T>(const T& known) {
    if constexpr (requires { known.takes_integers(); }) {
      return known.takes_integers();
    } else {
      return T::kTraits.role == Role::kMoves;
    }
  };
  return std::visit(takes, op);
}

std::optional<Requantization>* requantize_field(Op& op) {
  const auto field = [](auto& known) -> std::optional<Requantization>* {
    if constexpr (requires { known.requantize; }) return &known.requantize;
    return nullptr;
  };
  return std::visit(field, op);
}

const Requantization* requantization_of(const Op& op) {
  const auto field = [](const auto& known) -> const Requantization* {
    if constexpr (requires { known.requantize; })
      return known.requantize ? &*known.requantize : nullptr;
    return nullptr;
  };
  return std::visit(field, op);
}

std::string_view op_name(const Op& op) {
  return std::visit(
      []<class T>(const T& known) {
        if constexpr (requires { known.kind; }) {
          return T::kNames.at(known.kind);
        } else {
          return T::kNames[0];
        }
      },
      op);
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const Op& op : default_ops()) names.emplace_back(op_name(op));
  return names;
}

std::optional<Op> make_op(std::string_view name) {
  for (const Op& op : default_ops()) {
    if (op_name(op) == name) return op;
  }
  return std::nullopt;
}

std::vector<std::pair<std::string_view, const Weight*>> weights_of(const Op& op) {
  std::vector<std::pair<std::string_view, const Weight*>> weights;
  const auto collect = [&]<class Field>(std::string_view name, const Field& field) {
    if constexpr (std::is_same_v<Field, Weight>) {
      if (field) weights.emplace_back(name, &field);
    }
  };
  std::visit([&]<class T>(const T& known) { T::fields(known, collect); }, op);
  return weights;
}

}  // namespace refcnn
