// Long runs of the Fashion-MNIST sample. Exits with 1 where the property does not hold.
//
//   soak threads   Eight threads share a model for 10,000 runs, and every output has the same bits.
//   soak memory    100,000 runs do not grow the resident memory. Linux only.
#include <atomic>
#include <cstring>
#include <fstream>
#include <iostream>
#include <refcnn/model.hpp>
#include <thread>

namespace {

refcnn::Model open_sample(int threads) {
  return refcnn::Model(SAMPLE "model.pth", {.graph = SAMPLE "model.json", .threads = threads});
}

/// Different pictures, so that one thread's data in another's buffers would show.
std::vector<refcnn::Image> pictures() {
  std::vector<refcnn::Image> images;
  for (const auto& file : std::filesystem::directory_iterator(SAMPLE "pictures")) {
    images.push_back(refcnn::load_image(file.path()));
  }
  return images;
}

bool share(int threads_in_a_run) {
  constexpr int kThreads = 8, kRuns = 10'000;
  const std::vector<refcnn::Image> images = pictures();
  // From a model of their own, so that the threads also race to the shared one's first run.
  const refcnn::Model alone = open_sample(1), model = open_sample(threads_in_a_run);
  std::vector<refcnn::Tensor> expected;
  for (const refcnn::Image& image : images) expected.push_back(alone(image.view()));

  std::atomic<int> different = 0;
  std::vector<std::thread> threads;
  for (int first = 0; first < kThreads; ++first) {
    threads.emplace_back([&, first] {
      for (int run = 0; run < kRuns / kThreads; ++run) {
        const size_t which = (first + run) % images.size();
        const refcnn::Tensor output = model(images[which].view());
        const std::span<const std::byte> bytes = expected[which].bytes();
        if (std::memcmp(output.bytes().data(), bytes.data(), bytes.size()) != 0) ++different;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::cout << kThreads << " threads, " << kRuns << " runs with threads=" << threads_in_a_run
            << ": " << different << " outputs differ" << std::endl;
  return different == 0;
}

long resident_kb() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") {
  }
  long size = 0;
  if (!(status >> size)) throw std::runtime_error("/proc/self/status has no RssAnon");
  return size;
}

bool keep_memory() {
  constexpr int kWarmUp = 1'000, kRuns = 100'000;
  // One smallest allocation lost in every fifty runs would exceed this.
  constexpr long kSlackKb = 60;
  const refcnn::Model model = open_sample(1);
  const std::vector<refcnn::Image> images = pictures();
  const auto after = [&](int runs) {
    for (int run = 0; run < runs; ++run) model(images[run % images.size()].view());
    return resident_kb();
  };
  const long before = after(kWarmUp), now = after(kRuns);
  std::cout << before << " kB resident after " << kWarmUp << " runs, " << now << " kB after "
            << kRuns << " more\n";
  return now <= before + kSlackKb;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc == 2 ? argv[1] : "";
  if (mode == "threads") return share(1) && share(2) ? 0 : 1;
  if (mode == "memory") return keep_memory() ? 0 : 1;
  std::cerr << "usage: soak threads|memory\n";
  return 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
