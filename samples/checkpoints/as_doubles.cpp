// Any tensor as a contiguous array of doubles, whatever its stored type and strides.
#include <iostream>
#include <refcnn/checkpoint.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) throw refcnn::Error("usage: as_doubles CHECKPOINT NAME");
  const refcnn::Checkpoint checkpoint = refcnn::load_checkpoint(argv[1]);
  const std::vector<double> values = checkpoint.at(argv[2]).to_vector<double>();
  std::cout.precision(17);
  for (const double value : values) std::cout << value << "\n";
} catch (const refcnn::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
