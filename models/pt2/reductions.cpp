// ATen's operators that sum or search along axes.
#include <cmath>

#include "graph/shapes.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

/// PyTorch sums in the type of the result: integers in int64, unless another is asked for.
Value terms(AtenCall& call) {
  const Value x = call.self();
  return x.is_real() && !call.has("dtype") ? x : converted(call, x);
}

Value reduced(AtenCall& call, Reduce::Kind kind, const Value& x) {
  return call.math.apply(Reduce{kind, call.integers("dim"), call.flag("keepdim")}, {x});
}

template <Reduce::Kind kKind>
Value reduce(AtenCall& call) {
  return reduced(call, kKind, terms(call));
}

template <Reduce::Kind kKind>
Value reduce_truths(AtenCall& call) {
  const Value truths = call.math.cast(call.self(), DType::kBool);
  return call.has("dim") && call.integers("dim").empty() ? truths : reduced(call, kKind, truths);
}

template <ArgMax::Kind kKind>
Value arg_max(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  if (call.has("dim")) return call.apply(ArgMax{kKind, call.integer("dim"), call.flag("keepdim")});
  const Value position = math.apply(ArgMax{kKind, 0}, {math.reshape(x, {-1})});
  return call.flag("keepdim") ? math.reshape(position, Shape(x.shape.size(), 1)) : position;
}

template <Reduce::Kind kReduce, Binary::Kind kBinary>
Value extreme(AtenCall& call) {
  if (call.has("other")) return call.math.binary(kBinary, call.self(), call["other"]);
  if (call.has("dim"))
    call.more_outputs = {arg_max < kReduce == Reduce::kMax ? ArgMax::kMax : ArgMax::kMin > (call)};
  return reduce<kReduce>(call);
}

template <Softmax::Kind kKind>
Value softmax(AtenCall& call) {
  return call.math.apply(Softmax{kKind, call.integer("dim")}, {terms(call)});
}

/// var, std, var_mean and std_mean.
Value spread(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self(), mean = call.apply(Reduce{Reduce::kMean, call.integers("dim"), true});
  if (x.size() == 0) fail("its input is empty");
  const Value centred = math.sub(x, mean);
  const double count = double(x.size()) / double(mean.size());
  const double correction = call.real("correction", call.flag("unbiased", true) ? 1 : 0);
  const Value variance = math.scaled(reduced(call, Reduce::kMean, math.mul(centred, centred)),
                                     count / std::max(count - correction, 0.0));
  if (call.node.op.ends_with("_mean")) call.more_outputs = {math.reshape(mean, variance.shape)};
  return call.node.op.starts_with("std") ? math.unary(Unary::kSqrt, variance) : variance;
}

Value norm(AtenCall& call) {
  return call.math.norm(terms(call), call.real("ord", call.real("p", 2)), call.integers("dim"),
                        call.flag("keepdim"));
}

Value cosine_similarity(AtenCall& call) {
  Algebra& math = call.math;
  const Shape axes = {call.integer("dim", 1)},
              shape = broadcast(call["x1"].shape, call["x2"].shape);
  const auto unit = [&](const char* name) {
    const Value x = math.expand(call[name], shape);
    return math.div(
        x, math.clamp(math.norm(x, 2, axes, true), Value::real(call.real("eps", 1e-8)), {}));
  };
  const Value a = unit("x1"), b = unit("x2");
  return math.apply(Reduce{Reduce::kSum, axes}, {math.mul(a, b)});
}

}  // namespace

AtenOperators aten_reductions() {
  return {
      {"_log_softmax", softmax<Softmax::kLog>},
      {"_softmax", softmax<Softmax::kPlain>},
      {"all", reduce_truths<Reduce::kMin>},
      {"amax", reduce<Reduce::kMax>},
      {"amin", reduce<Reduce::kMin>},
      {"any", reduce_truths<Reduce::kMax>},
      {"argmax", arg_max<ArgMax::kMax>},
      {"argmin", arg_max<ArgMax::kMin>},
      {"cosine_similarity", cosine_similarity},
      {"cumsum",
       [](AtenCall& call) { return call.math.cumulative_sum(terms(call), call.integer("dim")); }},
      {"linalg_vector_norm", norm},
      {"log_softmax", softmax<Softmax::kLog>},
      {"logsumexp",
       [](AtenCall& call) {
         return call.math.log_sum_exp(terms(call), call.integers("dim"), call.flag("keepdim"));
       }},
      {"max", extreme<Reduce::kMax, Binary::kMax>},
      {"mean", reduce<Reduce::kMean>},
      {"min", extreme<Reduce::kMin, Binary::kMin>},
      {"norm", norm},
      {"prod",
       [](AtenCall& call) {
         return call.math.product(terms(call), call.integers("dim"), call.flag("keepdim"));
       }},
      {"softmax", softmax<Softmax::kPlain>},
      {"std", spread},
      {"std_mean", spread},
      {"sum", reduce<Reduce::kSum>},
      {"var", spread},
      {"var_mean", spread},
  };
}

}  // namespace refcnn
