#include "encode/debezium/stencil.h"

#include <fmt/format.h>

#include "encode/debezium/event.h"

namespace tidemark {

EventStencil::Values EventStencil::ValuesOf(const Row& row, int64_t now_nanos) {
  return {static_cast<uint64_t>(row.timestamp.wall_nanos), static_cast<uint64_t>(now_nanos),
          row.place.xid, row.place.last_commit_lsn, row.place.lsn};
}

// Inside a string each quote is escaped, so a comma and a label can only be a member's.
void EventStencil::Cut(std::string_view json, const Row& row, int64_t now_nanos) {
  json_.clear();
  if (row.place.order != 0 || row.timestamp.wall_nanos < 1'000'000 || now_nanos < 1'000'000) return;
  json_ = json;
  operation_ = row.operation;
  values_ = ValuesOf(row, now_nanos);
  for (std::vector<Hole>& holes : holes_) holes.clear();
  size_t at = 0;
  const auto pass = [&](std::string_view label) { at = json.find(label, at) + label.size(); };
  const auto cut_after = [&](std::string_view label, Number number) {
    if (values_.at(number) == 0) return;  // A zero is written as null.
    pass(label);
    at = json.find_first_of("0123456789", at);
    const size_t end = std::min(json.find_first_not_of("0123456789", at), json.size());
    holes_.at(number).push_back({at, end - at});
    at = end;
  };
  cut_after(R"(,"ts_ms":)", kCommitted);
  if (row.place.lsn != 0) {
    pass(R"(,"sequence":)");
    cut_after("", kLastCommit);
    cut_after("", kLsn);
  }
  cut_after(R"(,"ts_us":)", kCommitted);
  cut_after(R"(,"ts_ns":)", kCommitted);
  cut_after(R"(,"txId":)", kXid);
  cut_after(R"(,"lsn":)", kLsn);
  pass(R"(,"op":")");
  operation_offset_ = at;
  for (const char* label : {R"(,"ts_ms":)", R"(,"ts_us":)", R"(,"ts_ns":)"}) cut_after(label, kNow);
}

[[gnu::flatten]] bool EventStencil::Write(const Row& row, int64_t now_nanos, Bytes& out) {
  if (json_.empty() || row.place.order != 0 || row.timestamp.wall_nanos < 0 ||
      (row.operation == Operation::kScan) != (operation_ == Operation::kScan)) {
    return false;
  }
  const Values values = ValuesOf(row, now_nanos);
  for (size_t number = 0; number < kNumbers; ++number) {
    if (values[number] != values_[number] && !Fill(static_cast<Number>(number), values[number]))
      return false;
  }
  char* const to = out.Room(json_.size());
  out.Append(json_);
  to[operation_offset_] = DebeziumOperation(row.operation).front();
  return true;
}

bool EventStencil::Fill(Number number, uint64_t value) {
  const std::vector<Hole>& holes = holes_[number];
  const fmt::format_int digits(value);
  if (static_cast<int64_t>(value) <= 0 || holes.empty() || digits.size() != holes.back().size)
    return false;
  for (const Hole& hole : holes) CopyBytes({digits.data(), hole.size}, &json_[hole.offset]);
  values_[number] = value;
  return true;
}

}  // namespace tidemark
