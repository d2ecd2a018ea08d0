#include "server/wire/script_cache.h"

#include "base/units.h"
#include "spec/script.h"
#include "sql/lexer.h"

namespace tidemark::server {
namespace {

// Estimates of the memory needed for each byte of SQL text: by the parser at its peak, and by the
// syntax tree that it returns.
constexpr size_t kPeakBytesPerByte = 400;
constexpr size_t kTreeBytesPerByte = 32;

constexpr size_t kShortBytesMax = 2 * kKiB;
constexpr size_t kCachedMax = 128;
constexpr size_t kCachedBytesMax = 32 * kKiB;
constexpr size_t kUnqueuedBytesMax = 16 * kKiB;

// Makes long texts wait for memory, so that parsing many at once cannot exhaust the machine. A slow
// client cannot hold the others up, since nothing is read from a client while its text is parsed.
Result<Reservation> RoomToParse(size_t text_bytes, const std::stop_token& stop) {
  static Monitor room(512 * kMiB);
  if (text_bytes <= kUnqueuedBytesMax) return Reservation();
  auto reservation = room.Reserve(kPeakBytesPerByte * text_bytes, stop);
  if (!reservation) return Stopped();
  return *std::move(reservation);
}

}  // namespace

Result<Script> ScriptCache::Parse(std::string_view text, Charge& memory,
                                  const std::stop_token& stop) {
  // A text over the limit is charged nothing, since the parser refuses it.
  const size_t bytes = text.size() <= kStatementBytesMax ? text.size() : 0;
  TM_TRY(memory.Add(kTreeBytesPerByte * bytes));
  if (const auto found = cached_.find(text); found != cached_.end()) return found->second;
  TM_ASSIGN(const Reservation room, RoomToParse(bytes, stop));
  TM_ASSIGN(auto statements, ParseClientScript(text));
  TM_TRY(memory.Add(statements.size() * sizeof(sql::ast::Statement)));
  Script script = std::make_shared<std::vector<sql::ast::Statement>>(std::move(statements));
  if (bytes > kShortBytesMax || script->size() > 1) return script;
  if (cached_bytes_ + bytes > kCachedBytesMax || cached_.size() == kCachedMax) *this = {};
  cached_.emplace(text, script);
  cached_bytes_ += bytes;
  return script;
}

}  // namespace tidemark::server
