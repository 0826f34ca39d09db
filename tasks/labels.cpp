#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/fail.hpp"
#include "loaders/file.hpp"
#include "models/imagenet.hpp"
#include "refcnn/outputs.hpp"

namespace refcnn {
namespace {

/// A list of plain names may start with "[background]", but not with a quoted string in brackets.
bool starts_like_json(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == text.npos || (text[first] != '[' && text[first] != '{')) return false;
  const size_t second = text.find_first_not_of(kSpace, first + 1);
  return text[first] == '{' || second == text.npos ||
         std::string_view("\"'[]{/").find(text[second]) != text.npos;
}

std::vector<std::string> json_labels(std::string_view text) {
  nlohmann::json json;
  try {
    json = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    fail("it is not valid JSON: {}", message.substr(message.find(' ') + 1));
  }
  if (!json.is_structured()) fail("labels in JSON must be a list of strings");
  std::vector<std::string> labels;
  for (size_t index = 0; index < json.size(); ++index) {
    const std::string key = std::to_string(index);
    if (json.is_object() && !json.contains(key)) {
      fail("labels in a JSON object go by index, but there is no \"{}\"", key);
    }
    const nlohmann::json& label = json.is_object() ? json[key] : json[index];
    if (!label.is_string()) fail("labels in JSON must be strings, but label {} is not", index);
    labels.push_back(label);
  }
  return labels;
}

std::vector<std::string> line_labels(std::string text) {
  std::replace(text.begin(), text.end(), '\r', '\n');
  std::istringstream lines(text);
  std::vector<std::string> labels;
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t") + 1);
    line.erase(0, line.find_first_not_of(" \t"));
    if (!line.empty()) labels.push_back(line);
  }
  return labels;
}

}  // namespace

std::vector<std::string> load_labels(const std::filesystem::path& path) {
  if (std::error_code error; path == "imagenet" && !std::filesystem::is_regular_file(path, error)) {
    return imagenet_labels();
  }
  return in_file(path_text(path), [&] {
    const Bytes content = read_file(path);
    std::string_view text = as_text(content.view);
    if (text.find('\0') != text.npos) fail("it is not UTF-8 text");
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const bool is_json = starts_like_json(text) || extension_of(path) == ".json";
    std::vector<std::string> labels = is_json ? json_labels(text) : line_labels(std::string(text));
    if (labels.empty()) fail("it holds no labels");
    return labels;
  });
}

}  // namespace refcnn
