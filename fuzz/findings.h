// The findings folder of a corpus: saved cases, which users may add and edit, each with a record beside it.
#pragma once

#include "fuzz/record.h"

namespace lastbit::fuzz {

// Shrunk ones first. A saved case that has no record gets one that says what its note does.
std::vector<Record> load_records(const std::string& folder, Ops ops);

// Joins it with the record in the file, which another shard may have written.
void store(Record record);

// Stores it as the latest state.
void update(Record& record);

// Empty if there is no such file.
std::string digest_of_file(const std::string& path);

// Whether the case is still as lastbit wrote it.
bool is_untouched(const Record& record);

void remove(const Record& record);

void absorb_findings(const std::string& into, const std::string& from, Ops ops);

}  // namespace lastbit::fuzz
