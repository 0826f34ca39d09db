#pragma once

#include <string>
#include <unsupported/Eigen/CXX11/Tensor>

#include "refcnn/tensor.hpp"

namespace refcnn {

/// T is float or double.
template <class T, int Rank>
using EigenTensor = Eigen::Tensor<T, Rank, Eigen::RowMajor>;

template <class T, int Rank>
using EigenMap = Eigen::TensorMap<const EigenTensor<T, Rank>>;

/// The elements without a copy, for as long as `tensor` or a copy of it lives. Throws unless it has
/// this rank and stores T.
template <class T, int Rank>
EigenMap<T, Rank> eigen_map(const Tensor& tensor) {
  if (tensor.rank() != Rank) {
    throw Error("the tensor has rank " + std::to_string(tensor.rank()) + ", not " +
                std::to_string(Rank));
  }
  Eigen::DSizes<Eigen::Index, Rank> sizes;
  if constexpr (Rank > 0) {
    for (int axis = 0; axis < Rank; ++axis) sizes[axis] = tensor.shape()[axis];
  }
  return EigenMap<T, Rank>(tensor.values<T>().data(), sizes);
}

/// A map of a temporary would dangle.
template <class T, int Rank>
void eigen_map(Tensor&&) = delete;

/// A copy of a tensor of any stored type. Throws unless it has this rank.
template <class T, int Rank>
EigenTensor<T, Rank> to_eigen(const Tensor& tensor) {
  const Tensor cast = tensor.cast(std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64);
  return eigen_map<T, Rank>(cast);
}

/// A copy of a row-major Eigen::Tensor or Eigen::TensorMap of float or double.
template <class Source>
Tensor from_eigen(const Source& source) {
  static_assert(static_cast<int>(Source::Layout) == Eigen::RowMajor,
                "the tensor must be row-major");
  Shape shape;
  if constexpr (Source::NumIndices > 0) {
    for (int axis = 0; axis < Source::NumIndices; ++axis) shape.push_back(source.dimension(axis));
  }
  using Element = std::remove_const_t<typename Source::Scalar>;
  return {shape, std::vector<Element>(source.data(), source.data() + source.size())};
}

}  // namespace refcnn
