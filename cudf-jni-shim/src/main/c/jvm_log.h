// Brings the driver's error log to DriverLog.java.
#pragma once

#include <jni.h>
#include <stdbool.h>

bool jvm_log_bind(JavaVM *vm, JNIEnv *env);
