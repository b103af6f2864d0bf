//! How two commands differ, function by function.

use gimbal_engine::emulation::blame::Cycles;
use gimbal_results::explanation::{Cause, Change, Difference, FunctionChange};
use gimbal_stats::{Estimate, Inference};

use super::harms::{cycles_of, function_names};
use super::{NOTABLE, Trial, median};

/// `second` minus `first`, each in its random layouts.
pub(super) fn between(first: &[Trial], second: &[Trial]) -> Difference {
    let least = NOTABLE * median(first.iter().map(|trial| trial.cycles));
    let names = function_names(first.iter().chain(second));
    let changes = names
        .into_iter()
        .map(|name| function_change(name, &cycles_of(first, name), &cycles_of(second, name)));
    let size = |change: &FunctionChange| change.total.cycles.abs();
    let parts = |change: &FunctionChange| [change.total, change.work, change.placement];
    let mut functions: Vec<_> =
        changes.filter(|change| parts(change).iter().any(|part| part.cycles.abs() >= least)).collect();
    functions.sort_by(|left, right| {
        right.cause.is_some().cmp(&left.cause.is_some()).then(size(right).total_cmp(&size(left)))
    });
    Difference { program: function_change("(whole program)", &whole(first), &whole(second)), functions }
}

fn whole(trials: &[Trial]) -> Vec<Cycles> {
    let sum = |trial: &Trial| {
        Cause::ALL.map(|cause| trial.diagnosis.functions.values().map(|parts| parts[cause as usize]).sum())
    };
    trials.iter().map(sum).collect()
}

fn function_change(name: &str, first: &[Cycles], second: &[Cycles]) -> FunctionChange {
    let part = |causes: &[Cause]| {
        let sum = |parts: &Cycles| causes.iter().map(|&cause| parts[cause as usize]).sum::<f64>();
        change(&first.iter().map(sum).collect::<Vec<_>>(), &second.iter().map(sum).collect::<Vec<_>>())
    };
    let total = part(&Cause::ALL);
    let share = |cause: &Cause| part(&[*cause]).cycles * total.cycles.signum();
    let cause = Cause::ALL.into_iter().max_by(|left, right| share(left).total_cmp(&share(right)));
    FunctionChange {
        name: name.to_owned(),
        total,
        work: part(&[Cause::Work]),
        placement: part(&[Cause::Aliasing, Cause::Conflicts]),
        other_misses: part(&[Cause::OtherMisses]),
        cause: cause.filter(|_| total.ci[0] >= 1.0 || total.ci[1] <= -1.0),
    }
}

/// Welch's interval. Counts that are the same in every layout differ exactly.
fn change(first: &[f64], second: &[f64]) -> Change {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let cycles = mean(second) - mean(first);
    let ci = Estimate::welch(first, second, 0.0)
        .map_or([cycles; 2], |estimate| estimate.interval(Inference::Fixed));
    Change { cycles, ci }
}
