#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sink/kind.h"

namespace tidemark {

// A feed's sink, before it is opened.
struct SinkChoice {
  Uri uri;
  SinkKind kind{};
  std::function<OpenSink> open;  // Calls `kind.open`, after `confine`.
  // Set by Confine. Whatever reaches the sink has to call it on the URI first.
  std::function<Status(Uri& uri, const SinkContext& context)> confine;

  const SinkTraits& traits() const { return kind.traits; }
  bool takes_rows() const { return kind.traits.takes_rows(); }
  SinkAddress address() const { return kind.locate != nullptr ? kind.locate(uri) : SinkAddress(); }
  // Calls `kind.read_tables`, after `confine`.
  std::invoke_result_t<ReadBackTables, Uri, std::stop_token> ReadTables(
      const std::stop_token& stop) const;
  // Applies the kind's GuardCredentials, if it has one.
  Status CheckCredentialsStay() const {
    return kind.guard_credentials != nullptr ? kind.guard_credentials(uri) : Status();
  }
  // For a server: makes `open` confine the sink each time before opening it. `is_declared` says
  // that the server's own --feeds file names the sink, which may then use the server's credentials
  // freely.
  void Confine(std::string files_dir, bool is_declared);
};

// The sinks that a URI can name. Rows may be added only while no feed is being specified.
std::vector<SinkKind>& SinkRegistry();

// A sink that takes any feed and keeps nothing, for checking a feed that names none.
inline constexpr const char* kDiscardingSink = "null://";

// No URI means stdout.
Result<SinkChoice> ChooseSink(const std::optional<std::string>& uri);

// Takes the messages of a feed that has no sink of its own, on the thread that runs the feed.
struct MessageReader {
  // A resolved message has an empty topic and key. An empty value is null.
  std::function<Status(std::string_view topic, std::string_view key, std::string_view value)> take;
  // Called after each batch, and after each resolved message.
  std::function<Status()> flush = [] { return Status(); };
};

SinkChoice ChooseReader(MessageReader reader);

// Whether a sink that was stopped has left a library call running, on a thread that nobody joins.
bool HasAbandonedSinkThreads();

}  // namespace tidemark
