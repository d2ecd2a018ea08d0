#pragma once

#include <string>
#include <vector>

// Generates the man page and the shells' completions from the command line's own definition.
namespace tidemark::cli {

struct FlagHelp {
  std::string name;  // A flag's name has its dashes, and an argument's is in capitals.
  std::string meaning;
  std::string variable;
  std::string usual;  // The default value.
  bool takes_value = false;
  bool is_required = false;

  bool is_flag() const { return name.starts_with("--"); }
};

struct CommandHelp {
  std::string name;
  std::string summary;
  std::string footer;
  std::vector<FlagHelp> flags;
};

// `kind` is man, bash, zsh or fish.
std::string Generate(const std::string& kind, const std::vector<CommandHelp>& commands);

}  // namespace tidemark::cli
