#include "weft/runtime/program/disk_cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "tests/scratch_folder.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/program/program_file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

// Returns the constant [7, 8], from the only branch of a conditional.
Program sample() {
  static constexpr int32_t kNumbers[] = {7, 8};
  const ArrayType type{i32, {2}};
  const Step copy{Step::Copy(), 0, 1, 1, {}, {"copy", "i32[2]", "a/b", true, 1, 16, "m"}};
  return {.signature = {{}, {{type}}},
          .stats = {.copies = 1},
          .buffers = {{Buffer::Space::constant, 0, 8}, {Buffer::Space::result, 0, 8}},
          .slots = {0, 1},
          .constants = {Array::borrow(type, kNumbers)},
          .steps = {{.action = Step::Conditional(), .read_slots = 1, .bodies = {{copy}}}}};
}

std::string serialize_program(const std::string& name, const Program& program) {
  return serialize_program_file({.entries = {{.name = name, .program = program}}});
}

TEST(ProgramFile, ReadsWhatItWrote) {
  const StoredEntry stored =
      deserialize_program_file(serialize_program("sample", sample())).value().entries[0];
  EXPECT_EQ(stored.name, "sample");
  EXPECT_EQ(serialize_program("sample", *stored.program), serialize_program("sample", sample()));
  const std::vector<Array> results =
      Client::of_process().load(*stored.program, {}).value()->call({}).value();
  EXPECT_THAT(results[0].elements<int32_t>(), ElementsAre(7, 8));
}

TEST(ProgramFile, RefusesEveryTruncationAndEveryChangedByte) {
  const std::string bytes = serialize_program("", sample());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 0x10;
    EXPECT_FALSE(deserialize_program_file(changed).ok()) << i;
    EXPECT_FALSE(deserialize_program_file(bytes.substr(0, i)).ok()) << i;
  }
  std::string newer = bytes;
  newer[8] = 9;
  EXPECT_THAT(std::string(deserialize_program_file(newer).status().message()),
              HasSubstr("version 9"));
}

TEST(ProgramFile, RefusesTablesThatPointNowhere) {
  Program bad_slot = sample(), bad_buffer = sample();
  bad_slot.slots[0] = -1;
  bad_buffer.buffers[0].space = Buffer::Space::arena;
  EXPECT_FALSE(deserialize_program_file(serialize_program("", bad_slot)).ok());
  EXPECT_FALSE(deserialize_program_file(serialize_program("", bad_buffer)).ok());
}

TEST(DiskCache, ABadEntryIsAMissAndIsReplaced) {
  const ScratchFolder folder;
  const DiskCache cache(folder / "new/cache");
  const std::string path = folder / "new/cache/a.weft-cache";
  EXPECT_FALSE(cache.find("a"));
  cache.insert("a", sample());
  const std::function<void()> damages[] = {
      [&] { fs::resize_file(path, 100); },
      [&] { write_file(path, serialize_program("b", sample())).IgnoreError(); },
      [&] { fs::permissions(path, fs::perms::all); }};
  for (const auto& damage : damages) {
    ASSERT_TRUE(cache.find("a"));
    damage();
    EXPECT_FALSE(cache.find("a"));
    cache.insert("a", sample());
  }
  EXPECT_TRUE(cache.find("a"));
}

TEST(DiskCache, EvictsWhatWasUsedLongestAgoAndNothingElse) {
  const ScratchFolder folder;
  const std::string other = folder.write("model.weft", std::string(10'000, 'x'));
  const DiskCache cache(folder.path(), 2 * serialize_program("a", sample()).size());
  int hours = 3;
  for (const std::string key : {"a", "b"}) {
    cache.insert(key, sample());
    fs::last_write_time(folder / (key + ".weft-cache"),
                        fs::file_time_type::clock::now() - std::chrono::hours(hours--));
  }
  EXPECT_TRUE(cache.find("a"));
  cache.insert("c", sample());
  EXPECT_TRUE(cache.find("a") && cache.find("c") && fs::exists(other));
  EXPECT_FALSE(cache.find("b"));
}

TEST(DiskCache, ReadersSeeWholeEntriesWhileTwoWrite) {
  const ScratchFolder folder;
  const DiskCache cache(folder.path());
  const auto write_and_read = [&] {
    for (int i = 0; i < 20; ++i) {
      cache.insert("a", sample());
      EXPECT_TRUE(cache.find("a"));
    }
  };
  const std::jthread other(write_and_read);
  write_and_read();
}

TEST(DiskCache, AFolderThatCannotBeMadeIsNoError) {
  const ScratchFolder folder;
  const DiskCache cache(folder.write("file", "kept") + "/cache");
  cache.insert("a", sample());
  EXPECT_FALSE(cache.find("a"));
  EXPECT_EQ(read_file(folder / "file").value(), "kept");
}

}  // namespace
}  // namespace weft
