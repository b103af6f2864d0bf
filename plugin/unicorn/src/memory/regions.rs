//! Which of the guest's pages are mapped, and how.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::guard::Protection;

/// Disjoint ranges of addresses, each with a protection.
#[derive(Default)]
pub struct Regions(BTreeMap<u64, (u64, Protection)>);

impl Regions {
    /// The region that holds `address`.
    pub fn at(&self, address: u64) -> Option<(Range<u64>, Protection)> {
        let (&start, &(end, protection)) = self.0.range(..=address).next_back()?;
        (address < end).then_some((start..end, protection))
    }

    /// Whether all of `range` is mapped with protections that pass `test`.
    pub fn cover(&self, range: &Range<u64>, test: impl Fn(Protection) -> bool) -> bool {
        let mut next = range.start;
        while next < range.end {
            match self.at(next) {
                Some((region, protection)) if test(protection) => next = region.end,
                _ => return false,
            }
        }
        true
    }

    /// The end of the last region that overlaps `range`.
    fn obstacle(&self, range: &Range<u64>) -> Option<u64> {
        self.0.range(..range.end).next_back().map(|(_, &(end, _))| end).filter(|&end| end > range.start)
    }

    pub fn is_free(&self, range: &Range<u64>) -> bool {
        self.obstacle(range).is_none()
    }

    /// The lowest free range of `length` bytes in `bounds`.
    pub fn find(&self, bounds: Range<u64>, length: u64) -> Option<Range<u64>> {
        let mut start = bounds.start;
        loop {
            let range = start..start.checked_add(length).filter(|&end| end <= bounds.end)?;
            match self.obstacle(&range) {
                Some(end) => start = end,
                None => return Some(range),
            }
        }
    }

    /// Gives all of `range` a protection, or unmaps it. Neighbours that are alike become one region.
    pub fn set(&mut self, mut range: Range<u64>, protection: Option<Protection>) {
        for edge in [range.start, range.end] {
            if let Some((region, old)) = self.at(edge) {
                self.0.insert(region.start, (edge, old));
                self.0.insert(edge, (region.end, old));
            }
        }
        let alike = |address| self.at(address).filter(|&(_, other)| Some(other) == protection);
        range.start = alike(range.start.wrapping_sub(1)).map_or(range.start, |(before, _)| before.start);
        range.end = alike(range.end).map_or(range.end, |(after, _)| after.end);
        while let Some((&start, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&start);
        }
        self.0.extend(protection.filter(|_| !range.is_empty()).map(|new| (range.start, (range.end, new))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_agree_with_a_table_of_pages() {
        const PAGES: u64 = 24;
        let mut state = 1u64;
        let mut draw = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % below
        };
        let (mut regions, mut table) = (Regions::default(), [None; PAGES as usize]);
        for _ in 0..5000 {
            let start = draw(PAGES);
            let range = start..start + 1 + draw(PAGES - start);
            let protection = Some(Protection(draw(4) as u32)).filter(|protection| protection.0 != 3);
            let pages = range.start as usize..range.end as usize;
            assert_eq!(regions.is_free(&range), table[pages.clone()].iter().all(Option::is_none));
            assert_eq!(regions.cover(&range, |_| true), table[pages.clone()].iter().all(Option::is_some));
            let gap = table.windows(pages.len()).position(|window| window.iter().all(Option::is_none));
            assert_eq!(regions.find(0..PAGES, pages.len() as u64).map(|found| found.start as usize), gap);
            regions.set(range, protection);
            table[pages].fill(protection);
            assert!((0..PAGES).all(|page| regions.at(page).map(|(_, seen)| seen) == table[page as usize]));
        }
    }
}
