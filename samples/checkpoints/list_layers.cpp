// A checkpoint as a map of layers, each a map of tensors.
#include <iostream>
#include <refcnn/checkpoint.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw refcnn::Error("usage: list_layers CHECKPOINT");
  for (const auto& [layer, tensors] : refcnn::load_layers(argv[1])) {
    std::cout << layer << "\n";
    for (const auto& [key, tensor] : tensors)
      std::cout << "  " << key << ": " << tensor.size() << " values\n";
  }
} catch (const refcnn::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
