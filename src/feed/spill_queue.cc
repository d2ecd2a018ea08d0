#include "feed/spill_queue.h"

#include <algorithm>

#include "base/wire.h"

namespace tidemark {
namespace {

void Put(std::string_view text, std::string& out) {
  AppendBigEndian<uint64_t>(text.size(), out);
  out += text;
}

void Put(Timestamp timestamp, std::string& out) {
  AppendBigEndian(timestamp.wall_nanos, out);
  AppendBigEndian(timestamp.logical, out);
}

std::string Pack(const Progress& progress) {
  std::string out{static_cast<char>(progress.save_now), static_cast<char>(progress.is_partial),
                  static_cast<char>(progress.is_background)};
  Put(progress.start, out);
  AppendBigEndian<uint64_t>(progress.resolved.size(), out);
  for (const auto& [span, timestamp] : progress.resolved) {
    Put(span.start, out);
    Put(span.end, out);
    Put(timestamp, out);
  }
  for (const auto& [name, value] : progress.state) {
    Put(name, out);
    Put(value, out);
  }
  return out;
}

Progress Unpack(std::string_view packed) {
  WireReader in(packed);
  const auto text = [&] { return std::string(in.Take(in.Read<uint64_t>())); };
  const auto time = [&] { return Timestamp{in.Read<int64_t>(), in.Read<int32_t>()}; };
  Progress progress;
  progress.save_now = in.Read<bool>();
  progress.is_partial = in.Read<bool>();
  progress.is_background = in.Read<bool>();
  progress.start = time();
  progress.resolved.resize(in.Read<uint64_t>());
  for (ResolvedSpan& resolved : progress.resolved) resolved = {{text(), text()}, time()};
  while (!in.rest().empty()) {
    std::string name = text();
    progress.state.emplace(std::move(name), text());
  }
  TM_CHECK(in.ok());
  return progress;
}

}  // namespace

Status SpillQueue::Push(const Event& event) {
  const std::string progress = Pack(event.progress);
  const Header header{event.rows.size_bytes(), progress.size()};
  TM_TRY(MakeRoom(sizeof header + header.rows_bytes + header.progress_bytes));
  Segment& last = segments_.back();
  last.spool.tail().Append({reinterpret_cast<const char*>(&header), sizeof header});
  last.spool.tail().Append(progress);
  // What cannot be written stays in memory, and the next push reports it.
  (void)last.spool.Append(event.rows.packed());
  last.end = last.spool.size();
  return {};
}

Status SpillQueue::MakeRoom(size_t bytes) {
  constexpr size_t kSegmentsMax = 64;
  if (!space_.disk->HasRoom(bytes + 8 * Spool::kBlockBytes)) {
    return Error{"buffers have taken their half of --max-disk"};
  }
  if (!space_.directory->HasSpareRoom(bytes)) {
    return Error{"the disk that holds " + space_.directory->path() + " is nearly full"};
  }
  if (!segments_.empty()) {
    Spool& last = segments_.back().spool;
    if (last.size() < std::max(space_.disk->limit_bytes() / kSegmentsMax, kMiB)) {
      return last.Settle();
    }
    TM_TRY(last.Seal());
  }
  segments_.emplace_back(space_);
  return {};
}

Result<size_t> SpillQueue::SizeOfOldest() {
  TM_ASSIGN(const Header header, OldestHeader());
  return header.rows_bytes + header.progress_bytes;
}

Result<Event> SpillQueue::Pop() {
  TM_ASSIGN(const Header header, OldestHeader());
  Segment& oldest = segments_.front();
  const uint64_t rows_offset = oldest.next + sizeof header + header.progress_bytes;
  TM_ASSIGN(const std::string_view progress,
            oldest.reader.Read(oldest.next + sizeof header, header.progress_bytes));
  Event event{.progress = Unpack(progress)};
  Bytes rows;
  if (header.rows_bytes > 0) TM_TRY(oldest.reader.AppendTo(rows, rows_offset, header.rows_bytes));
  event.rows = RowBatch(std::move(rows));
  oldest.next = rows_offset + header.rows_bytes;
  if (oldest.next == oldest.end) segments_.pop_front();
  return event;
}

Result<SpillQueue::Header> SpillQueue::OldestHeader() {
  Segment& oldest = segments_.front();
  TM_ASSIGN(const std::string_view bytes, oldest.reader.Read(oldest.next, sizeof(Header)));
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

}  // namespace tidemark
