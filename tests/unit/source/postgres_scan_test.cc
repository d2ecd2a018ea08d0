#include <map>

#include <algorithm>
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
  EXPECT_EQ(PlanPieces({1, 1, 0}, {}), (std::vector<Piece>{{0, kEndOfHeap}}));
}

TEST(PlanPieces, PiecesOfALargeHeapStayWithin32Megabytes) {
  const Heap heap{1, 1, 10'000'000};
  const std::vector<Piece> pieces = PlanPieces(heap, {});
  ExpectEveryBlockOnce(pieces);
  for (const Piece& piece : pieces)
    ASSERT_LE(std::min(piece.past, heap.blocks) - piece.first, 4096);
}

TEST(PlanPieces, ARewrittenHeapStartsOver) {
  const Heap heap{16384, 200, 1000};
  const std::vector<ResolvedSpan> finished{{SpanOf(heap, {}), {5}}};
  EXPECT_THAT(PlanPieces(heap, finished), IsEmpty());
  ExpectEveryBlockOnce(PlanPieces({16384, 20, 1000}, finished));
}

TEST(PlanPieces, RestartsScanEveryBlockExactlyOnce) {
  ForAll([] {
    // One oid is a prefix of the other.
    Heap heaps[] = {{16, 7}, {163, 7}};
    std::vector<Piece> scanned[2];
    SpanFrontier spans(NodeSpan());
    for (int attempt = 1; attempt <= 4; ++attempt) {
      const std::vector<ResolvedSpan> saved = spans.Ahead();
      for (const int table : {0, 1}) {
        heaps[table].blocks = Draw(0, 1200);  // A heap grows and shrinks between attempts.
        for (const Piece& piece : PlanPieces(heaps[table], saved)) {
          if (attempt < 4 && DrawBool()) continue;
          scanned[table].push_back(piece);
          spans.Forward({SpanOf(heaps[table], piece), {DrawBool() ? attempt : 1}});
        }
      }
    }
    for (const int table : {0, 1}) {
      ExpectEveryBlockOnce(scanned[table]);
      EXPECT_THAT(PlanPieces(heaps[table], spans.Ahead()), IsEmpty());
    }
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
