// Brings the driver's error log to DriverLog.java.
#pragma once

#include <jni.h>
#include <stdbool.h>

bool jvm_log_bind(JavaVM *vm, JNIEnv *env);

// In jvm_records.c.
bool jvm_records_bind(JNIEnv *env);

// Into a list of MAX_CODES that ends with 0.
void jvm_copy_codes(JNIEnv *env, jintArray from, int *to);
