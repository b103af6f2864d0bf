//! A core's data accesses that have no shortcut.

use super::Core;
use crate::block::Site;
use crate::cache::Clock;
use crate::inner_table::Slot;
use crate::outer_table::Purpose;

impl Core {
    #[cold]
    #[inline(never)]
    pub(super) fn cross_lines(&mut self, size: u32, mut address: u64, site: Site) {
        let (last, mut time) = (address.saturating_add(u64::from(size) - 1), self.stores.now());
        loop {
            if !self.data.quick_hit(address, time.tick()) {
                self.miss_later(site, address, time);
            }
            match self.data.line_end(address) {
                end if end < last => address = end + 1,
                _ => return,
            }
        }
    }

    #[inline(never)]
    fn miss_later(&mut self, site: Site, address: u64, now: Clock) {
        self.miss_at(site, address, now);
    }

    /// An access within a line that has no shortcut.
    #[cold]
    #[inline(never)]
    pub(super) fn miss(&mut self, site: Site, address: u64) {
        self.miss_at(site, address, self.stores.now());
    }

    #[inline(always)]
    fn miss_at(&mut self, site: Site, address: u64, now: Clock) {
        match self.data.quick_page(address, now) {
            Some(page) => self.look_up_line(site, address, now, page),
            None => self.look_up_page(site, address, now),
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up_page(&mut self, site: Site, address: u64, now: Clock) {
        let (page, was_there) = self.data.use_page(address, now);
        if !was_there {
            self.outer.translate(address, site, Purpose::Data, &mut self.tally);
        }
        self.look_up_line(site, address, now, page);
    }

    #[inline(always)]
    fn look_up_line(&mut self, site: Site, address: u64, now: Clock, page: Slot) {
        if !self.data.is_usual() {
            self.look_up_any_line(site, address, now, page);
        } else if self.data.bring_line(address, page, now) {
            self.fetch_line(site, address);
        } else {
            self.data.find_line(address, page, now);
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up_any_line(&mut self, site: Site, address: u64, now: Clock, page: Slot) {
        if !self.data.use_line(address, page, now) {
            self.fetch_line(site, address);
        }
    }

    #[inline(always)]
    fn fetch_line(&mut self, site: Site, address: u64) {
        self.outer.fetch_data(address, site, self.fetch.now(), &mut self.tally);
    }
}
