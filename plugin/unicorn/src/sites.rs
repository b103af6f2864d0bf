//! Which instruction makes an access.
//!
//! Asking Unicorn is slow. But a block makes its accesses in the same order each time it runs, so each is
//! asked about once, and after that counted.

use gimbal_machine::{Block, Site};

use crate::arch::{power, x86_64};
use crate::cpu::PcTracking;
use crate::kernel::Kernel;
use crate::target::Target;

/// What is known of one block.
struct Accesses {
    block: &'static Block,
    /// The site of its first access, its second, and so on.
    sites: Vec<Site>,
    /// Whether no instruction's number of accesses depends on data, unless it ends the block.
    is_steady: bool,
}

pub struct Sites {
    /// By the block's index.
    blocks: Vec<Accesses>,
    /// The running block, and how many accesses it has made.
    current: usize,
    made: usize,
    tracking: Option<PcTracking>,
}

impl Sites {
    pub fn new(tracking: Option<PcTracking>) -> Self {
        Self { blocks: Vec::new(), current: 0, made: 0, tracking }
    }

    /// `block` is new, or has new `code`. Blocks first come in the order of their indices.
    pub fn describe(&mut self, block: &'static Block, target: Target, code: &[u8]) {
        let varies = if target == Target::X86_64 {
            x86_64::accesses_vary(code)
        } else {
            power::accesses_vary(target, code)
        };
        let accesses = Accesses { block, sites: Vec::new(), is_steady: !varies && self.tracking.is_some() };
        match self.blocks.get_mut(block.index as usize) {
            Some(old) => *old = accesses,
            None => self.blocks.push(accesses),
        }
    }

    #[inline(always)]
    pub fn enter(&mut self, block: &Block) {
        (self.current, self.made) = (block.index as usize, 0);
        self.prepare();
    }

    #[inline(always)]
    fn prepare(&self) {
        if let Some(tracking) = self.tracking {
            tracking.set(self.made >= self.blocks[self.current].sites.len());
        }
    }

    /// The site of the access that is about to happen.
    #[inline(always)]
    pub fn next(&mut self, kernel: &Kernel) -> Site {
        let known = self.blocks[self.current].sites.get(self.made).copied();
        let site = known.unwrap_or_else(|| self.ask(kernel));
        self.made += 1;
        self.prepare();
        site
    }

    #[inline(never)]
    fn ask(&mut self, kernel: &Kernel) -> Site {
        let (pc, Accesses { block, sites, is_steady }) = (kernel.pc(), &mut self.blocks[self.current]);
        let site = block.site(block.instructions().skip(1).take_while(|next| next.address <= pc).count());
        sites.extend(is_steady.then_some(site));
        site
    }
}
