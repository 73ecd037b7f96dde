#include "jvm_log.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver_log.h"
#include "watcher.h"

#define METHOD JNIEnv *env __attribute__((unused)), jobject self __attribute__((unused))

// In the order of DriverLog.Answer.
enum answer { RETURN, HOLD, HOLD_AT_THROW };

static JavaVM *jvm;
static jclass driver_log;
static jmethodID call_failed, exception_thrown;

// For the Java thread in await_news.
static sem_t news;
static atomic_int native_code;
static char native_function[FUNCTION_SIZE];
static atomic_bool holds_native_threads;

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

static void on_native_thread(int code, const char *function) {
  static atomic_flag told = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&told)) {
    strcpy(native_function, function);
    native_code = code;
    sem_post(&news);
  }
  if (holds_native_threads) hold();
}

static void on_sticky(int code, const char *function) {
  JNIEnv *env;
  if ((*jvm)->GetEnv(jvm, (void **)&env, JNI_VERSION_1_8) != JNI_OK) {
    on_native_thread(code, function);
    return;
  }
  jthrowable pending = (*env)->ExceptionOccurred(env);
  (*env)->ExceptionClear(env);
  // Null on a full heap.
  jstring name = (*env)->NewStringUTF(env, function);
  (*env)->ExceptionClear(env);
  enum answer answer = (*env)->CallStaticIntMethod(env, driver_log, call_failed, code, name);
  bool unanswered = (*env)->ExceptionCheck(env);
  (*env)->ExceptionClear(env);
  (*env)->DeleteLocalRef(env, name);
  if (unanswered) on_native_thread(code, function);
  if (answer == HOLD) hold();
  if (answer == HOLD_AT_THROW) *env = &intercepting;
  if (pending) (*env)->Throw(env, pending);
}

static void wake_probe(void) { sem_post(&news); }

static struct log_listener listener = {.on_sticky = on_sticky, .wake_probe = wake_probe};
static atomic_bool wanted;

bool jvm_log_start(bool inside_cu_init) {
  if (wanted) driver_log_start(&listener, inside_cu_init);
  return jvm;
}

static void copy_codes(JNIEnv *env, jintArray from, int *to) {
  jsize count = (*env)->GetArrayLength(env, from);
  (*env)->GetIntArrayRegion(env, from, 0, count < MAX_CODES ? count : MAX_CODES - 1, to);
}

static void configure(METHOD, jintArray sticky, jintArray doubtful) {
  copy_codes(env, sticky, listener.sticky);
  if (!(*env)->ExceptionCheck(env)) copy_codes(env, doubtful, listener.doubtful);
  wanted = true;
}

static void hold_native_threads(METHOD, jboolean holds) { holds_native_threads = holds; }
static void register_if_loaded(METHOD) { jvm_log_start(false); }
static jint state_number(METHOD) { return driver_log_state(); }

static jint await_news(METHOD) {
  sem_wait(&news);
  return atomic_exchange(&native_code, 0);
}

static jstring function_of_news(METHOD) { return (*env)->NewStringUTF(env, native_function); }

static const JNINativeMethod METHODS[] = {
    {"configure", "([I[I)V", configure},
    {"holdNativeThreads", "(Z)V", hold_native_threads},
    {"registerIfLoaded", "()V", register_if_loaded},
    {"stateNumber", "()I", state_number},
    {"awaitNews", "()I", await_news},
    {"functionOfNews", "()Ljava/lang/String;", function_of_news},
};

bool jvm_log_bind(JavaVM *vm, JNIEnv *env) {
  jclass type = (*env)->FindClass(env, "io/gpuguard/shim/DriverLog");
  if (!type || (*env)->RegisterNatives(env, type, METHODS, sizeof METHODS / sizeof *METHODS)) {
    return false;
  }
  // A global reference, which also keeps this library loaded for as long as the driver may call it.
  driver_log = (*env)->NewGlobalRef(env, type);
  call_failed = (*env)->GetStaticMethodID(env, type, "callFailed", "(ILjava/lang/String;)I");
  if (!call_failed) return false;
  exception_thrown = (*env)->GetStaticMethodID(env, type, "exceptionThrown", "(Ljava/lang/Throwable;)V");
  intercepting = **env;
  throw_new = intercepting.ThrowNew;
  intercepting.Throw = hold_at_throw;
  intercepting.ThrowNew = hold_at_throw_new;
  jvm = vm;
  return exception_thrown && !sem_init(&news, 0, 0);
}
