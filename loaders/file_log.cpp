#include "loaders/file_log.hpp"

#include <algorithm>
#include <utility>

namespace refcnn {
namespace {

thread_local FileLog* innermost_log = nullptr;

}  // namespace

FileLog::FileLog(std::vector<std::filesystem::path> read_earlier)
    : outer_(std::exchange(innermost_log, this)), files_(std::move(read_earlier)) {}

FileLog::~FileLog() { innermost_log = outer_; }

void FileLog::record(const std::filesystem::path& path) {
  for (FileLog* log = innermost_log; log != nullptr && !path.empty(); log = log->outer_) {
    std::error_code ignored;
    const std::filesystem::path file = std::filesystem::absolute(path, ignored);
    if (std::ranges::find(log->files_, file) == log->files_.end()) log->files_.push_back(file);
  }
}

}  // namespace refcnn
