//! The consumer that feeds the modelled machine.

use gimbal_machine::{Access, Block, Code, Core, Counts, Phase, Site, Spec, Tally};

use crate::consumer::Consumer;
use crate::journal::{line, spelled};
use crate::options::Options;

/// A modelled core for one guest thread.
#[repr(C)]
pub struct Model {
    /// All that blocks and accesses go to, so that an emulator may take the core's quicker ways in.
    pub core: Core,
    by_address: bool,
}

impl Consumer for Model {
    type Settings = (Spec, bool);

    fn settings(options: &Options) -> Result<Self::Settings, String> {
        let spec =
            Spec::from_words(&options.numbers("machine")?).ok_or("the argument `machine` is not valid")?;
        Ok((spec, options.number("profile")? != 0))
    }

    fn new(&(spec, by_address): &Self::Settings, _code_start: u64) -> Self {
        Self { core: Core::new(&spec), by_address }
    }

    #[inline(always)]
    fn enter(&mut self, block: &'static Block) {
        self.core.enter(block);
    }

    #[inline(always)]
    fn access(&mut self, site: Site, access: Access) {
        self.core.access(site, access);
    }

    #[inline(always)]
    fn clock(&self) -> Option<u64> {
        Some(self.core.instructions())
    }

    fn set_deadline(&mut self, deadline: u64) {
        self.core.set_deadline(deadline);
    }

    fn set_phase(&mut self, phase: Phase) {
        self.core.set_phase(phase);
    }

    fn drain(&mut self, code: &Code, report: &mut String) {
        self::report(&mut self.core, self.by_address, code, report);
    }
}

/// Moves what `core` has counted to `report`.
pub fn report(core: &mut Core, by_address: bool, code: &Code, report: &mut String) {
    let program = core.take(Phase::Program);
    line(report, "program", program.total(code).values);
    line(report, "runtime", core.take(Phase::Runtime).total(code).values);
    if by_address {
        profile(&program, code, report);
    }
}

/// Adds `block <origin> <address> <executions> <size of each instruction>…` and
/// `events <origin> <address> (<counter> <count>)…`.
fn profile(tally: &Tally, code: &Code, report: &mut String) {
    for (block, executions, counts) in tally.blocks(code) {
        line(
            report,
            "block",
            [block.origin.into(), block.start, executions].into_iter().chain(spelled(&block.sizes)),
        );
        if let Some(&size) = block.sizes.last() {
            events(report, block, block.end - u64::from(size), &counts);
        }
    }
    for (site, counts) in tally.sites() {
        if let Some((block, address)) = code.locate(*site) {
            events(report, block, address, counts);
        }
    }
}

fn events(report: &mut String, block: &Block, address: u64, counts: &Counts) {
    let pairs = (0..).zip(counts.values).filter(|&(_, count)| count > 0).flat_map(<[u64; 2]>::from);
    line(report, "events", [block.origin.into(), address].into_iter().chain(pairs));
}
