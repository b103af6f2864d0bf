// 64-bit little-endian PowerPC, ELFv2.
#pragma once

static inline uintptr_t *saved_registers(ucontext_t *context) { return context->uc_mcontext.gp_regs; }

#include "powerpc.h"

enum { ARCH_POINTER = R_PPC64_ADDR64 };

static inline void arch_adjust_displacement(char *field, int32_t distance) { adjust_branch(field, distance); }

static inline bool arch_holds_own_address(const char *function, const char *pc) {
  (void)function, (void)pc;
  return false;
}

static inline void arch_write_import(const ElfW(Dyn) * dynamic, uintptr_t *slot, uint32_t type,
                                     uintptr_t function) {
  (void)dynamic, (void)type;
  *slot = function;
}

// The callee is in this module, so the table of contents in r2 needs no saving. The new stack's back
// chain leads straight to the caller's frame, since whoever follows it expects a return address at each link.
__asm__(
    ".pushsection .text\n"
    ".p2align 4\n"
    ".type gimbal_call_on_stack, @function\n"
    "gimbal_call_on_stack:\n"
    "  .cfi_startproc\n"
    "  mflr 0\n"
    "  std 0, 16(1)\n"
    "  std 31, -8(1)\n"
    "  stdu 1, -32(5)\n"
    "  stdu 1, -48(1)\n"
    "  mr 31, 1\n"
    "  .cfi_def_cfa 31, 48\n"
    "  .cfi_offset 65, 16\n"
    "  .cfi_offset 31, -8\n"
    "  mr 1, 5\n"
    "  mr 12, 4\n"
    "  mtctr 12\n"
    "  bctrl\n"
    "  addi 1, 31, 48\n"
    "  ld 0, 16(1)\n"
    "  ld 31, -8(1)\n"
    "  mtlr 0\n"
    "  blr\n"
    "  .cfi_endproc\n"
    ".size gimbal_call_on_stack, . - gimbal_call_on_stack\n"
    ".popsection");
