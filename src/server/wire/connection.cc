#include "server/wire/connection.h"

#include <absl/strings/ascii.h>

namespace tidemark::server {

void Canceler::Cancel() {
  const std::lock_guard lock(mutex_);
  if (current_) current_->Stop();
}

std::stop_token Canceler::Next(const std::stop_token& parent) {
  const std::lock_guard lock(mutex_);
  return current_.emplace(parent).token();
}

Status Connection::Serve(const std::vector<sql::Setting>& settings, uint64_t cancel_key) {
  TM_TRY(Greet(settings, cancel_key));
  while (true) {
    const bool holds_nothing = session_.is_idle() || session_.state() == Session::State::kFailed;
    TM_ASSIGN(const Packet packet, channel_.Read(holds_nothing, stop_));
    if (packet.type == 'X') return {};
    if (skips_to_sync_ && packet.type != 'S' && packet.type != 'H') continue;

    const bool ends_exchange = packet.type == 'Q' || packet.type == 'S';
    if (const Status handled = Dispatch(packet); !handled) {
      if (channel_.failure()) return *channel_.failure();
      if (stop_.stop_requested()) return Stopped();
      session_.Fail();
      channel_.SendReport(
          "ERROR", handled.error().stopped()
                       ? SqlError(sqlstate::kCanceled, "canceling statement due to user request")
                       : handled.error());
      skips_to_sync_ = !ends_exchange;
      if (skips_to_sync_) TM_TRY(channel_.Flush(stop_));
    }
    TM_TRY(ends_exchange ? SendReadyForQuery() : channel_.FlushIfFull(stop_));
  }
}

Status Connection::Greet(const std::vector<sql::Setting>& settings, uint64_t cancel_key) {
  channel_.Send('R', [](std::string& out) { AppendBigEndian<uint32_t>(0, out); });
  for (const sql::Setting& setting : settings) {
    const Status set = session_.settings().Set(setting, false);
    // A bad TimeZone or DateStyle only gets a notice. Drivers send these two on their own, from
    // their machine's locale, and then follow the values that the server reports.
    const std::string name = absl::AsciiStrToLower(setting.name);
    if (!set && name != "timezone" && name != "datestyle") return set;
    if (!set) channel_.SendReport("NOTICE", set.error());
  }
  session_.settings().MakeInitial();
  ReportSettings();
  channel_.Send('K', [&](std::string& out) { AppendBigEndian(cancel_key, out); });
  return SendReadyForQuery();
}

Status Connection::Dispatch(const Packet& packet) {
  WireReader in(packet.body);
  switch (packet.type) {
    case 'Q':
      return Query(in);
    case 'P':
      return Parse(in);
    case 'B':
      return Bind(in);
    case 'D':
      return Describe(in);
    case 'E':
      return Execute(in);
    case 'C':
      return Close(in);
    case 'H':
      return channel_.Flush(stop_);
    case 'S':
      skips_to_sync_ = false;
      return session_.Sync(canceler_.Next(stop_));
    case 'F':
      return channel_.Break(Lacks("the protocol's function calls", "use SELECT"));
    default:
      return {};  // Ignore the remaining messages of a COPY that has failed.
  }
}

Status Connection::Query(WireReader& in) {
  const std::stop_token stop = canceler_.Next(stop_);
  const std::string_view text = in.String();
  TM_TRY(CheckWellFormed(in));
  prepared_.erase("");
  Charge memory(query_account_);
  TM_ASSIGN(const Script script, scripts_.Parse(text, memory, stop));
  if (script->empty()) {
    channel_.Send('I');
    return session_.Sync(stop);
  }
  for (const sql::ast::Statement& statement : *script) {
    if (stop.stop_requested()) return Stopped();
    WireClient client(channel_, stop, stop_);
    TM_ASSIGN(const std::string tag, Run({.statement = statement,
                                          .is_last = &statement == &script->back(),
                                          .client = client,
                                          .stop = stop}));
    Complete(tag);
    TM_TRY(channel_.FlushIfFull(stop_));
  }
  return {};
}

Result<std::string> Connection::Run(const Request& request) {
  const auto* deallocate = std::get_if<sql::ast::Deallocate>(&request.statement);
  if (deallocate != nullptr && session_.state() != Session::State::kFailed)
    TM_TRY(Deallocate(*deallocate));
  if (std::holds_alternative<sql::ast::Set>(request.statement) || deallocate != nullptr)
    may_report_ = true;
  return session_.Execute(request);
}

void Connection::Complete(std::string_view tag) {
  channel_.Send('C', [&](std::string& out) { AppendString(tag, out); });
}

void Connection::ReportSettings() {
  for (const auto& setting : session_.settings().Reported()) {
    const auto [known, is_new] = reported_.insert(setting);
    if (!is_new && std::exchange(known->second, setting.second) == setting.second) continue;
    channel_.Send('S', [&](std::string& out) {
      AppendString(setting.first, out);
      AppendString(setting.second, out);
    });
  }
}

Status Connection::SendReadyForQuery() {
  if (session_.state() != Session::State::kInTransaction) portals_.clear();
  if (may_report_) ReportSettings();
  // The end of a transaction may undo a SET.
  may_report_ &= session_.state() != Session::State::kIdle;
  channel_.Send('Z', [&](std::string& out) { out += static_cast<char>(session_.state()); });
  return channel_.Flush(stop_);
}

Status Connection::CheckWellFormed(const WireReader& in) {
  return in.ok() && in.rest().empty() ? Status() : channel_.Malformed("a malformed message");
}

}  // namespace tidemark::server
