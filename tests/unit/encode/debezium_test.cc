// The shortcuts of Debezium's JSON must give the bytes of the general way.

#include <fmt/core.h>

#include "encode/debezium/columns.h"
#include "encode/debezium/event.h"
#include "encode/debezium/stencil.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"

namespace tidemark {
namespace {

std::string WholeEvent(DebeziumEvent& event, const Row& row) {
  Bytes bytes;
  bytes.Append("null");
  ConnectWriter out(false, bytes);
  event.Begin(row, *row.table);
  event.WriteSource(out);
  event.WriteTransaction(out);
  for (const EventField field :
       {EventField::kOperation, EventField::kMillis, EventField::kMicros, EventField::kNanos}) {
    event.WriteMember(field, out);
  }
  return std::string(bytes.view().substr(4));
}

TEST(EventStencil, WritesWhatTheEventWould) {
  int reused = 0;
  ForAll([&] {
    TableVersion table = MakeTable("t", {"id"});
    const auto name = [] {
      return DrawText({"7", R"(,"lsn":1)", R"(,"ts_ms":)", R"(,"op":")"}, 3);
    };
    table.path = {name(), name(), name()};
    const EncoderOptions options;
    DebeziumEvent event(options);
    EventStencil stencil;
    const auto near = [](int bound) { return Draw(0, 9) == 0 ? 0 : bound + Draw(-2, 30); };
    for (int count = 0; count < 20; ++count) {
      if (count == 0 || DrawBool()) event.ReadClock();
      const Row row{.operation = static_cast<Operation>(Draw(0, 5)),
                    .timestamp = {int64_t{near(1000)} * 1'000'000'000'123'457},
                    .table = &table,
                    .place = {.lsn = static_cast<uint64_t>(near(100'000)),
                              .last_commit_lsn = static_cast<uint64_t>(near(1000)),
                              .xid = static_cast<uint32_t>(near(100)),
                              .order = Draw(0, 19) == 0 ? 1U : 0U}};
      const std::string whole = WholeEvent(event, row);
      Bytes written;
      if (stencil.Write(row, event.now_nanos(), written)) {
        ASSERT_EQ(written.view(), whole);
        ++reused;
      } else {
        ASSERT_EQ(written.view(), "");
        stencil.Cut(whole, row, event.now_nanos());
      }
    }
  });
  EXPECT_GT(reused, 100);
}

TEST(DebeziumColumns, PlainValuesAreWrittenAsAnyOther) {
  using enum TypeKind;
  const auto numeric = [](int scale) {
    return Type{.kind = kNumeric, .modifier = (30 << 16) + scale + 4};
  };
  const Texts decimals{"0.00", "-1.50", "12", "999999999999999.99", "12345678901234567890.12",
                       "NaN"};
  const Texts moments{"2026-05-28 20:26:40+00",        "2026-05-28 20:26:40.25+00",
                      "0001-01-01 00:00:00.000001+00", "0044-03-15 12:00:00+00 BC",
                      "12026-05-28 20:26:40+00",       "-infinity"};
  const std::vector<std::pair<Type, Texts>> cases{
      {{kBool}, {"t", "f"}},
      {{kInteger}, {"0", "-9223372036854775808"}},
      {{kFloat}, {"1", "-0", "0.25", "1e+23", "12345678", "NaN", "-Infinity"}},
      {{kText}, {"", "plain", "a \"quote\" and a line\n", "é"}},
      {numeric(2), decimals},
      {numeric(12), decimals},
      {{kNumeric}, decimals},
      {{kTimestampTz}, moments},
      {{.kind = kTimestampTz, .modifier = 0}, moments},
      {{.kind = kTimestampTz, .modifier = 3}, moments}};
  for (const auto& [type, texts] : cases) {
    TableVersion table = MakeTable("t", {"key", "other"});
    for (Column& column : table.columns) column.type = type;
    DebeziumColumns columns(table, {});
    for (const std::string& text : texts) {
      const std::vector cells(2, Cell::Text(text));
      Bytes quick;
      ConnectWriter quick_out(false, quick);
      Must(columns.WriteStruct(columns.shown(), cells, quick_out));
      Bytes general;
      ConnectWriter out(false, general);
      out.OpenStruct();
      Must(columns.WriteCell(0, cells[0], out.Field(R"("key":)")));
      Must(columns.WriteCell(1, cells[1], out.Field(R"("other":)")));
      out.CloseStruct();
      EXPECT_EQ(quick.view(), general.view());
    }
  }
}

}  // namespace
}  // namespace tidemark
