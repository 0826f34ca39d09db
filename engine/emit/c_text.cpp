#include "emit/c_text.hpp"

#include <cmath>
#include <limits>
#include "core/format.hpp"

namespace refcnn::emit {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_alphanumeric(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

std::string wrapped(std::string text, const std::vector<std::string>& items, size_t indent) {
  constexpr size_t kWidth = 100;
  size_t line_start = text.rfind('\n') + 1;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0 && text.size() - line_start + items[i].size() + 4 > kWidth) {
      text += ",\n";
      line_start = text.size();
      text.append(indent, ' ');
    } else if (i > 0) {
      text += ", ";
    }
    text += items[i];
  }
  return text;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool plain = is_alphanumeric(c) || std::string_view("_.,:@/+-() ").find(c) != text.npos;
    result += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return result;
}

std::string upper_case(std::string text) {
  for (char& letter : text) letter = letter >= 'a' && letter <= 'z' ? char(letter - 32) : letter;
  return text;
}

std::string literal(double value, DType dtype) {
  const bool single = dtype == DType::kFloat32;
  const double rounded = single ? static_cast<float>(value) : value;
  if (std::isnan(rounded)) return "NAN";
  if (std::isinf(rounded)) return value < 0 ? "-INFINITY" : "INFINITY";
  std::string text =
      single ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == text.npos) text += ".0";
  return single ? text + 'f' : text;
}

std::string integer_literal(std::int64_t value) {
  // C reads a minus sign and then a number, which for this one would be too large.
  return value == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN" : std::to_string(value);
}

const char* real_type(DType dtype) { return dtype == DType::kFloat32 ? "float" : "double"; }

std::string c_type(DType dtype) {
  if (dtype == DType::kFloat32) return "real";
  return fmt::format("{}_t", dtype == DType::kBool ? "uint8" : dtype_name(dtype));
}

std::string array_definition(std::string_view type, std::string_view name,
                             const std::vector<std::string>& items) {
  return wrapped(fmt::format("static const {} {}[{}] = {{\n    ", type, name, items.size()), items,
                 4) +
         "};\n";
}

std::string aligned_definition(std::string_view type, std::string_view name,
                               const std::vector<std::string>& items) {
  const std::string head =
      fmt::format("static const union {{ {} values[{}]; int32_t word; }} {} = {{{{\n    ", type,
                  items.size(), name);
  return wrapped(head, items, 4) + "}};\n";
}

std::string call_text(std::string_view function, const std::vector<std::string>& arguments) {
  return wrapped(fmt::format("  {}(", function), arguments, function.size() + 3) + ");\n";
}

std::string Identifiers::make(std::string_view name, std::string_view suffix) {
  constexpr size_t kLongest = 48;
  name.remove_prefix(name.size() - std::min(name.size(), kLongest));
  std::string stem = !name.empty() && is_letter(name[0]) ? "" : "layer_";
  for (const char c : name) stem += is_alphanumeric(c) ? c : '_';
  std::string identifier = fmt::format("{}_{}", stem, suffix);
  for (int n = 2; !taken_.insert(identifier).second; ++n) {
    identifier = fmt::format("{}_{}{}", stem, suffix, n);
  }
  return identifier;
}

}  // namespace refcnn::emit
