#include "cli/generate.h"

#include <fmt/core.h>

#include <absl/strings/str_replace.h>
#include <string_view>

#include "base/text.h"
#include "spec/options.h"

namespace tidemark::cli {
namespace {

// Returns `text` with a backslash before each character that is in `special`.
std::string Escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// Escapes `text` for roff, so that no line is taken for a roff request, and so that examples can be
// pasted from the man page.
std::string Roff(std::string_view text) {
  return "\\&" +
         absl::StrReplaceAll(std::string(text),
                             {{"\\", "\\e"}, {"'", "\\(aq"}, {"\n", "\n\\&"}, {"-", "\\-"}});
}

std::string ManSection(const CommandHelp& command) {
  std::string text = ".SS tidemark " + command.name;
  std::string arguments;
  std::string flags;
  for (const FlagHelp& flag : command.flags) {
    if (!flag.is_flag()) text += flag.is_required ? " " + flag.name : " [" + flag.name + "]";
    (flag.is_flag() ? flags : arguments) +=
        fmt::format(".TP\n\\fB{}\\fR{}\n{}.{}{}\n", Roff(flag.name),
                    flag.is_flag() && flag.takes_value ? " \\fIVALUE\\fR" : "", Roff(flag.meaning),
                    flag.usual.empty() ? "" : " Default: " + Roff(flag.usual) + ".",
                    flag.variable.empty() ? "" : " Variable: \\fB" + flag.variable + "\\fR.");
  }
  const std::string examples = command.footer.substr(0, command.footer.find(OptionsHelp()));
  return fmt::format("{}\n{}.\n{}.PP\n.EX\n{}\n.EE\n", text, Roff(command.summary),
                     arguments + flags, Roff(Trim(examples)));
}

std::string ManPage(const std::vector<CommandHelp>& commands) {
  std::string page = ".TH TIDEMARK 1 \"\" \"tidemark " TIDEMARK_VERSION R"("
.SH NAME
tidemark \- changefeeds for PostgreSQL, and for an embedded store
.SH SYNOPSIS
.B tidemark
.I COMMAND
[\fIFLAG\fR...] [\fIARGUMENT\fR...]
.SH DESCRIPTION
Tidemark turns the changes to tables into an ordered, resumable stream of rows, with resolved
timestamps. Data goes to stdout, and logs to stderr.
.SH COMMANDS
)";
  for (const CommandHelp& command : commands) page += ManSection(command);
  return page + ".SH CHANGEFEED OPTIONS\n.EX\n" + Roff(Trim(OptionsHelp())) + R"(
.EE
.SH EXIT STATUS
0 if it has finished, or an endless feed was stopped by a signal; 1 if it has failed; 2 if it was
refused before it started.
.SH SEE ALSO
The manual in /usr/share/doc/tidemark, and
.BR psql (1).
)";
}

std::string BashCompletion(const std::vector<CommandHelp>& commands) {
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += command.name + " ";
    cases += fmt::format("    {}) words='--help", command.name);
    for (const FlagHelp& flag : command.flags) cases += flag.is_flag() ? " " + flag.name : "";
    cases += "' ;;\n";
  }
  return fmt::format(R"(# shellcheck shell=bash
_tidemark() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  case ${{COMP_WORDS[1]}} in
{}  esac
  [[ $word == -* ]] || words=
  ((COMP_CWORD > 1)) || words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _tidemark tidemark
)",
                     cases, names);
}

std::string ZshCompletion(const std::vector<CommandHelp>& commands) {
  const auto quoted = [](std::string_view text) { return '"' + Escaped(text, "\"$`") + '"'; };
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += "\n    " + quoted(command.name + ":" + command.summary);
    cases += fmt::format("  {}) _arguments '*:argument:_files'", command.name);
    for (const FlagHelp& flag : command.flags) {
      if (!flag.is_flag()) continue;
      cases +=
          " \\\n    " +
          quoted(fmt::format(fmt::runtime(flag.takes_value ? "*{}=[{}]:value:_files" : "{}[{}]"),
                             flag.name, Escaped(flag.meaning, "[]:")));
    }
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef tidemark
if ((CURRENT == 2)); then
  local -a names=({})
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string FishCompletion(const std::vector<CommandHelp>& commands) {
  std::string script;
  for (const CommandHelp& command : commands) {
    script += fmt::format("complete -c tidemark -f -n __fish_use_subcommand -a {} -d '{}'\n",
                          command.name, Escaped(command.summary, "'\\"));
    for (const FlagHelp& flag : command.flags) {
      if (!flag.is_flag()) continue;
      script +=
          fmt::format("complete -c tidemark -n '__fish_seen_subcommand_from {}' -l {}{} -d '{}'\n",
                      command.name, flag.name.substr(2), flag.takes_value ? " -r" : "",
                      Escaped(flag.meaning, "'\\"));
    }
  }
  return script;
}

}  // namespace

std::string Generate(const std::string& kind, const std::vector<CommandHelp>& commands) {
  if (kind == "man") return ManPage(commands);
  if (kind == "bash") return BashCompletion(commands);
  return kind == "zsh" ? ZshCompletion(commands) : FishCompletion(commands);
}

}  // namespace tidemark::cli
