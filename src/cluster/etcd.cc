#include "cluster/etcd.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <atomic>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/dump_json.h"
#include "base/http.h"
#include "base/text.h"
#include "base/wait.h"

namespace tidemark::cluster {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

// Short enough that a renewal can try a second and a third member before the worker gives up its
// lease.
constexpr Duration kRenewTimeout = 1500ms;
constexpr Duration kCallTimeout = 3s;
constexpr Duration kListTimeout = 20s;
// A member that hangs looks like one with nothing to say, so no watch lasts long.
constexpr Duration kWatchTime = 4s;
constexpr int kKeysPerPage = 100;

// The gateway leaves out fields that are false, zero or empty, and sends numbers as strings.
const Json& At(const Json& object, const char* name) {
  static const Json nothing;
  const auto found = object.find(name);
  return found == object.end() ? nothing : *found;
}

std::string TextAt(const Json& object, const char* name) {
  const Json& field = At(object, name);
  return field.is_string() ? field.get<std::string>() : "";
}

int64_t NumberAt(const Json& object, const char* name) {
  return ParseNumber<int64_t>(TextAt(object, name)).value_or(0);
}

std::string BytesAt(const Json& object, const char* name) {
  std::string bytes;
  return absl::Base64Unescape(TextAt(object, name), &bytes) ? bytes : "";
}

int64_t RevisionOf(const Json& answer) { return NumberAt(At(answer, "header"), "revision"); }

// Returns etcd's range for `key` alone; or, with `prefix`, for all keys with it from `key` on.
Json RangeOf(const std::string& key, std::string prefix = "") {
  Json range{{"key", absl::Base64Escape(key)}};
  if (prefix.empty()) return range;
  ++prefix.back();
  range["range_end"] = absl::Base64Escape(prefix);
  return range;
}

// Adds one of etcd's key-value pairs to `entries`, and returns the revision of its last change.
int64_t AddEntry(const Json& pair, std::string_view root, Entries& entries) {
  const std::string key = BytesAt(pair, "key");
  const int64_t modified = NumberAt(pair, "mod_revision");
  if (key.starts_with(root)) {
    entries[key.substr(root.size())] = {BytesAt(pair, "value"), NumberAt(pair, "create_revision"),
                                        modified};
  }
  return modified;
}

Json RequestFor(const Change& change, const std::string& root) {
  const std::string key = root + change.key;
  if (!change.value) return {{"request_delete_range", RangeOf(key, key.ends_with('/') ? key : "")}};
  Json put{{"key", absl::Base64Escape(key)}, {"value", absl::Base64Escape(*change.value)}};
  if (change.lease == Change::kSameLease) put["ignore_lease"] = true;
  if (change.lease > 0) put["lease"] = std::to_string(change.lease);
  return {{"request_put", std::move(put)}};
}

// gRPC's status codes.
enum Code : uint8_t {
  kNoCode = 0,
  kUnknown = 2,
  kInvalidArgument = 3,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kOutOfRange = 11,
  kUnauthenticated = 16,
};

// Two of the codes also stand for a request that is too large: one from etcd's limit, and one from
// gRPC's, which is 512 KiB higher. So the request's size decides.
Error Refusal(Code code, const std::string& message, size_t request_bytes) {
  if ((code == kInvalidArgument && request_bytes > 16 * kKiB) ||
      (code == kResourceExhausted && request_bytes > 2 * kMiB)) {
    return {message,
            "raise etcd's --max-request-bytes, or divide the feed's tables among several feeds"};
  }
  switch (code) {
    case kResourceExhausted:
      return {message, "compact and defragment etcd, and disarm its alarm", Retry::kWithBackoff};
    case kInvalidArgument:
    case kFailedPrecondition:
      return {message, "check the user and the password in --cluster"};
    case kPermissionDenied:
      return {message, "let the user in --cluster read and write the prefix /tidemark/NAME/"};
    default:
      return {message, "see that a majority of etcd's members are up", Retry::kWithBackoff};
  }
}

}  // namespace

class Etcd::Gateway {
 public:
  explicit Gateway(Config config) : config_(std::move(config)) {}

  // A refusal with the code `harmless` gives an empty answer.
  Result<Json> Call(const char* path, const Json& request, Duration timeout,
                    const std::stop_token& stop, std::optional<Code> harmless = {}) {
    const std::string body = request.dump();
    Result<Json> answer;
    for (size_t tries = 0, first = member_; tries < config_.endpoints.size(); ++tries) {
      const size_t member = (first + tries) % config_.endpoints.size();
      Code code = kNoCode;
      answer = CallAsUser(member, {.url = path, .body = body, .timeout = timeout}, code, stop);
      if (code == harmless) return Json();
      if (answer || answer.error().stopped()) return answer;
      answer = answer.error().In("etcd at " + config_.endpoints[member]);
      if (answer.error().is_permanent()) break;
      SkipMember(member);
    }
    return answer;
  }

  // Passes on the stream's answers until `timeout`. Fails unless the last answer was a result.
  Status Stream(const char* path, const Json& request, Duration timeout,
                const std::function<void(const Json&)>& on_answer, const std::stop_token& stop) {
    const std::string body = request.dump();
    const size_t member = member_;
    std::string lines;
    bool has_answered = false;
    const auto take = [&](std::string_view piece) {
      size_t end = piece.find('\n');
      if (end != std::string_view::npos) end += lines.size();
      for (lines += piece; end != std::string::npos; end = lines.find('\n')) {
        const Json answer = Json::parse(lines.substr(0, end), nullptr, false);
        lines.erase(0, end + 1);
        has_answered = answer.contains("result");
        on_answer(answer);
      }
    };
    const auto ended = Send(
        member, {.url = path, .body = body, .timeout = timeout, .on_answer = take}, token(), stop);
    if (has_answered) return {};
    SkipMember(member);
    return ended ? Refusal(kNoCode, "it has ended the stream", 0) : ended.error();
  }

 private:
  std::string token() const {
    const std::lock_guard lock(mutex_);
    return token_;
  }

  void SkipMember(size_t member) {
    member_.compare_exchange_strong(member, (member + 1) % config_.endpoints.size());
  }

  // Logs in again if the token may be stale: a token expires, and does not outlive a restart of
  // etcd.
  Result<Json> CallAsUser(size_t member, const HttpRequest& request, Code& code,
                          const std::stop_token& stop) {
    const auto secrets = config_.secrets.Get();
    if (const std::string known = token(); secrets->user.empty() || !known.empty()) {
      Result<Json> answer = Exchange(member, request, known, code, stop);
      const bool may_be_stale =
          code == kUnauthenticated || code == kInvalidArgument || code == kUnknown;
      if (secrets->user.empty() || !may_be_stale) return answer;
    }
    const std::string login =
        DumpJson(Json{{"name", secrets->user}, {"password", secrets->password}});
    TM_ASSIGN(const Json granted,
              Exchange(member, {.url = "auth/authenticate", .body = login, .timeout = kCallTimeout},
                       "", code, stop));
    std::unique_lock lock(mutex_);
    token_ = TextAt(granted, "token");
    lock.unlock();
    return Exchange(member, request, token(), code, stop);
  }

  Result<Json> Exchange(size_t member, const HttpRequest& request, const std::string& token,
                        Code& code, const std::stop_token& stop) {
    code = kNoCode;
    TM_ASSIGN(const HttpResponse response, Send(member, request, token, stop));
    Json answer = Json::parse(response.body.substr(0, response.body.find('\n')), nullptr, false);
    if (answer.contains("result")) answer = Json(answer["result"]);
    if (response.is_ok() && answer.contains("header")) return answer;
    // A streaming call nests its error, and calls the code grpc_code.
    const Json& error = At(answer, "error").is_object() ? At(answer, "error") : answer;
    if (const std::string message = TextAt(error, "message"); !message.empty()) {
      const Json& number = At(error, error.contains("code") ? "code" : "grpc_code");
      if (number.is_number_unsigned()) code = static_cast<Code>(number.get<uint8_t>());
      return Refusal(code, Abbreviate(message, 300), request.body.size());
    }
    if (response.status == 400 && !config_.secrets.Get()->tls.certificate.empty()) {
      return Error{Abbreviate(OneLine(response.body), 300),
                   "use a client certificate that has no CN"};
    }
    return Error{
        fmt::format("it answers with status {}, and not as etcd's gateway", response.status),
        "give the client port of etcd 3.4 or later, and check tls_enabled", Retry::kWithBackoff};
  }

  // The request's URL is only what follows /v3/.
  Result<HttpResponse> Send(size_t member, HttpRequest request, const std::string& token,
                            const std::stop_token& stop) {
    request.url = fmt::format("{}://{}/v3/{}", config_.uses_tls ? "https" : "http",
                              config_.endpoints[member], request.url);
    request.answer_bytes_max = 1024 * kMiB;
    // With this header, a member that is cut off from the others fails the call and does not wait.
    request.headers = {"Grpc-Metadata-hasleader: true"};
    if (IsHttpHeader("Authorization", token)) request.headers.push_back("Authorization: " + token);
    const auto secrets = config_.secrets.Get();
    std::unique_lock lock(mutex_);
    if (std::exchange(secrets_, secrets) != secrets) idle_.clear();
    if (idle_.empty())
      idle_.push_back(
          std::make_unique<HttpClient>(HttpConfig{.tls = secrets->tls, .uses_proxy = false}));
    std::unique_ptr<HttpClient> client = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    auto response = client->Send(request, stop);
    lock.lock();
    if (secrets == secrets_) idle_.push_back(std::move(client));
    return response;
  }

  const Config config_;
  std::atomic<size_t> member_ = 0;  // The member to ask first.
  mutable std::mutex mutex_;
  std::string token_;
  std::shared_ptr<const Secrets> secrets_;  // The secrets that `idle_` was made with.
  std::vector<std::unique_ptr<HttpClient>> idle_;
};

Etcd::Etcd(Config config)
    : root_("/tidemark/" + config.name + "/"),
      gateway_(std::make_unique<Gateway>(std::move(config))) {}

Etcd::~Etcd() = default;

Result<Outcome> Etcd::Commit(const std::vector<Guard>& guards, const std::vector<Change>& changes,
                             const std::stop_token& stop) {
  Json request = Json::object();
  for (const Guard& guard : guards) {
    const bool is_created = guard.which == Guard::kCreated;
    Json compare = RangeOf(root_ + guard.key);
    compare["target"] = is_created ? "CREATE" : "MOD";
    compare[is_created ? "create_revision" : "mod_revision"] = std::to_string(guard.revision);
    request["compare"].push_back(std::move(compare));
    request["failure"].push_back({{"request_range", RangeOf(root_ + guard.key)}});
  }
  for (const Change& change : changes) request["success"].push_back(RequestFor(change, root_));
  TM_ASSIGN(const Json answer, gateway_->Call("kv/txn", request, kCallTimeout, stop));
  Outcome outcome{At(answer, "succeeded") == true, RevisionOf(answer)};
  for (const Json& response : At(answer, "responses")) {
    for (const Json& pair : At(At(response, "response_range"), "kvs"))
      AddEntry(pair, root_, outcome.guarded);
  }
  return outcome;
}

Result<Listing> Etcd::List(const std::stop_token& stop) {
  Listing listing;
  for (std::string from = root_;; from = root_ + listing.entries.rbegin()->first + '\0') {
    Json request = RangeOf(from, root_);
    request["limit"] = std::to_string(kKeysPerPage);
    request["revision"] = std::to_string(listing.revision);
    TM_ASSIGN(const Json page,
              gateway_->Call("kv/range", request,
                             listing.revision == 0 ? 2 * kCallTimeout : kListTimeout, stop));
    if (listing.revision == 0) listing.revision = RevisionOf(page);
    for (const Json& pair : At(page, "kvs")) AddEntry(pair, root_, listing.entries);
    if (At(page, "more") != true || listing.entries.empty()) return listing;
  }
}

Result<bool> Etcd::Watch(int64_t revision, const std::function<void(Listing changes)>& on_changes,
                         const std::stop_token& stop) {
  Json range = RangeOf(root_, root_);
  range["start_revision"] = std::to_string(revision + 1);
  ChildStop watching(stop);
  const auto take = [&](const Json& answer) {
    const Json& result = At(answer, "result");
    // etcd cancels a watch whose revision is compacted or whose token has expired. A lower revision
    // means that etcd was restored to an earlier one.
    if (At(result, "canceled") == true ||
        (At(result, "created") == true && RevisionOf(result) < revision))
      return watching.Stop();
    Listing changes;
    for (const Json& event : At(result, "events"))
      changes.revision = AddEntry(At(event, "kv"), root_, changes.entries);
    if (changes.revision != 0) on_changes(std::move(changes));
  };
  TM_TRY(
      gateway_->Stream("watch", {{"create_request", range}}, kWatchTime, take, watching.token()));
  if (stop.stop_requested()) return Stopped();
  return !watching.token().stop_requested();
}

Result<int64_t> Etcd::Grant(Duration time_to_live, const std::stop_token& stop) {
  const Json request{{"TTL", std::to_string(time_to_live / 1s)}};
  TM_ASSIGN(const Json answer, gateway_->Call("lease/grant", request, kCallTimeout, stop));
  return NumberAt(answer, "ID");
}

Result<bool> Etcd::Renew(int64_t lease, const std::stop_token& stop) {
  const Json request{{"ID", std::to_string(lease)}};
  TM_ASSIGN(const Json answer, gateway_->Call("lease/keepalive", request, kRenewTimeout, stop));
  return NumberAt(answer, "TTL") > 0;
}

Status Etcd::Revoke(int64_t lease, const std::stop_token& stop) {
  const Json request{{"ID", std::to_string(lease)}};
  TM_TRY(gateway_->Call("kv/lease/revoke", request, kCallTimeout, stop, kNotFound));
  return {};
}

Status Etcd::Compact(int64_t revision, const std::stop_token& stop) {
  const Json request{{"revision", std::to_string(revision)}};
  auto answer = gateway_->Call("kv/compaction", request, kCallTimeout, stop, kOutOfRange);
  if (answer) return {};
  if (answer.error().is_permanent()) {
    answer.error().remedy =
        "start etcd with --auto-compaction-retention=1h, and add compact=false to --cluster";
  }
  return answer.error();
}

}  // namespace tidemark::cluster
