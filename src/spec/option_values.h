#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/text.h"
#include "base/utf8.h"
#include "spec/option_table.h"
#include "spec/statement.h"
#include "sql/time_literal.h"

// The functions by which a row of the option table parses its value (OptionSpec::apply), and shows
// it (OptionSpec::fixed).
namespace tidemark::option_values {

// Returns `member` of whichever part of `options` has it.
template <typename Part, typename Member>
auto& FieldOf(auto& options, Member Part::* member) {
  auto parts =
      std::tie(options.source, options.source.topics, options.source.rules, options.encoder,
               options.encoder.debezium, options.sink, options.feed, options.job);
  using Found = std::conditional_t<std::is_const_v<std::remove_reference_t<decltype(options)>>,
                                   const Part&, Part&>;
  return std::get<Found>(parts).*member;
}

inline size_t PositionOfWord(const OptionSpec& spec, std::string_view word) {
  const auto words = Split(spec.syntax, '|');
  return word.empty() ? 0 : std::ranges::find(words, word) - words.begin();
}

template <auto kMember, auto kValue = true>
Status Set(const OptionSpec& /*spec*/, std::string_view /*value*/, Options& options) {
  FieldOf(options, kMember) = kValue;
  return {};
}

// `kFirst` is the enum's value for the first word.
template <auto kMember, size_t kFirst = 0>
Status SetWord(const OptionSpec& spec, std::string_view value, Options& options) {
  using Enum = std::remove_reference_t<decltype(FieldOf(options, kMember))>;
  FieldOf(options, kMember) = static_cast<Enum>(kFirst + PositionOfWord(spec, value));
  return {};
}

template <auto kMember>
Status SetText(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  FieldOf(options, kMember) = value;
  return {};
}

template <auto kMember>
Status SetDuration(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(FieldOf(options, kMember), ParseDuration(value.empty() ? "0" : value));
  return {};
}

inline Status SetWalLimit(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(options.job.retained_wal_max, ParseBytesOrZero(value));
  return {};
}

inline Status SetCatchUpWorkers(const OptionSpec& /*spec*/, std::string_view value,
                                Options& options) {
  const size_t count = ParseNumber<size_t>(Trim(value)).value_or(0);
  if (count < 1 || count > 16) return Error{"it is not a number from 1 to 16", "give one"};
  options.source.catch_up_workers = count;
  return {};
}

inline Status SetMetricsLabel(const OptionSpec& /*spec*/, std::string_view value,
                              Options& options) {
  if (value.empty() || value.size() > 128 || !IsUtf8(value))
    return Error{"it is not 1 to 128 bytes of text", "give a short name"};
  options.job.metrics_label = value;
  return {};
}

// A job's name must differ from any id, and must fit in one segment of a URL's path.
inline Status SetName(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == '/' || c == 0x7f; };
  if (value.size() > 128 || !IsUtf8(value) || std::ranges::any_of(value, is_odd) ||
      value != Trim(value)) {
    return Error{"it is not one line of up to 128 bytes, with no slash and no space at its ends",
                 "give a short name"};
  }
  if (value.find_first_not_of("0123456789.-") == std::string_view::npos)
    return Error{"it could be taken for a job's id", "put a letter in it"};
  options.job.name = value;
  return {};
}

template <auto kMember, auto kParse>
Status SetTime(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(FieldOf(options, kMember), kParse(value));
  return {};
}

template <auto kMember>
Status SetColumns(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(FieldOf(options, kMember), ParseColumnNames(value));
  return {};
}

template <auto kMember>
std::string ShowColumns(const OptionSpec& /*spec*/, const Options& options) {
  std::vector<std::string> names;
  for (const ColumnName& name : FieldOf(options, kMember)) names.push_back(name.ToString());
  std::ranges::sort(names);
  return Join(names, ", ");
}

// For a value that keeps the text that it was parsed from.
template <auto kMember>
Status SetParsed(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  auto& field = FieldOf(options, kMember);
  TM_ASSIGN(field, std::remove_reference_t<decltype(field)>::Parse(value));
  return {};
}

template <auto kMember>
std::string ShowParsed(const OptionSpec& /*spec*/, const Options& options) {
  return FieldOf(options, kMember).text;
}

// For an option whose absence means something else than any of its words.
template <auto kMember>
Status SetChoice(const OptionSpec& spec, std::string_view value, Options& options) {
  auto& field = FieldOf(options, kMember);
  using Choice = std::remove_reference_t<decltype(field)>::value_type;
  const size_t position = PositionOfWord(spec, value);
  field = std::is_same_v<Choice, bool> ? static_cast<Choice>(position == 0)
                                       : static_cast<Choice>(position);
  return {};
}

template <auto kMember>
std::string ShowChoice(const OptionSpec& spec, const Options& options) {
  const auto& field = FieldOf(options, kMember);
  if (!field) return "";
  const auto value = static_cast<size_t>(*field);
  const bool is_flag = std::is_same_v<std::remove_cvref_t<decltype(*field)>, bool>;
  return std::string(Split(spec.syntax, '|')[is_flag ? 1 - value : value]);
}

inline Status SetEnriched(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  for (const std::string_view part : Split(value, ',')) {
    const std::string word = Lowercase(Trim(part));
    if (word != "source" && word != "schema") {
      return Error{fmt::format("there is no property '{}'", Abbreviate(word, 40)),
                   "write 'source', 'schema' or 'source,schema'"};
    }
    (word == "source" ? options.encoder.enriched_source : options.encoder.enriched_schema) = true;
  }
  return {};
}

inline std::string ShowEnriched(const OptionSpec& /*spec*/, const Options& options) {
  if (!options.encoder.enriched_schema) return options.encoder.enriched_source ? "source" : "";
  return options.encoder.enriched_source ? "source,schema" : "schema";
}

template <auto kMember>
std::string Show(const OptionSpec& spec, const Options& options) {
  const auto& value = FieldOf(options, kMember);
  using Member = std::remove_cvref_t<decltype(value)>;
  if constexpr (std::is_same_v<Member, bool>) {
    return value ? "on" : "off";
  } else if constexpr (std::is_enum_v<Member>) {
    return std::string(Split(spec.syntax, '|')[static_cast<size_t>(value)]);
  } else if constexpr (std::is_same_v<Member, std::string>) {
    return value;
  } else {
    return value ? value->ToString() : "";
  }
}

}  // namespace tidemark::option_values
