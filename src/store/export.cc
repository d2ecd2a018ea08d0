#include "store/export.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/arena.h"

namespace tidemark::store {
namespace {

size_t SizeOf(const Version& version) {
  return sizeof version + version.row.size() + version.value.size();
}

// Moves on to a version that is in `window`. False at the end, or after a stop.
bool SkipIntoWindow(Cursor& cursor, Window window, const std::stop_token& stop) {
  while (cursor.valid() && !stop.stop_requested()) {
    if (cursor->timestamp > window.through) {
      cursor.SkipTo(window.through);
    } else if (cursor->timestamp <= window.after) {
      cursor.SkipFamily();
    } else {
      return true;
    }
  }
  return false;
}

Status EndStatus(const Cursor& cursor, const std::stop_token& stop) {
  return stop.stop_requested() ? Stopped() : cursor.status();
}

// Gathers the versions of one export into pieces, and passes each piece to the reader.
class Exporter {
 public:
  Exporter(Engine& engine, size_t piece_bytes, const PieceReader& read, const std::stop_token& stop)
      : engine_(engine), piece_bytes_(piece_bytes), read_(read), stop_(stop) {}

  Status ByKeys(const Span& span, Window window) {
    Cursor cursor(engine_, span, window);
    std::string start = span.start;
    size_t row_start = 0;  // Where in the piece the last row's versions begin.
    size_t row_bytes = 0;
    for (cursor.Seek(start); SkipIntoWindow(cursor, window, stop_);) {
      if (piece_.empty() || piece_.back().row != cursor->row) {
        if (bytes_ >= piece_bytes_) TM_TRY(Finish(start, std::string(cursor->row)));
        row_start = piece_.size();
        row_bytes = 0;
      }
      if (row_bytes <= piece_bytes_) {
        row_bytes += Keep(*cursor);
        cursor.Next();
        continue;
      }
      const Span row = PrefixSpan(cursor->row);
      piece_.resize(row_start);
      TM_TRY(Finish(start, row.start));
      TM_TRY(ByTime(cursor, row.start, window));
      TM_TRY(Finish(start, row.end));
      cursor.Seek(row.end);
    }
    TM_TRY(EndStatus(cursor, stop_));
    return Finish(start, span.end);
  }

 private:
  // Exports one row whose versions exceed a piece. The versions are stored newest first, so one
  // pass finds where to cut the window, and the parts are then read from the oldest on.
  Status ByTime(Cursor& cursor, const std::string& row, Window window) {
    const auto in_row = [&](Window part) {
      return SkipIntoWindow(cursor, part, stop_) && cursor->row == row;
    };
    std::vector<Timestamp> cuts{window.after, window.through};
    size_t bytes = 0;
    for (cursor.Seek(row); in_row(window); cursor.Next()) {
      if (bytes >= piece_bytes_) {
        cuts.push_back(cursor->timestamp);
        bytes = 0;
      }
      bytes += SizeOf(*cursor);
    }
    TM_TRY(EndStatus(cursor, stop_));
    std::ranges::sort(cuts);
    for (size_t index = 1; index < cuts.size(); ++index) {
      const Window part{cuts[index - 1], cuts[index]};
      Cursor inner(engine_, PrefixSpan(row), part);
      for (inner.Seek(row); SkipIntoWindow(inner, part, stop_); inner.Next()) Keep(*inner);
      TM_TRY(EndStatus(inner, stop_));
      TM_TRY(Emit({}));
    }
    return {};
  }

  size_t Keep(const Version& version) {
    piece_.push_back(Version::Of(arena_.Copy(version.family_key()), version.timestamp,
                                 arena_.Copy(version.value)));
    bytes_ += SizeOf(version);
    return SizeOf(version);
  }

  // Emits the piece, which completes the keys from `start` up to `end`.
  Status Finish(std::string& start, const std::string& end) {
    return Emit({std::exchange(start, end), end});
  }

  Status Emit(const Span& finished) {
    // The versions were read by row and family, and a stable sort keeps that order within a
    // timestamp.
    if (!std::ranges::is_sorted(piece_, {}, &Version::timestamp)) {
      std::ranges::stable_sort(piece_, {}, &Version::timestamp);
    }
    TM_TRY(read_(piece_, finished));
    piece_.clear();
    arena_.Clear();
    bytes_ = 0;
    return {};
  }

  Engine& engine_;
  const size_t piece_bytes_;
  const PieceReader& read_;
  const std::stop_token& stop_;
  Arena arena_;
  std::vector<Version> piece_;
  size_t bytes_ = 0;
};

}  // namespace

Status ExportVersions(Engine& engine, const Span& span, Window window, size_t piece_bytes,
                      const PieceReader& read, const std::stop_token& stop) {
  return Exporter(engine, piece_bytes, read, stop).ByKeys(span, window);
}

}  // namespace tidemark::store
