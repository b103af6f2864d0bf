// 32-bit big-endian PowerPC.
#pragma once

static inline uintptr_t *saved_registers(ucontext_t *context) {
  return (uintptr_t *)context->uc_mcontext.uc_regs->gregs;
}

#include "powerpc.h"

enum { ARCH_POINTER = R_PPC_ADDR32 };

// Position-independent code finds its global offset table by calling the next instruction, taking the link
// register, and adding a distance to that: with `addis` and `addi`, or with `lwz` and `add`. A displacement
// names the `mflr`. harness/toolchain/src/arch/ppc/anchors.rs has checked that the sequence is straight
// and short, and that nothing else in it touches the register.
enum { LONGEST_SEQUENCE = 48 };
enum { ADD_IMMEDIATE = 14, ADD_SHIFTED = 15, EXTENDED = 31, LOAD_WORD = 32 };

// `bcl 20,31` or `bl`, to the next word or over it.
static inline bool is_anchor(uint32_t word) {
  return word == 0x429f0005 || word == 0x429f0009 || word == 0x48000005 || word == 0x48000009;
}

static inline bool takes_link_register(uint32_t word) { return (word & 0xfc1fffff) == 0x7c0802a6; }

static inline uint32_t destination_of(uint32_t word) { return word >> 21 & 31; }

static inline bool has_base(uint32_t word, uint32_t opcode, uint32_t base) {
  return word >> 26 == opcode && (word >> 16 & 31) == base;
}

static inline bool finishes_sum(uint32_t word, uint32_t base) {
  bool adds = (word & 0xfc0007ff) == 0x7c000214 && ((word >> 16 & 31) == base || (word >> 11 & 31) == base);
  return adds || has_base(word, ADD_IMMEDIATE, base);
}

static inline void adjust_anchored_distance(uint32_t *take, int32_t distance) {
  uint32_t base = destination_of(*take), *first = take + 1, *anchor = take - 1;
  while (!has_base(*first, ADD_SHIFTED, base) && !has_base(*first, LOAD_WORD, base)) first++;
  if (*first >> 26 == LOAD_WORD) {
    while (!is_anchor(*anchor)) anchor--;
    *(uint32_t *)((char *)(anchor + 1) + (int16_t)*first) += (uint32_t)distance;
    return;
  }
  uint32_t *second = first + 1;
  while (!finishes_sum(*second, base)) second++;
  uint32_t sum = (*first << 16) + (uint32_t)(int16_t)*second + (uint32_t)distance;
  *first = (*first & 0xffff0000) | (sum + 0x8000) >> 16;
  *second = (*second & 0xffff0000) | (sum & 0xffff);
}

static inline void arch_adjust_displacement(char *field, int32_t distance) {
  if (*(uint32_t *)field >> 26 == EXTENDED)
    adjust_anchored_distance((uint32_t *)field, distance);
  else
    adjust_branch(field, distance);
}

static inline bool is_finished_before(const uint32_t *anchor, const uint32_t *pc) {
  const uint32_t *word = anchor;
  while (word < pc && !takes_link_register(*word)) word++;
  uint32_t base = destination_of(*word);
  while (word < pc && !finishes_sum(*word, base)) word++;
  return word < pc;
}

static inline bool arch_holds_own_address(const char *function, const char *pc) {
  const uint32_t *next = (const uint32_t *)pc;
  for (int back = 1; back <= LONGEST_SEQUENCE && (const char *)(next - back) >= function; back++)
    if (is_anchor(next[-back]) && !is_finished_before(next - back, next)) return true;
  return false;
}

// In the older of the two kinds of PLT, which Clang's code gets, a slot is two instructions. They lead to the
// PLT's first, which jumps through a list of addresses that follows the slots.
static inline void arch_write_import(const ElfW(Dyn) * dynamic, uintptr_t *slot, uint32_t type,
                                     uintptr_t function) {
  enum { HEAD_WORDS = 18, MOST_SHORT_SLOTS = 8192, LOAD_R11 = 0x39600000 };
  if (type != ARCH_CALL_SLOT || dynamic_entry(dynamic, DT_PPC_GOT)) {
    *slot = function;
    return;
  }
  uintptr_t *table = (uintptr_t *)dynamic_entry(dynamic, DT_PLTGOT);
  size_t count = dynamic_entry(dynamic, DT_PLTRELSZ) / sizeof(ElfW(Rela));
  size_t index = (size_t)(slot - table - HEAD_WORDS) / 2;
  if (count > MOST_SHORT_SLOTS || index >= count) return;
  table[HEAD_WORDS + 2 * count + index] = function;
  arch_write_jump((char *)(slot + 1), (int32_t)((char *)table - (char *)(slot + 1)));
  arch_flush_code((char *)slot, (char *)(slot + 2));
  *slot = LOAD_R11 | 4 * index;
  arch_flush_code((char *)slot, (char *)(slot + 2));
}

__asm__(
    ".pushsection .text\n"
    ".p2align 4\n"
    ".type gimbal_call_on_stack, @function\n"
    "gimbal_call_on_stack:\n"
    "  .cfi_startproc\n"
    "  mflr 0\n"
    "  stw 0, 4(1)\n"
    "  stwu 1, -16(1)\n"
    "  stw 31, 12(1)\n"
    "  mr 31, 1\n"
    "  .cfi_def_cfa 31, 16\n"
    "  .cfi_offset 65, 4\n"
    "  .cfi_offset 31, -4\n"
    "  stwu 31, -16(5)\n"
    "  mr 1, 5\n"
    "  mtctr 4\n"
    "  bctrl\n"
    "  mr 1, 31\n"
    "  lwz 0, 20(1)\n"
    "  lwz 31, 12(1)\n"
    "  addi 1, 1, 16\n"
    "  mtlr 0\n"
    "  blr\n"
    "  .cfi_endproc\n"
    ".size gimbal_call_on_stack, . - gimbal_call_on_stack\n"
    ".popsection");
