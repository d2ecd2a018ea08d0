#include <fmt/format.h>

#include <array>
#include <map>
#include <optional>

#include "base/json_string.h"
#include "base/sorter.h"
#include "base/wait.h"
#include "verify/audit.h"
#include "verify/copy.h"
#include "verify/database.h"
#include "verify/digest.h"

namespace tidemark::verify {
namespace {

// The source is read before and after the copy. A row that comes from the same write both times
// has to be in the copy.
enum Side : uint8_t { kBefore, kCopy, kAfter };

// One key's row on each Side. A row from the source has one more field, which identifies its write.
using Sides = std::array<std::optional<Digest>, 3>;

std::string KeyOf(const TableVersion& table, std::span<const Cell> cells) {
  std::string key;
  for (const size_t position : table.key) {
    const TypeKind kind = table.columns[position].type.kind;
    const std::string_view text = cells[position].text;
    key += key.empty() ? "[" : ", ";
    key += kind == TypeKind::kInteger || kind == TypeKind::kNumeric ? std::string(text)
                                                                    : JsonString(text);
  }
  return key + "]";
}

// The rows of a table without a key, in no order.
struct Bag {
  void Add(std::span<const Cell> cells) {
    std::string text;
    for (const Cell& cell : cells) text.append(cell.text) += cell.is_null() ? '\1' : '\0';
    ++rows;
    sum += std::hash<std::string>()(text);
  }

  uint64_t rows = 0;
  uint64_t sum = 0;

  bool operator==(const Bag&) const = default;
};

class CopyAudit final : public Audit {
 public:
  CopyAudit(const Subject& subject, std::vector<TableVersion> tables, std::unique_ptr<Copy> copy)
      : subject_(subject), tables_(std::move(tables)), copy_(std::move(copy)) {}

  Status Run() override {
    TM_TRY(ReadSide(kBefore));
    if (has_writes_) TM_TRY(AwaitCopy());
    TM_TRY(ReadSide(kCopy));
    if (has_writes_) TM_TRY(ReadSide(kAfter));
    for (const auto& [number, bags] : bags_) JudgeBags(OutputOf(tables_[number]), bags);
    subject_.report.Show("sorting", 0);
    TM_TRY(sorter_.Finish());
    RecordStart current;
    Sides sides;
    for (uint64_t count = 0;; subject_.report.Step("comparing", count)) {
      TM_ASSIGN(const auto record, sorter_.Next());
      WireReader in(record.value_or(""));
      RecordStart start = TakeStart(in);
      if (start.topic != current.topic || start.key != current.key) {
        if (count > 0) Judge(current, std::exchange(sides, {}));
        current = std::move(start);
      }
      if (!record) return {};
      const auto side = in.Read<uint8_t>();
      if (side == kCopy && sides[kCopy]) {
        subject_.report.Difference(OutputOf(tables_[current.topic]).topic, current.key,
                                   copy_->noun() + " has it twice");
      }
      sides.at(side) = TakeDigest(in);
    }
  }

  Result<Timestamp> ReadResolved() { return copy_->ReadResolved(tables_.front()); }

 private:
  Status AwaitCopy() {
    const Duration wait_max = subject_.request.wait_max;
    TM_ASSIGN(Timestamp reached, ReadResolved());
    TM_ASSIGN(Timestamp wanted, TimeAt(subject_.sources));
    // If the source's clock was set back, the feed's timestamps are ahead of it.
    wanted = std::max(wanted, reached.Next());
    for (Instant deadline = MonotonicNow() + wait_max; reached < wanted;) {
      if (MonotonicNow() > deadline) return NotResolved(reached, wanted);
      subject_.report.Show("waiting for " + copy_->noun(), 0);
      TM_TRY(Sleep(std::chrono::milliseconds(50), subject_.stop));
      const Timestamp before = reached;
      TM_ASSIGN(reached, ReadResolved());
      if (reached > before) deadline = MonotonicNow() + wait_max;
    }
    return {};
  }

  Status ReadSide(Side side) {
    for (uint32_t number = 0; number < tables_.size(); ++number) {
      if (const auto reason = FindUncompared(tables_[number])) {
        subject_.report.summary().uncompared.insert(*reason);
        continue;
      }
      if (const Status read = ReadOne(number, side); !read) {
        return read.error().In(fmt::format("cannot read {}{}", OutputOf(tables_[number]).topic,
                                           side == kCopy ? " in " + copy_->noun() : ""));
      }
    }
    return {};
  }

  Status ReadOne(uint32_t number, Side side) {
    const TableVersion& table = OutputOf(tables_[number]);
    const OnCells add = std::bind_front(&CopyAudit::Add, this, number, side);
    if (side == kCopy) return copy_->ReadRows(table, add);
    for (pg::Connection& source : subject_.sources) {
      TM_ASSIGN(const OnCells convert, copy_->Converting(source, table, add));
      TM_TRY(ReadOutput(
          source, subject_.spec, tables_[number], true,
          [&](std::span<const Cell> cells, const Status& /*computed*/) { return convert(cells); }));
    }
    return {};
  }

  Status Add(uint32_t number, Side side, std::span<const Cell> cells) {
    const TableVersion& table = OutputOf(tables_[number]);
    Report& report = subject_.report;
    report.Step(side == kCopy ? reading_copy_.c_str() : "reading the tables",
                side == kBefore ? report.summary().source_rows : other_rows_);
    if (table.key.empty()) {
      bags_[number].at(side).Add(cells.first(table.columns.size()));
      return {};
    }
    Digest digest;
    for (const Cell& cell : cells) {
      digest.push_back(Field::Of(static_cast<uint32_t>(digest.size()),
                                 cell.is_null() ? std::nullopt : std::optional(cell.text)));
    }
    std::string record = StartRecord(number, KeyOf(table, cells)) + static_cast<char>(side);
    AppendDigest(digest, record);
    return sorter_.Add(record);
  }

  void JudgeBags(const TableVersion& table, const std::array<Bag, 3>& bags) {
    const auto& [before, copy, after] = bags;
    if (has_writes_ && before != after) {
      subject_.report.summary().busy_rows += before.rows;
    } else if (before != copy) {
      subject_.report.Difference(table.topic, "",
                                 fmt::format("{}'s {} rows are not the table's {}", copy_->noun(),
                                             copy.rows, before.rows));
    }
  }

  void Judge(const RecordStart& start, Sides sides) {
    auto& [before, copy, after] = sides;
    const TableVersion& table = OutputOf(tables_[start.topic]);
    Report& report = subject_.report;
    if (has_writes_ && before != after) {
      ++report.summary().busy_rows;
    } else if (!before) {
      report.Difference(table.topic, start.key, copy_->noun() + " has it, and the table does not");
    } else if (!copy) {
      report.Difference(table.topic, start.key,
                        "the table has it, and " + copy_->noun() + " does not");
    } else if (const auto column = FindDifference(*before, *copy, {.other_shape = true})) {
      report.Difference(table.topic, start.key,
                        "it differs from the table in the column " + table.columns[*column].name);
    }
  }

  const Subject& subject_;
  const std::vector<TableVersion> tables_;
  const std::unique_ptr<Copy> copy_;
  const bool has_writes_ = subject_.request.wait_max != Duration::zero();
  std::map<uint32_t, std::array<Bag, 3>> bags_;  // By the table's number, and by Side.
  const std::string reading_copy_ = "reading " + copy_->noun();
  uint64_t other_rows_ = 0;
  Sorter sorter_{subject_.request.space, subject_.stop};
};

}  // namespace

// The feed follows DDL within seconds, unless it has an index to build.
Status ReportDrift(const Subject& subject) {
  pg::Connection& source = subject.sources.front();
  const SinkChoice& sink = subject.spec.sink;
  TM_ASSIGN(const auto copy, sink.ReadTables(subject.stop));
  const Instant deadline =
      MonotonicNow() + std::min<Duration>(subject.request.wait_max, std::chrono::seconds(15));
  while (true) {
    TM_ASSIGN(const auto tables, ListTables(source, subject.spec));
    const auto drift = copy->FindDrift(OriginalOf(source, subject.spec, tables));
    if (!drift && drift.error().retry != Retry::kWithBackoff) return drift.error();
    if ((drift && drift->empty()) || MonotonicNow() >= deadline) {
      if (!drift) subject.report.summary().uncompared.insert(drift.error().cause);
      for (const std::string& what : drift.value_or(std::vector<std::string>()))
        subject.report.Drift(what);
      return {};
    }
    subject.report.Show("waiting for the schema", 0);
    TM_TRY(Sleep(std::chrono::milliseconds(250), subject.stop));
  }
}

Result<std::unique_ptr<Audit>> OpenCopyAudit(const Subject& subject) {
  TM_ASSIGN(auto tables, ListTables(subject.sources.front(), subject.spec));
  TM_ASSIGN(auto copy, OpenCopy(subject));
  auto audit = std::make_unique<CopyAudit>(subject, std::move(tables), std::move(copy));
  if (subject.request.wait_max != Duration::zero()) TM_TRY(audit->ReadResolved());
  return audit;
}

}  // namespace tidemark::verify
