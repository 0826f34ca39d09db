#include "tasks/trace_files.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "models/description/attributes.hpp"
#include "tasks/bare_numbers.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

void add_trace_file(TraceFiles& files, const fs::path& path) {
  const std::string name = unescaped_bytes(path_text(path.stem()), "%");
  if (files.tensors.find(name) != nullptr) fail("another file holds '{}' too; keep one", name);
  if (extension_of(path) == ".bin") {
    const Bytes content = read_file(path);
    const auto size = std::ssize(content.view);
    files.bare.insert(name);
    return files.tensors.add(name, Tensor(DType::kUInt8, {size}, content));
  }
  const Checkpoint file = load_checkpoint(path);
  if (file.size() != 1) fail("it holds {} tensors, but must hold one layer's output", file.size());
  files.tensors.add(name, file.begin()->tensor);
}

/// A port that stops early leaves the later layers' files from an earlier run, which may well pass.
void note_stale_files(const std::vector<fs::path>& paths, std::vector<std::string>& notes) {
  // Longer than a slow port takes from one layer to the next.
  constexpr std::chrono::minutes kLongestPause(5);
  std::multimap<fs::file_time_type, std::string> by_age;
  std::error_code ignored;
  for (const fs::path& path : paths) {
    by_age.emplace(fs::last_write_time(path, ignored), path_text(path.filename()));
  }
  std::vector<std::string> older, stale;
  fs::file_time_type previous = by_age.begin()->first;
  for (const auto& [time, name] : by_age) {
    if (time - std::exchange(previous, time) > kLongestPause) stale = older;
    older.push_back(name);
  }
  if (stale.empty()) return;
  notes.push_back(fmt::format(
      "{} of the {} files are much older than the rest, and may be left from an earlier run: {}. "
      "Empty the folder and run the port again",
      stale.size(), paths.size(), listed(stale)));
}

/// Orders names as a person would, with buf2 before buf10.
bool comes_before(const fs::path& a, const fs::path& b) {
  const auto key = [](const fs::path& path) {
    constexpr size_t kDigits = 20;
    std::string padded, digits;
    for (const char letter : path_text(path.filename()) + '/') {
      if (letter >= '0' && letter <= '9') {
        digits += letter;
        continue;
      }
      padded += (digits.empty() ? "" : fmt::format("{:0>{}}", std::exchange(digits, {}), kDigits)) +
                letter;
    }
    return std::pair(padded, path);
  };
  return key(a) < key(b);
}

TraceFiles read_trace_folder(const fs::path& folder) {
  std::set<fs::path, decltype(&comes_before)> paths(comes_before);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!path_text(entry->path().filename()).starts_with('.')) paths.insert(entry->path());
  }
  if (error) fail("cannot list the folder: {}", error.message());
  TraceFiles files;
  std::vector<fs::path> used;
  std::vector<std::string> skipped;
  for (const fs::path& path : paths) {
    const std::string extension = extension_of(path);
    if (extension == ".npy" || extension == ".txt" || extension == ".bin") {
      in_file(path_text(path), [&] { add_trace_file(files, path); });
      used.push_back(path);
    } else {
      skipped.push_back(path_text(path.filename()));
    }
  }
  if (files.tensors.empty()) fail("the folder holds no NAME.npy, NAME.txt or NAME.bin");
  if (!skipped.empty()) files.notes.push_back("not .npy, .txt or .bin: " + listed(skipped));
  note_stale_files(used, files.notes);
  return files;
}

std::vector<TraceFiles> runs_in_log(const fs::path& path, const text::LayerLookup& layers) {
  const Bytes content = read_file(path);
  const std::string_view log = as_text(content.view);
  // A serial line has a few wild bytes, where a damaged binary file has many.
  const auto wild =
      std::ranges::count_if(log, [](unsigned char byte) { return byte < '\t' || byte > '~'; });
  std::vector<TraceFiles> runs;
  if (size_t(wild) > log.size() / 4) return runs;
  text::Log found = text::read_log(log, layers, {});
  for (Checkpoint& run : found.runs)
    runs.push_back({.tensors = std::move(run), .notes = found.notes});
  return runs;
}

auto count_whole(const Checkpoint& tensors, const text::LayerLookup& layers) {
  return std::count_if(tensors.begin(), tensors.end(), [&](const NamedTensor& named) {
    const std::optional<text::LoggedLayer> layer = layers(named.name);
    return layer && layer->size == named.tensor.size();
  });
}

}  // namespace

Tensor TraceFiles::numbers(const std::string& name, int64_t expected, DType dtype) const {
  const Tensor& stored = tensors.at(name);
  return bare.contains(name) ? bare_numbers(stored, name, expected, dtype) : stored;
}

Tensor TraceFiles::unmatched_numbers(const std::string& name) const {
  const Tensor& stored = tensors.at(name);
  return stored.size() % 4 == 0 ? numbers(name, 0, DType::kFloat32) : stored;
}

std::vector<TraceFiles> read_trace(const fs::path& path, const text::LayerLookup& layers) {
  std::error_code error;
  if (fs::is_directory(path, error)) return {read_trace_folder(path)};
  TraceFiles files{.stem = unescaped_bytes(path_text(path.stem()), "%")};
  try {
    files.tensors = load_checkpoint(path);
  } catch (const Error&) {
    if (extension_of(path) == ".bin") {
      add_trace_file(files, path);
      return {files};
    }
    std::vector<TraceFiles> runs = runs_in_log(path, layers);
    if (runs.empty()) throw;
    return runs;
  }
  const std::set<std::string> model_formats = {"onnx", "pt2", "tflite", "keras"};
  const bool is_keras_h5 = files.tensors.format == "hdf5" && !files.tensors.empty() &&
                           files.tensors.begin()->name.starts_with("model_weights.");
  files.is_model = is_keras_h5 || model_formats.contains(files.tensors.format) ||
                   files.tensors.metadata.contains("refcnn");
  const auto is_printed = [](const NamedTensor& named) {
    return named.tensor.printed_digits().has_value();
  };
  if (std::any_of(files.tensors.begin(), files.tensors.end(), is_printed)) {
    // A log that happens to be a sound table too is the one that more layers are found in.
    std::vector<TraceFiles> runs = runs_in_log(path, layers);
    if (!runs.empty() &&
        (runs.size() > 1 || !runs[0].notes.empty() ||
         count_whole(runs[0].tensors, layers) > count_whole(files.tensors, layers)))
      return runs;
  }
  return {files};
}

verify::StatedMatches read_stated_matches(const fs::path& path) {
  const JsonValue json = JsonValue::parse(as_text(read_file(path).view), {});
  if (!json.is_object()) fail("it must be a JSON object from the trace's names to layers");
  verify::StatedMatches matches;
  for (const JsonValue::Member& member : json.object()) {
    within("'" + member.key + "'", [&] {
      verify::StatedMatch& match = matches[member.key];
      if (member.value.is_text()) return void(match.layer = member.value.text());
      Attributes attributes(member.value);
      match.layer = attributes.require<std::string>("layer");
      const double zero_point = attributes.get("zero_point", 0.0);
      if (attributes.find("scale") != nullptr || zero_point != 0)
        match.scaling = {attributes.require<double>("scale"), zero_point};
      if (match.scaling && !(std::isnormal(match.scaling->step) && match.scaling->step > 0))
        fail("'scale' must be positive");
      attributes.require_all_known();
    });
  }
  return matches;
}

}  // namespace refcnn
