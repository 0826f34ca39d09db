#include "loaders/wrong_files.hpp"

#include <algorithm>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "loaders/pictures.hpp"

namespace refcnn {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view advice;
};

constexpr Signature kUnreadable[] = {
    {0, "MATLAB", "a MATLAB file, which cannot be read: save the arrays as .npz"},
    {0, "GGUF", "a GGUF file, which cannot be read"},
    {257, "ustar", "a tar archive: unpack it first"},
    {0, "BZh", "compressed with bzip2: unpack it first"},
    {0, "\xfd\x37zXZ", "compressed with xz: unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with Zstandard: unpack it first"},
    {0, "7z\xbc\xaf", "a 7-Zip archive: unpack it first"},
    {0, "Rar!", "a RAR archive: unpack it first"},
    {0, "\xff\xfe", "UTF-16 text: save it as UTF-8"},
    {0, "\xfe\xff", "UTF-16 text: save it as UTF-8"},
};

bool is_web_page(std::string_view text) {
  std::string start(text.substr(0, 512));
  start.erase(0, start.find_first_not_of("\xef\xbb\xbf \t\r\n"));
  for (char& letter : start) letter |= 0x20;  // Lower case; "<", "!" and "?" are unchanged.
  const auto tags = {"<!doctype"sv, "<html"sv, "<head"sv, "<body"sv, "<?xml"sv, "<!--"sv};
  return text.find('<') < 512 && std::any_of(tags.begin(), tags.end(), [&](std::string_view tag) {
           return start.starts_with(tag);
         });
}

}  // namespace

void refuse_failed_download(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  if (text.empty()) fail("the file is empty");
  if (text.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the file itself: run 'git lfs pull'");
  }
  if (is_web_page(text)) {
    fail("this is an HTML or XML page, not the file itself: download it again by its direct link");
  }
}

void fail_on_unknown_format(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  for (const Signature& known : kUnreadable) {
    if (text.size() > known.offset && text.substr(known.offset).starts_with(known.bytes)) {
      fail("this is {}", known.advice);
    }
  }
  if (is_picture(content)) fail("this is a picture, not a file of tensors");
  if (text.size() < 16)
    fail("the file is truncated or not a checkpoint: it has {} bytes", text.size());
  fail(
      "the format is not recognised. For bare numbers give their type ({} float32); for a "
      "length-prefixed tensor map give {} tensor-map",
      option::kRaw, option::kFormat);
}

}  // namespace refcnn
