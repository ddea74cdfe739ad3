// File access with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "harness/base/descriptor.h"
#include "harness/base/text.h"

namespace lastbit {

// An error that names its file already.
struct ReadError : Error {
  ReadError(const std::string& path, const std::string& cause)
      : Error("cannot read " + path + ": " + cause) {}
};

class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  std::int64_t size() const { return size_; }

  void read(std::int64_t offset, std::span<std::uint8_t> into) const;
  std::string read_text(std::int64_t offset, std::int64_t count) const;

 private:
  std::string path_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

// The file appears whole or not at all, and an earlier one survives a failure.
void write_file(const std::string& path, const std::vector<std::span<const std::uint8_t>>& parts);
void write_file(const std::string& path, std::string_view contents);

// Throws now what write_file would throw only after a long run.
void require_writable(const std::string& path);

inline std::span<const std::uint8_t> bytes_of(std::string_view contents) {
  return {reinterpret_cast<const std::uint8_t*>(contents.data()), contents.size()};
}

}  // namespace lastbit
