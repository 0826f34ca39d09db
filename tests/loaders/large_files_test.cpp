#include "refcnn/checkpoint.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

// Windows does not let a mapped file be truncated or replaced.
TEST_CASE("an open checkpoint notices that its file was overwritten or truncated" *
          doctest::skip(test::kWindows)) {
  constexpr std::int64_t kSize = 600'000;  // Two of these make a file that is mapped.
  Checkpoint saved;
  saved.add("a", Tensor({kSize}, std::vector<float>(kSize, 1)));
  saved.add("b", Tensor({kSize}, std::vector<float>(kSize, 2)));
  const test::TemporaryFolder folder;
  for (const std::string format : {"npz", "safetensors", "pytorch", "tensor-map"}) {
    for (const bool truncated : {false, true}) {
      INFO(format);
      const std::filesystem::path path = folder / "weights";
      save_checkpoint(path, saved, {format});
      last_write_time(path, last_write_time(path) - std::chrono::hours(1));
      const Checkpoint open =
          load_checkpoint(path, {.format = format == "tensor-map" ? format : ""});
      open.at("a").bytes();
      folder.write("weights", std::string(truncated ? 0 : file_size(path), 'x'));
      CHECK(open.at("a").values<float>().back() == 1);
      CHECK_ERROR(open.at("b").bytes(), "overwritten or truncated");
    }
  }
  save_checkpoint(folder / "renamed.npz", saved);
  const Checkpoint open = load_checkpoint(folder / "renamed.npz");
  save_checkpoint(folder / "renamed.npz", {});
  CHECK(open.at("b").values<float>().back() == 2);
}

}  // namespace
}  // namespace refcnn
