#include "base/contained.h"

#include <exception>
#include <new>
#include <string>
#include <system_error>

#include "base/utf8.h"

namespace tidemark {
namespace {

Error OutOf(const std::string& resource) {
  return {"the process is out of " + resource, "do less at once, or raise its limits",
          Retry::kWithBackoff, ErrorKind::kExhausted};
}

Error Bug(const char* what) {
  return {"Tidemark has met a bug: " + AsUtf8(what), "report this; nothing is lost"};
}

}  // namespace

Error CurrentException() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return OutOf("memory");
  } catch (const std::system_error& problem) {
    const bool lacks_threads = problem.code() == std::errc::resource_unavailable_try_again;
    return lacks_threads ? OutOf("threads") : Bug(problem.what());
  } catch (const std::exception& problem) {
    return Bug(problem.what());
  } catch (...) {
    return Bug("an exception of an unknown type");
  }
}

}  // namespace tidemark
