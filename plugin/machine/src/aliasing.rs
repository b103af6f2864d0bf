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
/// In place of an address: the recent stores to a word were in more than one page.
const CONTESTED: u64 = 1 << 63;
/// How many load instructions have their last aliased address remembered.
const SITES: usize = 256;

/// The last store to one word of any page.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Word {
    /// When it leaves the window.
    expiry: u64,
    /// Its address, or `CONTESTED`.
    holder: u64,
}

/// One store of at most a word.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Logged {
    address: u64,
    /// Its size, which is less than a step, plus the expiry of the store before it to its first word.
    link: u64,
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
    /// Kept apart from `window`, which a load then need not hold in a register.
    is_off: bool,
    /// By word of a page.
    words: [Word; WORDS],
    /// By word, while contested: the last store's address, and when those of other pages will have left.
    contest: [(u64, u64); WORDS],
    /// By expiry. Each word's stores are chained, so the entry that a load leaves stale is never read.
    log: [Logged; LOG_LENGTH],
    /// By expiry, for a store that runs on into a second word: the expiry of the store before it to that.
    second_links: [u64; LOG_LENGTH],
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
            now: LOG_LENGTH as u64 * STEP,
            window: window * STEP,
            is_off: window == 0,
            words: [Word::default(); WORDS],
            contest: [(0, 0); WORDS],
            log: [Logged::default(); LOG_LENGTH],
            second_links: [0; LOG_LENGTH],
            last_address: [0; SITES],
            last_event: None,
        }
    }

    /// Whether the machine has no aliasing, so that only the clock need run.
    #[inline(always)]
    pub fn is_off(&self) -> bool {
        self.is_off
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

    /// Whether a recent store to this word of another page may be mistaken for an access to `address`.
    #[inline(always)]
    fn is_suspect(&self, address: u64) -> bool {
        let Word { expiry, holder } = self.words[word_of(address)];
        // Either half of this test alone is often true, and the host could not predict it.
        !same_page(select_unpredictable(expiry >= self.now, holder, address), address)
    }

    /// Logs a store of at most a word. `holders` are for its first word, and its second if it has one.
    #[inline(always)]
    fn record(&mut self, address: u64, size: u64, holders: (u64, Option<u64>)) {
        let expiry = self.now + self.window;
        let mut hold =
            |address, holder| mem::replace(&mut self.words[word_of(address)], Word { expiry, holder }).expiry;
        self.log[entry_of(expiry)] = Logged { address, link: hold(address, holders.0) + size };
        if let Some(holder) = holders.1 {
            self.second_links[entry_of(expiry)] = hold(address.wrapping_add(WORD), holder);
        }
    }

    /// Takes an access of at most a word if it plainly aliases nothing; otherwise nothing changes.
    /// `second` is an address in its second word, if it has one.
    #[inline(always)]
    pub fn quick(&mut self, Access { address, size, is_store }: Access, second: Option<u64>) -> bool {
        if self.is_suspect(address) || second.is_some_and(|second| self.is_suspect(second)) {
            return false;
        }
        if is_store {
            self.record(address, size.into(), (address, second));
        }
        true
    }

    /// Takes any access by the instruction at `site`, whose block was entered at the time `execution`.
    #[inline(always)]
    pub fn take(&mut self, site: Site, execution: Clock, access: Access, mut found: impl FnMut(Alias)) {
        let (mut address, mut left) = (access.address, u64::from(access.size));
        loop {
            let size = left.min(WORD);
            if access.is_store {
                self.store(address, size);
            } else if let Some(store) = self.mistaken_store(address, size) {
                let (is_event, stalls) = self.classify(site, execution, address);
                found(Alias { load: address, store, is_event, stalls });
            }
            if left == size {
                return;
            }
            (address, left) = (address.wrapping_add(WORD), left - WORD);
            self.advance();
        }
    }

    #[inline(always)]
    fn store(&mut self, address: u64, size: u64) {
        let holders = (self.claim(address), second_word(address, size).map(|second| self.claim(second)));
        self.record(address, size, holders);
    }

    /// Who holds the word of `address` once that is stored to.
    #[inline(always)]
    fn claim(&mut self, address: u64) -> u64 {
        let (word, Word { expiry, holder }) = (word_of(address), self.words[word_of(address)]);
        let (last, others_leave) = if holder == CONTESTED { self.contest[word] } else { (holder, 0) };
        let others_leave = if same_page(last, address) { others_leave } else { expiry };
        self.contest[word] = (address, others_leave);
        if others_leave > self.now { CONTESTED } else { address }
    }

    /// The address of the youngest store that looks like the load, if it is elsewhere.
    #[inline(always)]
    fn mistaken_store(&self, address: u64, size: u64) -> Option<u64> {
        let youngest_in = |part: u64| {
            let mut expiry = self.words[word_of(part)].expiry;
            while expiry >= self.now {
                let Logged { address: store, link } = self.log[entry_of(expiry)];
                if look_alike(address, size, store, link % STEP) {
                    return Some((expiry, store));
                }
                let is_first = word_of(store) == word_of(part);
                expiry = if is_first { link - link % STEP } else { self.second_links[entry_of(expiry)] };
            }
            None
        };
        let (_, store) = youngest_in(address).max(second_word(address, size).and_then(youngest_in))?;
        (address.abs_diff(store) >= WORD).then_some(store)
    }

    /// Whether an aliased word is a new event, and whether it stalls.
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
