#include "cli/connector/settings.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/text.h"
#include "base/utf8.h"

namespace tidemark::cli {
namespace {

using SettingMap = std::map<std::string, std::string>;

Error NotUtf8() { return {"it is not UTF-8 text", "save it as UTF-8"}; }

Result<SettingMap> ParseJsonSettings(std::string_view text) {
  if (!IsUtf8(text)) return NotUtf8();
  nlohmann::json json;
  try {
    json = nlohmann::json::parse(text, nullptr, true, true);
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte);
    return Error{
        fmt::format("it is not valid JSON in line {}", std::ranges::count(before, '\n') + 1),
        R"(look for a missing or a last comma, and write a backslash as \\)"};
  } catch (const nlohmann::json::exception&) {
    return Error{"it has a number that is too large", "put that in quotes"};
  }
  const nlohmann::json& config = json.contains("config") ? json.at("config") : json;
  if (!config.is_object() || std::ranges::any_of(config, &nlohmann::json::is_structured)) {
    return Error{"it is not one connector's configuration",
                 "give what Connect has at /connectors/NAME/config"};
  }
  SettingMap settings;
  for (const auto& [name, value] : config.items()) {
    if (!value.is_null())
      settings[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return settings;
}

// Removes the digits of a \u escape from `text`. Java writes a character above U+FFFF as two.
uint32_t TakeEscapedCharacter(std::string_view& text) {
  const auto unit_at = [&](size_t at) -> uint32_t {
    return ParseNumber<uint16_t>(text.substr(at, 4), 16).value_or('?');
  };
  const uint32_t first = unit_at(0);
  const uint32_t second = text.size() >= 10 && text.substr(4, 2) == "\\u" ? unit_at(6) : 0;
  const bool is_pair = (first & 0xFC00) == 0xD800 && (second & 0xFC00) == 0xDC00;
  text.remove_prefix(is_pair ? 10 : 4);
  return is_pair ? 0x10000 + ((first & 0x3FF) << 10) + (second & 0x3FF) : first;
}

// Removes from `text` a name or a value of a properties file, which ends before one of `ends`.
std::string TakeEscaped(std::string_view& text, std::string_view ends) {
  std::string taken;
  while (!text.empty() && ends.find(text.front()) == std::string_view::npos) {
    const bool is_escaped = ConsumePrefix(text, "\\");
    if (is_escaped && (ConsumePrefix(text, "\r\n") || ConsumePrefix(text, "\n") || text.empty())) {
      text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    } else if (is_escaped && text.size() >= 5 && ConsumePrefix(text, "u")) {
      AppendCodePoint(TakeEscapedCharacter(text), taken);
    } else {
      const size_t control =
          is_escaped ? std::string_view("tnrf").find(text.front()) : std::string_view::npos;
      taken += control == std::string_view::npos ? text.front() : "\t\n\r\f"[control];
      text.remove_prefix(1);
    }
  }
  return taken;
}

// A comment may be in any encoding.
Result<SettingMap> ParseProperties(std::string_view text) {
  SettingMap settings;
  const auto skip = [&](size_t count) { text.remove_prefix(std::min(count, text.size())); };
  for (skip(text.find_first_not_of(" \t\r\n")); !text.empty();
       skip(text.find_first_not_of(" \t\r\n"))) {
    if (text.front() == '#' || text.front() == '!') {
      skip(text.find('\n'));
      continue;
    }
    const std::string name = TakeEscaped(text, "=: \t\r\n");
    skip(text.find_first_not_of(" \t"));
    if (text.starts_with('=') || text.starts_with(':')) skip(1);
    settings[name] = TakeEscaped(text, "\r\n");
    if (!IsUtf8(name) || !IsUtf8(settings[name])) return NotUtf8();
  }
  return settings;
}

}  // namespace

Result<ConnectorSettings> ConnectorSettings::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return NotUtf8();
  ConsumePrefix(text, kByteOrderMark);
  text = Trim(text);
  ConnectorSettings settings;
  if (text.starts_with('{') || text.starts_with('[') || text.starts_with('/')) {
    TM_ASSIGN(settings.left_, ParseJsonSettings(text));
  } else {
    TM_ASSIGN(settings.left_, ParseProperties(text));
  }
  if (settings.left_.contains("apiVersion")) {
    return Error{"it is a Kubernetes resource in YAML",
                 "give what Connect has at /connectors/NAME/config"};
  }
  for (auto& [name, value] : settings.left_) value = std::string(Trim(value));
  std::erase_if(settings.left_, [](const auto& entry) {
    return entry.second.empty() && !entry.first.ends_with(".prefix");
  });
  return settings;
}

std::optional<std::string> ConnectorSettings::Take(const std::string& name) {
  auto taken = left_.extract(name);
  return taken ? std::optional(std::move(taken.mapped())) : std::nullopt;
}

std::string ConnectorSettings::TakeWord(const std::string& name, std::string_view absent) {
  const std::string word = Take(name).value_or(std::string(absent));
  if (word.find("${") == std::string::npos) return Lowercase(word);
  Refuse(name, "its value is not in the file; write it there");
  return std::string(absent);
}

std::map<std::string, std::string> ConnectorSettings::TakeAll(std::string_view prefix) {
  SettingMap taken;
  for (const std::string& name : NamesLeft()) {
    if (name.starts_with(prefix)) taken[name.substr(prefix.size())] = Take(name).value_or("");
  }
  return taken;
}

std::vector<std::string> ConnectorSettings::NamesLeft() const {
  std::vector<std::string> names;
  names.reserve(left_.size());
  for (const auto& [name, value] : left_) names.push_back(name);
  return names;
}

}  // namespace tidemark::cli
