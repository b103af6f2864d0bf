//! The callbacks for blocks and data accesses that serve any thread and any instruction.

use std::ffi::c_uint;
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use gimbal_machine::known::Nothing;
use gimbal_machine::{Access, Block, Core, Exit, Record, Site};
use gimbal_probe::{Consumer, Model, Thread};

use super::threads::{on_first_thread, own_thread};
use super::{Api, OnAccess, OnExecute, UserData, is_model, shared};

/// The size of an access by the low byte of its `qemu_plugin_meminfo_t`, and the bit that means a store.
/// The encoding is private to QEMU and a call for each access is dear, so QEMU is asked once for all.
static SIZES: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];
/// Likewise, the bits that are clear in the address of such an access if it is aligned and at most a word.
static ALIGNMENTS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
pub const STORE_BIT: u32 = 1 << 17;

/// Asks QEMU how it describes an access.
pub fn learn_encoding(api: &Api) -> Result<(), String> {
    let bits = |range: std::ops::Range<u32>| range.map(|bit| 1 << bit);
    if bits(8..32).any(|bit| (api.mem_size_shift)(bit) != 0)
        || bits(0..32).any(|bit| (api.mem_is_store)(bit) != (bit == STORE_BIT))
    {
        return Err("it describes memory accesses in a way that Gimbal does not know".into());
    }
    for info in 0..=u8::MAX {
        let size = 1 << (api.mem_size_shift)(info.into()).min(7);
        SIZES[usize::from(info)].store(size, Relaxed);
        ALIGNMENTS[usize::from(info)].store(if size <= 8 { u64::from(size) - 1 } else { u64::MAX }, Relaxed);
    }
    Ok(())
}

/// The callback for `block`, and its user data: the block, or for the model its index.
pub fn for_block<C: Consumer>(block: &'static Block) -> (OnExecute, UserData) {
    match is_model::<C>() {
        true => (on_index, ptr::without_provenance_mut(block.index as usize)),
        false => (on_block::<C>, ptr::from_ref(block).cast_mut().cast()),
    }
}

/// The callback for the accesses of the instruction at `position`, and its user data: the site, and for a branch what
/// its block is known by above that.
pub fn for_access<C: Consumer>(block: &Block, position: usize) -> (OnAccess, UserData) {
    let site = data_of(block.site(position));
    if position + 1 < block.sizes.len() || !block.exit.is_branch() || usize::BITS < 64 {
        return (if is_model::<C>() { on_model_access } else { on_access::<C> }, site);
    }
    let (callback, name): (OnAccess, _) = match (is_model::<C>(), block.exit.is_call()) {
        (true, true) => (on_model_branch_access::<true>, block.start as u32),
        (true, false) => (on_model_branch_access::<false>, block.start as u32),
        (false, true) => (on_branch_access::<C, true>, block.index),
        (false, false) => (on_branch_access::<C, false>, block.index),
    };
    (callback, site.map_addr(|site| site | (u64::from(name) << 32) as usize))
}

pub fn data_of(site: Site) -> UserData {
    ptr::without_provenance_mut(site.0 as usize)
}

#[inline(always)]
pub fn site_of(data: UserData) -> Site {
    Site(data.addr() as u32)
}

#[inline(always)]
pub fn upper_half(data: UserData) -> u32 {
    (data.addr() as u64 >> 32) as u32
}

#[inline(always)]
pub fn block_of(data: UserData) -> &'static Block {
    // SAFETY: `for_block` passes a `&'static Block` to the callbacks that come here.
    unsafe { &*data.cast() }
}

#[inline(always)]
fn access_of(info: u32, address: u64) -> Access {
    let size = SIZES[usize::from(info as u8)].load(Relaxed);
    Access { address, size, is_store: info & STORE_BIT != 0 }
}

extern "C" fn on_block<C: Consumer>(cpu: c_uint, block: UserData) {
    on_first_thread::<C>(
        cpu,
        |thread| thread.enter(block_of(block)),
        || on_block_of_any_thread::<C>(cpu, block),
    );
}

#[cold]
#[inline(never)]
extern "C" fn on_block_of_any_thread<C: Consumer>(cpu: c_uint, block: UserData) {
    own_thread::<C>(cpu).enter(block_of(block));
}

extern "C" fn on_index(cpu: c_uint, data: UserData) {
    on_first_thread(cpu, |thread| enter_by_index(thread, data), || on_index_of_any_thread(cpu, data));
}

#[cold]
#[inline(never)]
extern "C" fn on_index_of_any_thread(cpu: c_uint, data: UserData) {
    enter_by_index(own_thread(cpu), data);
}

/// It does not look at the block, which would cost the host a cache miss.
#[inline(always)]
fn enter_by_index(thread: &mut Thread<Model>, data: UserData) {
    let (core, index) = (&mut thread.consumer.core, data.addr() as u32);
    match core.known_record(index) {
        Some(record) if core.enter_quickly::<Nothing, false>(record, Exit::Conditional, 0) => {}
        Some(record) => enter_record(thread, record),
        None => enter_unknown(thread, index),
    }
}

/// Enters a block that the core would not take quickly, perhaps because a tick is due.
#[cold]
#[inline(never)]
pub fn enter_record(thread: &mut Thread<Model>, record: &'static Record) {
    thread.enter_with(record.instructions(), move |model| model.core.enter_record(record));
}

#[cold]
#[inline(never)]
fn enter_unknown(thread: &mut Thread<Model>, index: u32) {
    let block = shared::<Model>().process.blocks()[index as usize];
    thread.enter(block);
}

extern "C" fn on_model_access(cpu: c_uint, info: u32, address: u64, site: UserData) {
    on_first_thread::<Model>(
        cpu,
        |thread| feed::<false>(&mut thread.consumer.core, info, address, site),
        || on_access_of_any_thread::<Model>(cpu, info, address, site),
    );
}

/// Gives `core` an access as QEMU describes it.
#[inline(always)]
pub fn feed<const ALIASES: bool>(core: &mut Core, info: u32, address: u64, site: UserData) {
    let alignment = ALIGNMENTS[usize::from(info as u8)].load(Relaxed);
    if address & alignment != 0 {
        feed_unaligned(core, info, address, site);
    } else if info & STORE_BIT == 0 {
        core.load_word::<ALIASES>(site_of(site), address, alignment as u32 + 1);
    } else {
        // Keeps the compiler from moving a store's work in front of every load.
        black_box(());
        core.store_word::<ALIASES>(site_of(site), address, alignment as u32 + 1);
    }
}

#[cold]
#[inline(never)]
fn feed_unaligned(core: &mut Core, info: u32, address: u64, site: UserData) {
    core.access(site_of(site), access_of(info, address));
}

/// QEMU 7.2 forgets to unhook the callback of a branch, and then calls it for its own writing of a signal's frame.
/// A branch's own accesses come while its block is open. The first store closes that, since it is either a call's
/// last access or the frame's first.
extern "C" fn on_branch_access<C: Consumer, const IS_CALL: bool>(
    cpu: c_uint,
    info: u32,
    address: u64,
    data: UserData,
) {
    let (thread, access) = (own_thread::<C>(cpu), access_of(info, address));
    if thread.open_block == Some(upper_half(data)) {
        if access.is_store {
            thread.open_block = None;
        }
        if IS_CALL || !access.is_store {
            thread.consumer.access(site_of(data), access);
        }
    }
}

extern "C" fn on_model_branch_access<const IS_CALL: bool>(
    cpu: c_uint,
    info: u32,
    address: u64,
    data: UserData,
) {
    on_first_thread::<Model>(
        cpu,
        |thread| feed_in_branch::<IS_CALL>(&mut thread.consumer.core, info, address, data),
        || on_branch_access_of_any_thread::<IS_CALL>(cpu, info, address, data),
    );
}

#[cold]
#[inline(never)]
extern "C" fn on_branch_access_of_any_thread<const IS_CALL: bool>(
    cpu: c_uint,
    info: u32,
    address: u64,
    data: UserData,
) {
    feed_in_branch::<IS_CALL>(&mut own_thread::<Model>(cpu).consumer.core, info, address, data);
}

/// [`on_branch_access`] for a core, which knows its open block anyway: by the low half of its address.
#[inline(always)]
fn feed_in_branch<const IS_CALL: bool>(core: &mut Core, info: u32, address: u64, data: UserData) {
    let is_store = info & STORE_BIT != 0;
    if core.is_open(upper_half(data)) {
        if is_store {
            core.close();
        }
        if IS_CALL || !is_store {
            feed::<false>(core, info, address, data);
        }
    }
}

extern "C" fn on_access<C: Consumer>(cpu: c_uint, info: u32, address: u64, site: UserData) {
    on_first_thread::<C>(
        cpu,
        |thread| thread.consumer.access(site_of(site), access_of(info, address)),
        || on_access_of_any_thread::<C>(cpu, info, address, site),
    );
}

#[cold]
#[inline(never)]
extern "C" fn on_access_of_any_thread<C: Consumer>(cpu: c_uint, info: u32, address: u64, site: UserData) {
    own_thread::<C>(cpu).consumer.access(site_of(site), access_of(info, address));
}
