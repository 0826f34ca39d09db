// Finding the pictures in a folder as people really keep it.
#include <algorithm>
#include <deque>
#include <set>

#include "loaders/file.hpp"
#include "loaders/pictures.hpp"
#include "refcnn/inputs.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

bool is_named_like_a_picture(const fs::path& path) {
  static const std::set<std::string> extensions = {".png",  ".jpg",  ".jpeg", ".bmp",
                                                   ".gif",  ".ppm",  ".pgm",  ".tif",
                                                   ".tiff", ".webp", ".heic", ".avif"};
  return extensions.contains(extension_of(path));
}

bool is_named_like_a_tensor(const fs::path& path) {
  static const std::set<std::string> extensions = {".npy", ".npz", ".bin", ".raw", ".csv",
                                                   ".tsv", ".txt", ".pt",  ".pth", ".safetensors"};
  return extensions.contains(extension_of(path));
}

/// Under another name, its first bytes are not enough: a video starts as a HEIC picture does.
bool decodes_as_a_picture(const fs::path& path) {
  try {
    const Bytes content = read_file(path);
    return is_picture(content) && load_image(content).width > 0;
  } catch (const Error&) {
    return false;
  } catch (const std::bad_alloc&) {
    return true;
  }
}

class FolderWalk {
 public:
  explicit FolderWalk(const fs::path& root) {
    // A link to a folder above the root is a loop too.
    std::error_code error;
    for (fs::path above = fs::canonical(root, error); above.has_relative_path();) {
      above = above.parent_path();
      entered_.insert(above);
    }
    for (waiting_ = {root}; !waiting_.empty();) {
      const fs::path folder = std::move(waiting_.front());
      waiting_.pop_front();
      const fs::path real = fs::canonical(folder, error);
      if (error || entered_.insert(real).second) enter(folder);
    }
    std::ranges::sort(found.files, {}, &fs::path::native);
  }

  FoundPictures found;
  /// These count as skipped.
  std::vector<fs::path> tensor_files;

 private:
  void enter(const fs::path& folder) {
    std::set<fs::path> paths;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      if (!path_text(entry->path().filename()).starts_with('.')) paths.insert(entry->path());
    }
    if (error)
      found.failures.emplace_back("cannot be listed: " + error.message(), path_text(folder));
    for (const fs::path& path : paths) add(path);
  }

  void add(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
      // Links come last, so that a folder goes by its own name where it has one.
      fs::is_symlink(path, error) ? waiting_.push_back(path) : waiting_.push_front(path);
    } else if (status.type() == fs::file_type::none && !is_named_like_a_picture(path)) {
      found.failures.emplace_back("cannot be opened: " + error.message(), path_text(path));
    } else if (!fs::is_other(status) &&
               (is_named_like_a_picture(path) || decodes_as_a_picture(path))) {
      found.files.push_back(path);
    } else {
      ++found.skipped;
      if (!fs::is_other(status) && is_named_like_a_tensor(path)) tensor_files.push_back(path);
    }
  }

  std::deque<fs::path> waiting_;
  std::set<fs::path> entered_;
};

}  // namespace

FoundPictures find_pictures(const fs::path& folder) { return FolderWalk(folder).found; }

FoundPictures find_inputs(const fs::path& folder) {
  FolderWalk walk(folder);
  if (!walk.found.files.empty()) return walk.found;
  std::ranges::sort(walk.tensor_files, {}, &fs::path::native);
  return {walk.tensor_files, walk.found.failures,
          walk.found.skipped - std::ssize(walk.tensor_files)};
}

}  // namespace refcnn
