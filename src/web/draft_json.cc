#include "web/draft_json.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sink/forms.h"
#include "spec/option_table.h"

namespace tidemark::web {
namespace {

std::vector<std::string_view> WordsOf(std::string_view option) {
  return Split(std::ranges::find(OptionTable(), option, &OptionSpec::name)->syntax, '|');
}

// Asks the options' own rules, so that the console offers just what the server takes.
Json FormatsJson(const SinkTraits& sink, const SourceTraits& source) {
  const auto takes = [&](std::vector<OptionSetting> settings, const OptionSetting& more) {
    settings.push_back(more);
    return ResolveOptions(settings, sink, source).has_value();
  };
  Json formats = Json::array();
  for (const std::string_view format : WordsOf("format")) {
    const OptionSetting chosen{"format", std::string(format)};
    // A format may need one more option.
    const std::vector<std::vector<OptionSetting>> needs{
        {}, {{"confluent_schema_registry", "http://localhost:8081"}}, {{"initial_scan", "only"}}};
    const auto need =
        std::ranges::find_if(needs, [&](const auto& one) { return takes(one, chosen); });
    if (need == needs.end()) continue;
    std::vector<OptionSetting> settings = *need;
    settings.push_back(chosen);
    Json envelopes = Json::array();
    for (const std::string_view envelope : WordsOf("envelope")) {
      if (takes(settings, {"envelope", std::string(envelope)})) envelopes.push_back(envelope);
    }
    formats.push_back({{"name", format},
                       {"needs", need->empty() ? Json()
                                               : Json({{"name", need->front().name},
                                                       {"example", *need->front().value}})},
                       {"takes_resolved", takes(settings, {"resolved"})},
                       {"envelopes", std::move(envelopes)}});
  }
  return formats;
}

Json FormJson(const SinkForm& form, const SourceTraits& source) {
  constexpr std::array kKinds{"text", "secret", "switch"};
  std::string example(form.uri);
  Json fields = Json::array();
  for (const SinkField& field : form.fields) {
    absl::StrReplaceAll({{fmt::format("{{{}}}", field.name), std::string(field.example)}},
                        &example);
    fields.push_back({{"name", field.name},
                      {"label", field.label},
                      {"example", field.example},
                      {"kind", kKinds.at(static_cast<size_t>(field.kind))},
                      {"implies", field.implies}});
  }
  const Result<SinkChoice> sink = ChooseSink(example);
  TM_CHECK(sink.has_value());
  return {{"title", form.title},
          {"summary", form.summary},
          {"uri", form.uri},
          {"fields", std::move(fields)},
          {"formats", FormatsJson(sink->traits(), source)}};
}

}  // namespace

Json SinksJson(const SourceTraits& source) {
  Json sinks = Json::array();
  for (const SinkForm& form : SinkForms()) sinks.push_back(FormJson(form, source));
  return {{"sinks", std::move(sinks)}};
}

Json OptionsJson() {
  Json options = Json::array();
  for (const OptionSpec& option : OptionTable()) {
    options.push_back({{"name", option.name},
                       {"syntax", option.syntax},
                       {"needs_value", option.value == OptionSpec::Value::kRequired},
                       {"is_secret", option.secret == OptionSpec::Secret::kWhole},
                       {"meaning", option.meaning},
                       {"is_alterable", IsAlterable(option.name)}});
  }
  return {{"options", std::move(options)}};
}

Json FindingsJson(const Findings& findings) {
  std::vector<Error> warnings = findings.omissions;
  warnings.insert(warnings.end(), findings.warnings.begin(), findings.warnings.end());
  Json tables = Json::array();
  for (const auto& [table, filter, sent, hashed, held] : findings.tables) {
    tables.push_back({{"table", table},
                      {"where", filter},
                      {"sent", sent},
                      {"hashed", hashed},
                      {"held_back", held}});
  }
  return {{"problems", ErrorsJson(findings.problems)},
          {"warnings", ErrorsJson(warnings)},
          {"tables", std::move(tables)}};
}

Json PreviewJson(const Preview& preview) {
  Json messages = Json::array();
  for (const auto& [topic, key, value] : preview.messages)
    messages.push_back({{"topic", topic}, {"key", OrNull(key)}, {"value", OrNull(value)}});
  return {{"messages", std::move(messages)},
          {"is_exact", preview.is_exact},
          {"problems", ErrorsJson(preview.problems)}};
}

}  // namespace tidemark::web
