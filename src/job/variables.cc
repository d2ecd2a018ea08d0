#include "job/variables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/http.h"
#include "base/text.h"
#include "sink/registry.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

constexpr std::string_view kOpening = "${";

bool TakesVariables(const OptionSetting& option) {
  return option.value && VariablesIn(option.name) != Variables::kNone;
}

Result<std::string> ValueOf(const std::string& name) {
  const auto is_legal = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_legal)) {
    return Error{"a ${ is not followed by a variable's name and a }",
                 "write ${NAME}, or %24{ for those two characters in a URI"};
  }
  const char* value = secure_getenv(name.c_str());
  if (value != nullptr && *value != '\0') return value;
  return Error{fmt::format("the variable {} is {}", Abbreviate(name, 100),
                           value == nullptr ? "not set" : "empty"),
               "set it in Tidemark's environment"};
}

Status Expand(std::string& text, bool is_uri) {
  const size_t scheme_end = text.find("://");
  if (is_uri && text.find(kOpening) < scheme_end) {
    return Error{"a variable cannot stand for a URI's scheme", "write, say, kafka://${BROKERS}"};
  }
  const size_t query = text.find('?');
  const size_t at = text.rfind('@', text.find_first_of("/?", scheme_end + 3));
  std::string expanded;
  size_t done = 0;
  for (size_t start = text.find(kOpening); start != std::string::npos;
       start = text.find(kOpening, done)) {
    const size_t end = text.find('}', start);
    TM_ASSIGN(const std::string value,
              ValueOf(end == std::string::npos ? "" : text.substr(start + 2, end - start - 2)));
    const bool is_escaped = is_uri && (start > query || (at != std::string::npos && start < at));
    expanded.append(text, done, start - done).append(is_escaped ? PercentEncode(value) : value);
    done = end + 1;
  }
  text = expanded + text.substr(done);
  return {};
}

}  // namespace

bool HasVariables(std::string_view text) { return text.find(kOpening) != std::string_view::npos; }

Result<CreateChangefeed> ExpandVariables(CreateChangefeed feed) {
  if (feed.sink_uri) TM_TRY(Expand(*feed.sink_uri, true));
  for (OptionSetting& option : feed.options) {
    if (TakesVariables(option))
      TM_TRY(Expand(*option.value, VariablesIn(option.name) == Variables::kInUri));
  }
  return feed;
}

Status CheckVariablesStay(const AlterChangefeed& alteration, const CreateChangefeed& feed) {
  if (!feed.is_declared) return {};
  std::vector<std::string> uris{alteration.sink_uri.value_or("")};
  for (const auto& setting : alteration.settings) uris.push_back(setting.option.value.value_or(""));
  for (const std::string& text : uris) {
    if (const auto sink = ChooseSink(text)) TM_TRY(sink->CheckCredentialsStay());
  }
  const auto has_one = [](const OptionSetting& option) {
    return TakesVariables(option) && HasVariables(*option.value);
  };
  const auto is_read_header = [&](const OptionSetting& option) {
    return VariablesIn(option.name) == Variables::kInHeader && has_one(option);
  };
  const bool moves_header =
      alteration.sink_uri && std::ranges::any_of(feed.options, is_read_header);
  if (!moves_header && !HasVariables(alteration.sink_uri.value_or("")) &&
      std::ranges::none_of(alteration.settings, has_one, &AlterChangefeed::Setting::option)) {
    return {};
  }
  return SqlError(sqlstate::kNoPrivilege, "only the file of --feeds says where a variable goes",
                  "change that file, cancel the job, and restart the server");
}

}  // namespace tidemark
