#include "loaders/hdf5/array.hpp"

#include <array>

#include "core/dtype.hpp"
#include "loaders/storage.hpp"

namespace refcnn {
namespace {

enum Hdf5Class {
  kFixedPoint,
  kFloatingPoint,
  kString = 3,
  kOpaqueBytes = 5,
  kEnumeration = 8,
  kVariableLength
};
constexpr std::array kHdf5ClassNames = {"unusual integer",
                                        "unusual floating-point",
                                        "time",
                                        "string",
                                        "bit field",
                                        "opaque",
                                        "compound",
                                        "reference",
                                        "enumerated",
                                        "variable-length",
                                        "array",
                                        "complex"};

/// A string in the global heap is given by its length, its collection's address and its index.
constexpr std::uint32_t kHeapReferenceSize = 16;

/// `properties` follow the header of an integer or floating-point type.
std::optional<DType> hdf5_number_type(int type_class, int flags, std::uint64_t size,
                                      Cursor& properties) {
  const std::uint64_t bits = 8 * size;
  if (properties.read<std::uint16_t>() != 0 || properties.read<std::uint16_t>() != bits)
    return std::nullopt;
  constexpr int kSigned = 8, kVaxOrder = 64;
  if (type_class == kFixedPoint)
    return dtype_from_name(fmt::format("{}int{}", flags & kSigned ? "" : "u", bits));
  properties.text(3);  // Where the exponent lies, its size, and where the fraction lies.
  const int fraction_bits = properties.read<std::uint8_t>();
  for (const auto& [dtype, own_bits] : {std::pair(DType::kFloat64, 52),
                                        {DType::kFloat32, 23},
                                        {DType::kFloat16, 10},
                                        {DType::kBFloat16, 7}}) {
    if (dtype_size(dtype) == size && own_bits == fraction_bits && (flags & kVaxOrder) == 0)
      return dtype;
  }
  return std::nullopt;
}

void read_datatype(Cursor cursor, Hdf5Array& array) {
  using Kind = Hdf5Array::Kind;
  const int type_class = cursor.read<std::uint8_t>() & 15;
  const int flags = cursor.read<std::uint16_t>();
  cursor.text(1);
  array.element_size = cursor.read<std::uint32_t>();
  if (array.element_size == 0) fail("the HDF5 file is damaged: a type has no size");
  array.type_name =
      type_class < std::ssize(kHdf5ClassNames) ? kHdf5ClassNames[type_class] : "unknown";
  std::optional<DType> dtype;
  if (type_class == kFixedPoint || type_class == kFloatingPoint) {
    dtype = hdf5_number_type(type_class, flags, array.element_size, cursor);
    array.big_endian = (flags & 1) != 0;
  } else if (type_class == kEnumeration) {
    // This is how h5py spells a boolean.
    const bool has_false = cursor.rest().find("FALSE") != std::string_view::npos;
    if (flags == 2 && array.element_size == 1 && has_false) dtype = DType::kBool;
  } else if (type_class == kString) {
    array.kind = Kind::kFixedText;
  } else if (type_class == kOpaqueBytes) {
    array.kind = Kind::kOpaque;
  } else if (type_class == kVariableLength && (flags & 15) == 1 &&
             array.element_size == kHeapReferenceSize) {
    array.kind = Kind::kHeapText;
  }
  if (!dtype) return;
  array.kind = Kind::kNumbers;
  array.dtype = *dtype;
}

Shape read_dataspace(Cursor cursor, const Reading& reading) {
  const int version = cursor.read<std::uint8_t>();
  if (version != 1 && version != 2)
    refuse_hdf5_feature(fmt::format("dataspace version {}", version));
  Shape shape(cursor.read<std::uint8_t>());
  reading.check_rank(shape.size());
  cursor.text(1);  // Whether the greatest sizes follow.
  constexpr int kNullSpace = 2;
  if (cursor.read<std::uint8_t>() == kNullSpace && version == 2) return {0};
  if (version == 1) cursor.text(4);
  for (int64_t& size : shape) size = cursor.read<int64_t>();
  return shape;
}

}  // namespace

Hdf5Array::Hdf5Array(const Bytes& datatype, const Bytes& dataspace, const Reading& reading)
    : shape(read_dataspace(Cursor(dataspace), reading)) {
  read_datatype(Cursor(datatype), *this);
}

void Hdf5Array::take_elements(Cursor cursor) {
  const std::uint64_t count = element_count(shape);
  if (count > cursor.remaining() / element_size) {
    fail("the HDF5 file is damaged: {} elements of {} bytes do not fit in {} bytes",
         shape_text(shape), element_size, cursor.remaining());
  }
  elements = cursor.bytes(count * element_size);
}

Tensor Hdf5Array::tensor() const {
  return view_tensor(Storage(elements), {dtype, shape, strides_of(shape), 0, big_endian});
}

std::vector<std::string> Hdf5Array::texts(Hdf5Source& source) const {
  source.reading().spend(elements.view.size() +
                         elements.view.size() / element_size * sizeof(std::string));
  std::vector<std::string> result;
  if (kind == Kind::kNumbers) {
    for (const double number : tensor().to_vector<double>())
      result.push_back(fmt::format("{}", number));
    return result;
  }
  for (Cursor cursor(elements); cursor.remaining() > 0;) {
    std::string_view text;
    if (kind == Kind::kFixedText) {
      text = cursor.text(element_size);
    } else {
      const auto length = cursor.read<std::uint32_t>();
      const auto collection = cursor.read<std::uint64_t>();
      const auto index = cursor.read<std::uint32_t>();
      if (length > 0) text = source.heap_object(collection, index).substr(0, length);
      source.reading().spend(text.size());
    }
    result.emplace_back(text.substr(0, text.find('\0')));
  }
  return result;
}

}  // namespace refcnn
