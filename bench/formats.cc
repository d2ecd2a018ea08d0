// Encodes the same rows in each format, on one thread, and compares each with JSON.

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "feed/aggregator.h"
#include "source/batch_writer.h"

namespace tidemark {
namespace {

constexpr int kRows = 500'000;
constexpr int kRounds = 9;

// As in backlog.py.
TableVersion WideTable() {
  using enum TypeKind;
  constexpr int32_t kTwelveAndTwo = (12 << 16) + 2 + 4;
  TableVersion table{.topic = "wide", .key = {0}, .path = {"bench", "public", "wide"}};
  for (const auto& [name, kind] :
       std::initializer_list<std::pair<const char*, TypeKind>>{{"id", kInteger},
                                                               {"customer", kInteger},
                                                               {"quantity", kInteger},
                                                               {"price", kNumeric},
                                                               {"weight", kFloat},
                                                               {"paid", kBool},
                                                               {"placed", kTimestampTz},
                                                               {"token", kText},
                                                               {"status", kText},
                                                               {"note", kText}}) {
    table.columns.push_back(
        {.name = name, .type = {.kind = kind, .modifier = kind == kNumeric ? kTwelveAndTwo : -1}});
  }
  return table;
}

std::vector<RowBatch> MakeRows(const TableVersion& table) {
  std::vector<RowBatch> batches(1);
  for (int id = 1; id <= kRows; ++id) {
    const std::vector<std::string> texts{std::to_string(id),
                                         std::to_string(id % 100'000),
                                         std::to_string(id % 50),
                                         fmt::format("{}.{:02}", id / 100, id % 100),
                                         fmt::format("{}", id / 7.0),
                                         id % 2 == 0 ? "t" : "f",
                                         fmt::format("2026-05-28 20:26:40.{:06}+00", id),
                                         fmt::format("{:036x}", id),
                                         fmt::format("status-{}", id % 5),
                                         fmt::format("{:096x}", id)};
    std::vector<Cell> cells(texts.size());
    std::ranges::transform(texts, cells.begin(), Cell::Text);
    if (batches.back().size_bytes() >= kBatchBytes) batches.emplace_back();
    batches.back().Append(
        {.timestamp = {1'780'000'000'000'000'000 + id / 1000}, .table = &table, .cells = cells});
  }
  return batches;
}

struct Contender {
  const char* name;
  Options options;
  std::vector<double> rates = {};
  size_t bytes = 0;

  double median() {
    std::ranges::sort(rates);
    return rates[rates.size() / 2];
  }
};

Status Measure(const std::vector<RowBatch>& batches, Contender& contender) {
  TM_ASSIGN(const EncoderFactory make_encoder, OpenEncoding(contender.options, {}, {}, {}));
  Aggregator aggregator(contender.options, make_encoder({}));
  Monitor memory(SIZE_MAX);
  Duration spent{};
  contender.bytes = 0;
  for (const RowBatch& batch : batches) {
    Event event;
    event.rows.AppendPacked(batch.packed());
    const Instant start = MonotonicNow();
    TM_ASSIGN(const EncodedEvent encoded,
              aggregator.Encode({0, std::move(event), Reservation(memory)}));
    spent += MonotonicNow() - start;
    contender.bytes += encoded.batch.bytes.size();
  }
  contender.rates.push_back(kRows / std::chrono::duration<double>(spent).count());
  return {};
}

Result<bool> Compare() {
  const TableVersion table = WideTable();
  const std::vector<RowBatch> batches = MakeRows(table);
  std::vector<Contender> contenders{{"json", {.updated = true}},
                                    {"avro", {.updated = true, .format = Format::kAvro}},
                                    {"csv", {.format = Format::kCsv}},
                                    {"debezium", {.envelope = Envelope::kDebezium}}};
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) TM_TRY(Measure(batches, contender));
  }
  const double json = contenders[0].median();
  for (Contender& contender : contenders) {
    fmt::print("{:9} {:5.2f}M rows/s  {:4.2f} times JSON  {:3} bytes a row\n", contender.name,
               contender.median() / 1e6, contender.median() / json, contender.bytes / kRows);
  }
  const bool is_met = contenders[1].median() >= json;
  fmt::print("the target, Avro at least as fast as JSON, is {}\n", is_met ? "met" : "MISSED");
  return is_met;
}

}  // namespace
}  // namespace tidemark

int main() {
  const auto is_met = tidemark::Compare();
  if (!is_met) std::fputs((is_met.error().ToString() + "\n").c_str(), stderr);
  return is_met && *is_met ? 0 : 1;
}
