#include "remarks.h"

#include <algorithm>
#include <map>
#include <vector>

#include "call.h"
#include "warp.h"

namespace lb::emu {
namespace {

constexpr std::size_t kMostSuspects = 3;
constexpr std::size_t kMostPlaces = 8;

std::vector<std::string> caveats;
std::vector<Site> suspect_sites;
std::string suspect_text;

// The places that test each macro. Static initializers fill it.
std::map<std::string, std::vector<std::string>>& skipped_tests() {
  static std::map<std::string, std::vector<std::string>> tests;
  return tests;
}

void add_once(std::vector<std::string>& texts, const std::string& text) {
  if (std::ranges::find(texts, text) == texts.end()) texts.push_back(text);
}

std::string describe_skipped(const std::string& macro, const std::vector<std::string>& places) {
  std::string text =
      "the emulator does not define " + macro + ", so it skipped any code that a GPU has under the test at ";
  for (std::size_t i = 0; i < std::min(places.size(), kMostPlaces); ++i)
    text += (i == 0 ? "" : ", ") + places[i];
  if (places.size() > kMostPlaces) text += " and " + std::to_string(places.size() - kMostPlaces) + " more";
  return text;
}

}  // namespace

bool note_skipped_test(const char* macro, const char* place) {
  add_once(skipped_tests()[macro], place);
  return true;
}

void forget_remarks() {
  suspect_sites.clear();
  suspect_text.clear();
  caveats.clear();
  for (const auto& [macro, places] : skipped_tests()) caveats.push_back(describe_skipped(macro, places));
}

void add_caveat(const std::string& text) { add_once(caveats, text); }

const char* caveat(size_t index) { return index < caveats.size() ? caveats[index].c_str() : nullptr; }

bool is_new_suspect(const Site& site) {
  return suspect_sites.size() < kMostSuspects &&
         std::ranges::none_of(suspect_sites, [&](const Site& known) { return same_site(known, site); });
}

void add_suspect(const Site& site, const std::string& text) {
  suspect_sites.push_back(site);
  suspect_text += (suspect_text.empty() ? "" : "; ") + text;
}

const std::string& suspects() { return suspect_text; }

}  // namespace lb::emu
