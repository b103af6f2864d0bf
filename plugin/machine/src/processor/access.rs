//! A core's data accesses: through the aliasing model, the level-1 cache and its TLB.

use std::hint::black_box;

use super::Core;
use crate::aliasing::{Alias, WORD, second_word};
use crate::block::Site;
use crate::cache::Clock;
use crate::counts::Counter;

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Its first byte.
    pub address: u64,
    /// How many bytes, at least 1.
    pub size: u32,
    /// Whether it writes.
    pub is_store: bool,
}

impl Core {
    /// Whether it models 4K aliasing.
    pub fn has_aliasing(&self) -> bool {
        !self.stores.is_off()
    }

    #[inline(always)]
    pub(super) fn skips_aliasing<const ALIASES: bool>(&self) -> bool {
        !ALIASES && self.stores.is_off()
    }

    /// The instruction at `site`, in the block last entered, accessed data.
    #[inline(always)]
    pub fn access(&mut self, site: Site, access: Access) {
        self.access_and_tell(site, access, |_| {});
    }

    /// Like [`Self::access`], and tells `found` of each word that aliased.
    ///
    /// The slower paths take the access in parts and in the order of QEMU's callback, so that it stays in
    /// its registers and the quick path needs no frame.
    #[inline(always)]
    pub fn access_and_tell(&mut self, site: Site, access: Access, found: impl FnMut(Alias)) {
        let Access { address, size, is_store } = access;
        if is_store {
            return self.store_apart(size, address, site);
        }
        // It does not ask whether the last byte is in another word, which the host could not predict.
        self.take_words(site, access, address.wrapping_add(u64::from(size) - 1), found);
    }

    #[inline(never)]
    fn store_apart(&mut self, size: u32, address: u64, site: Site) {
        self.store(size, address, site);
    }

    #[inline(always)]
    pub(super) fn store(&mut self, size: u32, address: u64, site: Site) {
        let access = Access { address, size, is_store: true };
        match second_word(address, size.into()) {
            Some(second) => self.take_words(site, access, second, |_| {}),
            None => self.store_word::<false>(site, address, size),
        }
    }

    #[inline(always)]
    fn take_words(&mut self, site: Site, access: Access, second: u64, found: impl FnMut(Alias)) {
        let Access { address, size, is_store } = access;
        self.stores.advance();
        if self.stores.is_off() || u64::from(size) <= WORD && self.stores.quick(access, Some(second)) {
            self.use_bytes(size, address, site);
        } else {
            self.check_words(size, address, site, is_store, found);
        }
    }

    /// Like [`Self::access`], for a load whose bytes the caller knows to lie in one aligned word of eight.
    /// `ALIASES` is as for [a known kind](super::known::Kind::feed).
    #[inline(always)]
    pub fn load_word<const ALIASES: bool>(&mut self, site: Site, address: u64, size: u32) {
        let now = self.stores.advance();
        if self.skips_aliasing::<ALIASES>()
            || self.stores.quick(Access { address, size, is_store: false }, None)
        {
            self.use_line(site, address, now);
        } else {
            self.check_load(site, address, size);
        }
    }

    /// Likewise for a store.
    #[inline(always)]
    pub fn store_word<const ALIASES: bool>(&mut self, site: Site, address: u64, size: u32) {
        let now = self.stores.advance();
        if !(self.skips_aliasing::<ALIASES>()
            || self.stores.quick(Access { address, size, is_store: true }, None))
        {
            self.contest_word(site, address, size);
        } else if self.data.quick_hit(address, now) {
            // Keeps the compiler from merging this end with a load's, which would cost every load a jump.
            black_box(());
        } else {
            self.miss(site, address);
        }
    }

    /// A store within a word that another page has lately stored to.
    #[cold]
    #[inline(never)]
    fn contest_word(&mut self, site: Site, address: u64, size: u32) {
        match u64::from(size) {
            WORD => self.stores.cover(address),
            size => self.stores.store(address, size, None),
        }
        self.use_line(site, address, self.stores.now());
    }

    /// A load from such a word.
    #[cold]
    #[inline(never)]
    fn check_load(&mut self, site: Site, address: u64, size: u32) {
        self.load(site, address, size.into(), None, |_| {});
        self.use_line(site, address, self.stores.now());
    }

    #[inline(always)]
    fn load(&mut self, site: Site, address: u64, size: u64, second: Option<u64>, found: impl FnOnce(Alias)) {
        if let Some(alias) = self.stores.load(site, self.fetch.now(), address, size, second) {
            self.tally.note(site, Counter::AliasEvents, alias.is_event);
            self.tally.note(site, Counter::AliasStalls, alias.stalls);
            found(alias);
        }
    }

    #[inline(always)]
    pub(super) fn use_line(&mut self, site: Site, address: u64, now: Clock) {
        if !self.data.quick_hit(address, now) {
            self.miss(site, address);
        }
    }

    /// An access that is wide, or has a word that another page has lately stored to.
    #[cold]
    #[inline(never)]
    fn check_words(
        &mut self,
        size: u32,
        address: u64,
        site: Site,
        is_store: bool,
        mut found: impl FnMut(Alias),
    ) {
        for offset in (0..u64::from(size)).step_by(WORD as usize) {
            if offset > 0 {
                self.stores.advance();
            }
            let (address, size) = (address.wrapping_add(offset), WORD.min(u64::from(size) - offset));
            match is_store {
                true => self.stores.store(address, size, second_word(address, size)),
                false => self.load(site, address, size, second_word(address, size), &mut found),
            }
        }
        self.use_bytes(size, address, site);
    }

    #[inline(always)]
    fn use_bytes(&mut self, size: u32, address: u64, site: Site) {
        if address.wrapping_add(u64::from(size) - 1) <= self.data.line_end(address) {
            self.use_line(site, address, self.stores.now());
        } else {
            self.cross_lines(size, address, site);
        }
    }
}
