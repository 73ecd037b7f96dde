// The native methods of Shim.java and Cuda.java. Every class's methods are registered at load, so that
// a first call on a full heap has nothing left to look up.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "jvm.h"

// Waits in C, where neither a collection nor a safepoint can hold the thread.
static _Noreturn void exit_in(long long millis, int status) {
  struct timespec left = {millis / 1000, millis % 1000 * 1000000};
  while (millis > 0 && nanosleep(&left, &left) && errno == EINTR) {
  }
  _exit(status);
}

static void exit_after(METHOD, jlong millis, jint status) { exit_in(millis, status); }

static long long handlers_limit;

static void *cut_handlers_short(void *status) { exit_in(handlers_limit, (intptr_t)status); }

static void start_timer(int status, __attribute__((unused)) void *argument) {
  pthread_t timer;
  pthread_create(&timer, NULL, cut_handlers_short, POINTER(status));
}

// Exit handlers run last in, first out, so this one runs before those of any library loaded so far.
static void limit_exit_handlers(METHOD, jlong millis) {
  handlers_limit = millis;
  on_exit(start_timer, NULL);
}

static void flush_output(METHOD) {
  // First the one that matters: another stream's lock may be held for ever.
  fflush(stdout);
  fflush(NULL);
}

// setenv may free the array that another thread is reading. This leaves the old one in place.
static void set_variable(METHOD, jstring assignment) {
  extern char **environ;
  const char *text = (*env)->GetStringUTFChars(env, assignment, NULL);
  if (!text) return;
  size_t count = 0, name_length = strcspn(text, "=");
  while (environ[count]) count++;
  char **all = calloc(count + 2, sizeof *all), **next = all;
  for (size_t i = 0; all && i < count; i++) {
    if (strncmp(environ[i], text, name_length) || environ[i][name_length] != '=') *next++ = environ[i];
  }
  if (all && text[name_length]) *next = strdup(text);
  if (all) environ = all;
  (*env)->ReleaseStringUTFChars(env, assignment, text);
}

// JVMTI is the only way to stop a thread that its code can't catch. The JVM is asked for it at the
// first call, so a healthy executor never turns it on.
// There must be only one, because the JVM gives the right to suspend to a single environment.
static jvmtiEnv *tools(JNIEnv *env) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static jvmtiEnv *jvmti;
  JavaVM *jvm;
  pthread_mutex_lock(&lock);
  if (!jvmti && (*env)->GetJavaVM(env, &jvm) == JNI_OK) {
    (*jvm)->GetEnv(jvm, (void **)&jvmti, JVMTI_VERSION_1_2);
  }
  pthread_mutex_unlock(&lock);
  return jvmti;
}

jthread jvm_current_thread(JNIEnv *env) {
  jvmtiEnv *jvmti = tools(env);
  jthread thread;
  if (!jvmti || (*jvmti)->GetCurrentThread(jvmti, &thread)) return NULL;
  return (*env)->NewGlobalRef(env, thread);
}

static jboolean can_suspend(METHOD) {
  jvmtiEnv *jvmti = tools(env);
  return jvmti && !(*jvmti)->AddCapabilities(jvmti, &(jvmtiCapabilities){.can_suspend = 1});
}

static jboolean suspend(METHOD, jthread thread) {
  if (!can_suspend(env, self)) return false;
  jvmtiEnv *jvmti = tools(env);
  jvmtiError error = (*jvmti)->SuspendThread(jvmti, thread);
  return !error || error == JVMTI_ERROR_THREAD_SUSPENDED || error == JVMTI_ERROR_THREAD_NOT_ALIVE;
}

static void resume(METHOD, jthread thread) {
  jvmtiEnv *jvmti = tools(env);
  if (jvmti) (*jvmti)->ResumeThread(jvmti, thread);
}

static jboolean may_be_loaded(METHOD) { return cuda_may_be_loaded(); }

static jint device_count(METHOD) { return cuda_device_count(); }

static jint start_error(METHOD) { return cuda_start_error(); }

// Into a list of MAX_CODES that ends with 0.
static void copy_codes(JNIEnv *env, jintArray from, int *to) {
  jsize count = (*env)->GetArrayLength(env, from);
  if (count >= MAX_CODES) count = MAX_CODES - 1;
  (*env)->GetIntArrayRegion(env, from, 0, count, to);
  to[count] = 0;
}

static void set_codes(METHOD, jintArray sticky, jintArray doubtful) {
  copy_codes(env, sticky, jvm_listener.sticky);
  if (!(*env)->ExceptionCheck(env)) copy_codes(env, doubtful, jvm_listener.doubtful);
}

static jint call(METHOD, jint ordinal, jlong context, jint step) {
  return cuda_call(ordinal, POINTER(context), step);
}

static jint probe(METHOD, jint ordinal, jlong context) {
  return probe_context(&jvm_listener, ordinal, POINTER(context));
}

static jint confirm(METHOD, jint ordinal, jlong context) {
  return confirm_fault(&jvm_listener, ordinal, POINTER(context));
}

static jlong own_context(METHOD) { return (intptr_t)cuda_own_context(); }

static jstring cuda_text(METHOD, jint ordinal, jint which) {
  char text[TEXT_SIZE + 1] = "";
  return cuda_device_text(ordinal, which, text, TEXT_SIZE) ? (*env)->NewStringUTF(env, text) : NULL;
}

static const JNINativeMethod SHIM_METHODS[] = {
    {"setVariable", "(Ljava/lang/String;)V", set_variable},
    {"exitAfter", "(JI)V", exit_after},
    {"limitExitHandlers", "(J)V", limit_exit_handlers},
    {"flushOutput", "()V", flush_output},
    {"canSuspend", "()Z", can_suspend},
    {"suspend", "(Ljava/lang/Thread;)Z", suspend},
    {"resume", "(Ljava/lang/Thread;)V", resume},
    {0},
};

static const JNINativeMethod CUDA_METHODS[] = {
    {"mayBeLoaded", "()Z", may_be_loaded},
    {"deviceCount", "()I", device_count},
    {"startError", "()I", start_error},
    {"setCodes", "([I[I)V", set_codes},
    {"call", "(IJI)I", call},
    {"probe", "(IJ)I", probe},
    {"confirm", "(IJ)I", confirm},
    {"ownContext", "()J", own_context},
    {"text", "(II)Ljava/lang/String;", cuda_text},
    {0},
};

static bool bind(JNIEnv *env, const char *name, const JNINativeMethod *methods) {
  int count = 0;
  while (methods[count].name) count++;
  jclass type = (*env)->FindClass(env, name);
  return type && (*env)->RegisterNatives(env, type, methods, count) == JNI_OK;
}

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, __attribute__((unused)) void *reserved) {
  JNIEnv *env;
  bool is_ready = (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8) == JNI_OK &&
                  bind(env, "io/gpuguard/shim/Shim", SHIM_METHODS) &&
                  bind(env, "io/gpuguard/shim/Cuda", CUDA_METHODS) &&
                  bind(env, "io/gpuguard/shim/Nvml", NVML_METHODS) &&
                  bind(env, "io/gpuguard/shim/ProcessRecords", PROCESS_RECORDS_METHODS) &&
                  bind(env, "io/gpuguard/shim/DriverLog", DRIVER_LOG_METHODS) &&
                  jvm_log_prepare(vm, env);
  return is_ready ? JNI_VERSION_1_8 : JNI_ERR;
}
