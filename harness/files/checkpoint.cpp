// A checkpoint that is split into safetensors files, with or without the index that Hugging Face writes.
#include <algorithm>
#include <filesystem>
#include <set>

#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/files/tensor_file.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxIndexBytes = 100'000'000;

std::vector<StoredTensor> open_shard(const fs::path& path) {
  return detail::open_container(std::make_shared<const InputFile>(path));
}

std::map<std::string, std::set<std::string>> names_by_shard(const InputFile& index) try {
  if (index.size() > kMaxIndexBytes)
    fail("it has {} bytes, and the limit is {}", with_commas(index.size()), with_commas(kMaxIndexBytes));
  const Json json = parse_json(index.read_text(0, index.size()));
  std::map<std::string, std::set<std::string>> names;
  for (const auto& [name, shard] : JsonView(json, "")["weight_map"].members()) {
    const fs::path path = shard.string();
    if (path.is_absolute() || std::count(path.begin(), path.end(), "..") > 0)
      fail("the shard {} is outside the index's folder", shard.string());
    names[shard.string()].insert(name);
  }
  return names;
} catch (const Error& error) {
  fail("cannot read {} as the index of a checkpoint: {}", index.path(), error.what());
}

}  // namespace

std::vector<StoredTensor> detail::open_shard_index(const InputFile& index) {
  std::vector<StoredTensor> tensors;
  for (auto& [shard, names] : names_by_shard(index)) {
    for (StoredTensor& tensor : open_shard(fs::path(index.path()).parent_path() / shard)) {
      if (names.erase(tensor.name) > 0) tensors.push_back(std::move(tensor));
    }
    if (!names.empty())
      fail("{} puts {} in {}, which has no such tensor", index.path(), *names.begin(), shard);
  }
  return tensors;
}

std::vector<StoredTensor> detail::open_shard_folder(const std::string& folder) {
  std::set<std::string> indexes;
  std::set<std::string> shards;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    if (path.filename().string().starts_with('.')) continue;
    if (path.string().ends_with(".safetensors.index.json")) indexes.insert(path);
    if (path.extension() == ".safetensors") shards.insert(path);
  }
  if (error) throw ReadError(folder, error.message());
  if (indexes.size() > 1)
    fail("{} holds several checkpoints. Name one: {}", folder, join({indexes.begin(), indexes.end()}));
  if (!indexes.empty()) return open_shard_index(InputFile(*indexes.begin()));
  if (shards.empty()) fail("{} is a folder with no .safetensors file in it", folder);

  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> shard_of;
  for (const std::string& shard : shards) {
    for (StoredTensor& tensor : open_shard(shard)) {
      if (const auto [first, is_new] = shard_of.emplace(tensor.name, shard); !is_new)
        fail("both {} and {} have a tensor '{}'. Name one file", first->second, shard, tensor.name);
      tensors.push_back(std::move(tensor));
    }
  }
  return tensors;
}

}  // namespace lastbit
