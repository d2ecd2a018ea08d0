#include "sql/lexer.h"

#include <pthread.h>

#include <climits>
#include <thread>

#include "support/results.h"

namespace tidemark {
namespace {

TEST(Lexer, ThreadsThatComeAndGoLeaveTheProcessItsPthreadKeys) {
  for (int i = 0; i < PTHREAD_KEYS_MAX; ++i) {
    std::thread([] { EXPECT_EQ(Must(Tokenize(R"(SELECT E'\u00e9')")).at(1).text, "é"); }).join();
  }
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key, nullptr), 0);
  pthread_key_delete(key);
}

TEST(Lexer, CutsANameBetweenCharacters) {
  const std::string start(61, 'a');
  EXPECT_EQ(CutToName(start + "éb"), start + "é");
  EXPECT_EQ(CutToName(start + "€"), start);
}

}  // namespace
}  // namespace tidemark
