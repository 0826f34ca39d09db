#include "tasks/evaluation/labelled_set.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "tasks/folders.hpp"

namespace refcnn::evaluation {
namespace {

namespace fs = std::filesystem;

struct ClassFolder {
  std::string name;
  /// By FileKind.
  std::array<size_t, 3> files{};
  int64_t truth = 0;

  size_t count(FileKind kind) const { return files.at(static_cast<size_t>(kind)); }
};

/// In the order of their names' code points, as Python sorts them.
std::vector<ClassFolder> class_folders(const fs::path& root, LabelledSet& set) {
  std::vector<ClassFolder> folders;
  size_t loose = 0;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = path_text(entry->path().filename());
    // macOS adds the second to the archives that it makes.
    if (name.starts_with('.') || name == "__MACOSX") continue;
    if (entry->is_directory(ignored)) {
      folders.push_back({name});
    } else if (is_named_like_a_picture(entry->path())) {
      ++loose;
    }
  }
  if (error) fail("cannot be listed: {}", error.message());
  if (loose > 0)
    set.notes.push_back(fmt::format("skipped {} pictures that are in no class's subfolder", loose));
  std::ranges::sort(folders, {}, &ClassFolder::name);
  for (ClassFolder& folder : folders) {
    const auto count = [&](const fs::path&, FileKind kind) {
      ++folder.files.at(static_cast<size_t>(kind));
    };
    for (const Error& failure : walk_folder(root / path_from_text(folder.name), count))
      set.failures.push_back(failure);
  }
  return folders;
}

/// A folder's name cannot hold the slash of "T-shirt/top", so any other sign may stand for it.
bool is_folder_for(const std::string& name, const std::string& label) {
  return std::ranges::equal(name, label, [](char own, char wanted) {
    return own == wanted ||
           (std::string_view("/\\:*?\"<>|").find(wanted) != std::string_view::npos &&
            std::string_view("_- .+").find(own) != std::string_view::npos);
  });
}

std::optional<int64_t> class_of_folder(const std::string& name, const Classes& classes) {
  if (const std::optional<int64_t> index = classes.named(name)) return index;
  const auto fits = [&](const std::string& label) { return is_folder_for(name, label); };
  if (std::ranges::count_if(classes.labels, fits) != 1) return std::nullopt;
  return std::ranges::find_if(classes.labels, fits) - classes.labels.begin();
}

void number_classes(std::vector<ClassFolder>& folders, FileKind kind, const Classes& classes,
                    LabelledSet& set) {
  std::vector<std::string> strangers;
  for (ClassFolder& folder : folders) {
    const std::optional<int64_t> index = class_of_folder(folder.name, classes);
    folder.truth = index.value_or(0);
    if (!index && folder.count(kind) > 0) strangers.push_back("'" + folder.name + "'");
  }
  if (strangers.empty()) return;
  if (std::ssize(folders) > classes.count) {
    fail("it has {} subfolders, but the model has {} classes", folders.size(), classes.count);
  }
  for (ClassFolder& folder : folders) {
    folder.truth = std::ssize(set.class_names);
    set.class_names.push_back(folder.name);
  }
  const auto is_its_number = [](const ClassFolder& folder) {
    return folder.name == std::to_string(folder.truth);
  };
  if (std::ranges::all_of(folders, is_its_number)) return;
  std::string note =
      "the subfolders are numbered in sorted order: " + numbering_text(set.class_names);
  if (!classes.labels.empty()) note += ". The model's labels lack " + listed(strangers, 3);
  if (std::ssize(folders) < classes.count)
    note += fmt::format(". The model has {} classes, and not {}", classes.count, folders.size());
  set.notes.push_back(
      fmt::format("{}. For another order, give {} a name for each of the model's classes", note,
                  option::kLabels));
}

std::vector<double> from_one_hot(const std::vector<double>& rows, int64_t classes) {
  std::vector<double> indices;
  for (size_t first = 0; first < rows.size(); first += classes) {
    const std::span<const double> row = std::span(rows).subspan(first, classes);
    if (std::ranges::count(row, 1.0) != 1 || std::ranges::count(row, 0.0) != classes - 1) {
      fail("row {} of the truth is not a single 1 among zeros", indices.size());
    }
    indices.push_back(double(std::ranges::find(row, 1.0) - row.begin()));
  }
  return indices;
}

}  // namespace

std::optional<int64_t> Classes::named(const std::string& name) const {
  const auto found = std::ranges::find(labels, name);
  if (found == labels.end()) return std::nullopt;
  if (std::ranges::count(labels, name) > 1)
    fail("several of the model's classes are named '{}'", name);
  return found - labels.begin();
}

std::string numbering_text(const std::vector<std::string>& names) {
  std::vector<std::string> parts;
  for (const std::string& name : names)
    parts.push_back(fmt::format("{} is '{}'", parts.size(), name));
  return listed(parts, 3);
}

LabelledSet subfolder_set(const fs::path& root, const Classes& classes) {
  LabelledSet set;
  std::vector<ClassFolder> folders = class_folders(root, set);
  const auto total = [&](FileKind kind) {
    size_t sum = 0;
    for (const ClassFolder& folder : folders) sum += folder.count(kind);
    return sum;
  };
  const FileKind kind = total(FileKind::kPicture) > 0 ? FileKind::kPicture : FileKind::kTensors;
  set.size = total(kind);
  if (set.size == 0) {
    fail(
        "it has no subfolders of pictures, one for each class; give a table of files and classes "
        "with {}",
        option::kTruth);
  }
  const size_t others =
      total(FileKind::kOther) + (kind == FileKind::kPicture ? total(FileKind::kTensors) : 0);
  if (others > 0) set.notes.push_back(fmt::format("skipped {} other files", others));
  number_classes(folders, kind, classes, set);
  set.for_each = [root, folders, kind](const VisitExample& visit) {
    for (const ClassFolder& folder : folders) {
      walk_folder(root / path_from_text(folder.name), [&](const fs::path& file, FileKind found) {
        if (found == kind) visit({file, 0, {folder.truth}});
      });
    }
  };
  return set;
}

LabelledSet tensor_set(const Tensor& truth, size_t runs, size_t batch, const Classes& classes) {
  const auto samples = int64_t(runs * batch);
  std::vector<double> values = truth.to_vector<double>();
  if (truth.shape() == Shape{samples, classes.count}) values = from_one_hot(values, classes.count);
  if (std::ssize(values) != samples) {
    fail("the truth is {}, but there are {} samples", shape_text(truth.shape()), samples);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] >= 0 && values[i] < double(classes.count) && values[i] == std::floor(values[i]))
      continue;
    fail("sample {} has the class {:g}, but the model's go from 0 to {}", i, values[i],
         classes.count - 1);
  }
  return {runs, [values = std::move(values), runs, batch](const VisitExample& visit) {
            for (size_t run = 0; run < runs; ++run) {
              const std::span<const double> truths = std::span(values).subspan(run * batch, batch);
              visit({{}, run, {truths.begin(), truths.end()}});
            }
          }};
}

}  // namespace refcnn::evaluation
