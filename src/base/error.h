#pragma once

#include <tl/expected.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tidemark {

// Whether trying again can help. Set where the error arises, never guessed from its text.
enum class Retry : uint8_t { kWithBackoff, kAfterRemedy, kNever };

enum class ErrorKind : uint8_t {
  kFault,
  kStopped,     // A stop token ended the wait. Nothing is wrong.
  kReaderGone,  // The program reading our output has closed it.
  kDiskFull,
  kExhausted,   // The process is out of memory or threads.
  kRecycle,     // The attempt has ended without a fault, and the next one starts at once.
  kUnfitRow,    // One row can never be encoded or delivered. Others can.
  kLogLost,     // A change log lacks what comes next, or has it damaged.
  kGap,         // The source no longer has the changes that come next.
  kHandedOver,  // The sink's copy has taken the source's place, so the feed has finished.
};

// A failure as the user reads it: what went wrong, what to do, and whether a retry can help.
// Neither `cause` nor `remedy` may hold a secret.
struct Error {
  std::string cause;
  std::string remedy;
  Retry retry = Retry::kAfterRemedy;
  ErrorKind kind = ErrorKind::kFault;
  std::string_view sqlstate = {};  // For a SQL client. One of the constants in sql/sqlstate.h.

  bool stopped() const { return kind == ErrorKind::kStopped; }
  // Whether this is a fault that waiting and retrying will not cure.
  bool is_permanent() const { return !stopped() && retry != Retry::kWithBackoff; }
  // The same error, with `context` and a colon before its cause.
  Error In(std::string_view context) const;
  // The cause, and then the remedy.
  std::string ToString() const { return remedy.empty() ? cause : cause + "; " + remedy; }
};

// What a feed would let out of one table. An excluded table has no columns here.
struct Outflow {
  std::string table;
  std::string filter;
  std::vector<std::string> sent;
  std::vector<std::string> hashed;
  std::vector<std::string> held;
};

// The results of checking a feed before it runs.
struct Findings {
  std::vector<Error> problems;  // Each keeps the feed from starting.
  std::vector<Error> warnings;
  std::vector<Error> omissions;  // The tables and columns that the feed would leave out.
  std::vector<Error> hints;      // Advice, where nothing is wrong.
  std::vector<Outflow> tables;
};

// A callback that reports a fault while the caller waits and retries. The function may be empty,
// and may be called on any thread.
using OnTransientError = std::function<void(const Error&)>;

// The error that a wait returns when its stop token ends it.
Error Stopped();
// "<action>: <text of errno_value>", with a remedy for the usual values.
Error SystemError(std::string_view action, int errno_value);

// A value, or the Error that prevented it.
template <typename T>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;
  // If this constructor were defaulted, every `return {}` would zero the room for an Error.
  Result() {}  // NOLINT(modernize-use-equals-default)
  Result(tl::expected<T, Error>&& other) : tl::expected<T, Error>(std::move(other)) {}
  Result(Error error) : tl::expected<T, Error>(tl::unexpect, std::move(error)) {}
};

using Status = Result<void>;

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace tidemark

// Aborts on a bug, in release builds too. Bad input returns an Error instead.
#define TM_CHECK(condition) \
  ((condition) ? void() : ::tidemark::CheckFailed(#condition, __FILE__, __LINE__))

// Returns the error of a Status or Result from the enclosing function.
#define TM_TRY(expression)                                                           \
  do {                                                                               \
    if (auto tm_tried = (expression); !tm_tried) return std::move(tm_tried).error(); \
  } while (false)

// As TM_TRY, and otherwise moves the value into `target`, which may be a declaration.
#define TM_ASSIGN(target, expression) TM_ASSIGN_VIA(TM_JOIN(tm_, __LINE__), target, expression)
// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are declarations.
#define TM_ASSIGN_VIA(result, target, expression)  \
  auto result = (expression);                      \
  if (!(result)) return std::move(result).error(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define TM_JOIN(a, b) TM_JOIN_EXPANDED(a, b)
#define TM_JOIN_EXPANDED(a, b) a##b
