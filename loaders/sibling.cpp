#include "loaders/sibling.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

}  // namespace

fs::path sibling_file(const fs::path& owner, const std::string& name) {
  if (name.empty() || printable(name) != name) fail("'{}' is not a file's name", name);
  const fs::path relative = path_from_text(name);
  if (relative.has_root_path() || std::count(relative.begin(), relative.end(), "..") > 0) {
    fail("'{}' lies outside the model's own folder", name);
  }
  if (owner.empty()) fail("the model needs the file '{}', so it must be opened by its path", name);
  fs::path path = owner.parent_path() / relative;
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    fail("the file '{}' is missing from the model's folder; the two belong together", name);
  }
  // A download cache links both files to one other folder.
  const fs::path real = fs::canonical(path, error);
  if (!lies_in(real, fs::canonical(fs::absolute(owner, error).parent_path(), error)) &&
      !lies_in(real, fs::canonical(owner, error).parent_path())) {
    fail("'{}' is a link to a file outside the model's own folder", name);
  }
  return path;
}

}  // namespace refcnn
