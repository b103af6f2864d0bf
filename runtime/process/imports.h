// Puts the runtime between a plain host and libc. It is loaded too late for the loader to do that, so it
// rewrites the slots through which each loaded object calls the few functions that matter.
#pragma once

#include <dlfcn.h>

#include "../base/objects.h"
#include "../base/options.h"

// A list of these ends with a NULL name.
struct stand_in {
  const char *name;
  void (*function)(void);
  // The address that the loader gives for the name.
  void *replaced;
};

// The loader has added the bias to most objects' entries, but not to all.
static const void *dynamic_address(const struct dl_phdr_info *object, uintptr_t tag) {
  uintptr_t value = dynamic_entry(start_of_segment(object, PT_DYNAMIC), tag);
  return (const void *)(value && value < object->dlpi_addr ? value + object->dlpi_addr : value);
}

static void write_import(const struct dl_phdr_info *object, uintptr_t slot, uint32_t type,
                         uintptr_t function) {
  const ElfW(Phdr) *segment = segment_holding(object, PT_LOAD, slot);
  if (!segment || !(segment->p_flags & PF_W) || *(uintptr_t *)slot == function) return;
  // The loader protects whole pages only.
  const ElfW(Phdr) *relro = segment_holding(object, PT_GNU_RELRO, slot);
  bool read_only = relro && slot < round_down(object->dlpi_addr + relro->p_vaddr + relro->p_memsz, page_size);
  if (read_only && !protect_pages((char *)slot, (char *)slot + 1, PROT_READ | PROT_WRITE)) return;
  arch_write_import(start_of_segment(object, PT_DYNAMIC), (uintptr_t *)slot, type, function);
  if (read_only) protect_pages((char *)slot, (char *)slot + 1, PROT_READ);
}

static void redirect_relocations(const struct dl_phdr_info *object, const struct stand_in *stand_ins,
                                 uintptr_t list_tag, uintptr_t size_tag) {
  enum { TYPE_BITS = sizeof(uintptr_t) == 8 ? 32 : 8 };
  const ElfW(Rela) *relocations = dynamic_address(object, list_tag);
  const ElfW(Sym) *symbols = dynamic_address(object, DT_SYMTAB);
  const char *names = dynamic_address(object, DT_STRTAB);
  size_t count = dynamic_entry(start_of_segment(object, PT_DYNAMIC), size_tag) / sizeof *relocations;
  for (size_t i = 0; relocations && i < count; i++) {
    const ElfW(Rela) *relocation = &relocations[i];
    uint32_t type = (uint32_t)(relocation->r_info & ((1ull << TYPE_BITS) - 1));
    const ElfW(Sym) *symbol = &symbols[relocation->r_info >> TYPE_BITS];
    bool is_slot = type == ARCH_CALL_SLOT || type == ARCH_ADDRESS_SLOT;
    if ((!is_slot && type != ARCH_POINTER) || symbol->st_shndx != SHN_UNDEF) continue;
    uintptr_t slot = object->dlpi_addr + relocation->r_offset;
    // A pointer may be a variable, which the program has set to something else by now.
    for (const struct stand_in *stand_in = stand_ins; stand_in->name; stand_in++)
      if (same_text(names + symbol->st_name, stand_in->name) &&
          (is_slot || *(void **)slot == stand_in->replaced))
        write_import(object, slot, type, (uintptr_t)stand_in->function);
  }
}

static int redirect_object(struct dl_phdr_info *object, size_t size, void *stand_ins) {
  (void)size;
  if (segment_holding(object, PT_LOAD, (uintptr_t)stand_ins) || !start_of_segment(object, PT_DYNAMIC))
    return 0;
  redirect_relocations(object, stand_ins, DT_JMPREL, DT_PLTRELSZ);
  redirect_relocations(object, stand_ins, DT_RELA, DT_RELASZ);
  return 0;
}

// Covers the objects that are loaded now.
static void redirect_imports(struct stand_in *stand_ins) {
  for (struct stand_in *stand_in = stand_ins; stand_in->name; stand_in++)
    if (!stand_in->replaced) stand_in->replaced = dlsym(RTLD_DEFAULT, stand_in->name);
  dl_iterate_phdr(redirect_object, stand_ins);
}
