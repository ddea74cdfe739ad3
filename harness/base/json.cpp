#include "harness/base/json.h"

#include <algorithm>
#include <set>

#include "harness/base/text.h"

namespace lastbit {
namespace {

// Builds the value without ordered_json's search for each new key, which is quadratic in a large header.
class StrictBuilder final : public nlohmann::json_sax<Json> {
 public:
  Json take() { return std::move(root_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*spelled*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!open_.back().keys.insert(name).second) fail("the key '{}' appears twice", name);
    open_.back().key = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string message = error.what();
    fail("it is not valid JSON, or is cut short: {}", message.substr(message.find("] ") + 2, 200));
  }

 private:
  struct Container {
    Json value;
    std::set<std::string> keys = {};
    std::string key = {};
  };

  bool open(Json empty) {
    constexpr std::size_t kMaxDepth = 32;
    if (open_.size() == kMaxDepth) fail("its JSON is nested more than {} deep", kMaxDepth);
    open_.push_back({std::move(empty)});
    return true;
  }

  bool close() {
    Json finished = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(finished));
  }

  bool add(Json value) {
    // Each takes many times the memory of its text.
    constexpr std::int64_t kMaxValues = 4'000'000;
    if (++values_ > kMaxValues) fail("its JSON holds more than {} values", with_commas(kMaxValues));
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.value.is_array()) {
      parent.value.push_back(std::move(value));
    } else {
      parent.value.get_ref<Json::object_t&>().emplace_back(std::move(parent.key), std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
  Json root_;
  std::int64_t values_ = 0;
};

}  // namespace

Json parse_json(std::string_view source) {
  StrictBuilder builder;
  Json::sax_parse(source, &builder);
  return builder.take();
}

std::string dump_json(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void JsonView::require(bool holds, const std::string& what) const {
  if (!holds) fail("{} must be {}", place_.empty() ? "the top level" : place_, what);
}

JsonView JsonView::child(const Json& value, const std::string& key) const {
  return {value, place_.empty() ? key : place_ + "." + key};
}

bool JsonView::has(const std::string& key) const {
  require(value_->is_object(), "an object");
  return value_->contains(key);
}

JsonView JsonView::operator[](const std::string& key) const {
  require(has(key), text("an object with the key '{}'", key));
  return child(value_->at(key), key);
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  require(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonView>> all;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>())
    all.emplace_back(key, child(value, key));
  return all;
}

std::vector<JsonView> JsonView::elements() const {
  require(value_->is_array(), "a list");
  std::vector<JsonView> all;
  for (const Json& value : *value_) all.emplace_back(value, text("{}[{}]", place_, all.size()));
  return all;
}

void JsonView::allow_keys(const std::vector<std::string>& keys) const {
  for (const auto& [key, member] : members()) {
    if (std::ranges::count(keys, key) == 0)
      fail("unknown key '{}'. Legal there: {}", member.place(), join(keys));
  }
}

const std::string& JsonView::string() const {
  require(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::int64_t JsonView::count(std::int64_t most) const {
  require(value_->is_number_unsigned() && value_->get<std::uint64_t>() <= static_cast<std::uint64_t>(most),
          most == INT64_MAX ? "an integer, 0 or more" : text("an integer from 0 to {}", most));
  return value_->get<std::int64_t>();
}

}  // namespace lastbit
