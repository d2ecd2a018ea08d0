#include "log/log.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "log/reader.h"

namespace tidemark::changelog {

Status Log::Load() {
  TM_TRY(files_.Load());
  const std::vector<Segment> segments = files_.List();
  if (segments.empty()) return {};
  const Place last = segments.back().last;
  {
    const std::scoped_lock lock(files_mutex_, mutex_);
    Reset(last, {});
    published_ = unwritten_.offset = segments.back().end;
  }
  // The notes at the end are found by reading up to it. If that fails, the log has no end that a
  // writer could go on from.
  auto notes = Reader::NotesInFiles(*this, last);
  if (notes) return Rewind(last, *std::move(notes));
  if (!IsUnsound(notes.error())) return notes.error();
  const std::lock_guard lock(mutex_);
  end_.reset();
  return {};
}

Status Log::Rewind(const Place& place, Notes notes) {
  const std::lock_guard files_lock(files_mutex_);
  TM_TRY(files_.Cut(place));
  const std::lock_guard lock(mutex_);
  if (place.offset <= unwritten_.offset) {
    Reset(place, std::move(notes));
    return {};
  }
  while (blocks_.back().head.offset >= place.offset) {
    memory_bytes_ -= blocks_.back().capacity;
    blocks_.pop_back();
  }
  Block& block = blocks_.back();
  block.head.size = place.offset - block.head.offset;
  block.head.last = place;
  block.is_sealed = true;
  BeginEpoch(place);
  return {};
}

Status Log::StartAt(const Mark& mark) {
  // What is still in memory may be all that a reader has before the hole.
  (void)Persist(true, 1);
  const std::lock_guard files_lock(files_mutex_);
  const Place place{published_ + 1, mark};
  TM_TRY(files_.Cut(place));
  const std::lock_guard lock(mutex_);
  Reset(place, {});
  return {};
}

void Log::Reset(const Place& place, Notes notes) {
  blocks_.clear();
  memory_bytes_ = 0;
  unwritten_ = {place.offset, place, std::move(notes)};
  BeginEpoch(place);
}

// Makes `place` the log's end, and ends the present readers.
void Log::BeginEpoch(const Place& place) {
  end_ = place;
  published_ = place.offset;
  sheds_ = false;
  ++epoch_;
  Wake(TableFilter::All());
}

void Log::SetFailure(std::optional<Error> error) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(error);
  Wake(TableFilter::All());
}

Result<char*> Log::AddBlock(size_t capacity, const BlockHead& head, bool may_wait,
                            const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    Evict(capacity);
    if (!may_wait || blocks_.empty() || memory_bytes_ + capacity <= options_.memory_bytes) break;
    if (CanShed()) {
      lock.unlock();
      Shed();
      lock.lock();
    } else if (!writer_waits_since_) {
      writer_waits_since_ = MonotonicNow();
      Wake(TableFilter::All());  // A reader that wants none of these blocks has yet to pass them.
      lock.unlock();
      if (options_.on_work) options_.on_work();
      lock.lock();
    } else if (stop.stop_requested()) {
      writer_waits_since_.reset();
      return Stopped();
    } else {
      bool has_waited = false;
      has_room_.wait(lock, stop, [&] { return std::exchange(has_waited, true); });
    }
  }
  writer_waits_since_.reset();
  auto* const records = static_cast<char*>(std::malloc(capacity));
  if (records == nullptr) throw std::bad_alloc();
  blocks_.push_back({head, std::shared_ptr<char>(records, std::free), capacity});
  memory_bytes_ += capacity;
  return records;
}

bool Log::is_over_limit() const {
  const std::lock_guard lock(mutex_);
  return memory_bytes_ > options_.memory_bytes;
}

void Log::Publish(const BlockHead& head, const TableFilter& fresh, bool seals) {
  std::unique_lock lock(mutex_);
  blocks_.back().head = head;
  blocks_.back().is_sealed = seals;
  end_ = head.last;
  published_ = head.end();
  Wake(fresh);
  lock.unlock();
  if (seals && options_.on_work) options_.on_work();
}

bool Log::CanShed() const {
  const uint64_t end = blocks_.empty() ? 0 : blocks_.front().head.end();
  return sheds_ && end > unwritten_.offset && end <= ReadByAll();
}

// Drops the oldest block in memory. The files before it would be of no use.
void Log::Shed() {
  const std::lock_guard files_lock(files_mutex_);
  std::unique_lock lock(mutex_);
  if (!CanShed()) return;
  const Block block = blocks_.front();
  Pass(block.head, std::string_view(block.records.get(), block.head.size)
                       .substr(unwritten_.offset - block.head.offset));
  lock.unlock();
  while (files_.count() > 0) files_.RemoveOldest();
}

// Moves `unwritten_` past `records`, which end where `head` does.
void Log::Pass(const BlockHead& head, std::string_view records) {
  if (head.has_notes) TM_CHECK(ApplyNotes(records, unwritten_.notes));
  unwritten_.offset = head.end();
  unwritten_.base = head.last;
  has_room_.notify_all();
}

// Frees the written blocks that no reader needs, and others too if room is wanted.
void Log::Evict(size_t wanted_bytes) {
  const uint64_t read = ReadByAll();
  while (!blocks_.empty()) {
    const Block& block = blocks_.front();
    if (!block.is_sealed || block.head.end() > unwritten_.offset ||
        (block.head.end() > read && memory_bytes_ + wanted_bytes <= options_.memory_bytes)) {
      return;
    }
    memory_bytes_ -= block.capacity;
    blocks_.pop_front();
  }
}

Status Log::Persist(bool is_thorough, double share) {
  // The writer may be faster than the disk, so blocks that come meanwhile are left for later.
  for (uint64_t goal = UINT64_MAX;;) {
    const std::lock_guard files_lock(files_mutex_);
    std::unique_lock lock(mutex_);
    Evict(0);
    goal = std::min(goal, published_);
    if (unwritten_.offset >= goal) return {};
    const Block block = *BlockAt(unwritten_.offset);
    lock.unlock();

    BlockHead head = block.head;
    const uint64_t end = block.is_sealed ? head.end() : head.last.offset;
    if (end <= unwritten_.offset || (!block.is_sealed && !is_thorough)) return {};
    head.offset = unwritten_.offset;
    head.size = end - head.offset;
    const std::string_view records(block.records.get() + (head.offset - block.head.offset),
                                   head.size);
    TM_TRY(files_.Append(head, records, unwritten_.base, unwritten_.notes, share));
    lock.lock();
    Pass(head, records);
  }
}

Status Log::Sync() {
  const std::lock_guard files_lock(files_mutex_);
  return files_.Sync();
}

void Log::SetShedding(bool sheds) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(sheds_, sheds) != sheds) has_room_.notify_all();
}

bool Log::Trim(const MayRemove& may_remove, size_t count) {
  const std::lock_guard files_lock(files_mutex_);
  size_t removed = 0;
  for (; removed < count; ++removed) {
    const std::optional<Segment> oldest = files_.Oldest();
    if (!oldest || !may_remove(*oldest)) break;
    std::unique_lock lock(mutex_);
    if (oldest->end > ReadByAll()) break;
    lock.unlock();
    files_.RemoveOldest();
  }
  return removed > 0;
}

Status Log::LinkInto(const std::string& directory, uint64_t position) {
  const std::lock_guard files_lock(files_mutex_);
  return files_.LinkInto(directory, position);
}

std::optional<Place> Log::end() const {
  const std::lock_guard lock(mutex_);
  return end_;
}

std::optional<Place> Log::oldest() const {
  std::unique_lock lock(mutex_);
  if (!end_) return std::nullopt;
  uint64_t start = unwritten_.offset;
  std::vector<Place> places{*end_, unwritten_.base};
  for (const Block& block : blocks_) places.push_back(block.head.last);
  lock.unlock();

  const std::vector<Segment> segments = files_.List();
  for (auto segment = segments.rbegin(); segment != segments.rend() && segment->end >= start;
       ++segment) {
    start = std::min(start, segment->head.start);
    places.push_back(segment->head.base);
  }
  std::erase_if(places, [&](const Place& place) { return place.offset < start; });
  if (places.empty()) return std::nullopt;
  return std::ranges::min(places, {}, &Place::offset);
}

std::optional<Duration> Log::writer_wait() const {
  const std::lock_guard lock(mutex_);
  if (!writer_waits_since_) return std::nullopt;
  return MonotonicNow() - *writer_waits_since_;
}

const Block* Log::BlockAt(uint64_t offset) const {
  const auto after = std::ranges::upper_bound(blocks_, offset, {},
                                              [](const Block& block) { return block.head.offset; });
  return after == blocks_.begin() ? nullptr : &*std::prev(after);
}

uint64_t Log::ReadByAll() const {
  uint64_t offset = UINT64_MAX;
  for (const Cursor& cursor : cursors_) offset = std::min(offset, cursor.offset);
  return offset;
}

void Log::Wake(const TableFilter& fresh) {
  for (Cursor& cursor : cursors_) {
    if (!cursor.is_waiting || cursor.is_woken || !cursor.wanted.Overlaps(fresh)) continue;
    cursor.is_woken = true;
    cursor.woken.notify_one();
  }
}

}  // namespace tidemark::changelog
