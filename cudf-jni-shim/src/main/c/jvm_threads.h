// Suspends Java threads through JVMTI, the only way to stop a thread that its code can't catch.
// The JVM is asked for JVMTI at the first call, so a healthy executor never turns it on.
#pragma once

#include <jvmti.h>
#include <stdbool.h>

// A global reference, or NULL. It runs no Java, so it is safe while an array is pinned.
jthread jvm_current_thread(JNIEnv *env);

bool jvm_can_suspend(JNIEnv *env);
bool jvm_suspend(JNIEnv *env, jthread thread);
void jvm_resume(JNIEnv *env, jthread thread);
