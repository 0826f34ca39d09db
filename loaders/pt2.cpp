#include "loaders/pt2.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/json_value.hpp"
#include "loaders/pickle/torch.hpp"

namespace refcnn {
namespace {

/// Up to PyTorch 2.7.
constexpr const char* kOldProgram = "serialized_exported_program.json";

/// Where an archive keeps its program.
struct ProgramPlace {
  std::string root;
  /// "model", unless package_pt2 was given another.
  std::string name;
  std::string member;
};

/// Each is a member ROOT/models/NAME.json.
std::vector<ProgramPlace> programs_in(const Zip& zip) {
  if (const auto root = zip.folder_of(kOldProgram)) return {{*root, "model", *root + kOldProgram}};
  auto root = zip.folder_of("archive_format");
  if (!root) root = zip.folder_of("models/model.json");
  if (!root) return {};
  constexpr std::string_view kExtension = ".json";
  const std::string folder = *root + "models/";
  std::vector<ProgramPlace> programs;
  for (const std::string& member : zip.names()) {
    if (!member.starts_with(folder) || !member.ends_with(kExtension)) continue;
    const size_t length = member.size() - folder.size() - kExtension.size();
    programs.push_back({*root, member.substr(folder.size(), length), member});
  }
  return programs;
}

ProgramPlace only_program(const Zip& zip) {
  const std::vector<ProgramPlace> programs = programs_in(zip);
  if (programs.empty()) {
    fail(
        "this .pt2 holds no exported program: AOTInductor's packages are machine code. Save it "
        "with torch.export.save");
  }
  if (programs.size() == 1) return programs.front();
  std::vector<std::string> names;
  for (const ProgramPlace& program : programs) names.push_back("'" + program.name + "'");
  fail("this .pt2 holds {} programs, {}: save the one to run with torch.export.save", names.size(),
       listed(names));
}

Shape sizes_in(const JsonValue& list) {
  Shape sizes;
  for (const JsonValue& size : list.list()) sizes.push_back(size.at("as_int").integer());
  return sizes;
}

Tensor read_record(const Zip& zip, const std::string& folder, const JsonValue& record,
                   Reading& reading, bool big_endian) {
  if (record.at("use_pickle").boolean()) fail("it is a custom object or a subclass of Tensor");
  const JsonValue& meta = record.at("tensor_meta");
  const View view{pt2_dtype(meta.at("dtype").integer()), sizes_in(meta.at("sizes")),
                  sizes_in(meta.at("strides")), meta.at("storage_offset").at("as_int").integer(),
                  big_endian};
  reading.check_rank(view.shape.size());
  if (view.strides.size() != view.shape.size()) fail("its sizes and strides differ in number");
  return view_tensor(zip.storage(folder + record.at("path_name").text()), view);
}

/// `kind` is "weights" or "constants".
void read_tensors(const Zip& zip, Reading& reading, const std::string& kind,
                  const std::string& old_member) {
  const ProgramPlace program = only_program(zip);
  const std::string root = program.root, folder = root + "data/" + kind + "/";
  const std::string config = folder + program.name + "_" + kind + "_config.json";
  // Before PyTorch 2.9 the tensors are a whole torch.save file.
  for (const std::string& member : {root + old_member, folder + program.name + ".pt"}) {
    if (zip.contains(config) || !zip.contains(member)) continue;
    const Bytes content = zip.read(member);
    if (content.view.empty()) return;
    const Zip inner(content, reading);
    if (!is_torch_zip(inner)) fail("'{}' is not a PyTorch file", member);
    return read_torch_zip(inner, reading);
  }
  const std::string order = root + "byteorder";
  const bool big_endian = zip.contains(order) && as_text(zip.read(order).view) == "big";
  const JsonValue json = within(
      config, [&] { return JsonValue::parse(as_text(zip.read(config).view), reading.limits()); });
  for (const JsonValue::Member& record : json.at("config").object()) {
    reading.add(record.key, within("tensor '" + record.key + "'", [&] {
                  return read_record(zip, folder, record.value, reading, big_endian);
                }));
  }
}

}  // namespace

bool is_pt2(const Zip& zip) { return zip.folder_of("archive_format") || !programs_in(zip).empty(); }

void read_pt2(const Zip& zip, Reading& reading) {
  read_tensors(zip, reading, "weights", "serialized_state_dict.pt");
}

void read_pt2_constants(const Zip& zip, Reading& reading) {
  read_tensors(zip, reading, "constants", "serialized_constants.pt");
}

Bytes read_pt2_program(const Zip& zip) { return zip.read(only_program(zip).member); }

DType pt2_dtype(int64_t code) {
  static const std::map<int64_t, DType> types = {
      {1, DType::kUInt8},      {2, DType::kInt8},    {3, DType::kInt16},
      {4, DType::kInt32},      {5, DType::kInt64},   {6, DType::kFloat16},
      {7, DType::kFloat32},    {8, DType::kFloat64}, {12, DType::kBool},
      {13, DType::kBFloat16},  {28, DType::kUInt16}, {29, DType::kFloat8E4M3FN},
      {30, DType::kFloat8E5M2}};
  const auto found = types.find(code);
  if (found == types.end()) {
    fail("the element type {} is not supported",
         code >= 9 && code <= 11 ? "complex" : std::to_string(code));
  }
  return found->second;
}

}  // namespace refcnn
