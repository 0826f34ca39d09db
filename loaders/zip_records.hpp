// The constants of the ZIP format (PKWARE's APPNOTE 6.3) that reading and writing share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace refcnn::zip_records {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

constexpr std::size_t kLocalHeaderSize = 30;

/// A 32-bit size or offset with this value has its real one in the extra field kZip64Field.
constexpr std::uint32_t kInZip64Field = 0xFFFFFFFF;
constexpr std::uint16_t kZip64Field = 1;

}  // namespace refcnn::zip_records
