// The formats that a build may leave out. tests/parity/test_pictures.py tries their many kinds.
#include "core/bytes.hpp"
#include "refcnn/checkpoint.hpp"
#include "refcnn/image.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

[[maybe_unused]] void check_format(const std::string& name) {
  const Tensor expected = load_checkpoint(test::fixture("images/expected.npz")).at(name);
  const std::string file = test::read_file(test::fixture("images/" + name));
  const Image image = load_image(own_bytes(file), {.alpha = true});
  CHECK(image.pixels == expected.to_vector<std::uint8_t>());
  CHECK(image.width == 13);
  CHECK(load_image(own_bytes(file), {.exif = false}).width == 18);
  CHECK(load_image(own_bytes(file)).pixels == copy_image(image.view()).pixels);
  CHECK_ERROR(load_image(own_bytes(file), {.limits = {.max_pixels = 9}}), "max_pixels");
  CHECK_ERROR(load_image(own_bytes(file.substr(0, file.size() / 2))), "truncated");
}

TEST_CASE("WebP gives Pillow's pixels, or is refused with the option to build with") {
#ifdef REFCNN_WEBP
  check_format("alpha.webp");
#else
  CHECK_ERROR(load_image(test::fixture("images/alpha.webp")), "REFCNN_WEBP is off");
#endif
}

TEST_CASE("TIFF gives Pillow's pixels, or is refused with the option to build with") {
#ifdef REFCNN_TIFF
  check_format("alpha.tiff");
#else
  CHECK_ERROR(load_image(test::fixture("images/alpha.tiff")), "REFCNN_TIFF is off");
#endif
}

}  // namespace
}  // namespace refcnn
