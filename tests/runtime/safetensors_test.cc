#include "weft/runtime/io/safetensors.h"

#include <cstring>
#include <numeric>

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string file_of(const std::string& header, const std::string& data = "") {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string entry(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

TEST(Safetensors, EveryDTypeAndShapeSurvives) {
  const ScratchFolder folder;
  uint8_t bytes[96];
  std::iota(std::begin(bytes), std::end(bytes), 0);
  Safetensors saved{.metadata = {{"note", "é\"\n"}}};
  for (DType dtype : kAllDTypes) {
    if (describe_dtype(dtype).safetensors.empty()) continue;
    for (const Shape& shape : {Shape{}, Shape{3, 0}, dtype == boolean ? Shape{2} : Shape{2, 3}}) {
      const ArrayType type{dtype, shape};
      saved.arrays[type.to_string()] = Array::borrow(type, bytes);
    }
  }
  ASSERT_TRUE(write_safetensors(folder / "a", saved).ok());
  const Safetensors loaded = read_safetensors(folder / "a").value();
  EXPECT_EQ(loaded.metadata, saved.metadata);
  EXPECT_EQ(read_safetensors_metadata(folder / "a").value(), saved.metadata);
  ASSERT_EQ(loaded.arrays.size(), saved.arrays.size());
  for (const auto& [name, array] : loaded.arrays) {
    EXPECT_EQ(array.type().to_string(), name);
    EXPECT_EQ(std::memcmp(array.data(), bytes, array.type().byte_size()), 0) << name;
  }

  const std::string whole = *read_file(folder / "a");
  for (size_t size = 1; size < whole.size(); size += 97) {
    EXPECT_THAT(parse_safetensors(whole.substr(0, size)).status().ToString(),
                HasSubstr("truncated"));
  }
}

TEST(Safetensors, AFileMayHoldNoTensors) {
  const ScratchFolder folder;
  ASSERT_TRUE(write_safetensors(folder / "a", {}).ok());
  EXPECT_EQ(*read_file(folder / "a"), file_of("{}      "));
  EXPECT_TRUE(read_safetensors(folder / "a").value().arrays.empty());
}

TEST(Safetensors, BoolsBecomeZeroOrOne) {
  const auto file = file_of(R"({"b":)" + entry("BOOL", "[3]", "[0,3]") + "}", "\0\2\xff"s);
  EXPECT_THAT(parse_safetensors(file).value().arrays["b"].elements<uint8_t>(),
              ElementsAre(0, 1, 1));
}

TEST(Safetensors, RefusesLyingHeaders) {
  const auto one = [](const std::string& record) {
    return file_of("{\"x\":" + record + "}", "1234");
  };
  const std::string whole = entry("F32", "[]", "[0,4]");
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"plain text, by mistake", "the limit is 100000000"},
      {"version https://git-lfs", "Git LFS"},
      {file_of("[]"), "not a JSON object"},
      {file_of(std::string(100'000, '[')), "not a JSON object"},
      {file_of(R"({"__metadata__":{"a":1}})"), "not a map of strings"},
      {one("7"), "no \"dtype\""},
      {one(entry("C32", "[]", "[0,4]")), "no dtype C32"},
      {one(entry("F32", "[-1]", "[0,4]")), "non-negative"},
      {one(entry("F32", "[1.5]", "[0,4]")), "non-negative"},
      {one(entry("F32", "[4294967296,4294967296]", "[0,0]")), "2^48"},
      {one(entry("F32", "[2]", "[0,4]")), "takes 8 bytes"},
      {one(entry("F32", "[]", "[4]")), "not a pair"},
      {one(entry("F32", "[1000000000000]", "[0,4000000000000]")), "truncated"},
      {one(entry("I16", "[]", "[2,4]")), "gap"},
      {one(entry("I16", "[]", "[0,2]")), "too long"},
      {one(whole + ",\"y\":" + whole), "overlaps"},
  };
  for (const auto& [file, cause] : cases) {
    EXPECT_THAT(parse_safetensors(file).status().ToString(), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace weft
