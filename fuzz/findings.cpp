#include "fuzz/findings.h"

#include <algorithm>
#include <chrono>

#include "fuzz/stored_json.h"
#include "harness/base/files.h"
#include "harness/campaign/case_origin.h"

namespace lastbit::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path record_path(const Record& record) { return fs::path(record.path).replace_extension(".finding"); }

std::string digest_of(const std::string& contents) { return text("{:016x}", hash(0, contents)); }

// A saved finding is named OP-KIND-DIGEST.json.
Failure::Kind kind_in_name(const fs::path& path) {
  for (std::size_t kind = 0; kind < Failure::kKindNames.size(); ++kind) {
    if (path.filename().string().find(text("-{}-", Failure::kKindNames[kind])) != std::string::npos)
      return static_cast<Failure::Kind>(kind);
  }
  return Failure::Kind::error;
}

// Dates a mark that the user has added, changed or removed.
void notice_mark(Record& record) {
  const std::optional<KnownFailure>& mark = record.mark;
  const std::string digest = mark ? digest_of(Json{mark->reason, mark->kind, mark->backends}.dump()) : "";
  if (digest == record.mark_digest) return;
  std::error_code error;
  const auto edited = std::chrono::file_clock::to_sys(fs::last_write_time(record.path, error));
  record.mark_digest = digest;
  record.mark_changed = std::max<int64_t>(
      record.mark_changed + 1, error ? 0 : edited.time_since_epoch() / std::chrono::milliseconds(1));
  // Or undoing the edit would look like no edit. A source of a merge may be read-only.
  if (access(fs::path(record.path).parent_path().c_str(), W_OK) == 0) store(record);
}

// A merge may have copied a case that its shard has since shrunk and deleted.
void clear_what_it_stands_for(const Record& shrunk, std::vector<Record>& records) {
  for (Record& record : records) {
    const auto source = shrunk.shrunk_from.find(fs::path(record.path).filename());
    if (source == shrunk.shrunk_from.end()) continue;
    for (SubjectState& state : record.states) {
      const auto is_same = [&](const SubjectState& other) { return other.has_key_of(state); };
      if (std::ranges::any_of(shrunk.states, is_same))
        state.cleared = std::max(state.cleared, std::min(state.failed, source->second));
    }
  }
}

void copy_case(const std::string& from, const std::string& to) {
  with_contents(from, [&](const std::string& contents) { write_file(to, contents); });
}

// Of two files of one case, the one whose mark changed last wins, and otherwise one that a user edited.
void absorb_copy(Record own, const Record& theirs) {
  const bool is_users = !is_untouched(own);
  const bool takes_theirs = own.mark_digest == theirs.mark_digest ? !is_users && !is_untouched(theirs)
                                                                  : theirs.mark_changed > own.mark_changed;
  if (takes_theirs) {
    if (is_users) copy_case(own.path, text("{}.{}.replaced", own.path, digest_of_file(own.path)));
    copy_case(theirs.path, own.path);
  }
  own.join(theirs);
  store(std::move(own));
}

}  // namespace

std::vector<Record> load_records(const std::string& folder, Ops ops) {
  std::vector<Record> records;
  for (const fs::path& path : files_in(folder, ".json")) {
    with_contents(path, [&](const std::string& contents) {
      SavedCase saved = from_json(ops, contents);
      Failure noted{.kind = kind_in_name(path), .headline = saved.note};
      noted.calls = saved.calls;
      const SubjectState untried{.backend = "", .kind = noted.kind, .failed = 1};
      records.push_back({path, std::move(saved.test), saved.known_failure, noted, saved.source, {untried}});
      records.back().caveat = take_caveat(records.back().origin);
    });
  }
  for (Record& record : records) {
    const int64_t calls = record.failure.calls;
    with_contents(record_path(record), [&](const std::string& contents) { read_record(contents, record); });
    record.failure.calls = std::max(record.failure.calls, calls);
    notice_mark(record);
  }
  for (const Record& record : records) clear_what_it_stands_for(record, records);
  std::ranges::stable_partition(records, &Record::shrunk);
  return records;
}

void store(Record record) {
  with_contents(record_path(record), [&](const std::string& contents) {
    Record stored{.path = record.path, .test = {record.test.params}, .failure = {}};
    read_record(contents, stored);
    record.join(stored);
  });
  write_file(record_path(record), to_json(record));
}

void update(Record& record) {
  record.updated = std::max(milliseconds_now(), record.updated + 1);
  store(record);
}

std::string digest_of_file(const std::string& path) {
  std::string digest;
  with_contents(path, [&](const std::string& contents) { digest = digest_of(contents); });
  return digest;
}

bool is_untouched(const Record& record) { return digest_of_file(record.path) == record.digest; }

void remove(const Record& record) {
  std::error_code ignored;
  fs::remove(record.path, ignored);
  fs::remove(record_path(record), ignored);
}

void absorb_findings(const std::string& into, const std::string& from, Ops ops) {
  const std::vector<Record> own = load_records(into, ops);
  for (Record& theirs : load_records(from, ops)) {
    fs::path path = fs::path(into) / fs::path(theirs.path).filename();
    auto earlier = std::ranges::find(own, path.string(), &Record::path);
    // Users may give one name to different cases.
    while (earlier != own.end() && earlier->test != theirs.test) {
      path.replace_filename(
          text("{}-{}.json", path.stem().string(), digest_of(to_json(SavedCase{theirs.test}))));
      earlier = std::ranges::find(own, path.string(), &Record::path);
    }
    if (earlier != own.end()) {
      absorb_copy(*earlier, theirs);
      continue;
    }
    const std::string source = std::exchange(theirs.path, path);
    store(theirs);
    copy_case(source, path);
  }
}

}  // namespace lastbit::fuzz
