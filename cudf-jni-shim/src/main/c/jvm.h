// What the files that hold Java's native methods share.
#pragma once

#include <jvmti.h>
#include <stdint.h>

#include "driver_log.h"

// The first two parameters of every native method.
#define METHOD __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jobject self

// Java holds a handle as a long.
#define POINTER(value) ((void *)(intptr_t)(value))

enum { TEXT_SIZE = 96 };

// Each list ends with an entry that has no name. JNI_OnLoad registers them.
extern const JNINativeMethod DRIVER_LOG_METHODS[], NVML_METHODS[], PROCESS_RECORDS_METHODS[];

// Its codes are those of the JVM's probe too, and of every process under the executor.
extern struct log_listener jvm_listener;

bool jvm_log_prepare(JavaVM *vm, JNIEnv *env);

// A global reference, or NULL. It runs no Java, so it is safe while an array is pinned.
jthread jvm_current_thread(JNIEnv *env);
