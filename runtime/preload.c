// The heap and the stack offsets as a library for LD_PRELOAD, for programs that cannot be rebuilt.
#include "heap/malloc.h"
#include "process/stack.h"

static bool stepped_aside;

// A stabilized program calls this before any constructor runs, as it does the same work itself.
__attribute__((visibility("default"))) bool gimbal_step_aside(void) {
  stepped_aside = true;
  return base_heap_is_glibc();
}

// Blocks that other libraries allocate before this are the base heap's own, which the layers accept.
__attribute__((constructor)) static void start(int argument_count, char **arguments, char **environment) {
  (void)argument_count, (void)arguments;
  if (stepped_aside) return;
  int saved_errno = errno;
  page_size = getauxval(AT_PAGESZ);
  read_options(environment);
  start_heap(base_heap_is_glibc());
  errno = saved_errno;
}

// No target passes more than seven words.
INTERPOSED int __libc_start_main(void *a, void *b, void *c, void *d, void *e, void *f, void *g) {
  __typeof__(__libc_start_main) *next = (__typeof__(next))find_next("__libc_start_main");
  PAD_STACK(stack_padding(0, __builtin_frame_address(0)));
  return next(a, b, c, d, e, f, g);
}

struct new_thread {
  void *(*routine)(void *);
  void *argument;
  uint32_t number;
  bool has_spare_stack;
};

static void *run_thread(void *state) {
  struct new_thread thread = *(struct new_thread *)state;
  unmap_memory(state, sizeof thread);
  number_thread_heap(thread.number);
  PAD_STACK(thread.has_spare_stack ? stack_padding(thread.number, __builtin_frame_address(0)) : 0);
  return thread.routine(thread.argument);
}

INTERPOSED int pthread_create(pthread_t *handle, const pthread_attr_t *given, void *(*routine)(void *),
                              void *argument) {
  static atomic_uint threads_created;
  static _Atomic(void *) found;
  if (!found) found = find_next("pthread_create");
  __typeof__(pthread_create) *next = (__typeof__(next))(void *)found;
  struct thread_attributes attributes;
  if (!options.regions) return next(handle, given, routine, argument);
  if (!open_attributes(&attributes, given)) return EAGAIN;
  struct new_thread *thread = map_memory(NULL, sizeof *thread, 0);
  if (thread) *thread = (struct new_thread){routine, argument, ++threads_created, attributes.has_spare_stack};
  int error = thread ? next(handle, &attributes.values, run_thread, thread) : EAGAIN;
  if (thread && error) unmap_memory(thread, sizeof *thread);
  close_attributes(&attributes);
  return error;
}
