#include "cli/tail_server.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>
#include <utility>
#include "base/log.h"
#include "cli/foreground.h"
#include "pg/copy_text.h"
#include "source/batch_writer.h"
#include "source/registry.h"

namespace tidemark::cli {
namespace {

// Passes the lines of the server's COPY to a sink.
class Relay {
 public:
  Relay(pg::Connection& server, Sink& sink, const std::stop_token& stop)
      : server_(server), sink_(sink), stop_(stop) {}

  Status Run() {
    while (!stop_.stop_requested()) {
      char* data = nullptr;
      const int size = PQgetCopyData(server_.get(), &data, 1);
      const std::unique_ptr<char, decltype(&PQfreemem)> owner(data, PQfreemem);
      if (size > 0) TM_TRY(Take({data, static_cast<size_t>(size)}));
      if (size <= 0 || batch_.bytes.size() >= kBatchBytes) TM_TRY(Emit());
      // Keep each wait short, since TLS may hold bytes that the socket no longer shows.
      if (size == 0) TM_TRY(server_.Receive(std::chrono::milliseconds(100)));
      if (size >= 0) continue;
      TM_TRY(server_.Finish());
      return sink_.Flush(stop_);
    }
    return Stopped();
  }

 private:
  Status Take(std::string_view line) {
    std::array<Cell, 3> cells;
    if (!pg::SplitCopyLine(line, cells, scratch_)) {
      return Error{"the server sent a line that is no message", "use the same version of Tidemark"};
    }
    const auto& [topic, key, value] = cells;
    if (topic.is_null()) {
      TM_TRY(Emit());
      return sink_.EmitResolved({}, [text = value.text](auto) { return std::string(text); }, stop_);
    }
    auto table = tables_.find(topic.text);
    if (table == tables_.end()) {
      table = tables_.emplace(topic.text, TableVersion{.topic = std::string(topic.text)}).first;
    }
    batch_.messages.push_back(
        {&table->second, batch_.bytes.size(), key.text.size(), value.text.size()});
    // A CSV record has no key either. It passes for a notice, since both are printed as the value
    // alone.
    batch_.messages.back().is_notice = key.is_null();
    batch_.bytes.Append(key.text);
    batch_.bytes.Append(value.text);
    return {};
  }

  Status Emit() {
    if (batch_.messages.empty()) return {};
    return sink_.Emit(std::exchange(batch_, {}), stop_);
  }

  pg::Connection& server_;
  Sink& sink_;
  const std::stop_token& stop_;
  std::map<std::string, TableVersion, std::less<>> tables_;
  MessageBatch batch_;
  Bytes scratch_;
};

Result<std::unique_ptr<Sink>> Start(pg::Connection& server, CreateChangefeed feed,
                                    const Options& options, const std::stop_token& stop) {
  // The server does not know that this client prints only values, so ask it to put the key and the
  // topic in each value.
  for (const char* name : {"key_in_value", "topic_in_value"}) {
    if (options.encoder.key_in_value &&
        std::ranges::count(feed.options, name, &OptionSetting::name) == 0) {
      feed.options.push_back({name});
    }
  }
  TM_ASSIGN(const SinkChoice choice, ChooseSink({}));
  TM_ASSIGN(auto sink, choice.open({}, {options.sink, options.encoder}, stop));
  TM_TRY(server.Execute(fmt::format("COPY ({}) TO STDOUT", feed.ToString())));
  TM_TRY(sink->Start({}, stop));
  LogInfo("started feed on the server");
  return sink;
}

}  // namespace

ExitStatus TailServer(pg::Connection& server, CreateChangefeed feed, const std::stop_token& stop) {
  const SinkTraits printed = ChooseSink({})->traits();
  // The server's kind of source is unknown here, so accept the options of either kind. The server
  // refuses those that do not apply.
  auto options = ResolveOptions(feed.options, printed, kStoreTraits);
  if (!options) {
    if (auto other = ResolveOptions(feed.options, printed, kPostgresTraits))
      options = std::move(other);
  }
  if (!options) return Report(options.error(), kExitRefused);
  const auto sink = Start(server, std::move(feed), *options, stop);
  if (!sink) return Conclude({sink.error()}, *options, false);
  return Conclude({Relay(server, **sink, stop).Run(), true}, *options, false);
}

}  // namespace tidemark::cli
