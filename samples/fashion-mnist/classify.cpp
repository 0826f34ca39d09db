// Classifies one picture: sample_classify model.pth model.json pictures/bag.png
#include <algorithm>
#include <iostream>
#include <refcnn/model.hpp>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: sample_classify WEIGHTS DESCRIPTION PICTURE\n";
    return 2;
  }
  const refcnn::Model model(argv[1], {.graph = argv[2]});
  for (const std::string& note : model.notes()) std::cerr << "note: " << note << '\n';
  const refcnn::Image picture = refcnn::load_image(argv[3]);
  const std::vector<float> scores = model(picture.view()).to_vector<float>();
  const auto best = std::max_element(scores.begin(), scores.end()) - scores.begin();
  std::cout << model.labels().at(best) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
