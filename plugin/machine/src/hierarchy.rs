//! The caches and the TLB behind level 1, which code and data share.
//!
//! Nothing acts back from here, so misses wait in a queue and are served together, one level after the other.
//! The guest then never waits for them, and the host can fetch many sets at once.

use std::hint::select_unpredictable;
use std::mem;

use crate::block::Site;
use crate::cache::{Clock, Geometry};
use crate::counts::Counter;
use crate::host::rare;
use crate::outer_table::{OuterTable, Purpose, Request};
use crate::spec::Spec;
use crate::tally::Tally;

/// How many requests a queue holds.
const QUEUE: usize = 256;

struct Queue {
    requests: Box<[Request; QUEUE]>,
    length: usize,
}

impl Queue {
    fn new() -> Self {
        Self { requests: Box::new([Request::default(); QUEUE]), length: 0 }
    }

    /// Adds a request if it is `wanted`. It is written in any case: the host could not predict a test.
    #[inline(always)]
    fn push(&mut self, address: u64, site: Site, purpose: Purpose, wanted: bool) {
        let request = &mut self.requests[self.length % QUEUE];
        (request.address, request.site, request.purpose) = (address, site, purpose);
        self.length += usize::from(wanted);
    }

    fn take(&mut self) -> &mut [Request] {
        &mut self.requests[..mem::take(&mut self.length)]
    }
}

/// The last level-1 data miss, to recognize the rest of the same access.
#[derive(Default)]
struct LastMiss {
    address: u64,
    site: Site,
    /// When the site's block was entered.
    execution: Clock,
}

/// The widest access of any target, in bytes.
const WIDEST_ACCESS: u64 = 32;
/// How many runs of consecutive lines the prefetcher follows.
const STREAMS: usize = 32;

/// Each level is filled on a miss and evicts on its own, as in Cachegrind. Write-backs are not modelled.
pub(crate) struct Outer {
    tlb: OuterTable,
    pages: Queue,
    l2: Option<OuterTable>,
    ll: OuterTable,
    lines: Queue,
    /// Whether the last data request missed level 2, and the last level.
    data_missed: [bool; 2],
    /// The last data line that missed level 1 in each of some recent 4 KiB regions.
    streams: [u64; STREAMS],
    prefetches: bool,
    data_line: u64,
    last_miss: LastMiss,
}

impl Outer {
    pub fn new(spec: &Spec) -> Self {
        Self {
            tlb: OuterTable::new(Geometry::tlb(&spec.stlb, spec.page)),
            pages: Queue::new(),
            l2: spec.l2.as_ref().map(Geometry::cache).map(OuterTable::new),
            ll: OuterTable::new(Geometry::cache(&spec.ll)),
            lines: Queue::new(),
            data_missed: [false; 2],
            streams: [0; STREAMS],
            prefetches: spec.prefetch,
            data_line: spec.l1d.line,
            last_miss: LastMiss::default(),
        }
    }

    /// Takes a miss of the TLB for code or for data.
    #[inline(always)]
    pub fn translate(&mut self, address: u64, site: Site, purpose: Purpose, tally: &mut Tally) {
        self.pages.push(address, site, purpose, true);
        if self.pages.length == QUEUE {
            self.serve_pages(tally);
        }
    }

    /// Takes a miss of the level-1 instruction cache.
    pub fn fetch_code(&mut self, address: u64, site: Site, tally: &mut Tally) {
        self.lines.push(address, site, Purpose::Code, true);
        self.make_room(tally);
    }

    /// Takes a miss of the level-1 data cache, in the block that was entered at `execution`.
    ///
    /// An access that straddles two lines counts as one miss at most, as in Cachegrind. That holds too
    /// when the emulator reports a vector access in pieces.
    #[inline(always)]
    pub fn fetch_data(&mut self, address: u64, site: Site, execution: Clock, tally: &mut Tally) {
        let line = address & self.data_line.wrapping_neg();
        let last = mem::replace(&mut self.last_miss, LastMiss { address, site, execution });
        let continues = (last.execution, last.site) == (execution, site)
            && (1..WIDEST_ACCESS.min(self.data_line + 1)).contains(&line.wrapping_sub(last.address));
        self.lines.push(address, site, if continues { Purpose::MoreData } else { Purpose::Data }, true);

        // If a data miss is next to its region's last one, the line beyond comes free.
        let region = (line >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - STREAMS.ilog2());
        let step = line.wrapping_sub(mem::replace(&mut self.streams[region as usize], line));
        let is_stream = (step == self.data_line) | (step == self.data_line.wrapping_neg());
        self.lines.push(line.wrapping_add(step), site, Purpose::Prefetch, is_stream & self.prefetches);
        self.make_room(tally);
    }

    #[inline(always)]
    fn make_room(&mut self, tally: &mut Tally) {
        if self.lines.length > QUEUE - 2 {
            self.serve_lines(tally);
        }
    }

    /// Serves and counts all that waits.
    pub fn serve(&mut self, tally: &mut Tally) {
        self.serve_pages(tally);
        self.serve_lines(tally);
    }

    #[cold]
    #[inline(never)]
    fn serve_pages(&mut self, tally: &mut Tally) {
        let requests = self.pages.take();
        self.tlb.serve(requests);
        for &mut Request { site, purpose, missed, .. } in requests {
            let counts = tally.at(site);
            counts[if purpose == Purpose::Code { Counter::ItlbMisses } else { Counter::DtlbMisses }] += 1;
            counts[Counter::PageWalks] += u64::from(missed);
        }
    }

    #[cold]
    #[inline(never)]
    fn serve_lines(&mut self, tally: &mut Tally) {
        let (requests, has_l2) = (self.lines.take(), self.l2.is_some());
        match &mut self.l2 {
            Some(l2) => l2.serve(requests),
            None => requests.iter_mut().for_each(|request| request.missed = true),
        }
        let [mut missed_l2, mut missed_ll] = self.data_missed;
        let mut going_on = 0;
        for index in 0..requests.len() {
            let Request { address, site, mut purpose, missed } = requests[index];
            let counts = tally.at(site);
            counts[Counter::L1iMisses] += u64::from(purpose == Purpose::Code);
            counts[Counter::L1dMisses] += u64::from(purpose == Purpose::Data);
            if purpose == Purpose::MoreData {
                rare();
                purpose = if missed_l2 { purpose } else { Purpose::Data };
            }
            counts[Counter::L2Misses] += u64::from(has_l2 & is_counted(purpose, missed, &mut missed_l2));
            let next = &mut requests[going_on];
            (next.address, next.site, next.purpose) = (address, site, purpose);
            going_on += usize::from(missed);
        }
        let requests = &mut requests[..going_on];
        self.ll.serve(requests);
        for &mut Request { site, purpose, missed, .. } in requests {
            if is_counted(purpose, missed, &mut missed_ll) {
                tally.at(site)[Counter::LlMisses] += 1;
            }
        }
        self.data_missed = [missed_l2, missed_ll];
    }
}

/// Whether a request counts as a miss of a level, where `data_missed` follows the last one for data.
#[inline(always)]
fn is_counted(purpose: Purpose, missed: bool, data_missed: &mut bool) -> bool {
    if purpose == Purpose::MoreData {
        rare();
        return !mem::replace(data_missed, missed) && missed;
    }
    *data_missed = select_unpredictable(purpose == Purpose::Data, missed, *data_missed);
    missed & (purpose != Purpose::Prefetch)
}
