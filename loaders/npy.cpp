#include "loaders/npy.hpp"

#include <algorithm>
#include <charconv>

#include "core/dtype.hpp"
#include "loaders/cursor.hpp"
#include "loaders/pickle/torch.hpp"

namespace refcnn {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f8", DType::kFloat64}, {"f4", DType::kFloat32}, {"f2", DType::kFloat16},
    {"i8", DType::kInt64},   {"i4", DType::kInt32},   {"i2", DType::kInt16},
    {"i1", DType::kInt8},    {"u8", DType::kUInt64},  {"u4", DType::kUInt32},
    {"u2", DType::kUInt16},  {"u1", DType::kUInt8},   {"b1", DType::kBool}};

struct Header {
  std::string descr;
  bool fortran_order;
  Shape shape;
};

void skip_any(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header, a Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t place = header.find(key);
  if (place == std::string_view::npos) fail("the .npy header has no '{}'", key);
  header.remove_prefix(place + key.size());
  skip_any(header, "'\"");
  skip_any(header, ": ");
  return header;
}

Shape parse_sizes(std::string_view text, const Reading& reading) {
  if (!text.starts_with('(')) fail("the shape in the .npy header is not a tuple");
  text.remove_prefix(1);
  Shape shape;
  for (skip_any(text, " "); !text.starts_with(')'); skip_any(text, "L, ")) {
    const auto parsed =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (parsed.ec != std::errc()) fail("the shape in the .npy header is damaged or overflows");
    text.remove_prefix(parsed.ptr - text.data());
    reading.check_rank(shape.size());
  }
  return shape;
}

Header parse_header(std::string_view text, const Reading& reading) {
  std::string_view descr = value_of(text, "descr");
  if (descr.starts_with('[')) fail("structured dtypes are not supported: save each field alone");
  skip_any(descr, "'\"");
  const std::string_view order = value_of(text, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    fail("fortran_order in the .npy header is neither True nor False");
  }
  return {std::string(descr.substr(0, descr.find_first_of("'\""))), order.starts_with("True"),
          parse_sizes(value_of(text, "shape"), reading)};
}

/// Steps to the header's text and gives its length.
size_t read_preamble(Cursor& cursor) {
  if (cursor.text(kMagic.size()) != kMagic) fail("it is not a .npy file");
  const int version = cursor.read<std::uint8_t>();
  cursor.read<std::uint8_t>();
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  return version == 1 ? cursor.read<std::uint16_t>() : cursor.read<std::uint32_t>();
}

/// `head` holds at least the header of `whole`. `name` is empty for a file of its own.
void read_array(const Bytes& head, const Storage& whole, const std::string& name,
                Reading& reading) {
  Cursor cursor(head);
  const Header header = parse_header(cursor.text(read_preamble(cursor)), reading);
  const Storage data = whole.part(cursor.position(), whole.size() - cursor.position());
  if (const auto view = numpy_view(header.descr, header.shape, header.fortran_order)) {
    reading.add(name.empty() ? std::string(kBareName) : name, numpy_tensor(data, *view));
  } else if (header.descr.find('O') != std::string::npos) {
    read_pickle_as(name, data.read(), reading);
  } else if (name.empty()) {
    fail("the array's dtype '{}' does not hold numbers", header.descr);
  } else {
    reading.note(name,
                 fmt::format("array of {}, shape {}", header.descr, shape_text(header.shape)));
  }
}

/// NumPy has no bfloat16 or float8; float32 holds all their values.
Tensor in_numpy_type(const Tensor& tensor) {
  const bool known = std::any_of(std::begin(kTypeCodes), std::end(kTypeCodes),
                                 [&](const auto& code) { return code.second == tensor.dtype(); });
  return known ? tensor : tensor.cast(DType::kFloat32);
}

std::string header_for(const Tensor& tensor) {
  std::string text = dtype_size(tensor.dtype()) == 1 ? "{'descr': '|" : "{'descr': '<";
  for (const auto& [code, dtype] : kTypeCodes) {
    if (dtype == tensor.dtype()) text += code;
  }
  text += "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape()) text += std::to_string(size) + ", ";
  text += "), }";
  constexpr int64_t kPreamble = 10;
  text.resize(round_up(kPreamble + text.size() + 1, 64) - kPreamble - 1, ' ');
  text += '\n';
  if (text.size() > 0xFFFF) fail("a tensor of rank {} does not fit a .npy file", tensor.rank());
  const char version_and_length[] = {1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4) + text;
}

}  // namespace

std::optional<View> numpy_view(std::string_view descr, Shape shape, bool fortran_order) {
  std::string_view code = descr;
  skip_any(code, "<>|=");
  if (code.starts_with('c')) fail("complex dtypes are not supported: save the two parts alone");
  if (code.starts_with('V')) fail("structured dtypes are not supported: save each field alone");
  if (code.find_first_of("OSUMm") == 0) return std::nullopt;
  element_count(shape);
  Shape strides = strides_of(fortran_order ? Shape(shape.rbegin(), shape.rend()) : shape);
  if (fortran_order) std::reverse(strides.begin(), strides.end());
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) return View{dtype, shape, strides, 0, descr.starts_with('>')};
  }
  fail("the dtype '{}' is not supported", descr.substr(0, 40));
}

Tensor numpy_tensor(const Storage& data, const View& view) {
  const size_t wanted = element_count(view.shape) * dtype_size(view.dtype);
  if (data.size() != wanted) {
    fail("{}: {} of shape {} takes {} bytes, but there are {}",
         data.size() < wanted ? "the array is truncated" : "more data follows the array",
         dtype_name(view.dtype), shape_text(view.shape), wanted, data.size());
  }
  return view_tensor(data, view);
}

bool is_npy(const Bytes& content) { return as_text(content.view).starts_with(kMagic); }

void read_npy(const Bytes& content, Reading& reading) {
  read_array(content, Storage(content), "", reading);
}

void write_npy(FileWriter& file, const Checkpoint& checkpoint) {
  if (checkpoint.size() != 1) {
    fail("a .npy file holds one tensor, but there are {}: pick one, or write .npz",
         checkpoint.size());
  }
  const Tensor tensor = in_numpy_type(checkpoint.begin()->tensor);
  file.write(header_for(tensor));
  file.write(tensor.bytes());
}

bool is_npz(const Zip& zip) {
  return zip.names().empty() ||
         std::any_of(zip.names().begin(), zip.names().end(),
                     [](const std::string& name) { return name.ends_with(kExtension); });
}

void read_npz(const Zip& zip, Reading& reading) {
  constexpr size_t kLongestPreamble = 12;
  for (const std::string& member : zip.names()) {
    if (!member.ends_with(kExtension)) {
      reading.note(member, fmt::format("{} bytes", zip.storage(member).size()));
      continue;
    }
    const std::string name = member.substr(0, member.size() - kExtension.size());
    within(name, [&] {
      Cursor preamble(zip.head(member, kLongestPreamble));
      const size_t length = read_preamble(preamble);
      read_array(zip.head(member, preamble.position() + length), zip.storage(member), name,
                 reading);
    });
  }
}

void write_npz(FileWriter& file, const Checkpoint& checkpoint) {
  ZipWriter zip(file);
  for (const NamedTensor& entry : checkpoint) {
    const Tensor tensor = in_numpy_type(entry.tensor);
    zip.add(entry.name + std::string(kExtension), header_for(tensor), tensor.bytes());
  }
  zip.finish();
}

}  // namespace refcnn
