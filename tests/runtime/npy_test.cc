#include "weft/runtime/io/npy.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "tests/scratch_folder.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string npy(const std::string& code, const std::string& shape, const std::string& elements,
                bool fortran = false, char version = 1) {
  const std::string header =
      absl::StrCat("{'descr': ", code, ", 'fortran_order': ", fortran ? "True" : "False",
                   ", 'shape': ", shape, ", }\n");
  std::string length{char(header.size() % 256), char(header.size() / 256)};
  if (version > 1) length += "\0\0"s;
  return "\x93NUMPY"s + version + '\0' + length + header + elements;
}

std::string error_of(const std::string& bytes) {
  return std::string(parse_npy(bytes).status().message());
}

TEST(Npy, EveryVariantGivesTheSameArray) {
  const std::string plain = "\1\0\2\0\3\0\4\0\5\0\6\1"s;
  for (const std::string& file : {
           npy("'<i2'", "(2, 3)", plain),
           npy("'<i2'", "(2L, 3L)", plain),
           npy("'<i2'", "(2, 3)", plain, false, 2),
           npy("'<i2'", "(2, 3)", plain, false, 3),
           npy("'>i2'", "(2, 3)", "\0\1\0\2\0\3\0\4\0\5\1\6"s),
           npy("'<i2'", "(2, 3)", "\1\0\4\0\2\0\5\0\3\0\6\1"s, true),
           npy("'>i2'", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\1\6"s, true, 2),
       }) {
    const Array array = value_or_throw(parse_npy(file));
    EXPECT_EQ(array.type(), (ArrayType{i16, {2, 3}}));
    const std::span<int16_t> elements = array.elements<int16_t>();
    EXPECT_THAT(std::vector(elements.begin(), elements.end()), ElementsAre(1, 2, 3, 4, 5, 262));
  }
}

TEST(Npy, AnyByteButZeroIsTrue) {
  EXPECT_EQ(*value_or_throw(parse_npy(npy("'|b1'", "()", "\7"))).data(), std::byte{1});
}

TEST(Npy, ReadsWhatItWrites) {
  const ScratchFolder folder;
  const std::string bytes(96, '\1');
  for (DType dtype : kAllDTypes) {
    for (const Shape& shape : {Shape{}, {5}, {0, 2}, {3, 2}}) {
      const Array array = Array::borrow({dtype, shape}, bytes.data());
      if (is_tiny(dtype)) {
        EXPECT_THAT(write_npy(folder / "a.npy", array).message(), HasSubstr("cannot hold"));
        continue;
      }
      throw_if_error(write_npy(folder / "a.npy", array));
      const Array again = value_or_throw(read_npy(folder / "a.npy"));
      ASSERT_EQ(again.type(), array.type());
      EXPECT_TRUE(std::equal(array.data(), array.data() + array.type().byte_size(), again.data()));
      EXPECT_EQ((std::filesystem::file_size(folder / "a.npy") - array.type().byte_size()) % 64, 0);
    }
  }
}

TEST(Npy, SaysWhatIsWrong) {
  EXPECT_THAT(error_of("1,2,3\n4,5,6\n7,8,9"), HasSubstr("no .npy file"));
  EXPECT_THAT(error_of("PK\3\4"), HasSubstr(".npz"));
  EXPECT_THAT(error_of(npy("'<f4'", "(3,)", "12345678")), HasSubstr("truncated: f32[3] takes 12"));
  EXPECT_THAT(error_of(npy("'<f4'", "(3,)", "").substr(0, 30)), HasSubstr("within its header"));
  EXPECT_THAT(error_of(npy("'<M8'", "()", "12345678")), HasSubstr("type 'M8'"));
  EXPECT_THAT(error_of(npy("[('a', '<f4')]", "()", "1234")), HasSubstr("records"));
  EXPECT_THAT(error_of(npy("'<f4'", "(-1,)", "")), HasSubstr("negative"));
  EXPECT_THAT(error_of(npy("'<f4'", "(4294967296, 4294967296)", "")), HasSubstr("2^48"));
  EXPECT_THAT(error_of(npy("'<f4'", "()" + std::string(20'000, ' '), "1234")), HasSubstr("limit"));
  EXPECT_THAT(error_of(npy("'<f4'", "()", "1234", false, 4)), HasSubstr("version 4"));
}

}  // namespace
}  // namespace weft
