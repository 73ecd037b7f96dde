package io.gpuguard.drain;

/** Why a halted executor is still there. */
enum DrainPhase {
  UPLOADING,
  /** It has nothing more to upload, and stays only while tasks that may finish are running. */
  AWAITING_TASKS,
  /** It is to be removed. */
  OVER;

  enum Event {
    UPLOADS_ENDED,
    NO_TASK_IS_AWAITED,
    OUT_OF_TIME
  }

  DrainPhase after(Event event) {
    if (event == Event.UPLOADS_ENDED) {
      return this == UPLOADING ? AWAITING_TASKS : this;
    }
    return event == Event.NO_TASK_IS_AWAITED && this == UPLOADING ? this : OVER;
  }
}
