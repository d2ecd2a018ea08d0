#include "log/reader.h"

#include <algorithm>
#include <utility>

namespace tidemark::changelog {
namespace {

Error Lost() {
  return {"the change log no longer has the changes that come next", "", Retry::kWithBackoff,
          ErrorKind::kLogLost};
}

}  // namespace

Reader::Reader(Log& log) : log_(log) {
  filter_.Add(kEveryTable);
  const std::lock_guard lock(log_.mutex_);
  cursor_ = log_.cursors_.emplace(log_.cursors_.end());
  epoch_ = log_.epoch_;
}

Reader::~Reader() {
  const std::lock_guard lock(log_.mutex_);
  log_.cursors_.erase(cursor_);
  log_.has_room_.notify_all();
}

Result<std::unique_ptr<Reader>> Reader::Open(Log& log, const IsReached& is_reached) {
  // The new cursor is at offset zero, so nothing is removed meanwhile.
  std::unique_ptr<Reader> reader(new Reader(log));
  TM_TRY(reader->FindStart(is_reached));
  TM_TRY(reader->FindNotes(true));
  const std::lock_guard lock(log.mutex_);
  reader->cursor_->offset = reader->offset_;
  log.has_room_.notify_all();
  return reader;
}

std::unique_ptr<Reader> Reader::OpenOldest(Log& log) {
  std::unique_ptr<Reader> reader(new Reader(log));
  const std::scoped_lock lock(log.files_mutex_, log.mutex_);
  reader->start_ = {log.unwritten_.offset, log.unwritten_.base.mark};
  const std::vector<Segment> segments = log.files_.List();
  for (auto segment = segments.rbegin();
       segment != segments.rend() && segment->end == reader->start_.offset; ++segment) {
    reader->start_ = {segment->head.start, segment->head.base.mark};
  }
  reader->cursor_->offset = reader->offset_ = reader->start_.offset;
  return reader;
}

Result<Notes> Reader::NotesInFiles(Log& log, const Place& place) {
  Reader reader(log);
  reader.start_ = place;
  TM_TRY(reader.FindNotes(false));
  return reader.TakeNotes();
}

Status Reader::FindStart(const IsReached& is_reached) {
  std::unique_lock lock(log_.mutex_);
  const std::optional<Place> end = log_.end_;
  offset_ = log_.unwritten_.offset;
  start_ = log_.unwritten_.base;
  lock.unlock();
  if (end && is_reached(end->mark)) {
    start_ = *end;
    return {};
  }
  if (!end || !is_reached(start_.mark)) {
    const std::vector<Segment> segments = log_.files_.List();
    const auto found = std::find_if(segments.rbegin(), segments.rend(), [&](const Segment& one) {
      return is_reached(one.head.base.mark);
    });
    if (found == segments.rend()) return Lost();
    offset_ = found->head.start;
    start_ = found->head.base;
  }

  while (true) {
    TM_ASSIGN(const std::optional<BlockHead> head, Fetch());
    if (!head) return Lost();
    if (is_reached(head->last.mark)) {
      start_ = head->last;
      offset_ = head->end();
      continue;
    }
    TM_ASSIGN(std::string_view records, Load(*head));
    while (const std::optional<Record> record = TakeRecord(records)) {
      if (record->kind != Kind::kEnd) continue;
      if (!is_reached(MarkOf(*record))) return {};
      start_ = {head->end() - records.size(), MarkOf(*record)};
    }
    return Damaged("a block lacks the end that its head names");
  }
}

// Sets `notes_`, and leaves the reader at `start_`.
Status Reader::FindNotes(bool may_use_memory) {
  segment_.reset();
  std::unique_lock lock(log_.mutex_);
  offset_ = log_.unwritten_.offset;
  if (may_use_memory && start_.offset >= offset_) {
    notes_ = log_.unwritten_.notes;
    lock.unlock();
  } else {
    lock.unlock();
    const std::vector<Segment> segments = log_.files_.List();
    const auto found = std::find_if(segments.rbegin(), segments.rend(), [&](const Segment& one) {
      return one.head.start <= start_.offset && start_.offset <= one.end;
    });
    if (found == segments.rend()) return Lost();
    TM_ASSIGN(SegmentReader segment, found->Open());
    TM_ASSIGN(notes_, segment.ReadNotes());
    offset_ = found->head.start;
  }

  while (offset_ < start_.offset) {
    TM_ASSIGN(const std::optional<BlockHead> head, Fetch());
    if (!head) return Lost();
    const uint64_t end = std::min(head->end(), start_.offset);
    if (head->has_notes) {
      TM_ASSIGN(const std::string_view records, Load(*head));
      if (!ApplyNotes(records.substr(0, end - offset_), notes_)) return Damaged("a bad record");
    }
    offset_ = end;
  }
  return {};
}

void Reader::Want(uint32_t table) {
  tables_.insert(table);
  filter_.Add(table);
}

void Reader::Ignore(uint32_t table) {
  if (tables_.erase(table) == 0) return;
  filter_ = {};
  for (const uint32_t other : tables_) filter_.Add(other);
  last_wanted_ = kEveryTable;
}

Result<std::optional<BlockHead>> Reader::Fetch() {
  block_.reset();
  std::unique_lock lock(log_.mutex_);
  if (epoch_ != log_.epoch_)
    return Error{"the capture has started again", "", Retry::kWithBackoff, ErrorKind::kRecycle};
  // While the reader is being opened, its cursor stays at zero.
  if (cursor_->offset != 0 && std::exchange(cursor_->offset, offset_) != offset_ &&
      log_.writer_waits_since_) {
    log_.has_room_.notify_all();
  }
  if (offset_ == log_.published_ && log_.end_) return std::optional<BlockHead>();
  if (const Block* block = log_.BlockAt(offset_)) {
    block_ = *block;
    lock.unlock();
    segment_.reset();
    return std::optional(block_->head);
  }
  lock.unlock();
  TM_ASSIGN(const BlockHead head, FetchFromFile());
  return std::optional(head);
}

Result<BlockHead> Reader::FetchFromFile() {
  const std::optional<Segment> segment = log_.files_.Containing(offset_);
  if (!segment) return Lost();
  if (!segment_ || segment_->head().start != segment->head.start) {
    TM_ASSIGN(segment_, segment->Open());
    stored_ = {.offset = segment->head.start};
  }
  while (stored_.end() <= offset_) {
    TM_ASSIGN(stored_, segment_->NextBlock());
  }
  BlockHead head = stored_;
  if (head.end() > segment->end) {
    head.size = segment->end - head.offset;
    head.last = segment->last;
  }
  return head;
}

Result<std::string_view> Reader::Load(const BlockHead& head) {
  std::string_view records;
  if (block_) {
    records = {block_->records.get(), head.size};
  } else {
    TM_ASSIGN(records, segment_->ReadRecords());
  }
  return records.substr(0, head.size).substr(offset_ - head.offset);
}

Result<bool> Reader::Refill() {
  if (begin_.data() != kept_begin_.data()) begin_ = kept_begin_ = begin_;
  while (true) {
    TM_ASSIGN(const std::optional<BlockHead> head, Fetch());
    if (!head) return false;
    const bool has_end = head->last.offset > offset_;
    // The next block repeats the Begin of a transaction that goes on there.
    if (head->tables.Overlaps(filter_) || (is_open_ && has_end) || (block_ && !block_->is_sealed)) {
      TM_ASSIGN(rest_, Load(*head));
      offset_ = head->end();
      return true;
    }
    if (has_end) skipped_ = head->last.mark;
    begin_ = {};
    offset_ = head->end();
  }
}

Result<const Record*> Reader::Next() {
  while (true) {
    if (rest_.empty()) {
      const Result<bool> has_more = Refill();
      if (skipped_ && has_more != true) return YieldEnd(*skipped_);
      if (!has_more) return has_more.error();
      if (!*has_more) break;
    }
    std::string_view rest = rest_;
    const std::optional<Record> record = TakeRecord(rest);
    if (!record) return Damaged("a bad record");
    const bool is_data = record->kind == Kind::kData;
    if (is_data && record->table != last_wanted_ && !tables_.contains(record->table)) {
      rest_ = rest;
      continue;
    }
    if (record->kind == Kind::kBegin) {
      rest_ = rest;
      if (!is_open_) begin_ = record->bytes;
      continue;
    }
    if (record->kind == Kind::kEnd) {
      rest_ = rest;
      begin_ = {};
      skipped_ = MarkOf(*record);
      if (std::exchange(is_open_, false)) return YieldEnd(*skipped_);
      continue;
    }

    if (skipped_) return YieldEnd(*skipped_);
    if (is_data && !begin_.empty()) {
      is_open_ = true;
      return &(record_ = {Kind::kBegin, kEveryTable, std::exchange(begin_, {})});
    }
    if (is_data) last_wanted_ = record->table;
    rest_ = rest;
    return &(record_ = *record);
  }

  const std::lock_guard lock(log_.mutex_);
  if (log_.failure_ && offset_ == log_.published_) return *log_.failure_;
  return nullptr;
}

const Record* Reader::YieldEnd(const Mark& mark) {
  WriteMark(mark, end_.data());
  skipped_.reset();
  return &(record_ = {Kind::kEnd, kEveryTable, {end_.data(), end_.size()}});
}

Status Reader::Await(Duration timeout, const std::stop_token& stop, bool wants_ends) {
  std::unique_lock lock(log_.mutex_);
  if (rest_.empty() && offset_ == log_.published_ && epoch_ == log_.epoch_ && !log_.failure_) {
    cursor_->wanted = is_open_ || wants_ends ? TableFilter::All() : filter_;
    cursor_->is_waiting = true;
    cursor_->is_woken = false;
    cursor_->woken.wait_for(lock, stop, timeout, [this] { return cursor_->is_woken; });
    cursor_->is_waiting = false;
  }
  return stop.stop_requested() ? Stopped() : Status();
}

}  // namespace tidemark::changelog
