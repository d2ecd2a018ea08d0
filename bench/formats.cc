// Encodes the same rows in each format, and with RapidJSON's writer, on one thread.

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "feed/aggregator.h"
#include "source/batch_writer.h"

namespace {
size_t allocations = 0;
}  // namespace

// NOLINTBEGIN: glibc's names. Operator new comes here too.
extern "C" {
void* __libc_malloc(size_t);
void* __libc_realloc(void*, size_t);
void* malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void* realloc(void* old, size_t size) { return ++allocations, __libc_realloc(old, size); }
}
// NOLINTEND

namespace tidemark {
namespace {

constexpr int kRows = 20'000;
constexpr double kJsonRatioMin = 3;  // These two are beside RapidJSON.
constexpr double kDebeziumRatioMin = 4;
constexpr double kAllocationsPerRowMax = 0.01;  // A batch takes a few.

// As in workloads.py.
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
  for (int id = 500'000; id < 500'000 + kRows; ++id) {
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
        {.operation = Operation::kInsert,
         .timestamp = {1'780'000'000'000'000'000 + id / 1000},
         .table = &table,
         .cells = cells,
         .place = {
             .lsn = 300U * id, .last_commit_lsn = 300'000U * (id / 1000), .xid = id / 1000U}});
  }
  return batches;
}

const std::vector<RowBatch>& Batches() {
  static const TableVersion table = WideTable();
  static const std::vector<RowBatch> batches = MakeRows(table);
  return batches;
}

// `encode` takes a fresh copy of each batch, as an aggregator does, and returns the bytes it wrote.
void Measure(benchmark::State& state, auto encode) {
  size_t bytes = 0;
  size_t allocated = 0;
  while (state.KeepRunning()) {
    Duration spent{};
    for (const RowBatch& batch : Batches()) {
      Event event;
      event.rows.AppendPacked(batch.packed());
      const size_t before = allocations;
      const Instant start = MonotonicNow();
      bytes += encode(std::move(event));
      spent += MonotonicNow() - start;
      allocated += allocations - before;
    }
    state.SetIterationTime(std::chrono::duration<double>(spent).count());
  }
  const auto rows = static_cast<double>(state.iterations() * kRows);
  state.counters["rows"] = {rows, benchmark::Counter::kIsRate};
  state.counters["bytes"] = static_cast<double>(bytes) / rows;
  state.counters["allocations"] = static_cast<double>(allocated) / rows;
}

void Ours(benchmark::State& state, const EncoderOptions& options) {
  const EncoderFactory make_encoder = OpenEncoding(options, {}, {}, {}).value();
  Aggregator aggregator({.keeps_rows = options.format != Format::kJson}, make_encoder({}));
  Monitor memory(SIZE_MAX);
  Measure(state, [&](Event event) {
    return aggregator.Encode({0, std::move(event), Reservation(memory)}).value().batch.bytes.size();
  });
}

// The same keys and values, less the spaces. It is spared the rewriting of timestamps, parses no
// number, and keeps its buffer.
void RapidJson(benchmark::State& state) {
  rapidjson::StringBuffer out;
  rapidjson::Writer writer(out);
  RowReader reader;
  const std::string updated = Timestamp{1'780'000'000'000'000'000}.ToString();
  const auto write = [&](std::string_view text, TypeKind kind) {
    if (kind == TypeKind::kBool) return writer.Bool(text == "t");
    if (kind == TypeKind::kText || kind == TypeKind::kTimestampTz) {
      return writer.String(text.data(), static_cast<unsigned>(text.size()));
    }
    return writer.RawValue(text.data(), text.size(), rapidjson::kNumberType);
  };
  Measure(state, [&](const Event& event) {
    out.Clear();
    for (size_t next = 0; const Row* row = reader.Next(event.rows, next);) {
      writer.Reset(out);
      writer.StartArray();
      write(row->cells.front().text, TypeKind::kInteger);
      writer.EndArray();
      writer.Reset(out);
      writer.StartObject();
      write("after", TypeKind::kText);
      writer.StartObject();
      for (size_t position = 0; position < row->cells.size(); ++position) {
        const Column& column = row->table->columns[position];
        write(column.name, TypeKind::kText);
        write(row->cells[position].text, column.type.kind);
      }
      writer.EndObject();
      write("updated", TypeKind::kText);
      write(updated, TypeKind::kText);
      writer.EndObject();
    }
    return out.GetSize();
  });
}

// Keeps each contender's repetitions, in the order of their rates.
class Collector final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      std::vector<benchmark::UserCounters>& all = results[run.run_name.function_name];
      all.push_back(run.counters);
      std::ranges::sort(all, {}, [](const auto& counters) { return counters.at("rows").value; });
    }
  }
  double Median(const std::string& name, const char* counter = "rows") const {
    return results.at(name)[results.at(name).size() / 2].at(counter);
  }

  std::map<std::string, std::vector<benchmark::UserCounters>> results;
};

bool Compare() {
  // NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps them.
  for (auto* contender :
       {benchmark::RegisterBenchmark("json", Ours, EncoderOptions{.updated = true}),
        benchmark::RegisterBenchmark("avro", Ours,
                                     EncoderOptions{.updated = true, .format = Format::kAvro}),
        benchmark::RegisterBenchmark("csv", Ours, EncoderOptions{.format = Format::kCsv}),
        benchmark::RegisterBenchmark("debezium", Ours,
                                     EncoderOptions{.envelope = Envelope::kDebezium}),
        benchmark::RegisterBenchmark("rapidjson", RapidJson)}) {
    contender->UseManualTime()->MinTime(0.1)->Repetitions(15);
  }
  // NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
  Collector all;
  benchmark::RunSpecifiedBenchmarks(&all);
  bool is_met = all.Median("json") >= kJsonRatioMin * all.Median("rapidjson") &&
                all.Median("debezium") >= kDebeziumRatioMin * all.Median("rapidjson");
  for (const auto& [name, runs] : all.results) {
    fmt::print(
        "{:9} {:5.2f}M rows/s ({:.2f} to {:.2f})  {:4.2f} times RapidJSON  {:3.0f} bytes and "
        "{:.3f} allocations a row\n",
        name, all.Median(name) / 1e6, runs.front().at("rows") / 1e6, runs.back().at("rows") / 1e6,
        all.Median(name) / all.Median("rapidjson"), all.Median(name, "bytes"),
        all.Median(name, "allocations"));
    is_met &= all.Median(name, "allocations") <= kAllocationsPerRowMax;
  }
  fmt::print(
      "the target, JSON at {} times RapidJSON, Debezium's envelope at {} times, and no allocation "
      "for a row, is {}\n",
      kJsonRatioMin, kDebeziumRatioMin, is_met ? "met" : "MISSED");
  return is_met;
}

}  // namespace
}  // namespace tidemark

int main(int /*count*/, char** arguments) {
  std::string in_turn = "--benchmark_enable_random_interleaving=true";
  std::vector<char*> flags{arguments[0], in_turn.data()};
  int count = 2;
  benchmark::Initialize(&count, flags.data());
  return tidemark::Compare() ? 0 : 1;
}
