#include "tools/train/checkpoint_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

#include "weft/models/internal/hub.h"
#include "weft/models/internal/support.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

// The open folder. flock() on it is the claim, and a record lock says that the claim will soon end.
std::atomic<int> descriptor = -1;

bool release_is_announced() {
  struct flock query{.l_type = F_WRLCK};
  return fcntl(descriptor, F_OFD_GETLK, &query) == 0 && query.l_type != F_UNLCK;
}

// On a file system without locks, every run gets the folder.
bool try_lock() { return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

bool lock(const std::string& path) {
  if (try_lock()) return true;
  if (release_is_announced()) {
    std::fprintf(stderr, "waiting for the run that is saving to %s and stopping\n", path.c_str());
  }
  constexpr std::chrono::milliseconds kPause(100);
  while (release_is_announced()) std::this_thread::sleep_for(kPause);
  std::this_thread::sleep_for(kPause);  // Closing a file drops its record lock before its flock().
  return try_lock();
}

bool is_open_folder(const std::string& path) {
  struct stat opened{}, named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

std::optional<fs::file_time_type> time_of_checkpoint(const std::string& folder) {
  std::error_code absent;
  const fs::file_time_type time = fs::last_write_time(checkpoint_in(folder), absent);
  return absent ? std::nullopt : std::optional(time);
}

}  // namespace

std::string checkpoint_in(const std::string& folder) {
  return fs::path(folder) / models::kCheckpointName;
}

CheckpointFolder::CheckpointFolder(const std::string& path) {
  if (path.empty()) {
    claim_new();
  } else if (!claim(path)) {
    fail("another run is saving to ", path, ": wait for it, or choose another --checkpoint");
  }
  written_ = time_of_checkpoint(path_);
}

CheckpointFolder::~CheckpointFolder() {
  if (is_open_folder(path_)) {
    for (const fs::path& folder : made_) rmdir(folder.c_str());
  }
  close(descriptor.exchange(-1));
}

void CheckpointFolder::save(absl::FunctionRef<void(const std::string& file)> write) {
  const std::string folder = path_;
  const bool is_claimed = is_open_folder(folder) || claim(folder);
  if (const auto found = time_of_checkpoint(folder); !is_claimed || (found && found != written_)) {
    claim_new();
    std::fprintf(stderr, "\nanother run has taken %s, so this one saves to %s\n", folder.c_str(),
                 path_.c_str());
  }
  write(checkpoint_in(path_));
  written_ = time_of_checkpoint(path_);
}

void CheckpointFolder::announce_release() {
  struct flock mark{.l_type = F_RDLCK};
  fcntl(descriptor, F_OFD_SETLK, &mark);
}

bool CheckpointFolder::claim(const std::string& path) {
  // A run that ends removes its empty folder, perhaps after this one has opened it.
  do {
    close(descriptor.exchange(-1));
    made_.clear();
    std::error_code error;
    for (fs::path part = path; !part.empty() && !fs::exists(part, error) && !error;
         part = part.parent_path()) {
      made_.push_back(part);
    }
    fs::create_directories(path, error);
    if (!error) descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 || access(path.c_str(), W_OK | X_OK) != 0) {
      fail("cannot write a checkpoint in ", path, ": ",
           std::strerror(error ? error.value() : errno));
    }
    if (!lock(path)) {
      close(descriptor.exchange(-1));
      return false;
    }
  } while (!is_open_folder(path));
  path_ = path;
  return true;
}

void CheckpointFolder::claim_new() {
  for (int number = 1;; ++number) {
    const std::string name = absl::StrCat("weft-checkpoint-", number);
    if (mkdir(name.c_str(), 0777) != 0) {
      if (errno == EEXIST) continue;
      fail("cannot make a folder for the checkpoint here: ", std::strerror(errno),
           "; give --checkpoint=FOLDER");
    }
    if (!claim(name)) continue;
    made_ = {name};
    return;
  }
}

}  // namespace weft::train
