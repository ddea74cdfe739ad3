#include "harness/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include "harness/base/text.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::string& path) {
  fail("cannot write {}: {}", path, std::strerror(errno));
}

// A device or a pipe, such as /dev/stdout, is written in place: renaming over it would replace it.
bool is_special(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

class PendingFile {
 public:
  explicit PendingFile(const std::string& path) : shown_(path) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) fail("cannot write {}: it is a folder", path);
    if (is_special(path)) {
      descriptor_ = Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    } else {
      target_ = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path, ignored) : fs::path(path);
      temporary_ = unused_name();
      descriptor_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    }
    if (descriptor_.get() < 0) fail_to_write(shown_);
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  void append(std::span<const std::uint8_t> bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_to_write(shown_);
      if (written > 0) bytes = bytes.subspan(written);
    }
  }

  void commit() {
    if (target_.empty()) return;
    if (fsync(descriptor_.get()) != 0) fail_to_write(shown_);
    if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write(shown_);
    temporary_.clear();
  }

 private:
  // Random, since machines that share a folder also share process ids.
  fs::path unused_name() const {
    std::random_device random;
    return target_.parent_path() / text(".lastbit-{:08x}{:08x}.tmp", random(), random());
  }

  std::string shown_;
  fs::path target_;
  fs::path temporary_;
  Descriptor descriptor_;
};

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  struct stat status{};
  if (descriptor_.get() < 0 || fstat(descriptor_.get(), &status) != 0) {
    throw ReadError(path_, std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    throw ReadError(path_, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  size_ = status.st_size;
}

void InputFile::read(std::int64_t offset, std::span<std::uint8_t> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_.get(), into.data(), into.size(), offset);
    if (count == 0) fail("{} is cut short: it ends at byte {}", path_, with_commas(offset));
    if (count < 0) throw ReadError(path_, std::strerror(errno));
    into = into.subspan(count);
    offset += count;
  }
}

std::string InputFile::read_text(std::int64_t offset, std::int64_t count) const {
  std::string contents(count, '\0');
  read(offset, {reinterpret_cast<std::uint8_t*>(contents.data()), contents.size()});
  return contents;
}

void write_file(const std::string& path, const std::vector<std::span<const std::uint8_t>>& parts) {
  PendingFile file(path);
  for (const auto part : parts) file.append(part);
  file.commit();
}

void write_file(const std::string& path, std::string_view contents) {
  write_file(path, {bytes_of(contents)});
}

void require_writable(const std::string& path) {
  if (!is_special(path)) const PendingFile probe(path);
}

}  // namespace lastbit
