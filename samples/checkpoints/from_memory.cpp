// Loads a checkpoint that is already in memory, such as a download or an embedded resource.
#include <fstream>
#include <iostream>
#include <iterator>
#include <refcnn/checkpoint.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw refcnn::Error("usage: from_memory CHECKPOINT");
  std::ifstream file(argv[1], std::ios::binary);
  const auto buffer = std::make_shared<std::vector<char>>(std::istreambuf_iterator<char>(file),
                                                          std::istreambuf_iterator<char>());

  // The tensors share the buffer, and keep it alive through its owner.
  const refcnn::Bytes bytes{std::as_bytes(std::span(*buffer)), buffer};
  for (const auto& [name, tensor] : refcnn::load_checkpoint(bytes)) {
    std::cout << name << ": " << refcnn::dtype_name(tensor.dtype()) << "\n";
  }
} catch (const refcnn::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
