//! 4K aliasing: loads that a processor mistakes for dependent on a recent store.
//!
//! A load is compared with the stores before it by the low 12 bits of their addresses, and the youngest
//! store whose bytes overlap decides. If that store has another full address, the load has waited for
//! nothing. Age is counted in data accesses, a wide one once for each 8 bytes, because emulators differ in
//! whether they report it whole or in pieces.
//!
//! Nearly every access is cleared by one look at a table with an entry for each word of a page. Only when
//! the word was recently stored to in another page are its stores searched.

use std::hint::select_unpredictable;
use std::mem;

use crate::block::Site;
use crate::cache::Clock;
use crate::processor::Access;

/// Addresses that differ by a multiple of this look alike.
pub const ALIAS_SPAN: u64 = 4096;
/// The longest window, in data accesses.
pub(crate) const MAX_WINDOW: u64 = LOG_LENGTH as u64 - 1;

pub(crate) const WORD: u64 = 8;
const WORDS: usize = (ALIAS_SPAN / WORD) as usize;
const LOG_LENGTH: usize = 256;
/// Time advances by this much for each access. The values between order the cache lines of one access.
const STEP: u64 = 16;
/// The clock starts here if there is no aliasing, so that advancing it also tells that.
const OFF: u64 = 1 << 63;
/// Set in a store's address unless all recent stores to the word were in the page of that address.
const CONTESTED: u64 = 1 << 63;
/// How many load instructions have their last aliased address remembered.
const SITES: usize = 256;

/// A store of at most a word.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Store {
    /// When it leaves the window, plus its size, which is less than a step.
    stamp: u64,
    address: u64,
}

impl Store {
    /// Whether the word of `part` is its first.
    #[inline(always)]
    fn starts_in(self, part: u64) -> bool {
        word_of(self.address) == word_of(part)
    }
}

/// A load of at most a word that aliased.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    /// The load's first byte.
    pub load: u64,
    /// The store's first byte.
    pub store: u64,
    /// Whether it is the first word of its instruction to alias. Only that one is an event.
    pub is_event: bool,
    /// Whether the instruction last aliased at another address, as it does when it walks through a buffer.
    pub stalls: bool,
}

/// The stores that loads are still compared with.
pub(crate) struct StoreBuffer {
    now: u64,
    window: u64,
    /// By word of a page: its last store.
    words: [Store; WORDS],
    /// By word, while it is contested: the stamp of the last store that was not in the page of its last.
    contested_until: [u64; WORDS],
    /// For the first and the second word of a store, by its stamp: the store before it to that word. One that
    /// covers its word ends every search, and leaves its entry stale.
    earlier: [[Store; LOG_LENGTH]; 2],
    /// By site: the address of its last event.
    last_address: [u64; SITES],
    /// The site and the execution of the last event, and whether it stalled.
    last_event: Option<(Site, Clock, bool)>,
}

#[inline(always)]
fn word_of(address: u64) -> usize {
    (address / WORD) as usize % WORDS
}

#[inline(always)]
fn entry_of(time: u64) -> usize {
    (time / STEP) as usize % LOG_LENGTH
}

/// An address in the next word, if `size` bytes from `address` do not end in this one.
#[inline(always)]
pub(crate) fn second_word(address: u64, size: u64) -> Option<u64> {
    (address % WORD + size > WORD).then_some(address.wrapping_add(WORD))
}

#[inline(always)]
fn same_page(left: u64, right: u64) -> bool {
    left ^ right < ALIAS_SPAN
}

/// Whether two ranges of bytes overlap in the low 12 bits of their addresses.
#[inline]
pub(crate) fn look_alike(left: u64, left_size: u64, right: u64, right_size: u64) -> bool {
    left.wrapping_sub(right).wrapping_add(left_size - 1) % ALIAS_SPAN < left_size + right_size - 1
}

impl StoreBuffer {
    /// Compares each load with the stores among the `window` accesses before it.
    pub fn new(window: u64) -> Self {
        Self {
            now: if window == 0 { OFF } else { LOG_LENGTH as u64 * STEP },
            window: window * STEP,
            words: [Store::default(); WORDS],
            contested_until: [0; WORDS],
            earlier: [[Store::default(); LOG_LENGTH]; 2],
            last_address: [0; SITES],
            last_event: None,
        }
    }

    /// Whether the machine has no aliasing, so that only the clock need run.
    #[inline(always)]
    pub fn is_off(&self) -> bool {
        self.now >= OFF
    }

    /// Starts the next access. Its time serves the data cache too, which saves a second counter.
    #[inline(always)]
    pub fn advance(&mut self) -> Clock {
        self.now += STEP;
        self.now()
    }

    #[inline(always)]
    pub fn now(&self) -> Clock {
        Clock(self.now)
    }

    /// The time of the next access.
    #[inline(always)]
    pub fn next(&self) -> Clock {
        Clock(self.now + STEP)
    }

    /// Lets `count` accesses pass that need no more than their time.
    #[inline(always)]
    pub fn skip(&mut self, count: u32) {
        self.now += u64::from(count) * STEP;
    }

    /// Whether a recent store to this word of another page may be mistaken for an access to `address`.
    #[inline(always)]
    pub fn is_suspect(&self, address: u64) -> bool {
        let last = self.words[word_of(address)];
        // Either half of this test alone is often true, and the host could not predict it.
        !same_page(select_unpredictable(last.stamp >= self.now, last.address, address), address)
    }

    /// Makes a store the last to the word of `part`, which is its first or its second.
    #[inline(always)]
    fn record(&mut self, address: u64, size: u64, part: u64, is_second: bool) {
        let stamp = self.now + self.window + size;
        let (last, earlier) =
            (&mut self.words[word_of(part)], &mut self.earlier[usize::from(is_second)][entry_of(stamp)]);
        // By field: the host cannot forward two recent stores to one wide load.
        earlier.stamp = mem::replace(&mut last.stamp, stamp);
        earlier.address = mem::replace(&mut last.address, address);
    }

    /// Takes a store to a whole aligned word, which hides all before it.
    #[inline(always)]
    pub fn cover(&mut self, address: u64) {
        self.words[word_of(address)] = Store { stamp: self.now + self.window + WORD, address };
    }

    /// Takes an access of at most a word if it plainly aliases nothing; otherwise nothing changes.
    /// `second` is an address in its second word, if it has one. For a load it may be in the first.
    #[inline(always)]
    pub fn quick(&mut self, Access { address, size, is_store }: Access, second: Option<u64>) -> bool {
        if self.is_suspect(address) || second.is_some_and(|second| self.is_suspect(second)) {
            return false;
        }
        if is_store {
            if second.is_some_and(|second| !same_page(second, address)) {
                return false;
            }
            self.record(address, size.into(), address, false);
            second.into_iter().for_each(|second| self.record(address, size.into(), second, true));
        }
        true
    }

    /// Takes a load of at most a word by the instruction at `site`, whose block was entered at `execution`.
    #[inline(always)]
    pub fn load(
        &mut self,
        site: Site,
        execution: Clock,
        address: u64,
        size: u64,
        second: Option<u64>,
    ) -> Option<Alias> {
        let store = self.mistaken_store(address, size, second)?;
        let (is_event, stalls) = self.classify(site, execution, address);
        Some(Alias { load: address, store, is_event, stalls })
    }

    /// Takes a store of at most a word.
    #[inline(always)]
    pub fn store(&mut self, address: u64, size: u64, second: Option<u64>) {
        self.claim(address, size, address, false);
        second.into_iter().for_each(|second| self.claim(address, size, second, true));
    }

    /// [`Self::record`], where the word may be contested.
    #[inline(always)]
    fn claim(&mut self, address: u64, size: u64, part: u64, is_second: bool) {
        let (last, until) = (self.words[word_of(part)], &mut self.contested_until[word_of(part)]);
        let last_part = (last.address & !CONTESTED).wrapping_add(if last.starts_in(part) { 0 } else { WORD });
        if !same_page(last_part, part) {
            *until = last.stamp;
        }
        let contested = if *until >= self.now + STEP || !same_page(address, part) { CONTESTED } else { 0 };
        self.record(address | contested, size, part, is_second);
    }

    /// The address of the youngest store that looks like the load, if it is elsewhere.
    #[inline(always)]
    fn mistaken_store(&self, address: u64, size: u64, second: Option<u64>) -> Option<u64> {
        let youngest_in = |part: u64| {
            let mut store = self.words[word_of(part)];
            while store.stamp >= self.now {
                if look_alike(address, size, store.address, store.stamp % STEP) {
                    return Some((store.stamp, store.address & !CONTESTED));
                }
                store = self.earlier[usize::from(!store.starts_in(part))][entry_of(store.stamp)];
            }
            None
        };
        let (_, store) = youngest_in(address).max(second.and_then(youngest_in))?;
        (address.abs_diff(store) >= WORD).then_some(store)
    }

    /// Whether an aliased word is a new event, and whether it stalls.
    #[inline(always)]
    fn classify(&mut self, site: Site, execution: Clock, address: u64) -> (bool, bool) {
        match self.last_event {
            Some((last, when, stalls)) if (last, when) == (site, execution) => (false, stalls),
            _ => {
                let last = mem::replace(&mut self.last_address[site.0 as usize % SITES], address);
                self.last_event = Some((site, execution, last != address));
                (true, last != address)
            }
        }
    }
}
