// Moves an interrupted thread into the live generation: its program counter, and its return addresses.
// Copies differ only in displacements, so the same offset in another copy is the same point in the program.
// Runs in a signal handler.
#pragma once

#include <linux/futex.h>

#include "../calls/returns.h"
#include "positions.h"

// Deeper frames stay in their generation until the program has come back up to them.
enum { DEEPEST_WALK = 1024 };

struct walk {
  uintptr_t stack_pointer, frame_pointer;
  // The last page found to be writable.
  uintptr_t good_page;
  // What the last return address that was found is XORed with.
  uintptr_t cookie;
};

// Hand-written code can switch stacks or push without saying so, and then the frame rules mislead.
// Having the kernel add zero to the word tells whether it is there, without a fault.
static uintptr_t *checked_slot(struct walk *walk, uintptr_t address) {
  static uint32_t nobody_waits;
  if (address % sizeof(uintptr_t)) return NULL;
  if (round_down(address, page_size) != walk->good_page) {
    int add_zero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7a5);
    if (SYSTEM_CALL(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, address, add_zero) < 0)
      return NULL;
    walk->good_page = round_down(address, page_size);
  }
  return (uintptr_t *)address;
}

static uintptr_t cookie_of(uint32_t return_place) {
  enum { RETURN_UNDER_FIXED_COOKIE = 2, RETURN_UNDER_PROCESS_COOKIE };
  if (return_place == RETURN_UNDER_FIXED_COOKIE) return fixed_cookie;
  return return_place == RETURN_UNDER_PROCESS_COOKIE ? gimbal_return_cookie : 0;
}

// A shadow follows only if it agreed, so an overwritten address stays caught. Where return addresses pass
// through registers, the innermost function may hold a third copy, so its own stays as it is.
static void replace_return_address(uintptr_t *slot, uintptr_t value, ucontext_t *registers) {
  uintptr_t *shadow = agreeing_shadow(slot);
  if (shadow && registers && arch_return_register(registers, 0)) return;
  if (shadow) *shadow = value;
  *slot = value;
}

// Steps to the caller's frame, and returns where the return address is kept. Only the innermost frame has
// `registers`.
static uintptr_t *step_out(struct walk *walk, struct position position, ucontext_t *registers) {
  const struct table *table = position.module->table;
  uint32_t address = address_in(position.module, ORIGINALS, position.function) + position.offset;
  const struct frame_rule *rule = find_in_table(table, table->frame_rules, sizeof *rule, address);
  if (!rule || rule->base == BASE_UNKNOWN) return NULL;
  uintptr_t top = (rule->base == BASE_STACK_POINTER ? walk->stack_pointer : walk->frame_pointer) + rule->top;
  if (top < walk->stack_pointer) return NULL;
  walk->stack_pointer = top;
  if (rule->saved_frame_pointer) {
    uintptr_t *saved = checked_slot(walk, top + rule->saved_frame_pointer);
    if (!saved) return NULL;
    walk->frame_pointer = *saved;
  }
  walk->cookie = cookie_of(rule->return_place);
  if (rule->return_place != RETURN_IN_REGISTER) return checked_slot(walk, top + rule->return_address);
  return registers ? arch_return_register(registers, (uint32_t)rule->return_address) : NULL;
}

// The walk stops at the first frame that is not in a copy. So it never enters a plain library, and never
// changes a frame that an exception is unwinding.
static void migrate_thread(ucontext_t *context, struct position position, uint32_t generation) {
  struct walk walk = {arch_stack_pointer(context), arch_frame_pointer(context), UINTPTR_MAX, 0};
  *arch_program_counter(context) = position_in(generation, position);
  for (int depth = 0; depth < DEEPEST_WALK; depth++) {
    ucontext_t *registers = depth == 0 ? context : NULL;
    uintptr_t *slot = step_out(&walk, position, registers);
    // A call that never returns can be a function's last instruction, so look up the call itself.
    if (!slot || !find_in_copies((*slot ^ walk.cookie) - 1, &position)) return;
    replace_return_address(slot, (position_in(position.module->live, position) + 1) ^ walk.cookie, registers);
  }
}
