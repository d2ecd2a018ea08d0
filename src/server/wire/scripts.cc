#include "server/wire/scripts.h"

#include "base/units.h"
#include "spec/script.h"
#include "sql/lexer.h"

namespace tidemark::server {
namespace {

// Estimates for each byte of text: what the parser takes at its peak, and what its result takes.
constexpr size_t kPeakBytesPerByte = 400;
constexpr size_t kTreeBytesPerByte = 32;

constexpr size_t kShortBytesMax = 2 * kKiB;
constexpr size_t kKnownMax = 128;
constexpr size_t kKnownBytesMax = 32 * kKiB;
constexpr size_t kUnqueuedBytesMax = 16 * kKiB;

// Long texts take turns, so that many at once cannot exhaust the machine. No client can make the
// others wait for it, since parsing reads nothing from it.
Result<Reservation> RoomToParse(size_t text_bytes, const std::stop_token& stop) {
  static Monitor room(512 * kMiB);
  if (text_bytes <= kUnqueuedBytesMax) return Reservation();
  auto reservation = room.Reserve(kPeakBytesPerByte * text_bytes, stop);
  if (!reservation) return Stopped();
  return *std::move(reservation);
}

}  // namespace

Result<Script> Scripts::Parse(std::string_view text, Charge& memory, const std::stop_token& stop) {
  const size_t bytes = text.size() <= kStatementBytesMax ? text.size() : 0;  // Or it is refused.
  TM_TRY(memory.Add(kTreeBytesPerByte * bytes));
  if (const auto found = known_.find(text); found != known_.end()) return found->second;
  TM_ASSIGN(const Reservation room, RoomToParse(bytes, stop));
  TM_ASSIGN(auto statements, ParseClientScript(text));
  TM_TRY(memory.Add(statements.size() * sizeof(sql::ast::Statement)));
  Script script = std::make_shared<std::vector<sql::ast::Statement>>(std::move(statements));
  if (bytes > kShortBytesMax || script->size() > 1) return script;
  if (known_bytes_ + bytes > kKnownBytesMax || known_.size() == kKnownMax) *this = {};
  known_.emplace(text, script);
  known_bytes_ += bytes;
  return script;
}

}  // namespace tidemark::server
