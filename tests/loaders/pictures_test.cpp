#include "core/bytes.hpp"
#include "refcnn/checkpoint.hpp"
#include "refcnn/image.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

TEST_CASE("unusual pictures decode to Pillow's pixels, and cut ones are refused") {
  const Checkpoint expected = load_checkpoint(test::fixture("pictures/expected.npz"));
  REQUIRE(!expected.empty());
  for (const NamedTensor& entry : expected) {
    INFO(entry.name);
    const std::string file = test::read_file(test::fixture("pictures/" + entry.name));
    const Image image = load_image(own_bytes(file));
    CHECK(image.width == entry.tensor.shape()[1]);
    CHECK(as_text(std::as_bytes(std::span(image.pixels))) == as_text(entry.tensor.bytes()));
    CHECK_ERROR(load_image(own_bytes(file.substr(0, file.size() - 12))), "truncated");
    CHECK_ERROR(load_image(own_bytes(file), {.limits = {.max_pixels = 9}}), "max_pixels");
  }
}

}  // namespace
}  // namespace refcnn
