// A mean picture of channels by height by width as an Eigen tensor.
#include <iostream>
#include <refcnn/checkpoint.hpp>
#include <refcnn/eigen.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw refcnn::Error("usage: mean_as_eigen mean.npy");
  const auto mean = refcnn::to_eigen<float, 3>(refcnn::load_checkpoint(argv[1]).at("tensor"));
  for (Eigen::Index channel = 0; channel < mean.dimension(0); ++channel) {
    const refcnn::EigenTensor<float, 0> average = mean.chip<0>(channel).mean();
    std::cout << "channel " << channel << ": " << average() << "\n";
  }
} catch (const refcnn::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
