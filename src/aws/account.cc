#include "aws/account.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "aws/chain.h"
#include "aws/settings.h"
#include "base/contained.h"
#include "base/http.h"
#include "base/log.h"
#include "base/text.h"

namespace tidemark::aws {
namespace {

// The least time between two renewals. Credentials with no expiry are read again this often, since
// their file may change.
constexpr Duration kRenewalPause = std::chrono::seconds(1);
constexpr Duration kUnusedKept = std::chrono::hours(1);

// Reads "ARN[;external_id=ID],...".
Result<std::vector<Role>> ReadRoles(std::string_view text) {
  std::vector<Role> roles;
  for (const std::string_view item : Split(text, ',')) {
    const size_t end = std::min(item.find(';'), item.size());
    std::string_view rest = item.substr(end);
    if (!Trim(item).starts_with("arn:") ||
        !(rest.empty() || ConsumePrefix(rest, ";external_id="))) {
      return Error{"ASSUME_ROLE is not a list of roles",
                   "write arn:aws:iam::ACCOUNT:role/NAME, optionally followed by ;external_id=ID"};
    }
    roles.push_back({std::string(Trim(item.substr(0, end))), std::string(rest)});
  }
  if (roles.empty()) return Error{"ASSUME_ROLE is empty", "give a role's ARN, or remove it"};
  return roles;
}

// Reads names such as db.id.REGION.rds.amazonaws.com and b-1.id.kafka.REGION.amazonaws.com.
std::string RegionIn(std::string_view host) {
  const std::vector<std::string_view> labels = Split(host.substr(0, host.find(':')), '.');
  auto label = std::ranges::find(labels, "amazonaws");
  if (label == labels.end() || label - labels.begin() < 2) return "";
  return std::string(label[-1] == "rds" ? label[-2] : label[-1]);
}

Result<Credentials> Fetch(const Account& account, const std::stop_token& stop) {
  TM_ASSIGN(Credentials credentials, account.keys.key_id.empty()
                                         ? FindCredentials(account.profile, account.region, stop)
                                         : account.keys);
  for (const std::string& part : {credentials.key_id, credentials.session_token}) {
    if (part.empty() || IsHttpHeader("name", part)) continue;
    return Error{"the AWS key's id or the session token holds a control character", "remove it"};
  }
  if (credentials.secret_key.empty())
    return Error{"there are no credentials but a key's id", "give AWS_SECRET_ACCESS_KEY too"};
  for (const Role& role : account.roles) {
    TM_ASSIGN(std::string endpoint, account.EndpointOf("STS"));
    const Sts sts{account.region, std::move(endpoint)};
    TM_ASSIGN(credentials, sts.AssumeRole(role, credentials, stop));
  }
  return credentials;
}

// The credentials of one account. One thread renews them, while the others use the old ones.
class Cached {
 public:
  Result<Credentials> Get(const Account& account, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!renewed_.wait(lock, stop, [this] { return !is_renewing_ || TimeLeft() > Duration(); }))
      return Stopped();
    if (is_renewing_ || (credentials_ && MonotonicNow() < renew_at_ && !HasJustExpired()))
      return *credentials_;
    is_renewing_ = true;
    lock.unlock();
    Result<Credentials> fresh = Contained([&] { return Fetch(account, stop); });
    lock.lock();
    is_renewing_ = false;
    renewed_.notify_all();
    if (!fresh && fresh.error().stopped()) return fresh;
    if (fresh) credentials_ = *fresh;
    if (!fresh && TimeLeft() <= Duration()) {
      credentials_.reset();
      fresh.error().retry = Retry::kWithBackoff;
      return fresh;
    }
    if (!fresh) LogWarning(fresh.error().In("the AWS credentials are not renewed yet"));
    was_valid_ = TimeLeft() > Duration();
    renew_at_ = MonotonicNow() + std::max(TimeLeft() / 2, kRenewalPause);
    return *credentials_;
  }

  void RenewSoon() {
    const std::lock_guard lock(mutex_);
    renew_at_ = {};
  }

 private:
  // Not positive for credentials with no expiry.
  Duration TimeLeft() const {
    return Duration(credentials_ ? credentials_->expiry.wall_nanos - Timestamp::Now().wall_nanos
                                 : 0);
  }

  // The monotonic clock stands still while a machine sleeps.
  bool HasJustExpired() const { return was_valid_ && TimeLeft() <= Duration(); }

  std::mutex mutex_;
  std::condition_variable_any renewed_;
  std::optional<Credentials> credentials_;
  Instant renew_at_;
  bool was_valid_ = false;  // At the last renewal.
  bool is_renewing_ = false;
};

std::shared_ptr<Cached> CacheOf(const Account& account) {
  struct Entry {
    std::shared_ptr<Cached> cached = std::make_shared<Cached>();
    Instant used;
  };
  static std::mutex mutex;
  static std::map<std::vector<std::string>, Entry> entries;

  const Credentials& keys = account.keys;
  std::vector<std::string> key{keys.key_id, keys.secret_key, keys.session_token, account.profile,
                               account.region};
  for (const Role& role : account.roles)
    key.insert(key.end(), {role.arn, role.external_id, role.session_name});
  const std::lock_guard lock(mutex);
  const Instant now = MonotonicNow();
  if (!entries.contains(key))
    std::erase_if(entries,
                  [&](const auto& entry) { return now > entry.second.used + kUnusedKept; });
  Entry& entry = entries[key];
  entry.used = now;
  return entry.cached;
}

}  // namespace

bool Account::HasKeys(const Uri& uri) {
  return uri.Find("AWS_ACCESS_KEY_ID") || uri.Find("AWS_SECRET_ACCESS_KEY") ||
         uri.Find("AWS_SESSION_TOKEN");
}

Result<Account> Account::Read(const Uri& uri, std::string_view host) {
  const auto given = [&](const char* name) { return uri.Find(name).value_or(""); };
  Account account{.keys = {given("AWS_ACCESS_KEY_ID"), given("AWS_SECRET_ACCESS_KEY"),
                           given("AWS_SESSION_TOKEN")},
                  .profile = given("AWS_PROFILE")};
  const bool has_keys = HasKeys(uri);
  const char* auth = has_keys ? "specified" : "implicit";
  if (Lowercase(uri.Find("AUTH").value_or(auth)) != auth || (has_keys && uri.Find("AWS_PROFILE"))) {
    return Error{
        "the URI's AUTH, AWS_PROFILE and keys do not agree",
        "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with AUTH=specified or none; or "
        "no keys, with AUTH=implicit or none"};
  }
  if (has_keys && (account.keys.key_id.empty() || account.keys.secret_key.empty())) {
    return Error{"there are no credentials, since the URI has only a part of them",
                 "give both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"};
  }
  if (const auto roles = uri.Find("ASSUME_ROLE")) {
    TM_ASSIGN(account.roles, ReadRoles(*roles));
  }
  TM_ASSIGN(const Profile settings, has_keys ? Profile() : Profile::Read(account.profile));
  account.region = FirstOf({given("AWS_REGION"), RegionIn(host), Variable("AWS_REGION"),
                            Variable("AWS_DEFAULT_REGION"), settings["region"], "us-east-1"});
  const auto is_legal = [](char c) {
    return absl::ascii_islower(c) || IsDigit(c) || c == '-' || c == '_';
  };
  if (std::ranges::all_of(account.region, is_legal)) return account;
  return Error{"the region is not valid", "write it like AWS_REGION=eu-west-1"};
}

Result<Credentials> Account::GetCredentials(const std::stop_token& stop) const {
  if (!keys.key_id.empty() && roles.empty()) return Fetch(*this, stop);
  return CacheOf(*this)->Get(*this, stop);
}

void Account::RenewSoon() const { CacheOf(*this)->RenewSoon(); }

// A URI with keys takes nothing from a profile.
Result<std::string> Account::EndpointOf(const std::string& service) const {
  TM_ASSIGN(const Profile settings, keys.key_id.empty() ? Profile::Read(profile) : Profile());
  return settings.EndpointOf(service);
}

}  // namespace tidemark::aws
