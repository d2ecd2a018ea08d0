#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sql/lexer.h"

namespace tidemark::sql {

// The FAMILY clauses of a CREATE TABLE or an ALTER TABLE, which PostgreSQL's grammar lacks.
struct FamilyClauses {
  std::map<std::string, std::string> family_of;  // By column.
  // The tokens of each clause, to blank out before libpg_query reads the statement.
  std::vector<std::span<const Token>> places;
};

Result<FamilyClauses> FindFamilyClauses(std::span<const Token> tokens);

}  // namespace tidemark::sql
