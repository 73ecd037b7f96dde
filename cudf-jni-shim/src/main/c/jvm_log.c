// Hands each failing CUDA call of the JVM to one Java thread, and does as that thread answers. The
// calling thread runs no Java here, so it may be suspended, or be one that the JVM doesn't know.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "jvm.h"
#include "watcher.h"

// In the order of DriverLog.Answer.
enum call_answer { RETURN, HOLD, HOLD_AT_THROW };
// In the order of DriverLog.Mode.
enum mode { NOT_LISTENING, WATCHING, HOLDING };
// As in DriverLog.java.
enum { NO_CALL = -1 };

static JavaVM *jvm;
static jclass driver_log;
static jmethodID exception_thrown;
static _Atomic enum mode mode;

// Wakes the Java thread in await_news.
static sem_t news;

// The failing call that waits for its answer.
static struct {
  pthread_mutex_t turn;
  sem_t answered;
  atomic_int code;
  char function[FUNCTION_SIZE];
  jthread thread;
  enum call_answer answer;
} call = {.turn = PTHREAD_MUTEX_INITIALIZER, .code = NO_CALL};

static _Noreturn void hold(void) {
  for (;;) pause();
}

// A thread whose call was let return gets these JNI functions, so that the exception which its
// library then throws is evidence for the incident, and never reaches a catch block.
static struct JNINativeInterface_ intercepting;

static jint hold_at_throw(JNIEnv *env, jthrowable thrown) {
  (*env)->ExceptionClear(env);
  (*env)->CallStaticVoidMethod(env, driver_log, exception_thrown, thrown);
  hold();
}

static jint (*throw_new)(JNIEnv *, jclass, const char *);

static jint hold_at_throw_new(JNIEnv *env, jclass type, const char *message) {
  throw_new(env, type, message);
  return hold_at_throw(env, (*env)->ExceptionOccurred(env));
}

// A JVM that is exiting answers no more, and a call that is not to be held must not wait for it.
static void await_the_answer(void) {
  struct timespec limit;
  int failed;
  do {
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    failed = sem_timedwait(&call.answered, &limit);
  } while (failed && (errno == EINTR || mode == HOLDING));
}

static void on_sticky(int code, const char *function) {
  // Looked up once, because the thread may be suspended by the time of its next line.
  static __thread jthread this_thread;
  JNIEnv *env;
  if (mode == NOT_LISTENING) return;
  bool is_java = (*jvm)->GetEnv(jvm, (void **)&env, JNI_VERSION_1_8) == JNI_OK;
  if (is_java && !this_thread) this_thread = jvm_current_thread(env);

  pthread_mutex_lock(&call.turn);
  strcpy(call.function, function);
  call.thread = is_java ? this_thread : NULL;
  call.answer = RETURN;
  call.code = code;
  sem_post(&news);
  await_the_answer();
  enum call_answer answer = call.answer;
  pthread_mutex_unlock(&call.turn);

  if (answer == HOLD) hold();
  if (answer == HOLD_AT_THROW && is_java) *env = &intercepting;
}

static void wake_probe(void) { sem_post(&news); }

struct log_listener jvm_listener = {.on_sticky = on_sticky, .wake_probe = wake_probe};

bool jvm_log_start(bool inside_cu_init) {
  if (mode != NOT_LISTENING) driver_log_start(&jvm_listener, inside_cu_init);
  return jvm;
}

static void set_mode(METHOD, jint wanted) { mode = wanted; }
static void register_if_loaded(METHOD) { jvm_log_start(false); }
static jint state_number(METHOD) { return driver_log_state(); }

static jint await_news(METHOD) {
  sem_wait(&news);
  return atomic_exchange(&call.code, NO_CALL);
}

static jobject thread_of_call(METHOD) { return (*env)->NewLocalRef(env, call.thread); }
static jstring function_of_call(METHOD) { return (*env)->NewStringUTF(env, call.function); }

static void answer_call(METHOD, jint answer) {
  call.answer = answer;
  sem_post(&call.answered);
}

const JNINativeMethod DRIVER_LOG_METHODS[] = {
    {"setMode", "(I)V", set_mode},
    {"registerIfLoaded", "()V", register_if_loaded},
    {"stateNumber", "()I", state_number},
    {"awaitNews", "()I", await_news},
    {"threadOfCall", "()Ljava/lang/Thread;", thread_of_call},
    {"functionOfCall", "()Ljava/lang/String;", function_of_call},
    {"answerCall", "(I)V", answer_call},
    {0},
};

bool jvm_log_prepare(JavaVM *vm, JNIEnv *env) {
  jclass type = (*env)->FindClass(env, "io/gpuguard/shim/DriverLog");
  if (!type) return false;
  // A global reference, which also keeps this library loaded for as long as the driver may call it.
  driver_log = (*env)->NewGlobalRef(env, type);
  exception_thrown = (*env)->GetStaticMethodID(env, type, "exceptionThrown", "(Ljava/lang/Throwable;)V");
  intercepting = **env;
  throw_new = intercepting.ThrowNew;
  intercepting.Throw = hold_at_throw;
  intercepting.ThrowNew = hold_at_throw_new;
  jvm = vm;
  return exception_thrown && !sem_init(&news, 0, 0) && !sem_init(&call.answered, 0, 0);
}
