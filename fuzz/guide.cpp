#include "fuzz/guide.h"

#include <algorithm>
#include <filesystem>

#include "fuzz/guide_wire.h"
#include "harness/base/install.h"
#include "harness/base/socket_io.h"
#include "harness/base/text.h"
#include "harness/draw/draw.h"

namespace lastbit::fuzz {

Guide::Guide(std::uint64_t seed) {
  const std::string program = library_folder() + "/lastbit-guide";
  if (!std::filesystem::exists(program)) return;
  // Results reach libFuzzer later than its mutations do, so its entropic schedule would credit the wrong
  // parents.
  const std::vector<std::string> arguments{program,
                                           text("-seed={}", seed % INT32_MAX + 1),
                                           text("-max_len={}", kDrawBytes),
                                           "-entropic=0",
                                           "-mutate_depth=3",
                                           "-reduce_inputs=0",
                                           "-timeout=0",
                                           "-report_slow_units=2000000000",
                                           "-rss_limit_mb=0",
                                           "-handle_int=0",
                                           "-handle_term=0",
                                           "-verbosity=0"};
  const Descriptor chatter = new_memory_file("lastbit-guide");
  process_ = std::make_unique<ChildProcess>(arguments, std::vector<std::string>(),
                                            std::map<int, int>{{STDERR_FILENO, chatter.get()}});
}

bool Guide::has_seen(const std::vector<std::uint32_t>& coverage) const {
  return std::ranges::all_of(coverage, [&](std::uint32_t feature) { return numbers_.contains(feature); });
}

void Guide::learn(const Input& input, const std::vector<std::uint32_t>& coverage) {
  std::vector<std::uint32_t> features;
  features.reserve(coverage.size());
  for (const std::uint32_t feature : coverage)
    features.push_back(
        numbers_.try_emplace(feature, (numbers_.size() + 1) % guide_wire::kCounters).first->second);
  if (process_ && !input.empty()) {
    const guide_wire::Request request{static_cast<std::uint32_t>(std::min(input.size(), kDrawBytes)),
                                      static_cast<std::uint32_t>(features.size())};
    const int socket = process_->socket();
    require(send_all(socket, &request, sizeof request) &&
            send_all(socket, input.data(), request.input_bytes) &&
            send_all(socket, features.data(), features.size() * sizeof(std::uint32_t)));
  }
}

Input Guide::mutate() {
  const guide_wire::Request request{};
  std::uint32_t length = 0;
  const int socket = process_->socket();
  require(send_all(socket, &request, sizeof request) && receive_all(socket, &length, sizeof length));
  Input input(length);
  require(receive_all(socket, input.data(), length));
  return input;
}

void Guide::require(bool connected) {
  if (!connected) fail("lastbit-guide ended: {}", process_->reap().describe());
}

}  // namespace lastbit::fuzz
