// Linked into the program and the unit tests when they are built with a sanitizer.

#include <pthread.h>
#include <threads.h>

#include <cerrno>
#include <cstdint>
#include <memory>

extern "C" {

// RocksDB and librdkafka synchronize with atomics that an uninstrumented build does not show.
const char* __tsan_default_options() {
  return "halt_on_error=1 ignore_noninstrumented_modules=1 second_deadlock_stack=1";
}
const char* __ubsan_default_options() { return "print_stacktrace=1"; }

#ifdef __SANITIZE_THREAD__

// librdkafka uses C11 threads, which ThreadSanitizer does not intercept. glibc lays their types out
// as those of pthreads, which it does.

static int Outcome(int code) {
  if (code == ETIMEDOUT) return thrd_timedout;
  return code == 0 ? thrd_success : code == EBUSY ? thrd_busy : thrd_error;
}
static pthread_mutex_t* Mutex(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }
static pthread_cond_t* Cond(cnd_t* cond) { return reinterpret_cast<pthread_cond_t*>(cond); }

int thrd_create(thrd_t* thread, thrd_start_t function, void* argument) {
  struct Start {
    thrd_start_t function;
    void* argument;
  };
  const auto run = [](void* given) {
    const Start start = *std::unique_ptr<Start>(static_cast<Start*>(given));
    return reinterpret_cast<void*>(static_cast<intptr_t>(start.function(start.argument)));
  };
  return Outcome(pthread_create(thread, nullptr, run, new Start{function, argument}));
}

int thrd_join(thrd_t thread, int* result) {
  void* value = nullptr;
  const int code = pthread_join(thread, &value);
  if (result != nullptr) *result = static_cast<int>(reinterpret_cast<intptr_t>(value));
  return Outcome(code);
}

int mtx_init(mtx_t* mutex, int type) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if ((type & mtx_recursive) != 0) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  return Outcome(pthread_mutex_init(Mutex(mutex), &attributes));
}

int thrd_detach(thrd_t thread) { return Outcome(pthread_detach(thread)); }
int mtx_lock(mtx_t* mutex) { return Outcome(pthread_mutex_lock(Mutex(mutex))); }
int mtx_trylock(mtx_t* mutex) { return Outcome(pthread_mutex_trylock(Mutex(mutex))); }
int mtx_unlock(mtx_t* mutex) { return Outcome(pthread_mutex_unlock(Mutex(mutex))); }
void mtx_destroy(mtx_t* mutex) { pthread_mutex_destroy(Mutex(mutex)); }
int cnd_init(cnd_t* cond) { return Outcome(pthread_cond_init(Cond(cond), nullptr)); }
int cnd_signal(cnd_t* cond) { return Outcome(pthread_cond_signal(Cond(cond))); }
int cnd_broadcast(cnd_t* cond) { return Outcome(pthread_cond_broadcast(Cond(cond))); }
int cnd_wait(cnd_t* cond, mtx_t* mutex) {
  return Outcome(pthread_cond_wait(Cond(cond), Mutex(mutex)));
}
int cnd_timedwait(cnd_t* cond, mtx_t* mutex, const timespec* deadline) {
  return Outcome(pthread_cond_timedwait(Cond(cond), Mutex(mutex), deadline));
}
void cnd_destroy(cnd_t* cond) { pthread_cond_destroy(Cond(cond)); }
void call_once(once_flag* flag, void (*function)()) {
  pthread_once(reinterpret_cast<pthread_once_t*>(flag), function);
}

#endif

}  // extern "C"
