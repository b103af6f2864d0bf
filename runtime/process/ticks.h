// Ticks: the signal that interrupts each thread as it uses CPU time. Unlike a wall-clock timer's, it does
// not arrive while the thread sleeps in a system call.
#pragma once

#include "../code/epochs.h"
#include "../code/migration.h"
#include "thread_state.h"

// The kernel rounds this up to its own tick.
enum { TICK_NANOSECONDS = 1000000 };

// Whether the code is re-randomized at all.
static bool ticking;
// Ticks that found a movable function running, and those that found it in the live generation.
static atomic_uint samples, live_samples;
// libc's handler for the same signal, with which it makes every thread follow a setuid().
static _Atomic(signal_handler) libc_handler;

// Runs in a signal handler.
static void handle_tick(void *context) {
  struct thread *thread = this_thread;
  struct position position;
  uintptr_t pc = *arch_program_counter(context);
  bool in_program = find_in_copies(pc, &position) || find_in_originals(pc, &position);
  samples += in_program;
  live_samples += in_program && position.generation == position.module->live;

  uint32_t now = stopwatch();
  advance_epochs(now - thread->last_tick_microseconds, in_program);
  thread->last_tick_microseconds = now;

  if (!in_program) return;
  uint32_t epoch = epochs, live = position.module->live;
  if (position.generation == live && thread->migrated_in_epoch == epoch) return;
  migrate_thread(context, position, live);
  thread->migrated_in_epoch = epoch;
}

// Runs in a signal handler.
ARCH_SIGNAL_HANDLER static void on_tick_signal(int number, siginfo_t *info, void *context) {
  if (info->si_code == SI_TKILL) {
    signal_handler handler = libc_handler;
    if (handler) handler(number, info, context);
  } else if (this_thread) {
    send_marker(MARKER_WORK_BEGINS);
    run_on_own_stack(handle_tick, context);
    send_marker(MARKER_WORK_ENDS);
  }
}

// libc installs its handler when it creates its first thread. That handler ignores ticks, so none does
// harm before this takes the signal back.
static void claim_tick_signal(void) {
  if (!ticking) return;
  signal_handler handler = current_handler(TICK_SIGNAL);
  if (handler == on_tick_signal) return;
  if ((uintptr_t)handler != (uintptr_t)SIG_IGN) libc_handler = handler;
  install_handler(TICK_SIGNAL, on_tick_signal);
}

// A thread that gets no timer still changes generation whenever it passes an entrance.
static void start_timer(struct thread *thread) {
  struct sigevent event;
  fill_bytes((char *)&event, 0, sizeof event);
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = TICK_SIGNAL;
  event._sigev_un._tid = (pid_t)SYSTEM_CALL(SYS_gettid);
  thread->last_tick_microseconds = thread_microseconds();
  thread->has_timer = SYSTEM_CALL(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &thread->timer) == 0;
  // The first expiry is immediate, so that threads that live for less than a tick still count.
  struct kernel_time period_and_first[] = {{0, TICK_NANOSECONDS}, {0, 20000}};
  if (thread->has_timer) SYSTEM_CALL(SYS_timer_settime, thread->timer, 0, period_and_first, NULL);
}

static void start_ticks(struct thread *thread) {
  if (!ticking) return;
  mask_one_signal(SIG_UNBLOCK, TICK_SIGNAL);
  if (options.external_clock)
    ask_for_external_ticks();
  else
    start_timer(thread);
}

static void stop_ticks(struct thread *thread) {
  if (ticking) send_marker(MARKER_TICKS_OFF);
  if (thread->has_timer) SYSTEM_CALL(SYS_timer_delete, thread->timer);
}

// A child inherits no timers.
static void restart_ticks_after_fork(void) {
  forget_switch_in_progress();
  if (this_thread) start_ticks(this_thread);
}
