#include "server/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"
#include "store/catalog.h"

namespace tidemark::server {
namespace {

struct Setting {
  enum class Kind : uint8_t {
    kFixed,   // Always `value`. `accepted` lists the values that ask for no more than that gives.
    kChoice,  // Takes any of `accepted`, or any text if `accepted` is empty.
    kSwitch,
  };

  std::string_view name;
  std::string_view value;
  std::string_view accepted;  // Between bars, in lower case, without spaces.
  bool reported = false;
  Kind kind = Kind::kFixed;
};

using enum Setting::Kind;

constexpr std::string_view kOn = "|on|true|yes|1|";
constexpr std::string_view kOff = "|off|false|no|0|";
constexpr std::string_view kNoLimit = "|0|0ms|0s|";
constexpr std::string_view kLevels = "|repeatableread|readcommitted|readuncommitted|";

constexpr auto kSettings = std::to_array<Setting>({
    {"application_name", "", "", true, kChoice},
    {"bytea_output", "hex", "|hex|"},
    {"client_encoding", "UTF8", "|utf8|utf-8|'utf-8'|unicode|sql_ascii|", true},
    {"client_min_messages", "notice", "|debug|log|notice|warning|error|", false, kChoice},
    {"database", store::kDatabaseName},
    {"DateStyle", "ISO, YMD", "|iso|iso,ymd|iso,mdy|iso,dmy|", true},
    {"default_transaction_deferrable", "off", kOff},
    {"default_transaction_isolation", "repeatable read", kLevels},
    {"default_transaction_read_only", "off", "", true, kSwitch},
    {"extra_float_digits", "1", "|1|2|3|"},
    {"in_hot_standby", "off", "", true},
    {"integer_datetimes", "on", "", true},
    {"IntervalStyle", "postgres", "|postgres|", true},
    {"is_superuser", "on", "", true},
    {"jit", "off", kOff},
    {"lock_timeout", "0", kNoLimit},
    {"max_identifier_length", "63"},
    {"search_path", "public", "|public|$user,public|\"$user\",public|"},
    {"server_encoding", "UTF8", "", true},
    {"server_version", "15.0", "", true},
    {"server_version_num", "150000"},
    {"session_authorization", kUserName, "|tidemark|", true},
    {"standard_conforming_strings", "on", kOn, true},
    {"statement_timeout", "0", kNoLimit},
    {"synchronous_commit", "on", "|on|true|local|"},
    {"tidemark_version", TIDEMARK_VERSION, "", true},
    {"TimeZone", "UTC", "|utc|etc/utc|gmt|etc/gmt|z|0|+00|+00:00|", true},
    {"transaction_deferrable", "off", kOff},
    {"transaction_isolation", "repeatable read", kLevels},
    {"transaction_read_only", "off", "", false, kSwitch},
    {"version", "PostgreSQL 15.0 (Tidemark " TIDEMARK_VERSION ")"},
});

Result<const Setting*> Find(std::string_view name) {
  const auto same = [](char left, char right) { return (left | ' ') == (right | ' '); };
  const auto* found = std::ranges::find_if(kSettings, [&](const Setting& setting) {
    return std::ranges::equal(setting.name, name, same);
  });
  if (found != kSettings.end()) return found;
  std::vector<std::string_view> names;
  for (const Setting& setting : kSettings) names.push_back(setting.name);
  const auto meant = NearMiss(name, names);
  return SqlError(sqlstate::kUnknownObject,
                  fmt::format("the store has no setting \"{}\"", Abbreviate(name, 60)),
                  meant ? fmt::format("did you mean {}?", *meant) : "leave it out");
}

// Checks `value`, and returns it in the form in which it is kept.
Result<std::string> Accept(const Setting& setting, const std::string& value) {
  constexpr size_t kValueBytesMax = 256;
  if (setting.kind == kChoice && setting.accepted.empty()) return Abbreviate(value, kValueBytesMax);
  std::string plain = Lowercase(value);
  std::erase(plain, ' ');
  const auto is_in = [&](std::string_view list) {
    return plain.find('|') == std::string::npos &&
           list.find("|" + plain + "|") != std::string_view::npos;
  };
  if (setting.kind == kSwitch && (is_in(kOn) || is_in(kOff)))
    return std::string(is_in(kOn) ? "on" : "off");
  if (is_in(setting.accepted)) return setting.kind == kFixed ? std::string(setting.value) : plain;
  std::vector<std::string> choices;
  for (const auto choice : Split(setting.kind == kSwitch ? "on|off" : setting.accepted, '|')) {
    if (!choice.empty()) choices.emplace_back(choice);
  }
  return SqlError(
      sqlstate::kUnsupported,
      fmt::format("{} cannot be \"{}\" in Tidemark's store", setting.name, Abbreviate(value, 60)),
      setting.kind == kFixed ? fmt::format("leave it at \"{}\"", setting.value)
                             : "use one of " + Join(choices, ", "));
}

}  // namespace

Result<std::string> Settings::Get(std::string_view name) const {
  TM_ASSIGN(const Setting* setting, Find(name));
  if (const auto changed = current_.find(setting->name); changed != current_.end())
    return changed->second;
  if (setting->name == "transaction_read_only") return Get("default_transaction_read_only");
  return std::string(setting->value);
}

Status Settings::Set(const sql::Setting& setting, bool local) {
  if (setting.name == "all" && !setting.value) {
    // Read-only mode lasts for the transaction, even through a reset.
    const bool reads_only = IsOn("transaction_read_only");
    current_ = pending_ = initial_;
    if (reads_only) current_["transaction_read_only"] = "on";
    return {};
  }
  TM_ASSIGN(const Setting* known, Find(setting.name));
  const auto initial = initial_.find(known->name);
  std::string value(initial == initial_.end() ? known->value : initial->second);
  if (setting.value) {
    TM_TRY(sql::CheckEncoding(*setting.value));
    TM_ASSIGN(value, Accept(*known, *setting.value));
  }
  if (known->kind == kFixed) return {};
  if (!local && !known->name.starts_with("transaction_")) pending_[known->name] = value;
  current_[known->name] = std::move(value);
  return {};
}

void Settings::EndTransaction(bool committed) {
  if (committed) committed_ = pending_;
  current_ = pending_ = committed_;
}

std::vector<std::pair<std::string_view, std::string>> Settings::Reported() const {
  std::vector<std::pair<std::string_view, std::string>> reported;
  for (const Setting& setting : kSettings) {
    if (setting.reported) reported.emplace_back(setting.name, *Get(setting.name));
  }
  return reported;
}

}  // namespace tidemark::server
