#include "emit/kernel_library.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"

namespace refcnn::emit {
namespace {

struct Definition {
  std::string name;
  std::string_view text;
};

constexpr std::string_view kIdentifier =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

/// A paragraph that opens with "/* name:" is a definition; the others are the files' own heads.
std::vector<Definition> all_definitions() {
  std::vector<Definition> definitions;
  for (std::string_view rest = kernel_sources(); !rest.empty();) {
    const std::string_view paragraph = rest.substr(0, rest.find("\n\n"));
    rest.remove_prefix(std::min(paragraph.size() + 2, rest.size()));
    const size_t end = paragraph.find_first_not_of(kIdentifier, 3);
    if (paragraph.starts_with("/* ") && end != paragraph.npos && paragraph[end] == ':') {
      definitions.push_back({std::string(paragraph.substr(3, end - 3)), paragraph});
    }
  }
  return definitions;
}

bool uses(const Definition& user, const std::string& name) {
  const std::string_view code = user.text.substr(user.text.find("*/"));
  for (size_t at = code.find(name); at != code.npos; at = code.find(name, at + 1)) {
    if (kIdentifier.find(code[at - 1]) == code.npos &&
        kIdentifier.find(code[at + name.size()]) == code.npos) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::string kernel_definitions(std::set<std::string> names) {
  const std::vector<Definition> definitions = all_definitions();
  std::vector<Definition> needed;
  std::string text;
  // Backwards, because a definition uses only earlier ones.
  for (auto next = definitions.rbegin(); next != definitions.rend(); ++next) {
    const auto uses_next = [&](const Definition& user) { return uses(user, next->name); };
    if (names.erase(next->name) > 0 || std::any_of(needed.begin(), needed.end(), uses_next)) {
      needed.push_back(*next);
      text.insert(0, std::string(next->text) + "\n\n");
    }
  }
  if (!names.empty()) fail("there is no C kernel named '{}'", *names.begin());
  return text;
}

}  // namespace refcnn::emit
