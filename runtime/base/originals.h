// Writing to a module's own read-only pages as it starts, while no thread runs its code.
#pragma once

#include "module.h"
#include "options.h"

// While they are writable they are not executable, so nothing outside the runtime may be called.
static void set_originals_writable(const struct module *module, bool writable, const char *what) {
  const struct window *windows = TABLE_LIST(module, struct window, read_only_windows);
  for (uint32_t i = 0; i < module->table->read_only_windows.count; i++) {
    int protection = writable ? PROT_READ | PROT_WRITE : (int)windows[i].protection;
    if (!writable && (protection & PROT_EXEC))
      arch_flush_code(at(module, windows[i].start), at(module, windows[i].end));
    if (!protect_pages(at(module, windows[i].start), at(module, windows[i].end), protection))
      give_up_on_memory(what);
  }
}

// A testing aid: any use of an original that the table overlooked now crashes or shows.
static void poison_originals(const struct module *module, const struct piece *pieces, uint32_t count,
                             int byte) {
  if (!options.poison) return;
  set_originals_writable(module, true, "anything");
  for (uint32_t i = 0; i < count; i++)
    if (!(pieces[i].flags & PIECE_ORIGINAL_IN_USE))
      fill_bytes(at(module, pieces[i].address), byte, pieces[i].size);
  set_originals_writable(module, false, "anything");
}
