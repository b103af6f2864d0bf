//! Ways to suit the processor that the model runs on.

use std::slice::IterMut;

/// How many words fill one of the host's cache lines.
pub(crate) const HOST_LINE: usize = 8;

/// The first of `words` that starts one of the host's lines, so that a set straddles none. Asking the
/// allocator for that alignment would make it write all the zeroes.
pub(crate) fn first_aligned(words: &[u64]) -> usize {
    (words.as_ptr().addr() / size_of::<u64>()).wrapping_neg() % HOST_LINE
}

/// A large array that never passes through the stack, of which QEMU gives a thread only 256 KiB.
pub(crate) fn filled<T: Clone, const LENGTH: usize>(value: T) -> Box<[T; LENGTH]> {
    vec![value; LENGTH].try_into().unwrap_or_else(|_| unreachable!("the vector has the array's length"))
}

/// Room for values that live as long as the process, and lie together in batches of `BATCH`.
pub(crate) struct Arena<T: 'static, const BATCH: usize>(IterMut<'static, Option<T>>);

impl<T, const BATCH: usize> Default for Arena<T, BATCH> {
    fn default() -> Self {
        Self(IterMut::default())
    }
}

impl<T, const BATCH: usize> Arena<T, BATCH> {
    pub fn keep(&mut self, value: T) -> &'static T {
        loop {
            match self.0.next() {
                Some(room) => return room.insert(value),
                None => self.0 = Vec::from_iter((0..BATCH).map(|_| None)).leak().iter_mut(),
            }
        }
    }
}

/// Marks the path that leads here as the less likely.
#[cold]
#[inline(always)]
pub(crate) fn rare() {}
