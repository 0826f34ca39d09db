// safetensors files, and the JSON index of a checkpoint in shards.
#pragma once

#include "loaders/file_writer.hpp"
#include "loaders/reading.hpp"

namespace refcnn {

bool is_safetensors(const Bytes& content);
void read_safetensors(const Bytes& content, Reading& reading);
void write_safetensors(FileWriter& file, const Checkpoint& checkpoint);

bool is_shard_index(const Bytes& content);
/// Each tensor's name with the name of its shard.
std::vector<std::pair<std::string, std::string>> read_shard_index(const Bytes& content,
                                                                  const Reading& reading);

}  // namespace refcnn
