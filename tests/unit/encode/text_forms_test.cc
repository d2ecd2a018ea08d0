#include "row/text_forms.h"

#include <fmt/format.h>

#include "base/text.h"
#include "sql/value/datetime.h"
#include "support/property.h"
#include "support/results.h"

namespace tidemark::text_forms {
namespace {

int64_t DrawWide() { return int64_t{Draw(-2'000'000'000, 2'000'000'000)} * Draw(0, 2'000'000'000); }

TEST(TextForms, ReadsEveryDateAndTimestampThatTheStorePrints) {
  ForAll([] {
    const int64_t days = Draw(-2'451'545, DrawBool() ? 20'000 : 100'000'000);
    const int64_t micros = days * kMicrosPerDay + std::abs(DrawWide()) % kMicrosPerDay;
    std::string date;
    std::string instant;
    sql::AppendMoment(days, sql::Scalar::kDate, date);
    sql::AppendMoment(micros, sql::Scalar::kTimestampTz, instant);
    EXPECT_EQ(ReadMoment(date).value_or(Moment{}).UnixDays(), days + 10957) << date;
    MicrosReader reader;
    for (int again = 0; again < 2; ++again)
      EXPECT_EQ(reader.Read(instant), micros - sql::kUnixEpochMicros) << instant;
  });
  MicrosReader reader;
  EXPECT_NE(reader.Read("0044-03-15 12:00:00"), reader.Read("0044-03-15 12:00:00 BC"));
  EXPECT_FALSE(ReadMoment("infinity") || ReadMoment("-infinity"));
  EXPECT_FALSE(ReadMoment("294276-12-31 00:00:00").value_or(Moment{}).UnixMicros());
}

TEST(TextForms, ReadsEveryIntervalThatTheStorePrints) {
  ForAll([] {
    sql::Interval interval;
    interval.months = Draw(-30, 30);
    interval.days = Draw(-2, 2);
    interval.micros = DrawBool() ? DrawWide() : 0;
    std::string text;
    sql::AppendInterval(interval, text);
    const Interval read = ReadInterval(text).value_or(Interval{});
    EXPECT_EQ(std::tuple(read.months, read.days, read.micros),
              std::tuple(interval.months, interval.days, interval.micros))
        << text;
  });
}

std::string UnscaledHex(std::string_view number, int scale) {
  std::string hex;
  AppendHex(UnscaledWriter().Write(number, scale), hex);
  return hex;
}

TEST(TextForms, AnUnscaledDecimalHasTheFewestBytes) {
  EXPECT_EQ(UnscaledHex("0.00", 2), "00");
  EXPECT_EQ(UnscaledHex("12.50", 2), "04e2");
  EXPECT_EQ(UnscaledHex("12.50", 1), "7d");
  EXPECT_EQ(UnscaledHex("1.28", 2), "0080");
  EXPECT_EQ(UnscaledHex("-128", 0), "80");
  EXPECT_EQ(UnscaledHex("-1.29", 2), "ff7f");
  EXPECT_EQ(UnscaledHex("1200", -2), "0c");
  EXPECT_EQ(UnscaledHex("0", -2), "00");
  EXPECT_EQ(UnscaledHex("-18446744073709551616", 0), "ff0000000000000000");
  EXPECT_EQ(UnscaledHex("34028236692093846346337460743176821145.5", 1),
            "00" + std::string(32, 'f'));
}

TEST(TextForms, AnUnscaledDecimalIsItsInteger) {
  ForAll([] {
    const int64_t value = DrawWide() / (int64_t{1} << Draw(0, 60));
    const std::string text = fmt::format("{}{}.{:03}", value < 0 ? "-" : "", std::abs(value) / 1000,
                                         std::abs(value) % 1000);
    UnscaledWriter writer;
    const std::string_view bytes = writer.Write(text, 3);
    int64_t read = (bytes[0] & 0x80) != 0 ? -1 : 0;
    for (const char byte : bytes) read = read * 256 + static_cast<uint8_t>(byte);
    EXPECT_EQ(read, value) << text;
  });
}

}  // namespace
}  // namespace tidemark::text_forms
