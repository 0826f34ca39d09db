// Saves a map of maps of tensors with one call, and reads it back with another.
#include <iostream>
#include <refcnn/checkpoint.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw refcnn::Error("usage: save_layers OUT.safetensors");
  refcnn::Layers layers;
  layers["block.1"]["weight"] = refcnn::Tensor({2, 2}, std::vector{1.0, 2.0, 3.0, 4.0});
  layers["block.1"]["adam.step"] = refcnn::Tensor({}, std::vector{100.0F});
  refcnn::save_layers(argv[1], layers);

  const refcnn::Layers loaded = refcnn::load_layers(argv[1]);
  std::cout << loaded.at("block.1").at("adam.step").values<float>()[0] << "\n";
} catch (const refcnn::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
