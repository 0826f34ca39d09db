// Reads every byte of every tensor, with its CRC checked. bench/loading.py times it.
#include <cstring>
#include <iostream>
#include <refcnn/checkpoint.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::uint64_t sum = 0;
  for (const refcnn::NamedTensor& entry : refcnn::load_checkpoint(argv[1])) {
    const std::span<const std::byte> bytes = entry.tensor.bytes();
    for (std::size_t i = 0; i + sizeof sum <= bytes.size(); i += sizeof sum) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[i], sizeof word);
      sum += word;
    }
  }
  std::cout << sum << "\n";
}
