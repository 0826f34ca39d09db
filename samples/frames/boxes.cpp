// Prints the boxes in each frame of a camera or a video, as lines of CSV. See README.md.
#include <fstream>
#include <iostream>
#include <refcnn/detect.hpp>

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: sample_boxes MODEL RGB_FRAMES WIDTH HEIGHT\n";
    return 2;
  }
  // The file says how to prepare a frame and how to read the outputs. 0 is a thread for each core.
  const refcnn::Model model(argv[1], {.threads = 0});
  for (const std::string& note : model.notes()) std::cerr << "note: " << note << '\n';

  std::ifstream frames(argv[2], std::ios::binary);
  if (!frames) throw std::runtime_error(std::string("cannot open ") + argv[2]);
  const std::int64_t width = std::stoi(argv[3]), height = std::stoi(argv[4]);
  if (width < 1 || height < 1) throw std::runtime_error("a frame needs a width and a height");

  // The view points into our own buffer. A camera's may have another format and a row stride.
  std::vector<std::uint8_t> pixels(width * height * 3);
  const refcnn::ImageView frame{pixels.data(), width, height, refcnn::PixelFormat::kRgb};

  std::cout << "frame,class,score,left,top,right,bottom\n";
  for (int number = 0; frames.read(reinterpret_cast<char*>(pixels.data()), std::ssize(pixels));
       ++number) {
    for (const auto& [index, label, score, box] : refcnn::detect(model, frame)) {
      std::cout << number << ',' << index << ',' << score << ',' << box.left << ',' << box.top
                << ',' << box.right << ',' << box.bottom << '\n';
    }
    std::cout.flush();
  }
  if (frames.gcount() > 0) throw std::runtime_error("the last frame is cut short: check the size");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
