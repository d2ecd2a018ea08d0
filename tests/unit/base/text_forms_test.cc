#include <fmt/core.h>

#include <vector>

#include "base/dump_json.h"
#include "base/http.h"
#include "base/json_string.h"
#include "base/log.h"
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

TEST(Text, EscapesEachByteThatIsNotUtf8) {
  EXPECT_EQ(AsUtf8("é€😀"), "é€😀");
  EXPECT_EQ(AsUtf8("caf\xE9"), R"(caf\xe9)");
  EXPECT_EQ(AsUtf8("\xE2\x82€\x80é"), R"(\xe2\x82€\x80é)");
  EXPECT_EQ(AsUtf8("\xC0\xAF\xED\xA0\x80\xF4\x90\x80\x80"),
            R"(\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80)");
  EXPECT_EQ(AsUtf8("\xFF", "%"), "%ff");
  EXPECT_EQ(Printable("\xFF\x1B\x7F\né"), R"(\xff\x1b\x7f\x0aé)");
  EXPECT_EQ(Printable("\t\n", true), "\\x09\n");
}

TEST(Text, DumpsJsonThatHoldsBadText) {
  const nlohmann::json valid{{"a", {1, nullptr, "é\n"}}, {"b", nlohmann::json::object()}};
  EXPECT_EQ(DumpJson(valid), valid.dump());
  EXPECT_EQ(DumpJson({{"k", {1, {{"cause", "caf\xE9"}}}}}), R"({"k":[1,{"cause":"caf\\xe9"}]})");
}

TEST(Text, CountsDecodesAndEncodesCharacters) {
  const std::string_view text = "aé€😀";
  EXPECT_EQ(CountCharacters(text), 4);
  EXPECT_EQ(OffsetOfCharacter(text, 3), 6);
  EXPECT_EQ(OffsetOfCharacter(text, 9), text.size());
  std::string_view rest = text;
  std::string encoded;
  for (const uint32_t code : {0x61, 0xE9, 0x20AC, 0x1F600}) {
    EXPECT_EQ(TakeCodePoint(rest), code);
    AppendCodePoint(code, encoded);
  }
  EXPECT_EQ(encoded, text);
}

TEST(Text, ReadsNoFurtherThanTheEndOfACutCharacter) {
  std::string_view cut = "€"sv.substr(0, 2);
  EXPECT_EQ(CountCharacters(cut), 1);
  EXPECT_EQ(OffsetOfCharacter(cut, 1), 2);
  EXPECT_EQ(TakeCodePoint(cut), 0x82);
  EXPECT_EQ(cut, "");
  EXPECT_EQ(CutToBytes("\x80\x80", 1), "");
}

TEST(Text, SplitsAndJoins) {
  EXPECT_EQ(Split("", ',').size(), 0);
  EXPECT_EQ(Split(",a,,b,", ','), (std::vector{""sv, "a"sv, ""sv, "b"sv, ""sv}));
  EXPECT_EQ(Split("a\0b"sv, '\0'), (std::vector{"a"sv, "b"sv}));
  EXPECT_EQ(Join({}, ", "), "");
  EXPECT_EQ(Join({"", "a", ""}, ", "), ", a, ");
}

TEST(Text, ChangesOnlyAsciiSpacesAndLetters) {
  EXPECT_EQ(Trim(" \t\n\r\f\va b\xA0\v "), "a b\xA0");
  EXPECT_EQ(Trim(" \n"), "");
  EXPECT_EQ(OneLine("\n a \t\r\nb\fc "), "a b\fc");
  EXPECT_EQ(Lowercase("@AZ[É\xC9"), "@az[É\xC9");
}

TEST(Text, DoublesTheQuotesThatItEncloses) {
  EXPECT_EQ(Enclose("", '"'), R"("")");
  EXPECT_EQ(Enclose(R"(a""b')", '"'), R"("a""""b'")");
}

TEST(Text, WritesAndReadsHex) {
  std::string digits = "0x";
  AppendHex("\0\x7F\xAB"sv, digits);
  EXPECT_EQ(digits, "0x007fab");
  EXPECT_EQ(ParseHex("007fAb"), "\0\x7F\xAB"sv);
  EXPECT_EQ(ParseHex(""), "");
  for (const char* text : {"0", "0g", "+1", "-1", " 1", "0x", "é"}) {
    EXPECT_EQ(ParseHex(text), std::nullopt) << text;
  }
}

TEST(Http, ChecksHeadersAndEncodesUrls) {
  EXPECT_TRUE(IsHttpHeader("X-Key9", "a\té"));
  EXPECT_FALSE(IsHttpHeader("é", "a"));
  for (const char* value : {" ", "a\nb", "a\x7F"}) EXPECT_FALSE(IsHttpHeader("X", value)) << value;
  EXPECT_EQ(PercentEncode("aZ9-._~/ @[é", "/"), "aZ9-._~/%20%40%5B%C3%A9");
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
