#include <fmt/core.h>

#include <vector>

#include "base/json_string.h"
#include "base/simd.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "base/uri.h"
#include "base/utf8.h"
#include "support/property.h"
#include "support/results.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;

TEST(Timestamp, PrintsNanosecondsAndATenDigitCounter) {
  const Timestamp timestamp{1780000000250000000, 3};
  EXPECT_EQ(timestamp.ToString(), "1780000000250000000.0000000003");
  EXPECT_EQ(timestamp.ToReadable(), "2026-05-28 20:26:40.250 UTC");
}

TEST(Timestamp, ParsesItsOwnTextAndPlainNanoseconds) {
  EXPECT_EQ(Timestamp::Parse("1780000000250000000"), (Timestamp{1780000000250000000, 0}));
  ForAll([] {
    const Timestamp timestamp{int64_t{Draw(0, 2'000'000'000)} * Draw(0, 2'000'000'000),
                              Draw(-1, Timestamp::kLogicalMax - 1) + 1};
    EXPECT_EQ(Timestamp::Parse(timestamp.ToString()), timestamp);
  });
}

TEST(Timestamp, RefusesOtherText) {
  for (const char* text : {"", ".", "1.", ".1", "-1", "+1", "1 ", "1.2x", "1e9", "1.00000000001",
                           "1.2147483648", "9223372036854775808"}) {
    EXPECT_FALSE(Timestamp::Parse(text)) << text;
  }
}

TEST(Timestamp, ParsesDatesWithZones) {
  for (const char* text : {"2026-05-28 20:26:40.25", "2026-05-28T20:26:40.250Z",
                           "2026-05-28 22:26:40.25+02", "2026-05-29 01:56:40.25+05:30",
                           "2026-05-28 12:26:40.25-08:00", "2026-05-28 20:26:40.250 UTC"}) {
    EXPECT_EQ(Timestamp::ParseDate(text), Timestamp{1780000000250000000}) << text;
  }
  EXPECT_EQ(Timestamp::ParseDate("2026-05-28 20:26"), Timestamp{1779999960'000000000});
  EXPECT_EQ(Timestamp::ParseDate("2024-02-29"), Timestamp{1709164800'000000000});
}

TEST(Timestamp, RefusesImpossibleDates) {
  for (const char* text : {"", "2026-02-29", "2026-13-01", "2026-00-10", "2026-05-00", "2026-5-28",
                           "1969-12-31", "2262-01-01", "2026-05-28 24:00", "2026-05-28 20:60",
                           "2026-05-28 20", "2026-05-28 20:26:40+2", "2026-05-28 20:26:40 CET"}) {
    EXPECT_FALSE(Timestamp::ParseDate(text)) << text;
  }
}

TEST(Timestamp, ATickCarriesIntoTheNanoseconds) {
  EXPECT_EQ((Timestamp{5, 1}).Next(), (Timestamp{5, 2}));
  EXPECT_EQ((Timestamp{5, 1}).Prev(), (Timestamp{5, 0}));
  EXPECT_EQ((Timestamp{5, Timestamp::kLogicalMax}).Next(), (Timestamp{6, 0}));
  EXPECT_EQ((Timestamp{6, 0}).Prev(), (Timestamp{5, Timestamp::kLogicalMax}));
  EXPECT_LT((Timestamp{5, Timestamp::kLogicalMax}), (Timestamp{6, 0}));
}

TEST(Units, ParsesDurations) {
  const std::pair<const char*, Duration> cases[] = {
      {"0", 0s}, {"7ns", 7ns}, {"3µs", 3us}, {"500ms", 500ms}, {"1.5s", 1500ms}, {"1h30m", 90min}};
  for (const auto& [text, duration] : cases) EXPECT_EQ(Must(ParseDuration(text)), duration) << text;
  for (const char* text : {"", "10", "s", "-1s", "1d", "1e3s", "nans", "infs", "1h30", "99999h"}) {
    EXPECT_THAT(Said(ParseDuration(text)), HasSubstr("is not a duration")) << text;
  }
}

TEST(Units, ParsesAndPrintsSizes) {
  EXPECT_EQ(Must(ParseBytes("4096")), 4096);
  EXPECT_EQ(Must(ParseBytes("16MB")), 16 << 20);
  EXPECT_EQ(Must(ParseBytes("2 kb")), 2048);
  EXPECT_EQ(Must(ParseBytes("1.5GiB")), size_t{3} << 29);
  for (const char* text : {"", "0", "0.5", "-1MB", "MB", "1XB", "1MB2", "1025TB"}) {
    EXPECT_THAT(Said(ParseBytes(text)), HasSubstr("is not a size")) << text;
  }
  EXPECT_EQ(FormatBytes(1023), "1023B");
  EXPECT_EQ(FormatBytes(1536), "1.5KB");
  EXPECT_EQ(FormatBytes(256 << 20), "256MB");
}

TEST(Uri, SplitsAndDecodesItsParts) {
  const Uri uri = Must(Uri::Parse("Kafka://a:1,b:2/x%20y?name=a%26b+c&empty=&pad=YQ=="));
  EXPECT_EQ(uri.scheme, "kafka");
  EXPECT_EQ(uri.authority, "a:1,b:2");
  EXPECT_EQ(uri.path, "/x y");
  EXPECT_EQ(uri.Find("name"), "a&b+c");
  EXPECT_EQ(uri.Find("empty"), "");
  EXPECT_EQ(uri.Find("pad"), "YQ==");
  EXPECT_EQ(uri.Find("absent"), std::nullopt);
}

TEST(Uri, ReadsFlags) {
  const Uri uri = Must(Uri::Parse("k://h?on=TRUE&off=false"));
  EXPECT_TRUE(Must(uri.Flag("on", false)));
  EXPECT_FALSE(Must(uri.Flag("off", true)));
  EXPECT_TRUE(Must(uri.Flag("absent", true)));
}

TEST(Uri, NamesTheNearestParameter) {
  const Uri uri = Must(Uri::Parse("k://h?kafka.acks=1&topic_nmae=t"));
  EXPECT_THAT(Said(uri.CheckParameters({"kafka.", "topic_prefix", "topic_name"})),
              HasSubstr("did you mean topic_name?"));
  EXPECT_TRUE(uri.CheckParameters({"kafka.", "topic_nmae"}));
}

TEST(Uri, ErrorsNeverQuoteAValue) {
  for (const char* text :
       {"hunter2", "://hunter2", "u:hunter2@h/k://", "k://u:hunter2%@h", "k://h/hunter2%zz",
        "k://h?p=hunter2%", "k://h?p=hunter2%4", "k://h?p=hunter2%00", "k://h?p=a&hunter2",
        "k://h?p=hunter2&p=hunter2"}) {
    const auto uri = Uri::Parse(text);
    EXPECT_FALSE(uri) << text;
    EXPECT_THAT(Said(uri), Not(HasSubstr("hunter2")));
  }
  const Uri uri = Must(Uri::Parse("k://h?p=hunter2"));
  for (const Error& error : {ErrorOf(uri.Flag("p", false)), ErrorOf(uri.CheckParameters({"q"}))}) {
    EXPECT_THAT(error.cause + error.remedy, Not(HasSubstr("hunter2")));
  }
}

TEST(Text, KnowsUtf8) {
  for (const char* text :
       {"", "plain", "\xC2\x80", "é€😀", "\xED\x9F\xBF", "\xEE\x80\x80", "\xF4\x8F\xBF\xBF"}) {
    EXPECT_TRUE(IsUtf8(text)) << text;
  }
  // Stray, cut, overlong, surrogate, and beyond the last code point.
  for (const char* text :
       {"\x80", "\xFF", "a\xC3", "\xC3(", "\xE2\x82", "\xC0\xAF", "\xE0\x9F\xBF",
        "\xF0\x8F\xBF\xBF", "\xED\xA0\x80", "\xED\xBF\xBF", "\xF4\x90\x80\x80"}) {
    EXPECT_FALSE(IsUtf8(text)) << testing::PrintToString(text);
  }
}

TEST(Text, AbbreviatesBetweenCharacters) {
  EXPECT_EQ(Abbreviate("a€", 4), "a€");
  EXPECT_EQ(Abbreviate("a€b", 3), "a...");
}

TEST(Text, FindsTheNearestWord) {
  const std::vector words{"diff"sv, "updated"sv, "resolved"sv};
  EXPECT_EQ(Nearest("RESOVLED", words), "resolved");
  EXPECT_EQ(Nearest("update", words), "updated");
  EXPECT_EQ(NearMiss("dfif", words), "diff");
  EXPECT_EQ(NearMiss("envelope", words), std::nullopt);
  EXPECT_EQ(NearMiss("diff", {}), std::nullopt);
}

void ExpectSameAsPlainLoops(std::string_view text) {
  size_t json = 0;
  while (json < text.size() && static_cast<uint8_t>(text[json]) >= 0x20 && text[json] != '"' &&
         text[json] != '\\') {
    ++json;
  }
  ASSERT_EQ(FindJsonEscape(text), json) << testing::PrintToString(text);
  ASSERT_EQ(FindCopySpecial(text), std::min(text.find_first_of("\t\n\\"), text.size()))
      << testing::PrintToString(text);
}

TEST(Simd, AgreesWithPlainLoopsAtEveryLengthAndPlace) {
  for (size_t length = 0; length <= 70; ++length) {
    std::vector<char> text(length, 'a');  // Of exact size, so that a sanitizer sees an overread.
    ExpectSameAsPlainLoops({text.data(), length});
    // From the back, so that later matches pile up behind the first.
    for (size_t at = length; at-- > 0;) {
      for (const char byte : "\0\t\n\x1f \"\x7f\x80\xff\\"sv) {
        text[at] = byte;
        ASSERT_NO_FATAL_FAILURE(ExpectSameAsPlainLoops({text.data(), length}));
      }
    }
  }
}

TEST(Simd, AgreesWithPlainLoopsOnEveryByte) {
  for (int byte = 0; byte < 256; ++byte) {
    for (const size_t length : {1, 16, 41}) {
      ExpectSameAsPlainLoops(std::string(length - 1, 'a') + static_cast<char>(byte));
    }
  }
}

TEST(JsonString, EscapesOnlyQuotesBackslashesAndControls) {
  EXPECT_EQ(JsonString(""), R"("")");
  EXPECT_EQ(JsonString("a\"b\\c\nd\re\tf"), R"("a\"b\\c\nd\re\tf")");
  EXPECT_EQ(JsonString("é€😀/<\x7f"), "\"é€😀/<\x7f\"");
  for (int control = 0; control < 0x20; ++control) {
    if (control == '\n' || control == '\r' || control == '\t') continue;
    EXPECT_EQ(JsonString(std::string(1, static_cast<char>(control))),
              fmt::format("\"\\u{:04x}\"", control));
  }
}

}  // namespace
}  // namespace tidemark
