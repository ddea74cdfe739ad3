// An identification as text and as JSON.
#include <algorithm>

#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/files/case_file.h"
#include "harness/identify/identify.h"

namespace lastbit {
namespace {

// "1x32: x[0, 0] = 0x3f80 (1), x[0, 1] to [0, 7] = 0xff80 (-Inf), and the rest is 0"
std::string describe_input(const Case& test) {
  constexpr int64_t kShown = 6;
  std::vector<std::string> parts;
  int64_t runs = 0;
  bool has_zeros = false;
  for (const auto& [name, tensor] : test.inputs) {
    const Shape& shape = tensor.shape();
    const auto code_at = [&, &codes = tensor](int64_t at) {
      return codes.at(at / shape.cols, at % shape.cols);
    };
    const auto index_of = [&](int64_t at) { return shape.describe_index(at / shape.cols, at % shape.cols); };
    for (int64_t first = 0, end = 0; first < shape.elements(); first = end) {
      while (end < shape.elements() && code_at(end) == code_at(first)) ++end;
      has_zeros |= code_at(first) == 0;
      if (code_at(first) == 0 || ++runs > kShown) continue;
      parts.push_back(text("{}{}{} = {}", name, index_of(first),
                           end - first > 1 ? " to " + index_of(end - 1) : "",
                           describe_code(tensor.format(), code_at(first))));
    }
  }
  if (runs > kShown) {
    parts.emplace_back("and more, which the JSON has");
  } else if (has_zeros) {
    parts.emplace_back(runs == 0 ? "all zeros" : "and the rest is 0");
  }
  return text("{}: {}", test.shape().describe(), join(parts));
}

std::string describe(const Witness& witness) {
  // Settings that expect the same of one element share a line.
  std::vector<Contrast> merged;
  for (const Contrast& contrast : witness.contrasts) {
    const auto same = std::ranges::find_if(merged, [&](const Contrast& other) {
      return other.returned == contrast.returned && other.expected == contrast.expected;
    });
    if (same == merged.end()) {
      merged.push_back(contrast);
    } else {
      same->setting += "," + split_setting(contrast.setting).second;
    }
  }
  constexpr std::size_t kShown = 3;
  std::string out = text("    given    {}\n", describe_input(witness.test));
  for (std::size_t i = 0; i < std::min(merged.size(), kShown); ++i) {
    if (i == 0 || merged[i].returned != merged[i - 1].returned)
      out += text("    returns  {}\n", merged[i].returned);
    out += text("             {} would give {}\n", merged[i].setting, merged[i].expected);
  }
  if (merged.size() > kShown) out += text("             and {} more\n", merged.size() - kShown);
  return out;
}

std::string describe(const Reading& reading) {
  const std::string share =
      reading.agreeing == reading.telling
          ? ""
          : text(" (on {} of the {} that tell)", reading.agreeing, counted(reading.telling, "probe"));
  std::string out;
  switch (reading.kind) {
    case Reading::Kind::told: out = text("{}={}{}", reading.name, reading.values.front(), share); break;
    case Reading::Kind::open:
      out = text("{}: not told, since no probe separates {}{}", reading.name, join(reading.values), share);
      if (reading.telling == 0) out += text(" ({})", reading.help);
      break;
    case Reading::Kind::unmatched:
      out = reading.name + ": matches nothing";
      if (reading.agreeing > 0) out += text(". The nearest is {}{}", reading.values.front(), share);
  }
  out += "\n";
  for (const Witness& witness : reading.witnesses) out += describe(witness);
  return out;
}

std::string describe_presets(const std::vector<NearPreset>& presets) {
  std::vector<std::string> matching;
  std::string out;
  for (const NearPreset& preset : presets) {
    if (preset.differences.empty()) {
      matching.push_back(preset.name);
    } else {
      out += text("Nearest preset: {}, but for its {}\n", preset.name, join(preset.differences, " "));
    }
  }
  if (!matching.empty()) out = text("Matching presets: {}\n", join(matching)) + out;
  for (const NearPreset& preset : presets) {
    for (const auto& [deviation, probes] : preset.known)
      out +=
          text("Known of {}, and may account for {}: {}\n", preset.name, counted(probes, "probe"), deviation);
  }
  return out;
}

Json json_of(const Witness& witness) {
  Json contrasts = Json::array();
  for (const Contrast& contrast : witness.contrasts) {
    contrasts.push_back(
        {{"returned", contrast.returned}, {"setting", contrast.setting}, {"expected", contrast.expected}});
  }
  return {{"input", describe_input(witness.test)},
          {"contrasts", contrasts},
          {"case", parse_json(to_json(SavedCase{witness.test}))}};
}

}  // namespace

std::string to_text(const Identification& found) {
  std::string out = text("IDENTIFY {} on {}: {}\n         {}\n\n", found.op, found.backend,
                         counted(found.probes, "probe"), found.call);
  for (const Reading& reading : found.readings) out += describe(reading);
  out += "\n";
  if (found.unexplained_example) {
    out += text("Unexplained: {} of {}, by a bug or a convention that is not listed. For example:\n{}",
                found.unexplained, counted(found.probes, "probe"), describe(*found.unexplained_example));
  } else if (found.is_of_dump) {
    out += "These conventions explain all of this dump.\n";
  } else {
    out +=
        "These conventions explain every answer. That is no check: probes have plain shapes and layouts.\n";
  }
  for (const auto& [reason, calls] : found.failures)
    out += text("Failed in {}: {}\n", counted(calls, "call"), reason);
  for (const auto& [reason, calls] : found.refusals)
    out += text("Refused {}: {}\n", counted(calls, "call"), reason);
  if (!found.omitted.empty())
    out += "Not seen, since the kernel left them out: " + join({found.omitted.begin(), found.omitted.end()}) +
           "\n";
  out += describe_presets(found.presets);
  if (!found.settings.empty()) out += "Check it with: " + join(found.settings, " ") + "\n";
  return printable(out);
}

std::string to_json(const Identification& found) {
  static constexpr std::array kKinds{"told", "open", "unmatched"};
  Json conventions = Json::object();
  for (const Reading& reading : found.readings) {
    Json witnesses = Json::array();
    for (const Witness& witness : reading.witnesses) witnesses.push_back(json_of(witness));
    conventions[reading.name] = {{"status", kKinds[static_cast<int>(reading.kind)]},
                                 {"values", reading.values},
                                 {"telling", reading.telling},
                                 {"agreeing", reading.agreeing},
                                 {"witnesses", witnesses}};
  }
  Json presets = Json::array();
  for (const NearPreset& preset : found.presets)
    presets.push_back({{"name", preset.name}, {"differences", preset.differences}, {"known", preset.known}});
  return dump_json(
      {{"format", "lastbit-identification"},
       {"version", kIdentificationVersion},
       {"op", found.op},
       {"backend", found.backend},
       {"call", found.call},
       {"conventions", conventions},
       {"presets", presets},
       {"settings", found.settings},
       {"probes", found.probes},
       {"unexplained", found.unexplained},
       {"unexplained_example", found.unexplained_example ? json_of(*found.unexplained_example) : Json()},
       {"failures", found.failures},
       {"refusals", found.refusals},
       {"omitted", found.omitted}});
}

}  // namespace lastbit
