#include "weft/runtime/io/file.h"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using ::testing::HasSubstr;

int count_files(const ScratchFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

void limit_file_size(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(File, WritingFollowsLinksAndKeepsPermissions) {
  const ScratchFolder folder;
  fs::permissions(folder.write("a", "old"), fs::perms::owner_all);
  fs::create_symlink("a", folder / "link");
  ASSERT_TRUE(write_file(folder / "link", "new\0bytes"sv).ok());
  EXPECT_EQ(*read_file(folder / "a"), "new\0bytes"sv);
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms::owner_all);
  EXPECT_EQ(count_files(folder), 2);
}

TEST(File, ErrorsNameThePathAndTheCause) {
  const ScratchFolder folder;
  EXPECT_THAT(read_file(folder / "x").status().ToString(), HasSubstr("/x: No such file"));
  EXPECT_THAT(read_file(folder.path()).status().ToString(), HasSubstr("Is a directory"));
  EXPECT_THAT(write_file(folder / "x/y", "").ToString(), HasSubstr("/x/y: No such file"));
  EXPECT_THAT(write_file("/dev/full", "x").ToString(), HasSubstr("the disk is full"));
}

TEST(FileDeathTest, AFailedWriteLeavesOnlyTheOldFile) {
  const ScratchFolder folder;
  const std::string path = folder.write("a", "old");
  const auto write_too_much = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    limit_file_size(1000);
    std::_Exit(write_file(path, std::string(5000, 'x')).ok() ? 0 : 1);
  };
  EXPECT_EXIT(write_too_much(), testing::ExitedWithCode(1), "");
  EXPECT_EQ(*read_file(path), "old");
  EXPECT_EQ(count_files(folder), 1);
}

TEST(FileDeathTest, AKillInMidWriteLeavesTheOldFileAndTheNextWriteTidiesUp) {
  const ScratchFolder folder;
  const std::string path = folder.write("a", "old");
  const auto die_while_writing = [&] {
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    limit_file_size(1000);
    write_file(path, std::string(5000, 'x')).IgnoreError();
  };
  EXPECT_EXIT(die_while_writing(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(*read_file(path), "old");
  EXPECT_EQ(count_files(folder), 2);
  ASSERT_TRUE(write_file(path, "new").ok());
  EXPECT_EQ(count_files(folder), 1);
}

TEST(Text, EveryEncodingGivesTheSameText) {
  for (std::string_view saved :
       {"a\xc3\xa9\nz"sv, "\xef\xbb\xbf\x61\xc3\xa9\r\nz"sv, "a\xc3\xa9\rz"sv,
        "\xff\xfe\x61\0\xe9\0\r\0\n\0z\0"sv, "\xfe\xff\0a\0\xe9\0\n\0z"sv,
        "\xff\xfe\0\0a\0\0\0\xe9\0\0\0\n\0\0\0z\0\0\0"sv}) {
    EXPECT_EQ(decode_text(saved).value_or("refused"), "aé\nz") << testing::PrintToString(saved);
  }
  EXPECT_EQ(*decode_text("\xff\xfe\x3d\xd8\x00\xde"sv), "😀");
  EXPECT_EQ(*decode_text(""), "");
  EXPECT_EQ(decode_text(std::string(100'000, 'x'))->size(), 100'000);
}

TEST(Text, AMarkOrElseTheCallerNamesTheEncoding) {
  EXPECT_EQ(*decode_text("\xd3\xf2\xee\xea\r\n", "windows-1251"), "Уток\n");
  EXPECT_EQ(*decode_text("\x88\xdc\x8e\x85", "Shift_JIS"), "緯糸");
  EXPECT_EQ(*decode_text("\xf2\xf8\xe1", "windows-1255"), "\u05E2\u05E8\u05D1");
  EXPECT_EQ(*decode_text("a\0\xe9\0"sv, "UTF-16LE"), "aé");
  EXPECT_EQ(*decode_text("\xef\xbb\xbf\xc3\xa9", "windows-1251"), "é");
  EXPECT_EQ(*decode_text("\xfe\xff\0\xe9"sv, "windows-1251"), "é");
}

TEST(Text, AFailureNamesTheByteAndTheFlag) {
  const auto failure = [](std::string_view bytes, const std::string& encoding = "") {
    return decode_text(bytes, encoding).status().ToString();
  };
  const auto names = [](const char* byte) {
    return AllOf(HasSubstr(byte), HasSubstr("--encoding"));
  };
  EXPECT_THAT(failure("é \xd3\xf2\xee\xea"), names("0xD3 at offset 3 is not valid UTF-8"));
  EXPECT_THAT(failure(std::string(100'000, 'x') + "\xc3"), names("0xC3 at offset 100000"));
  EXPECT_THAT(failure("ab\x98", "windows-1251"), names("0x98 at offset 2"));
  EXPECT_THAT(failure("\xff\xfe\x61\0b"sv), names("0x62 at offset 4 is not valid UTF-16LE"));
  EXPECT_THAT(failure("a\0b\0"sv), names("0x00 at offset 1"));
  EXPECT_THAT(failure("a", "klingon"), HasSubstr("--encoding=klingon is unknown"));

  const ScratchFolder folder;
  EXPECT_THAT(
      read_text(folder.write("a.json", "\xe9")).status().ToString(),
      testing::EndsWith("a.json: byte 0xE9 at offset 0 is not valid UTF-8; save it as UTF-8"));
}

TEST(Text, BinaryDataIsToldFromBrokenText) {
  EXPECT_TRUE(is_binary_data(decode_text("\x89PNG\r\n\x1a\n\0\0\0\r"sv).status()));
  EXPECT_TRUE(is_binary_data(decode_text("\xff\xfe\0\1\0\0"sv).status()));
  EXPECT_FALSE(is_binary_data(decode_text("\xff\xfe\x61\0b"sv).status()));
  EXPECT_FALSE(is_binary_data(decode_text("\xd3\xf2").status()));
}

}  // namespace
}  // namespace weft
