#include "log/log.h"

#include <fmt/format.h>

#include <filesystem>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/checksum.h"
#include "log/reader.h"
#include "log/writer.h"
#include "support/property.h"
#include "support/space.h"
#include "support/test_store.h"

namespace tidemark::changelog {
namespace {

using Lines = std::vector<std::string>;

Mark MarkAt(uint64_t position) { return {position, {static_cast<int64_t>(position) * 10}, 7}; }

// Bytes that do not compress, so that their size fills segments.
std::string Noise(size_t size, uint64_t seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string LineOf(uint32_t table, std::string_view bytes) {
  return fmt::format("{}: {:08x}", table, Crc32(bytes));
}

// Reads up to the log's end. The Ends of transactions that had nothing for the reader are left out.
Result<Lines> Drain(Reader& reader, uint64_t& position) {
  Lines lines;
  for (bool is_open = false;;) {
    TM_ASSIGN(const Record* record, reader.Next());
    if (record == nullptr) return lines;
    if (record->kind == Kind::kEnd) position = MarkOf(*record).position;
    if (record->kind == Kind::kEnd && std::exchange(is_open, false))
      lines.push_back(fmt::format("end {}", position));
    if (record->kind == Kind::kData) lines.push_back(LineOf(record->table, record->bytes));
    if (record->kind == Kind::kBegin || record->kind == Kind::kNote)
      lines.emplace_back(record->bytes);
    is_open |= record->kind == Kind::kBegin;
  }
}

class ChangeLogTest : public testing::Test {
 protected:
  ChangeLogTest() {
    Reopen();
    Must(log_->StartAt(MarkAt(0)));
  }

  // Like a crash: what is not in a file is lost.
  void Reopen(size_t memory_bytes = 64 * kMiB) {
    log_.reset();
    log_ = std::make_unique<Log>(Log::Options{{directory_.path(), nullptr, &space_}, memory_bytes});
    Must(log_->Load());
  }

  // Each transaction has one record of table 1, and fills a block.
  void Write(uint64_t first, uint64_t last, bool persists = true) {
    Writer writer(*log_, {});
    for (uint64_t position = first; position <= last; ++position) {
      Must(writer.Begin("begin"));
      Must(writer.Append(1, Noise(200 * kKiB, position)));
      Must(writer.Note('n', 0, std::to_string(position)));
      Must(writer.End(MarkAt(position)));
      if (persists) Must(log_->Persist(true, 1));
    }
  }

  // The last position that a reader reaches from `from`.
  Result<uint64_t> ReadFrom(uint64_t from) {
    TM_ASSIGN(const auto reader, Reader::OpenAt(*log_, from));
    reader->Want(1);
    TM_TRY(Drain(*reader, from));
    return from;
  }

  std::string PathOf(size_t segment) const { return log_->files().List().at(segment).path; }

  const TempDir directory_;
  Space space_{4 * kMiB};
  std::unique_ptr<Log> log_;
};

// A transaction of the model, as a reader of all tables gets it.
struct Modelled {
  std::vector<std::pair<uint32_t, std::string>> lines;  // A note has table zero.
  Notes notes;                                          // At its end.
};

Lines Expected(const std::vector<Modelled>& model, uint64_t from,
               const std::set<uint32_t>& tables) {
  Lines lines;
  for (uint64_t position = from + 1; position < model.size(); ++position) {
    bool is_open = false;
    for (const auto& [table, line] : model[position].lines) {
      if (table != 0 && !tables.contains(table)) continue;
      if (table != 0 && !std::exchange(is_open, true))
        lines.push_back(fmt::format("b{}", position));
      lines.push_back(line);
    }
    if (is_open) lines.push_back(fmt::format("end {}", position));
  }
  return lines;
}

void WriteDrawn(Log& log, std::vector<Modelled>& model) {
  Writer writer(log, {});
  for (int count = Draw(1, 5); count > 0; --count) {
    Modelled next{{}, model.back().notes};
    Must(writer.Begin(fmt::format("b{}", model.size())));
    for (int records = Draw(0, 4); records > 0; --records) {
      const auto table = static_cast<uint32_t>(Draw(0, 3));
      if (table == 0) {
        const std::string value = DrawText({"x", "y"}, 2);
        const auto id = static_cast<uint32_t>(Draw(0, 2));
        Must(writer.Note('n', id, value));
        next.notes[{'n', id}] = value;
        if (value.empty()) next.notes.erase({'n', id});
        next.lines.emplace_back(0, "n" + value);
        continue;
      }
      const std::string bytes =
          Noise(std::array{9, 9, 40'000, 150'000, 300'000}.at(Draw(0, 4)), Draw(0, 99));
      Must(writer.Append(table, bytes));
      next.lines.emplace_back(table, LineOf(table, bytes));
      if (Draw(0, 3) == 0) writer.Flush();
      if (Draw(0, 3) == 0) Must(log.Persist(DrawBool(), 1));
    }
    Must(writer.End(MarkAt(model.size())));
    model.push_back(std::move(next));
  }
}

TEST(ChangeLog, EachReaderGetsItsTablesFromAnyPlaceThroughCutsAndCrashes) {
  ForAll([] {
    const TempDir directory;
    Space space(16 * kMiB);
    std::unique_ptr<Log> log;
    std::vector<Modelled> model(1);
    for (int steps = Draw(1, 6); steps > 0; --steps) {
      if (log == nullptr || Draw(0, 3) == 0) {
        const bool is_clean = log != nullptr && DrawBool();
        if (is_clean) Must(log->Persist(true, 1));
        log = nullptr;
        log = std::make_unique<Log>(Log::Options{{directory.path(), nullptr, &space}, 64 * kMiB});
        Must(log->Load());
        if (is_clean && log->end()) {
          ASSERT_EQ(log->newest().position + 1, model.size());
        }
        if (!log->end()) Must(log->StartAt(MarkAt(0)));
        model.resize(log->newest().position + 1);
      }
      if (Draw(0, 3) == 0) model.resize(Draw(1, static_cast<int>(model.size())));
      auto cut = Must(Reader::OpenAt(*log, model.size() - 1));
      Must(log->Rewind(cut->start(), cut->TakeNotes()));
      cut = nullptr;
      WriteDrawn(*log, model);
      Must(log->Persist(DrawBool(), 1));
      // A cut outlasts a crash only once a later segment has been written.
      if (steps > 1) Must(log->Persist(true, 1));

      uint64_t position = Draw(0, static_cast<int>(model.size()) - 1);
      const auto reader = Must(Reader::OpenAt(*log, position));
      EXPECT_EQ(reader->start().mark, MarkAt(position));
      EXPECT_EQ(reader->notes(), model[position].notes);
      std::set<uint32_t> tables;
      for (const uint32_t table : {1, 2, 3}) {
        if (DrawBool()) reader->Want(*tables.insert(table).first);
      }
      const Lines expected = Expected(model, position, tables);
      EXPECT_EQ(Must(Drain(*reader, position)), expected);
      EXPECT_EQ(position + 1, model.size());
    }
  });
}

TEST_F(ChangeLogTest, ATornTailEndsTheLogAtTheLastWholeTransaction) {
  Write(1, 3);
  const std::string last = PathOf(2);
  std::filesystem::resize_file(last, std::filesystem::file_size(last) - 1);
  Reopen();
  EXPECT_EQ(log_->newest(), MarkAt(2));
  Write(3, 4);
  Reopen();
  EXPECT_EQ(Must(ReadFrom(0)), 4U);
}

TEST_F(ChangeLogTest, AFailedSyncCostsOnlyWhatNoSyncHasCovered) {
  const auto write = [&](uint64_t position) {
    Writer writer(*log_, {});
    Must(writer.End(MarkAt(position)));
    writer.Flush();
    Must(log_->Persist(true, 1));
  };
  write(1);
  Must(log_->Sync());
  write(2);
  {
    SyncGate gate;
    gate.Open(EIO);
    EXPECT_FALSE(log_->Sync());
  }
  Must(log_->Rewind(*log_->end(), {}));
  write(3);
  Reopen();
  const std::vector<Segment> segments = log_->files().List();
  ASSERT_EQ(segments.size(), 2U);
  EXPECT_EQ(segments[0].last.mark, MarkAt(1));
  EXPECT_EQ(ErrorOf(ReadFrom(1)).kind, ErrorKind::kLogLost);
  EXPECT_EQ(Must(ReadFrom(2)), 3U);
}

TEST_F(ChangeLogTest, ASegmentThatTheSystemCannotReadIsNotRemoved) {
  const std::string path = directory_.path() + "/0000000000000001.log";
  std::filesystem::create_directory(path);
  Log log({{directory_.path(), nullptr, &space_}, kMiB});
  EXPECT_THAT(ErrorOf(log.Load()).remedy, testing::HasSubstr("mend the disk"));
  EXPECT_TRUE(std::filesystem::exists(path));
}

TEST_F(ChangeLogTest, DamageAnywhereInASegmentIsFoundByThoseWhoReadIt) {
  Write(1, 3);
  for (const std::streamoff offset : {0, 14, 25, 90, 250, 400, 100'000}) {
    FlipByte(PathOf(1), offset);
    EXPECT_EQ(ErrorOf(ReadFrom(1)).kind, ErrorKind::kLogLost) << offset;
    EXPECT_EQ(Must(ReadFrom(2)), 3U);
    FlipByte(PathOf(1), offset);
  }
}

TEST_F(ChangeLogTest, AMissingSegmentIsAHoleThatNoReaderCrosses) {
  Write(1, 4);
  std::filesystem::remove(PathOf(1));
  EXPECT_EQ(ErrorOf(ReadFrom(0)).kind, ErrorKind::kLogLost);
  Reopen();
  EXPECT_EQ(ErrorOf(ReadFrom(0)).kind, ErrorKind::kLogLost);
  EXPECT_EQ(log_->oldest().value_or(Place()).mark, MarkAt(2));
  EXPECT_EQ(Must(ReadFrom(2)), 4U);
}

TEST_F(ChangeLogTest, AReaderDoesNotLoadTheBlocksOfOtherTables) {
  {
    Writer writer(*log_, {});
    for (const uint32_t table : {1, 2, 1}) {
      Must(writer.Append(table, Noise(200 * kKiB, table)));
      Must(writer.End(MarkAt(log_->newest().position + 1)));
    }
  }
  Must(log_->Persist(true, 1));
  FlipByte(PathOf(1), 100'000);
  EXPECT_EQ(Must(ReadFrom(0)), 3U);
}

TEST_F(ChangeLogTest, ANewerFormatIsRefusedAndLeftAsItIs) {
  Write(1, 1);
  const std::string path = PathOf(0);
  std::string head("tidemark-log\0\0\0\2", 16);
  AppendBigEndian(Crc32(head), head);
  std::ofstream(path, std::ios::binary) << head;
  Log log(Log::Options{{directory_.path(), nullptr, &space_}});
  EXPECT_THAT(Said(log.Load()), HasSubstr("has format 2, and this Tidemark reads up to 1"));
  EXPECT_EQ(Contents(path), head);
}

TEST_F(ChangeLogTest, AFullLogKeepsItsBlocksUntilOldSegmentsMakeRoom) {
  Write(1, 24, false);
  EXPECT_THAT(Said(log_->Persist(true, 1)), HasSubstr("--max-log"));
  EXPECT_LE(space_.monitor().used_bytes(), 4 * kMiB);
  EXPECT_EQ(Must(ReadFrom(0)), 24U);

  auto reader = Must(Reader::OpenAt(*log_, 2));
  EXPECT_TRUE(log_->Trim([](const Segment& segment) { return !segment.IsNeededFrom(10); }));
  EXPECT_EQ(log_->oldest().value_or(Place()).mark, MarkAt(2));
  reader = nullptr;
  log_->Trim([](const Segment& segment) { return !segment.IsNeededFrom(10); });
  Must(log_->Persist(true, 1));
  EXPECT_EQ(Must(ReadFrom(10)), 24U);
  EXPECT_EQ(ErrorOf(ReadFrom(9)).kind, ErrorKind::kLogLost);
}

TEST_F(ChangeLogTest, WithNoRoomAtAllItShedsOnlyWhatItsReadersHavePassed) {
  Reopen(kMiB);
  Must(log_->StartAt(MarkAt(0)));
  log_->SetShedding(true);
  const auto reader = Must(Reader::OpenAt(*log_, 0));
  reader->Want(1);
  const std::jthread writer([this] { Write(1, 50, false); });
  for (uint64_t position = 0; position < 50;) {
    const Record* record = Must(reader->Next());
    if (record == nullptr) Must(reader->Await(std::chrono::seconds(60), {}));
    if (record == nullptr || record->kind != Kind::kData) continue;
    EXPECT_EQ(Crc32(record->bytes), Crc32(Noise(200 * kKiB, ++position)));
    EXPECT_THAT(directory_.Read(), IsEmpty());
  }
}

TEST_F(ChangeLogTest, ALogThatStartsAgainKeepsItsStartForTheNextReader) {
  Reopen(kMiB);
  log_->SetShedding(true);
  Must(log_->StartAt(MarkAt(0)));
  std::atomic<bool> is_written = false;
  const std::jthread writer([&] {
    Write(1, 20, false);
    is_written = true;
  });
  while (!is_written && !log_->writer_wait()) std::this_thread::yield();
  EXPECT_EQ(log_->oldest().value_or(Place()).mark, MarkAt(0));
  log_->SetShedding(true);
}

TEST_F(ChangeLogTest, NotesThatDoNotWaitLeaveNoRoomForTransactionsAndAreRewound) {
  Reopen(kMiB);
  Must(log_->StartAt(MarkAt(0)));
  Write(1, 4, false);
  std::stop_source stopped;
  stopped.request_stop();
  const Place end = log_->end().value_or(Place());
  for (int start = 0; start < 3; ++start) {
    Must(log_->Rewind(end, {}));
    Writer writer(*log_, stopped.get_token());
    Must(writer.WithoutWaiting([&] { return writer.Note('n', 1, "look"); }));
    EXPECT_TRUE(ErrorOf(writer.End(MarkAt(5))).stopped());
  }
  EXPECT_EQ(Must(ReadFrom(0)), 4U);
}

TEST_F(ChangeLogTest, ALinkedLogGoesItsOwnWay) {
  Write(1, 4);
  const TempDir other;
  Must(log_->LinkInto(other.path(), 2));
  Write(5, 6);
  log_->Trim([](const Segment& /*segment*/) { return true; });
  log_ = std::make_unique<Log>(Log::Options{{other.path(), nullptr, &space_}});
  Must(log_->Load());
  EXPECT_EQ(Must(ReadFrom(2)), 4U);
  EXPECT_EQ(ErrorOf(ReadFrom(1)).kind, ErrorKind::kLogLost);
}

}  // namespace
}  // namespace tidemark::changelog
