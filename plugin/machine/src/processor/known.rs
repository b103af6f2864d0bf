//! A core's quickest ways in for data: a type for each [`Usage`](crate::Usage) that is known beforehand.

use super::{Access, Core};
use crate::aliasing::WORD;
use crate::block::Site;

/// A kind of access.
pub trait Kind {
    /// Counts as [`Core::access`] would what the instruction at `site` did, given its `address`.
    ///
    /// With `ALIASES` it does not ask [whether the core has aliasing](Core::has_aliasing), and does that work anyway.
    fn feed<const ALIASES: bool>(core: &mut Core, site: Site, address: u64);
}

/// No access.
pub struct Nothing;
/// A load of 1, 2, 4 or 8 bytes.
pub struct Load<const SIZE: u32>;
/// A store of 1, 2, 4 or 8 bytes.
pub struct Store<const SIZE: u32>;
/// A load, and then a store of the same bytes.
pub struct Update<const SIZE: u32>;
/// Up to eight instructions in a row, which each store the word below that of the last.
pub struct Pushes<const COUNT: u32>;
/// Up to eight instructions in a row, which each load the word above that of the last.
pub struct Pops<const COUNT: u32>;

impl Kind for Nothing {
    #[inline(always)]
    fn feed<const ALIASES: bool>(_: &mut Core, _: Site, _: u64) {}
}

impl<const SIZE: u32> Kind for Load<SIZE> {
    #[inline(always)]
    fn feed<const ALIASES: bool>(core: &mut Core, site: Site, address: u64) {
        if address.is_multiple_of(SIZE.into()) {
            core.load_word::<ALIASES>(site, address, SIZE);
        } else {
            load_unaligned::<SIZE>(core, site, address);
        }
    }
}

#[cold]
#[inline(never)]
fn load_unaligned<const SIZE: u32>(core: &mut Core, site: Site, address: u64) {
    core.access(site, Access { address, size: SIZE, is_store: false });
}

impl<const SIZE: u32> Kind for Store<SIZE> {
    #[inline(always)]
    fn feed<const ALIASES: bool>(core: &mut Core, site: Site, address: u64) {
        if !address.is_multiple_of(SIZE.into()) {
            store_unaligned::<SIZE>(core, site, address);
        } else if u64::from(SIZE) < WORD {
            core.store_word::<ALIASES>(site, address, SIZE);
        } else {
            let now = core.stores.advance();
            if !core.skips_aliasing::<ALIASES>() {
                core.stores.cover(address);
            }
            core.use_line(site, address, now);
        }
    }
}

#[cold]
#[inline(never)]
fn store_unaligned<const SIZE: u32>(core: &mut Core, site: Site, address: u64) {
    core.store(SIZE, address, site);
}

impl<const SIZE: u32> Kind for Update<SIZE> {
    #[inline(always)]
    fn feed<const ALIASES: bool>(core: &mut Core, site: Site, address: u64) {
        if address.is_multiple_of(SIZE.into())
            && (core.skips_aliasing::<ALIASES>() || !core.stores.is_suspect(address))
        {
            // The load finds no alias, and the store uses the line as the load would have.
            core.stores.skip(1);
            Store::<SIZE>::feed::<ALIASES>(core, site, address);
        } else {
            update_slowly::<SIZE>(core, site, address);
        }
    }
}

#[cold]
#[inline(never)]
fn update_slowly<const SIZE: u32>(core: &mut Core, site: Site, address: u64) {
    Load::<SIZE>::feed::<false>(core, site, address);
    Store::<SIZE>::feed::<false>(core, site, address);
}

impl<const COUNT: u32> Kind for Pushes<COUNT> {
    #[inline(always)]
    fn feed<const ALIASES: bool>(core: &mut Core, site: Site, address: u64) {
        let word = |number: u32| address.wrapping_sub(u64::from(number) * WORD);
        if !(address.is_multiple_of(WORD)
            && core.data.quick_hits(address, word(COUNT - 1), core.stores.next()))
        {
            feed_each::<Store<8>>(core, site, address, COUNT, WORD.wrapping_neg());
        } else if core.skips_aliasing::<ALIASES>() {
            core.stores.skip(COUNT);
        } else {
            for number in 0..COUNT {
                core.stores.advance();
                core.stores.cover(word(number));
            }
        }
    }
}

impl<const COUNT: u32> Kind for Pops<COUNT> {
    #[inline(always)]
    fn feed<const ALIASES: bool>(core: &mut Core, site: Site, address: u64) {
        let word = |number: u32| address.wrapping_add(u64::from(number) * WORD);
        // A word that is not suspect now does not become so by waiting.
        if address.is_multiple_of(WORD)
            && (core.skips_aliasing::<ALIASES>()
                || !(0..COUNT).any(|number| core.stores.is_suspect(word(number))))
            && core.data.quick_hits(address, word(COUNT - 1), core.stores.next())
        {
            core.stores.skip(COUNT);
        } else {
            feed_each::<Load<8>>(core, site, address, COUNT, WORD);
        }
    }
}

#[cold]
#[inline(never)]
fn feed_each<K: Kind>(core: &mut Core, first: Site, address: u64, count: u32, step: u64) {
    for number in 0..count {
        K::feed::<false>(
            core,
            Site(first.0 + number),
            address.wrapping_add(step.wrapping_mul(number.into())),
        );
    }
}
