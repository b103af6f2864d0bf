//! Decodes what is fetched, and follows what happens once unencoded code runs.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimbal_isr::{Ending, Event, FetchView, Session, Stop};

use super::sharing;
use crate::guard::{Backing, Fault, Guard, PAGE, Protection};

/// What the guard knows when the run ends.
#[derive(Default)]
pub struct Trail {
    /// Set from the first fetch of unencoded code on.
    pub stop: Cell<Option<Stop>>,
    /// Whether it was the guard that would not go on.
    pub refused: Cell<bool>,
}

pub struct Randomizer {
    session: Session,
    view: FetchView,
    trail: Rc<Trail>,
    /// For each fetched page, which of its bytes were code as it was loaded.
    genuine: HashMap<u64, Vec<bool>>,
    /// The plain code of the encoded file that was mapped last.
    patches: Vec<(u64, Vec<u8>)>,
}

impl Randomizer {
    pub fn new(session: Session, view: FetchView, trail: Rc<Trail>) -> Self {
        Self { session, view, trail, genuine: HashMap::new(), patches: Vec::new() }
    }

    fn refuse(&self, reason: impl ToString) -> String {
        self.trail.refused.set(true);
        reason.to_string()
    }

    fn is_unencoded(&self, address: u64) -> bool {
        let page = self.genuine.get(&(address - address % PAGE));
        page.is_some_and(|genuine| !genuine[(address % PAGE) as usize])
    }

    /// Notes whether `code` has an unencoded byte, and says whether any code so far has had one.
    fn notice(&mut self, mut code: Range<u64>) -> bool {
        if self.trail.stop.get().is_some() {
            return true;
        }
        let Some(entered) = code.find(|&address| self.is_unencoded(address)) else { return false };
        self.trail.stop.set(Some(Stop { entered, address: entered, instructions: 0, ending: Ending::Limit }));
        // The ending is sent in the same way, and a failure is reported then.
        let _ = self.session.send(&Event::Entered(entered));
        sharing::make_private_or_die();
        true
    }

    fn update(&self, change: impl FnOnce(Stop) -> Stop) {
        self.trail.stop.set(self.trail.stop.get().map(change));
    }
}

fn link_of(file: BorrowedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Guard for Randomizer {
    fn mapped(
        &mut self,
        pages: Range<u64>,
        protection: Protection,
        backing: Option<Backing>,
    ) -> Result<(), String> {
        self.view.forget(pages.clone());
        self.patches.clear();
        let Some(backing) = backing.filter(|_| protection.executes()) else { return Ok(()) };
        if let Some(image) =
            self.session.image_of(&link_of(backing.file)).map_err(|error| self.refuse(error))?
        {
            self.patches = self.view.map(pages, &image, backing.offset);
        }
        Ok(())
    }

    fn patches(&mut self, _: Range<u64>) -> Vec<(u64, Vec<u8>)> {
        std::mem::take(&mut self.patches)
    }

    fn may_open(&mut self, file: BorrowedFd) -> bool {
        !self.session.is_private(&link_of(file))
    }

    fn watches(&mut self, pages: Range<u64>) -> bool {
        self.view.has_code(&pages)
    }

    fn written(&mut self, bytes: Range<u64>) {
        self.view.forget(bytes);
    }

    fn unmapped(&mut self, pages: Range<u64>) {
        self.view.forget(pages);
    }

    fn moved(&mut self, from: Range<u64>, to: Range<u64>) {
        self.view.forget(from);
        self.view.forget(to);
    }

    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        let genuine = self.view.fetch(address, bytes);
        if self.trail.stop.get().is_none() && !genuine.contains(&true) {
            self.session.send(&Event::Approached(address)).map_err(|error| error.to_string())?;
        }
        self.genuine.insert(address, genuine);
        Ok(())
    }

    fn translated(&mut self, code: Range<u64>) -> Option<u64> {
        self.notice(code).then(|| self.session.limit())
    }

    fn counted(&mut self, pc: u64) {
        self.update(|stop| Stop { address: pc, instructions: stop.instructions + 1, ..stop });
    }

    /// Noise can jump into the program's own code, so it makes no difference where the call comes from.
    fn system_call(&mut self, pc: u64, number: u64, arguments: [u64; 6]) -> Result<(), String> {
        let ending = Ending::SystemCall { number, argument: arguments[0] };
        self.update(|stop| Stop { address: pc, ending, ..stop });
        self.trail.stop.get().map_or(Ok(()), |_| Err("unencoded code reached a system call".into()))
    }

    /// A block that runs into an unmapped page faults before it is translated.
    fn may_handle(&mut self, fault: Fault) -> bool {
        !self.notice(fault.pc..fault.pc.saturating_add(1))
    }

    fn exec(&mut self, path: &Path) -> Result<(), String> {
        Err(self.refuse(format_args!(
            "the program would go on as {} without randomization; give that program to `gimbal isr run` itself",
            path.display()
        )))
    }
}
