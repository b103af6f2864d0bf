//! What a core keeps of a block that is running, and how its branch is predicted.

use crate::cache::Clock;
use crate::decode::Exit;
use crate::predictor::Predictor;

/// What leaving a block takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    Direction,
    Nothing,
    Call,
    Return,
    ConditionalReturn,
    IndirectJump,
    IndirectCall,
    /// A look into the target buffer, and then [`Duty::of`] its exit.
    Target,
}

impl Duty {
    /// The duty once the target buffer is known to have the branch.
    pub fn of(exit: Exit) -> Self {
        match exit {
            Exit::FallThrough | Exit::Repeat | Exit::Jump => Self::Nothing,
            Exit::Conditional => Self::Direction,
            Exit::Call => Self::Call,
            Exit::Return => Self::Return,
            Exit::ConditionalReturn => Self::ConditionalReturn,
            Exit::IndirectJump => Self::IndirectJump,
            Exit::IndirectCall => Self::IndirectCall,
        }
    }

    /// The duties of a new block. A jump to the next instruction looks like none, and always asks.
    pub fn at_first(exit: Exit) -> [Self; 2] {
        match exit {
            Exit::Conditional => [Self::Direction, Self::Target],
            Exit::Jump | Exit::Call => [Self::Target; 2],
            _ => [Self::of(exit); 2],
        }
    }
}

/// All that is touched when a block hits. The host's caches decide the speed, so it is small.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Record {
    /// When it last ended, by whether it led elsewhere than to its end. Its lines count as used then.
    pub left: [Clock; 2],
    pub duties: [Duty; 2],
    /// Its addresses as the predictor sees them, and the predictor's name for its branch.
    pub start: u32,
    pub end: u32,
    pub name: u16,
    /// Executions that its account has counted in advance. While it lacks a line, their complement.
    pub credit: i16,
    /// Not yet in its account.
    pub branch_misses: u16,
}

const _: () = assert!(size_of::<Record>() == 32);

pub(super) const UNSEEN: Record = Record {
    left: [Clock(0); 2],
    duties: [Duty::Nothing; 2],
    start: 0,
    end: 0,
    name: 0,
    credit: 0,
    branch_misses: 0,
};

impl Record {
    /// Does any duty but [`Duty::Target`], and says whether it did.
    #[inline(always)]
    pub fn perform(&mut self, duty: Duty, target: u32, predictor: &mut Predictor) -> bool {
        let (branch, taken) = (self.end, target != self.end);
        let wrong = match duty {
            Duty::Target => return false,
            Duty::Nothing => return true,
            Duty::Call => {
                predictor.call(branch);
                return true;
            }
            Duty::Direction => predictor.direction(self.name, taken.into()),
            Duty::IndirectJump => predictor.indirect(branch, target),
            Duty::IndirectCall => {
                predictor.call(branch);
                predictor.indirect(branch, target)
            }
            Duty::Return => predictor.return_to(target),
            Duty::ConditionalReturn => {
                predictor.direction(self.name, taken.into()) | (taken && predictor.return_to(target))
            }
        };
        self.branch_misses += u16::from(wrong);
        true
    }
}
