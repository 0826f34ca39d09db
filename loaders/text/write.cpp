#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "loaders/escapes.hpp"
#include "loaders/text/text.hpp"

namespace refcnn {
namespace {

/// The shortest text that reads back to `value`, with a point so that it is not an integer.
template <class T>
std::string finite_text(T value) {
  std::string text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

class BracketWriter {
 public:
  BracketWriter(FileWriter& file, const Tensor& tensor) : file_(file), tensor_(tensor) {}

  void write(size_t indent) {
    if (tensor_.size() > 0 || tensor_.rank() == 1) return write_axis(0, indent);
    // Brackets alone cannot show the sizes after a 0.
    std::string sizes;
    for (const int64_t size : tensor_.shape())
      sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
    file_.write(fmt::format("array([], shape=({}))", sizes));
  }

 private:
  void write_axis(int64_t axis, size_t indent) {
    if (axis == tensor_.rank()) return file_.write(next_element());
    const std::string separator =
        axis + 1 == tensor_.rank() ? ", " : ",\n" + std::string(indent + 1, ' ');
    file_.write("[");
    for (int64_t i = 0; i < tensor_.shape()[axis]; ++i) {
      if (i > 0) file_.write(separator);
      write_axis(axis + 1, indent + 1);
    }
    file_.write("]");
  }

  std::string next_element() {
    const DType dtype = tensor_.dtype();
    const std::byte* element = elements_.data() + next_++ * dtype_size(dtype);
    if (dtype == DType::kUInt64) return std::to_string(load_unaligned<std::uint64_t>(element));
    if (dtype == DType::kInt64) return std::to_string(load_unaligned<int64_t>(element));
    double value = 0;
    convert_elements(dtype, element, std::span<double>(&value, 1));
    if (!is_floating(dtype)) return std::to_string(static_cast<int64_t>(value));
    // The spellings that Python's json module reads.
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
    return finite_text(value);
  }

  FileWriter& file_;
  const Tensor& tensor_;
  std::span<const std::byte> elements_ = tensor_.bytes();
  size_t next_ = 0;
};

bool is_alphanumeric(char letter) {
  return (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

std::string identifier(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (is_alphanumeric(letter)) {
      result += letter;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  if (result.ends_with('_')) result.pop_back();
  return result;
}

/// Leaves nothing that could end a comment, splice a line or form a trigraph.
std::string comment_text(std::string_view name) {
  std::string text;
  for (const char letter : name) {
    const bool plain = is_alphanumeric(letter) || letter == '.' || letter == '_' || letter == '-';
    text +=
        plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return text;
}

std::string upper_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'a' && letter <= 'z') letter -= 'a' - 'A';
  }
  return text;
}

/// Whether C, C++ or the headers that are included own a name that has an underscore in it.
bool is_reserved(std::string_view name) {
  for (const std::string_view keyword :
       {"static_assert", "static_cast", "const_cast", "dynamic_cast", "thread_local"}) {
    if (name == keyword) return true;
  }
  for (const std::string_view type : {"size", "int", "uint", "float", "double", "ptrdiff"}) {
    if (name.starts_with(type) && name.ends_with("_t")) return true;
  }
  return false;
}

template <class T>
std::string c_literal(T value) {
  if constexpr (std::is_unsigned_v<T>) {
    return fmt::format("{}u", value);
  } else if constexpr (std::is_integral_v<T>) {
    // C negates a literal, and no signed type holds this one's magnitude.
    return value == std::numeric_limits<T>::min() ? "INT64_MIN" : std::to_string(value);
  } else if (std::isfinite(value)) {
    return finite_text(value) + (sizeof(T) == 4 ? "f" : "");
  } else {
    return std::isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY";
  }
}

template <class T>
void write_c_values(FileWriter& file, const Tensor& tensor, size_t per_line) {
  std::vector<T> values = tensor.to_vector<T>();
  if (values.empty()) values.push_back(0);  // C has no empty arrays.
  for (size_t i = 0; i < values.size(); ++i) {
    file.write(fmt::format("{}{},", i % per_line == 0 ? "\n    " : " ", c_literal(values[i])));
  }
}

void write_c_array(FileWriter& file, const std::string& name, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const auto open = [&](std::string_view type) {
    file.write(fmt::format("static const {} {}[{}] = {{", type, name,
                           std::max<int64_t>(tensor.size(), 1)));
  };
  if (dtype == DType::kFloat64) {
    open("double");
    write_c_values<double>(file, tensor, 3);
  } else if (is_floating(dtype)) {
    open("float");
    write_c_values<float>(file, tensor, 6);
  } else if (dtype == DType::kUInt64) {
    open("uint64_t");
    write_c_values<std::uint64_t>(file, tensor, 4);
  } else {
    open(fmt::format("{}_t", dtype_name(dtype == DType::kBool ? DType::kUInt8 : dtype)));
    write_c_values<int64_t>(file, tensor, 16 / dtype_size(dtype) + 2);
  }
  file.write("\n};\n");
}

}  // namespace

void write_text(FileWriter& file, const Checkpoint& checkpoint) {
  if (checkpoint.size() == 1 && checkpoint.begin()->name == kBareName &&
      checkpoint.begin()->tensor.rank() > 0) {
    BracketWriter(file, checkpoint.begin()->tensor).write(0);
    return file.write("\n");
  }
  std::string_view separator;
  file.write("{");
  for (const auto& [name, tensor] : checkpoint) {
    file.write(fmt::format("{}\n  {}:{}", std::exchange(separator, ","), in_quotes(name),
                           tensor.rank() > 1 ? "\n    " : " "));
    BracketWriter(file, tensor).write(4);
  }
  file.write("\n}\n");
}

void write_c_header(FileWriter& file, const Checkpoint& checkpoint) {
  std::string stem = identifier(path_text(file.path().stem()));
  if (stem.empty() || stem[0] <= '9') stem = identifier("weights_" + stem);
  file.write(fmt::format(
      "/* Row-major arrays, written by refcnn. */\n#ifndef REFCNN_{0}_H\n"
      "#define REFCNN_{0}_H\n\n#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n",
      stem));
  std::set<std::string> taken;
  size_t renamed = 1;
  for (const auto& [key, tensor] : checkpoint) {
    const std::string wanted = stem + "_" + identifier(key);
    std::string name = wanted;
    const auto declared = [&] {
      return std::set{name, name + "_shape", upper_case(name) + "_SIZE"};
    };
    const auto is_taken = [&](const std::string& text) { return taken.contains(text); };
    while (is_reserved(name) || std::ranges::any_of(declared(), is_taken)) {
      name = fmt::format("{}_{}", wanted, ++renamed);
    }
    taken.merge(declared());

    std::string sizes;
    for (const int64_t size : tensor.rank() > 0 ? tensor.shape() : Shape{1}) {
      sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
    }
    file.write(fmt::format(
        "\n/* {}: {} */\n#define {}_SIZE {}\nstatic const size_t {}_shape[] = {{{}}};\n",
        comment_text(key), shape_text(tensor.shape()), upper_case(name), tensor.size(), name,
        sizes));
    write_c_array(file, name, tensor);
  }
  file.write("\n#endif\n");
}

}  // namespace refcnn
