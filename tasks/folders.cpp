// Finding the pictures in a folder as people really keep it.
#include "tasks/folders.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "loaders/file.hpp"
#include "loaders/pictures.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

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
  using Visit = std::function<void(const fs::path&, FileKind)>;

  FolderWalk(const fs::path& root, const Visit& visit) : visit_(visit) {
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
    std::ranges::sort(failures, {}, &Error::file);
  }

  std::vector<Error> failures;

 private:
  void enter(const fs::path& folder) {
    std::set<fs::path> subfolders;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      if (!path_text(entry->path().filename()).starts_with('.')) add(entry->path(), subfolders);
    }
    if (error) failures.emplace_back("cannot be listed: " + error.message(), path_text(folder));
    for (const fs::path& path : subfolders) {
      // Links come last, so that a folder goes by its own name where it has one.
      fs::is_symlink(path, error) ? waiting_.push_back(path) : waiting_.push_front(path);
    }
  }

  void add(const fs::path& path, std::set<fs::path>& subfolders) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
      subfolders.insert(path);
    } else if (status.type() == fs::file_type::none && !is_named_like_a_picture(path)) {
      failures.emplace_back("cannot be opened: " + error.message(), path_text(path));
    } else if (fs::is_other(status)) {
      visit_(path, FileKind::kOther);
    } else if (is_named_like_a_picture(path) || decodes_as_a_picture(path)) {
      visit_(path, FileKind::kPicture);
    } else {
      visit_(path, is_named_like_a_tensor(path) ? FileKind::kTensors : FileKind::kOther);
    }
  }

  const Visit& visit_;
  std::deque<fs::path> waiting_;
  std::set<fs::path> entered_;
};

FoundPictures find_files(const fs::path& folder, bool or_tensors) {
  FoundPictures found;
  std::vector<fs::path> tensor_files;
  found.failures = walk_folder(folder, [&](const fs::path& path, FileKind kind) {
    if (kind == FileKind::kPicture) return found.files.push_back(path);
    if (kind == FileKind::kTensors && or_tensors) tensor_files.push_back(path);
    ++found.skipped;
  });
  if (found.files.empty()) {
    found.skipped -= std::ssize(tensor_files);
    found.files = std::move(tensor_files);
  }
  std::ranges::sort(found.files, {}, &fs::path::native);
  return found;
}

}  // namespace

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

std::vector<Error> walk_folder(const fs::path& folder,
                               const std::function<void(const fs::path&, FileKind)>& visit) {
  return FolderWalk(folder, visit).failures;
}

FoundPictures find_pictures(const fs::path& folder) { return find_files(folder, false); }

FoundPictures find_inputs(const fs::path& folder) { return find_files(folder, true); }

}  // namespace refcnn
