#include "jvm_threads.h"

#include <pthread.h>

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

bool jvm_can_suspend(JNIEnv *env) {
  jvmtiEnv *jvmti = tools(env);
  return jvmti && !(*jvmti)->AddCapabilities(jvmti, &(jvmtiCapabilities){.can_suspend = 1});
}

bool jvm_suspend(JNIEnv *env, jthread thread) {
  if (!jvm_can_suspend(env)) return false;
  jvmtiEnv *jvmti = tools(env);
  jvmtiError error = (*jvmti)->SuspendThread(jvmti, thread);
  return !error || error == JVMTI_ERROR_THREAD_SUSPENDED || error == JVMTI_ERROR_THREAD_NOT_ALIVE;
}

void jvm_resume(JNIEnv *env, jthread thread) {
  jvmtiEnv *jvmti = tools(env);
  if (jvmti) (*jvmti)->ResumeThread(jvmti, thread);
}
