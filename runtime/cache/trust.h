// Who may supply code. There are two levels: root's files serve everyone, and a user's serve that user alone.
//
// Each step of a path is opened from the one before and judged by its descriptor, so nothing can be swapped
// between the check and the use.
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "../base/text.h"

// Beside the kernel's error numbers: someone less privileged could have written it.
enum { UNTRUSTED = 4000 };

static inline void close_descriptor(int descriptor) {
  if (descriptor >= 0) SYSTEM_CALL(SYS_close, descriptor);
}

// A symbolic link is never followed, and a pipe never waited for.
static inline int open_in(int folder, const char *name, int flags) {
  return (int)SYSTEM_CALL(SYS_openat, folder, name, flags | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
                          0600);
}

// An empty name stands for the descriptor itself.
static bool describe(int descriptor, const char *name, struct statx *facts) {
  fill_bytes((char *)facts, 0, sizeof *facts);
  return SYSTEM_CALL(SYS_statx, descriptor, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS,
                     facts) == 0;
}

static inline uint32_t this_user(void) { return (uint32_t)SYSTEM_CALL(SYS_geteuid); }

static bool has_trusted_owner(const struct statx *facts) {
  return facts->stx_uid == 0 || facts->stx_uid == this_user();
}

// An access control list that lets anyone else write shows in the group's bit.
static bool is_trusted(const struct statx *facts) {
  return has_trusted_owner(facts) && !(facts->stx_mode & (S_IWGRP | S_IWOTH));
}

// Others can add to a sticky folder, but cannot replace a next step that has a trusted owner.
static bool is_trusted_step(const struct statx *facts) {
  bool is_safe_kind = S_ISLNK(facts->stx_mode) || (S_ISDIR(facts->stx_mode) && (facts->stx_mode & S_ISVTX));
  return is_safe_kind ? has_trusted_owner(facts) : is_trusted(facts);
}

struct path_walk {
  // What is left of the path ends where `pending` does, so that a link's target can be put in front of it.
  char *rest;
  unsigned links;
  // The last step taken, which after a failure is the one at fault.
  char name[NAME_MAX + 1];
  char pending[2 * PATH_MAX];
};

static size_t text_length(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

// The same as "/", which an emulator would take for the root of its guests' libraries.
static int open_root(struct path_walk *walk) {
  struct statx facts;
  copy_bytes(walk->name, "/", sizeof "/");
  int root = open_in(AT_FDCWD, "/../../../../../../../../../../../../../../../..", O_PATH);
  if (root < 0 || (describe(root, "", &facts) && is_trusted_step(&facts))) return root;
  close_descriptor(root);
  return -UNTRUSTED;
}

static bool take_name(struct path_walk *walk) {
  size_t length = 0;
  for (; *walk->rest && *walk->rest != '/'; walk->rest++) {
    if (length == NAME_MAX) return false;
    walk->name[length++] = *walk->rest;
  }
  walk->name[length] = 0;
  return true;
}

// Puts the link's target in front of the rest of the path. Returns the folder from which to go on.
static int follow_link(struct path_walk *walk, int folder) {
  enum { MOST_LINKS = 40 };
  if (++walk->links > MOST_LINKS) return -ELOOP;
  long room = walk->rest - walk->pending;
  long length = SYSTEM_CALL(SYS_readlinkat, folder, walk->name, walk->pending, room);
  if (length <= 0 || length >= room) return -ENAMETOOLONG;
  while (length--) *--walk->rest = walk->pending[length];
  return *walk->rest == '/' ? open_root(walk) : open_in(folder, ".", O_PATH);
}

static int take_step(struct path_walk *walk, int folder, bool create) {
  if (!take_name(walk)) return -ENAMETOOLONG;
  int next = open_in(folder, walk->name, O_PATH);
  if (next == -ENOENT && create) {
    SYSTEM_CALL(SYS_mkdirat, folder, walk->name, this_user() == 0 ? 0755 : 0700);
    next = open_in(folder, walk->name, O_PATH);
  }
  if (next < 0) return next;
  struct statx facts;
  bool trusted = describe(next, "", &facts) && is_trusted_step(&facts);
  if (trusted && S_ISDIR(facts.stx_mode)) return next;
  close_descriptor(next);
  return !trusted ? -UNTRUSTED : S_ISLNK(facts.stx_mode) ? follow_link(walk, folder) : -ENOTDIR;
}

// Opens the folder at an absolute path, which only root and this user may be able to change or to redirect.
// Failure is a negated error number.
static int open_trusted_folder(struct path_walk *walk, const char *path, bool create) {
  size_t size = text_length(path) + 1;
  walk->rest = walk->pending + sizeof walk->pending - size;
  walk->links = 0;
  copy_bytes(walk->rest, path, size);
  int folder = open_root(walk);
  while (folder >= 0) {
    while (*walk->rest == '/') walk->rest++;
    if (!*walk->rest) break;
    int next = take_step(walk, folder, create);
    close_descriptor(folder);
    folder = next;
  }
  if (folder < 0) return folder;
  // Being sticky does not excuse the folder itself, in which anyone could take a name first.
  struct statx facts;
  bool trusted = describe(folder, "", &facts) && is_trusted(&facts);
  int readable = trusted ? open_in(folder, ".", O_RDONLY) : -UNTRUSTED;
  close_descriptor(folder);
  return readable;
}
