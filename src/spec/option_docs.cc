#include <fmt/core.h>

#include "base/text.h"
#include "spec/option_table.h"

namespace tidemark {
namespace {

std::string Usage(const OptionSpec& spec, std::string_view bar) {
  const auto words = Split(spec.syntax, '|');
  const std::string syntax = Join({words.begin(), words.end()}, bar);
  if (spec.value == OptionSpec::Value::kNone) return std::string(spec.name);
  if (spec.value == OptionSpec::Value::kOptional) return fmt::format("{}[={}]", spec.name, syntax);
  return fmt::format("{}={}", spec.name, syntax);
}

std::string Wrap(std::string_view text, std::string_view indent) {
  constexpr size_t kWidth = 80;
  std::string wrapped;
  std::string line(indent);
  for (const std::string_view word : Split(text, ' ')) {
    if (line.size() + 1 + word.size() > kWidth) wrapped += std::exchange(line, indent) + '\n';
    line.append(" ").append(word);
  }
  return wrapped + line + '\n';
}

}  // namespace

std::string OptionsHelp() {
  std::string help = "Changefeed options:\n";
  for (const OptionSpec& spec : OptionTable()) {
    help += fmt::format("  {}\n{}", Usage(spec, "|"), Wrap(spec.meaning, "     "));
  }
  return help;
}

std::string OptionsMarkdown() {
  std::string table = "| Option | Meaning | Fixed |\n|-|-|-|\n";
  for (const OptionSpec& spec : OptionTable()) {
    table += fmt::format("| `{}` | {} | {} |\n", Usage(spec, "\\|"), spec.meaning,
                         spec.fixed != nullptr ? "yes" : "");
  }
  return table;
}

}  // namespace tidemark
