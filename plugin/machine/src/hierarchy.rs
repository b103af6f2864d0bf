//! The caches and the TLB behind level 1, which code and data share.
//!
//! Nothing acts back from the last level, so its accesses wait in a queue and are served together. That lets
//! the host fetch many of its sets at once.

use std::hint::black_box;
use std::mem;

use crate::block::Site;
use crate::cache::{Clock, Geometry};
use crate::counts::{Counter, Counts};
use crate::outer_table::OuterTable;
use crate::spec::Spec;
use crate::tally::Tally;

/// Why the last level is asked for a line.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Code,
    Data,
    /// For the rest of the last data access, which missed once already if that did.
    MoreData,
    Prefetch,
}

#[derive(Clone, Copy)]
struct Request {
    address: u64,
    site: Site,
    purpose: Purpose,
}

/// The last level-1 data miss, to recognize the rest of the same access.
#[derive(Default)]
struct LastMiss {
    /// The last byte of its line, if the access ended close enough to run on into the next; otherwise 0.
    boundary: u64,
    site: Site,
    /// When the site's block was entered.
    execution: Clock,
    reached_last_level: bool,
}

/// The widest access of any target, in bytes.
const WIDEST_ACCESS: u64 = 32;
/// How many runs of consecutive lines the prefetcher follows.
const STREAMS: usize = 32;
/// How many requests are served together.
const QUEUE: usize = 64;

/// Each level is filled on a miss and evicts on its own, as in Cachegrind. Write-backs are not modelled.
pub(crate) struct Outer {
    tlb: OuterTable,
    l2: Option<OuterTable>,
    ll: OuterTable,
    queue: [Request; QUEUE],
    queued: usize,
    /// Whether the last data request that was served missed.
    data_missed: bool,
    /// The last data line that missed level 1 in each of some recent 4 KiB regions, if prefetching.
    streams: Option<[u64; STREAMS]>,
    data_line: u64,
    last_miss: LastMiss,
}

impl Outer {
    pub fn new(spec: &Spec) -> Self {
        Self {
            tlb: OuterTable::new(Geometry::tlb(&spec.stlb, spec.page)),
            l2: spec.l2.as_ref().map(Geometry::cache).map(OuterTable::new),
            ll: OuterTable::new(Geometry::cache(&spec.ll)),
            queue: [Request { address: 0, site: Site(0), purpose: Purpose::Prefetch }; QUEUE],
            queued: 0,
            data_missed: false,
            streams: spec.prefetch.then_some([0; STREAMS]),
            data_line: spec.l1d.line,
            last_miss: LastMiss::default(),
        }
    }

    /// Serves and counts a miss of the TLB whose counter is `level_1`.
    #[inline(never)]
    pub fn translate(&mut self, address: u64, level_1: Counter, counts: &mut Counts) {
        counts[level_1] += 1;
        counts[Counter::PageWalks] += u64::from(!self.tlb.access(address));
    }

    /// Serves and counts a miss of the level-1 instruction cache.
    pub fn fetch_code(&mut self, address: u64, site: Site, tally: &mut Tally) {
        let went_on = self.fetch(Request { address, site, purpose: Purpose::Code }, tally);
        self.count(tally.at(site), Counter::L1iMisses, true, went_on);
    }

    /// Serves and counts a miss of the level-1 data cache, in the block that was entered at `execution`.
    ///
    /// An access that straddles two lines counts as one miss at most, as in Cachegrind. That holds too
    /// when the emulator reports a vector access in pieces.
    #[inline(always)]
    pub fn fetch_data(&mut self, address: u64, site: Site, execution: Clock, tally: &mut Tally) {
        let (line, last) = (address & !(self.data_line - 1), &self.last_miss);
        let continues = (last.boundary, last.site, last.execution) == (line.wrapping_sub(1), site, execution);
        let went_on_before = continues && last.reached_last_level;
        let purpose = if went_on_before { Purpose::MoreData } else { Purpose::Data };
        let went_on = self.fetch(Request { address, site, purpose }, tally);
        self.count(tally.at(site), Counter::L1dMisses, !continues, went_on & !went_on_before);

        let last_byte = address | (self.data_line - 1);
        let boundary = if last_byte - address + 1 < WIDEST_ACCESS { last_byte } else { 0 };
        self.last_miss = LastMiss { boundary, site, execution, reached_last_level: went_on };

        let Some(streams) = &mut self.streams else { return };
        let region = (line >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - STREAMS.ilog2());
        let step = line.wrapping_sub(mem::replace(&mut streams[region as usize], line));
        if step == self.data_line || step == self.data_line.wrapping_neg() {
            self.prefetch(line.wrapping_add(step), tally);
        }
    }

    /// If a data miss is next to its region's last one, the line beyond comes free.
    #[inline(never)]
    fn prefetch(&mut self, address: u64, tally: &mut Tally) {
        self.fetch(Request { address, site: Site(0), purpose: Purpose::Prefetch }, tally);
    }

    /// Says whether the request goes on to the last level.
    #[inline(always)]
    fn fetch(&mut self, request: Request, tally: &mut Tally) -> bool {
        let goes_on = !self.l2.as_mut().is_some_and(|l2| l2.access(request.address));
        // Written in any case: the host could not predict a test of it.
        self.queue[self.queued % QUEUE] = request;
        self.queued += usize::from(goes_on);
        if self.queued == QUEUE {
            self.serve(tally);
        }
        goes_on
    }

    #[inline(always)]
    fn count(&self, counts: &mut Counts, level_1: Counter, missed: bool, missed_next: bool) {
        counts[level_1] += u64::from(missed);
        counts[Counter::L2Misses] += u64::from(missed_next & self.l2.is_some());
    }

    /// Empties the queue, and counts the last level's misses.
    #[cold]
    #[inline(never)]
    pub fn serve(&mut self, tally: &mut Tally) {
        let queue = &self.queue[..mem::take(&mut self.queued)];
        black_box(queue.iter().fold(0, |sum, request| sum ^ self.ll.peek(request.address)));
        for &Request { address, site, purpose } in queue {
            let missed = !self.ll.access(address);
            let is_paid = purpose == Purpose::Prefetch || purpose == Purpose::MoreData && self.data_missed;
            if matches!(purpose, Purpose::Data | Purpose::MoreData) {
                self.data_missed = missed;
            }
            if missed && !is_paid {
                tally.at(site)[Counter::LlMisses] += 1;
            }
        }
    }
}
