// The bridge to Java. Methods are registered at load, so that a first call on a full heap has
// nothing left to look up.
#include <errno.h>
#include <jni.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cuda_state.h"
#include "driver_log.h"
#include "jvm_log.h"
#include "jvm_threads.h"
#include "nvml_state.h"

#define METHOD __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jobject self
#define POINTER(value) ((void *)(intptr_t)(value))
enum { TEXT_SIZE = 96 };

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

static jboolean can_suspend(METHOD) { return jvm_can_suspend(env); }

static jboolean suspend(METHOD, jthread thread) { return jvm_suspend(env, thread); }

static void resume(METHOD, jthread thread) { jvm_resume(env, thread); }

static jboolean may_be_loaded(METHOD) { return cuda_may_be_loaded(); }

static jint device_count(METHOD) { return cuda_device_count(); }

static jint start_error(METHOD) { return cuda_start_error(); }

static jint call_in_primary(METHOD, jint ordinal, jint step) {
  return cuda_call_in_primary(ordinal, step);
}

static jint call_in(METHOD, jlong context, jint step) {
  return cuda_call_in(POINTER(context), step);
}

static jint take_logged(METHOD) { return driver_log_take_own_lines(); }

static jlong own_context(METHOD) { return (intptr_t)cuda_own_context(); }

static jstring cuda_text(METHOD, jint ordinal, jint which) {
  char text[TEXT_SIZE + 1] = "";
  return cuda_device_text(ordinal, which, text, TEXT_SIZE) ? (*env)->NewStringUTF(env, text) : NULL;
}

static jint start(METHOD) { return nvml_start(); }

static void stop(METHOD) { nvml_stop(); }

static jlong narrow(METHOD, jlong device) { return nvml_narrow(POINTER(device)); }

static jlong device_at(METHOD, jint index) { return nvml_device_at(index); }

static jlong device_with(METHOD, jstring uuid) {
  const char *text = (*env)->GetStringUTFChars(env, uuid, NULL);
  if (!text) return -ERROR_INVALID_ARGUMENT;
  jlong device = nvml_device_with(text);
  (*env)->ReleaseStringUTFChars(env, uuid, text);
  return device;
}

static jstring nvml_text(METHOD, jlong device, jint which) {
  char text[TEXT_SIZE + 1] = "";
  return nvml_device_text(POINTER(device), which, text, TEXT_SIZE)
             ? (*env)->NewStringUTF(env, text)
             : NULL;
}

static jlong figure(METHOD, jlong device, jint which) {
  return nvml_device_figure(POINTER(device), which);
}

static jlong subscribe(METHOD, jlong device) { return nvml_subscribe(POINTER(device)); }

static jlong await_xid(METHOD, jlong events, jlong device, jint millis) {
  return nvml_await_xid(POINTER(events), POINTER(device), millis);
}

static void unsubscribe(METHOD, jlong events) { nvml_unsubscribe(POINTER(events)); }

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

static const JNINativeMethod SHIM[] = {
    {"setVariable", "(Ljava/lang/String;)V", set_variable},
    {"exitAfter", "(JI)V", exit_after},
    {"limitExitHandlers", "(J)V", limit_exit_handlers},
    {"flushOutput", "()V", flush_output},
    {"canSuspend", "()Z", can_suspend},
    {"suspend", "(Ljava/lang/Thread;)Z", suspend},
    {"resume", "(Ljava/lang/Thread;)V", resume},
};

static const JNINativeMethod CUDA[] = {
    {"mayBeLoaded", "()Z", may_be_loaded},
    {"deviceCount", "()I", device_count},
    {"startError", "()I", start_error},
    {"callInPrimary", "(II)I", call_in_primary},
    {"callIn", "(JI)I", call_in},
    {"takeLogged", "()I", take_logged},
    {"ownContext", "()J", own_context},
    {"text", "(II)Ljava/lang/String;", cuda_text},
};

static const JNINativeMethod NVML[] = {
    {"start", "()I", start},
    {"stop", "()V", stop},
    {"narrow", "(J)J", narrow},
    {"deviceAt", "(I)J", device_at},
    {"deviceWith", "(Ljava/lang/String;)J", device_with},
    {"text", "(JI)Ljava/lang/String;", nvml_text},
    {"figure", "(JI)J", figure},
    {"subscribe", "(J)J", subscribe},
    {"awaitXid", "(JJI)J", await_xid},
    {"unsubscribe", "(J)V", unsubscribe},
};

static bool bind(JNIEnv *env, const char *name, const JNINativeMethod *methods, int count) {
  jclass type = (*env)->FindClass(env, name);
  return type && (*env)->RegisterNatives(env, type, methods, count) == JNI_OK;
}

#define BIND(name, methods) \
  bind(env, "io/gpuguard/shim/" name, methods, sizeof methods / sizeof *methods)

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, __attribute__((unused)) void *reserved) {
  JNIEnv *env;
  return (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8) == JNI_OK && BIND("Shim", SHIM) &&
                 BIND("Cuda", CUDA) && BIND("Nvml", NVML) && jvm_records_bind(env) &&
                 jvm_log_bind(vm, env)
             ? JNI_VERSION_1_8
             : JNI_ERR;
}
