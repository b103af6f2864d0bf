//! What a sweep varies, and over which values.

use serde::Serialize;

/// The distance after which the low 12 bits of an address repeat.
const PAGE: u64 = 4096;
/// Stacks and heap blocks are aligned to this on every target.
const ALIGNMENT: u64 = 16;
const DEFAULT_SEEDS: u64 = 100;
const MOST_POINTS: u64 = 65_536;
/// Linux takes no variable of more than 128 KiB.
const LARGEST_PADDING: u64 = 131_000;

/// The part of the layout that differs from point to point.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Variable {
    /// Bytes added to the environment, which move the stack.
    Env,
    /// Bytes by which each large heap block starts further into its page than the one before.
    Heap,
    /// The seed of a random layout.
    Seed,
}

impl Variable {
    /// What a value means, as the title of an axis.
    pub fn label(self) -> &'static str {
        match self {
            Self::Env => "bytes added to the environment",
            Self::Heap => "bytes of offset between large heap blocks",
            Self::Seed => "seed",
        }
    }

    /// The values from `from` to below `to`. By default they cover one page, or a hundred seeds.
    pub fn values(self, from: Option<u64>, to: Option<u64>, step: Option<u64>) -> Result<Vec<u64>, String> {
        let (span, usual_step) = if self == Self::Seed { (DEFAULT_SEEDS, 1) } else { (PAGE, ALIGNMENT) };
        let (from, step) = (from.unwrap_or(0), step.unwrap_or(usual_step));
        let to = to.unwrap_or(from.saturating_add(span));
        if step == 0 {
            return Err("--step must be at least 1".into());
        }
        if to <= from {
            return Err(format!("there is no point from {from} to below {to}; --to is exclusive"));
        }
        let count = (to - from).div_ceil(step);
        let last = from + (count - 1) * step;
        match self {
            _ if count > MOST_POINTS => {
                Err(format!("that is {count} points, and {MOST_POINTS} is the most; raise --step"))
            }
            Self::Env if last > LARGEST_PADDING => Err(format!(
                "the environment can grow by {LARGEST_PADDING} bytes at most; its effect repeats every {PAGE}"
            )),
            Self::Heap
                if !from.is_multiple_of(ALIGNMENT) || (count > 1 && !step.is_multiple_of(ALIGNMENT)) =>
            {
                Err(format!(
                    "malloc aligns its blocks to {ALIGNMENT} bytes, so --from and --step must be multiples of that"
                ))
            }
            _ => Ok((0..count).map(|index| from + index * step).collect()),
        }
    }

    /// The offset that the allocator is given for `x`: offsets repeat with each page.
    pub(super) fn page_offset(x: u64) -> u64 {
        x % PAGE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_exclusive_and_the_default_is_one_page() {
        assert_eq!(Variable::Env.values(Some(5), Some(25), Some(10)), Ok(vec![5, 15]));
        assert_eq!(Variable::Env.values(Some(5), Some(26), Some(10)), Ok(vec![5, 15, 25]));
        let page = Variable::Heap.values(Some(4096), None, None).unwrap();
        assert_eq!((page.len(), page[255]), (256, 8176));
        assert_eq!(Variable::Seed.values(Some(u64::MAX - 1), None, Some(u64::MAX)), Ok(vec![u64::MAX - 1]));
    }

    #[test]
    fn impossible_ranges_are_refused() {
        for (variable, [from, to, step], problem) in [
            (Variable::Env, [0, 10, 0], "at least 1"),
            (Variable::Env, [10, 10, 1], "exclusive"),
            (Variable::Env, [0, 200_000, 4096], "at most"),
            (Variable::Heap, [0, 64, 4], "multiples"),
            (Variable::Heap, [8, 64, 16], "multiples"),
            (Variable::Seed, [0, u64::MAX, 1], "raise --step"),
        ] {
            assert!(variable.values(Some(from), Some(to), Some(step)).unwrap_err().contains(problem));
        }
    }
}
