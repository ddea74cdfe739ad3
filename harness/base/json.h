// Strict reading of JSON that came from a user. Errors name the place, as in "tensors.x.offset".
#pragma once

#include <nlohmann/json.hpp>

namespace lastbit {

// Keeps the order of keys, which is for readers.
using Json = nlohmann::ordered_json;

// Refuses a repeated key, and more nesting or values than any of our formats needs.
Json parse_json(std::string_view source);

// Two-space indents and a final newline. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value);

class JsonView {
 public:
  JsonView(const Json& value, std::string place) : value_(&value), place_(std::move(place)) {}

  const Json& raw() const { return *value_; }
  const std::string& place() const { return place_; }

  bool has(const std::string& key) const;
  JsonView operator[](const std::string& key) const;
  std::vector<std::pair<std::string, JsonView>> members() const;
  std::vector<JsonView> elements() const;
  void allow_keys(const std::vector<std::string>& keys) const;

  const std::string& string() const;
  std::int64_t count(std::int64_t most = INT64_MAX) const;  // An integer from 0 to `most`.

 private:
  void require(bool holds, const std::string& what) const;
  JsonView child(const Json& value, const std::string& key) const;

  const Json* value_;
  std::string place_;
};

}  // namespace lastbit
