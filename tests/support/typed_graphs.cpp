#include "support/graphs.hpp"

namespace refcnn::test {
namespace {

DType any_integer_type(GraphMaker& maker) {
  constexpr DType kTypes[] = {DType::kBool,   DType::kUInt8, DType::kInt8,   DType::kInt16,
                              DType::kUInt16, DType::kInt32, DType::kUInt32, DType::kInt64};
  return kTypes[maker.between(0, std::ssize(kTypes) - 1)];
}

/// Of the same type, and broadcast along some axes.
NodeId partner(GraphMaker& maker, NodeId x) {
  Shape shape = maker.shape(x);
  for (int64_t& size : shape) size = maker.chance(30) ? 1 : size;
  const DType dtype = maker.element(x).dtype;
  return maker.add(Constant{{maker.integers(dtype, shape)}, dtype});
}

/// Divides, so that fractions, infinities and NaN go through a comparison, a choice and a cast.
NodeId by_way_of_reals(GraphMaker& maker, NodeId x) {
  const NodeId real = maker.add(Cast{}, {maker.add(Cast{DType::kInt8}, {x})});
  std::vector<float> divisors(maker.shape(x).back());
  for (float& divisor : divisors) divisor = float(maker.one_of({0, 1, -2, 4, 8}));
  const NodeId constant = maker.add(Constant{{Tensor({std::ssize(divisors)}, divisors)}});
  const NodeId quotient = maker.add(Binary{Binary::kDiv}, {real, constant});
  const NodeId whole =
      maker.add(make_unary(static_cast<Unary::Kind>(maker.between(Unary::kFloor, Unary::kTrunc))),
                {quotient});
  const NodeId rest = maker.add(
      Binary{static_cast<Binary::Kind>(maker.between(Binary::kFloorDiv, Binary::kRemainder))},
      {real, constant});
  const NodeId mask =
      maker.add(Compare{static_cast<Compare::Kind>(maker.between(0, 5))}, {whole, quotient});
  if (maker.chance(25)) return maker.add(ArgMax{ArgMax::kMax, -1, true}, {quotient});
  return maker.add(Cast{any_integer_type(maker)}, {maker.add(Select{}, {mask, quotient, rest})});
}

NodeId any_typed_layer(GraphMaker& maker, NodeId x) {
  const int64_t axis = maker.between(0, std::ssize(maker.shape(x)) - 1);
  switch (maker.between(0, 8)) {
    case 0: return maker.add(Cast{any_integer_type(maker)}, {x});
    case 1:
      return maker.add(make_unary(static_cast<Unary::Kind>(
                           maker.one_of({Unary::kRelu, Unary::kRelu6, Unary::kNeg, Unary::kAbs}))),
                       {x});
    case 2: {
      const NodeId other = partner(maker, x);
      const NodeId mask =
          maker.add(Compare{static_cast<Compare::Kind>(maker.between(0, 5))}, {x, other});
      return maker.add(Select{}, {mask, partner(maker, x), x});
    }
    case 3:
      return maker.add(Reduce{static_cast<Reduce::Kind>(
                                  maker.one_of({Reduce::kSum, Reduce::kMax, Reduce::kMin})),
                              {axis},
                              true},
                       {x});
    case 4: return maker.any_movement(x);
    case 6:
      return maker.add(ArgMax{static_cast<ArgMax::Kind>(maker.between(0, 1)), axis, true}, {x});
    case 5: return by_way_of_reals(maker, x);
    default: {
      const Binary op{static_cast<Binary::Kind>(maker.between(Binary::kAdd, Binary::kXor))};
      return maker.add(op, {x, partner(maker, x)});
    }
  }
}

}  // namespace

Graph random_typed_graph(unsigned seed) {
  GraphMaker maker(seed);
  const Shape shape = {maker.between(1, 2), maker.between(1, 5), maker.between(1, 4),
                       maker.between(1, 20)};
  std::vector<NodeId> layers = {maker.add(Input{shape, {any_integer_type(maker)}})};
  for (int i = 0; i < 6; ++i) layers.push_back(any_typed_layer(maker, layers.back()));
  return maker.finish({layers.begin() + 1, layers.end()});
}

}  // namespace refcnn::test
