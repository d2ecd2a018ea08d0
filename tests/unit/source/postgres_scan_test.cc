#include <algorithm>
#include <map>

#include "base/units.h"
#include "feed/span_frontier.h"
#include "pg/connection.h"
#include "pg/copy_text.h"
#include "source/postgres/scan/plan.h"
#include "source/postgres/state.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"

namespace tidemark::pg {
namespace {

// As COPY TO writes it.
std::string CopyLine(const Texts& values) {
  static const std::map<char, char> kEscapes{{'\\', '\\'}, {'\b', 'b'}, {'\f', 'f'}, {'\n', 'n'},
                                             {'\r', 'r'},  {'\t', 't'}, {'\v', 'v'}};
  std::string line;
  for (const std::string& value : values) {
    if (value == "NULL") {
      line += "\\N";
    } else {
      for (const char c : value) {
        if (kEscapes.contains(c)) line += '\\';
        line += kEscapes.contains(c) ? kEscapes.at(c) : c;
      }
    }
    line += &value == &values.back() ? '\n' : '\t';
  }
  return line;
}

TEST(SplitCopyLine, ReadsWhatCopyWrites) {
  ForAll([] {
    Texts values(Draw(1, 5));
    for (std::string& value : values) {
      if (Draw(0, 5) == 5) {
        value = "NULL";
      } else {
        value = DrawText({"\\", "N", "\t", "\n", "\r", "\b", "\f", "\v", "é", "thirteen bytes"}, 8);
      }
    }
    const std::string line = CopyLine(values);
    std::vector<Cell> cells(values.size());
    Bytes scratch;
    ASSERT_TRUE(SplitCopyLine(line, cells, scratch)) << line;
    EXPECT_EQ(TextsOf(cells), values);
  });
}

TEST(SplitCopyLine, RefusesAnotherShape) {
  std::vector<Cell> cells(2);
  Bytes scratch;
  for (const char* line :
       {"", "a\n", "a\tb", "a\tb\tc\n", "a\tb\nc", "a\tb\\", "a\tb\\\n", "\\Nx\tb\n", "a\t\\N"}) {
    EXPECT_FALSE(SplitCopyLine(line, cells, scratch)) << testing::PrintToString(line);
  }
}

void ExpectEveryBlockOnce(std::vector<Piece> pieces) {
  std::ranges::sort(pieces, {}, &Piece::first);
  uint32_t next = 0;
  for (const Piece& piece : pieces) {
    ASSERT_EQ(piece.first, next);
    ASSERT_LT(piece.first, piece.past);
    next = piece.past;
  }
  EXPECT_EQ(next, kEndOfHeap);
}

TEST(PlanPieces, AnEmptyHeapIsOnePieceWithNoEnd) {
  EXPECT_EQ(PlanPieces({1, 1, 0}), (std::vector<Piece>{{0, kEndOfHeap}}));
}

TEST(PlanPieces, PiecesOfALargeHeapStayWithin32Megabytes) {
  const Heap heap{1, 1, 10'000'000};
  const std::vector<Piece> pieces = PlanPieces(heap);
  ExpectEveryBlockOnce(pieces);
  for (const Piece& piece : pieces)
    ASSERT_LE(std::min(piece.past, heap.blocks) - piece.first, 4096);
}

TEST(BlockCursor, ARewrittenHeapStartsOver) {
  const std::vector<ResolvedSpan> finished{{SpanOf({16384, 200}, {0, 900}), {5}}};
  EXPECT_EQ(BlockCursor({16384, 200}, 0, finished, false, kMiB).Next()->first, 900);
  EXPECT_EQ(BlockCursor({16384, 20}, 0, finished, false, kMiB).Next()->first, 0);
}

TEST(BlockCursor, PiecesGrowOrShrinkToTheirSize) {
  for (const uint64_t block_bytes : {100, 8192, 100'000, 5'000'000}) {
    BlockCursor cursor({1, 1}, 0, {}, false, kMiB);
    Piece piece;
    for (int count = 0; count < 8; ++count) {
      piece = *cursor.Next();
      cursor.NoteRead({piece, 1'000'000, (piece.past - piece.first) * block_bytes});
    }
    EXPECT_NEAR(piece.past - piece.first, std::clamp<uint64_t>(kMiB / block_bytes, 1, 4096), 1);
  }
}

TEST(BlockCursor, FirstScansRestartsAndRewindsSendEveryBlockExactlyOnce) {
  ForAll([] {
    const Heap heap{16, 7, static_cast<uint32_t>(Draw(0, 1200))};
    std::vector<int> times(heap.blocks);
    const auto count = [&](Piece piece) {
      for (uint32_t block = piece.first; block < std::min(piece.past, heap.blocks); ++block)
        ++times[block];
    };
    // The other heap's OID starts like this one's.
    SpanFrontier spans(NodeSpan());
    spans.Forward({SpanOf({163, 7}, {}), {1}});
    for (const Piece& piece : PlanPieces(heap)) {
      if (DrawBool()) continue;
      count(piece);
      spans.Forward({SpanOf(heap, piece), {1}});
    }
    const bool is_selective = DrawBool();
    BlockCursor cursor(heap, 0, spans.Ahead(), is_selective, kMiB);
    for (bool is_done = false; !is_done;) {
      std::vector<Piece> open;
      for (int left = Draw(1, 4); left > 0; --left) {
        if (const auto piece = cursor.Next()) open.push_back(*piece);
      }
      ASSERT_FALSE(open.empty());
      for (Piece piece : open) {
        if (Draw(0, 5) == 5) {
          DrawBool() ? cursor.Rewind(DrawBool())
                     : void(cursor = {heap, cursor.sent(), spans.Ahead(), is_selective, kMiB});
          break;
        }
        if (is_selective && DrawBool()) piece.past -= (piece.past - piece.first) / 2;
        cursor.NoteRead({piece, heap.blocks, static_cast<uint64_t>(Draw(0, 2'000'000))});
        count(piece);
        is_done = cursor.NoteSent(piece);
      }
    }
    EXPECT_EQ(std::ranges::count(times, 1), heap.blocks);
  });
}

TEST(CheckSourceSyntax, AcceptsWhatLibpqReads) {
  for (const char* source :
       {"", "shop", "postgres://", "postgresql://u:p%40%2F@h:5432/shop?sslmode=require",
        "postgres://?host=/tmp&user=a@b", "host=h password='a b@c://d'"}) {
    EXPECT_EQ(Said(CheckSourceSyntax(source)), "(no error)") << source;
  }
}

TEST(CheckSourceSyntax, RefusesTheRestWithoutQuotingIt) {
  for (const char* source :
       {"postgres://u:a@hunter2@h/db", "postgres://u:a/hunter2@h/db",
        "postgres://u:hunter2%zz@h/db", "postgres://u:hunter2@[::1/db",
        "postgres://h/db?pasword=hunter2", "mysql://u:hunter2@h/db", "u:hunter2@h/db",
        "host=h password=a hunter2", "host=h password='hunter2"}) {
    const Status status = CheckSourceSyntax(source);
    EXPECT_FALSE(status) << source;
    EXPECT_THAT(Said(status), Not(HasSubstr("hunter2")));
  }
}

// libpq ends the password at the first @, even after a ?, and takes what follows for the host.
TEST(CheckSourceSyntax, RefusesAPasswordWithAQuestionMarkAndAnAtSign) {
  EXPECT_FALSE(CheckSourceSyntax("postgres://u:a?b@hunter2@h/db"));
}

TEST(Quoting, DoublesWhatWouldEndANameOrAText) {
  EXPECT_EQ(QuoteName(R"(a"b)"), R"("a""b")");
  EXPECT_EQ(QuoteText(R"(a'b\)"), R"(E'a''b\\')");
}

}  // namespace
}  // namespace tidemark::pg
