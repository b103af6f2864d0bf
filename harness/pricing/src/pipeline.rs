//! The description of an out-of-order core: the `[core]` table of a machine file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// The highest value of any field.
const MOST: f64 = 1e6;

/// A kind of instruction, or of memory access. Each kind has execution units of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A copy between registers, a constant, or an instruction that only loads or stores.
    Move,
    /// Integer addition, logic, shifts and comparisons.
    Integer,
    /// Integer multiplication.
    Multiply,
    /// Integer division of up to 32 bits.
    Divide,
    /// Integer division of 64 bits.
    LongDivide,
    /// Logic, shuffles and integer arithmetic in vector registers.
    Vector,
    /// Floating-point addition, comparison and conversion, and copies between the register files.
    FloatAdd,
    /// Floating-point and vector multiplication, fused or not.
    FloatMultiply,
    /// Floating-point division and square roots.
    FloatDivide,
    /// An atomic update or a fence.
    Atomic,
    /// A microcoded instruction, such as a gather or a sine.
    Microcoded,
    /// A jump, call or return.
    Branch,
    /// A load into an integer register, from the level-1 cache.
    Load,
    /// A load into a vector register.
    VectorLoad,
    /// A store from an integer register. Its latency lasts until a load of the same place has the value.
    Store,
    /// A store from a vector register.
    VectorStore,
}

/// How fast one [`Kind`] is, in cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    /// From its inputs to its result.
    pub latency: f64,
    /// From one to the next, if they are independent.
    pub interval: f64,
}

/// An out-of-order core.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pipeline {
    /// How many instructions can be in flight.
    pub window: f64,
    /// How many data misses can be in flight.
    pub misses_in_flight: f64,
    /// The fewest cycles from one miss of the level-1 data cache or its TLB to the next.
    pub miss_interval: f64,
    /// The cycles that fetching loses to a taken branch.
    pub taken_branch: f64,
    /// What it loses on top of that to a call or a return.
    pub call: f64,
    /// What it loses on top of that to an indirect jump or call.
    pub indirect_branch: f64,
    /// The speed of each kind.
    pub kinds: BTreeMap<Kind, Timing>,
}

impl Pipeline {
    /// Says what is wrong, if cycles cannot be worked out with this description.
    pub fn check(&self) -> Result<(), String> {
        if self.kinds.len() < Kind::VARIANTS.len() {
            return Err(format!("`kinds` has {} of the {} kinds", self.kinds.len(), Kind::VARIANTS.len()));
        }
        let fields = [
            ("`window`", self.window, 1.0),
            ("`misses_in_flight`", self.misses_in_flight, 1.0),
            ("`miss_interval`", self.miss_interval, 0.0),
            ("`taken_branch`", self.taken_branch, 0.0),
            ("`call`", self.call, 0.0),
            ("`indirect_branch`", self.indirect_branch, 0.0),
        ];
        let timings = self
            .kinds
            .values()
            .flat_map(|timing| [("a latency", timing.latency, 0.0), ("an interval", timing.interval, 0.0)]);
        match fields.into_iter().chain(timings).find(|&(_, value, least)| !(least..=MOST).contains(&value)) {
            Some((name, value, least)) => {
                Err(format!("{name} is {value}, but must be from {least} to {MOST}"))
            }
            None => Ok(()),
        }
    }
}
