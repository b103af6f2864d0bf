//! Which of the known cures apply. The one that needs no change of source is tried before it is suggested.

use gimbal_engine::Stop;
use gimbal_results::explanation::{AliasPair, Cure, Findings, Object};
use gimbal_toolchain::{loadable_path, preload_library};

use super::{Case, Trial};
use crate::{Error, Variables};

/// A harm below this share of a run is not worth a change.
const WORTH_CURING: f64 = 0.01;
/// How many of the worst pairs get a cure.
const MOST_PAIRS: usize = 3;

pub(super) fn suggest(case: &Case, findings: &Findings, trials: &[Trial]) -> Result<Vec<Cure>, Error> {
    let least = WORTH_CURING * findings.median_cycles;
    let pairs: Vec<_> =
        findings.alias_pairs.iter().filter(|pair| pair.harm.cycles >= least).take(MOST_PAIRS).collect();
    let mut cures: Vec<_> = pairs.iter().flat_map(|pair| for_pair(pair)).collect();
    let on_heap = |pair: &&&AliasPair| {
        [&pair.load, &pair.store].iter().all(|used| matches!(used.object, Object::Heap { .. }))
    };
    if let Some(layout) = pairs.iter().find(on_heap).and_then(|pair| pair.harm.layout) {
        cures.extend(try_allocator(case, &trials[layout])?);
    }
    let evictions = findings.evictions.iter().filter(|eviction| eviction.harm.cycles >= least);
    cures.extend(
        evictions.map(|eviction| if eviction.cache == "L1I" { Cure::Ordering } else { Cure::Padding }),
    );
    let firsts = cures.iter().enumerate().filter(|&(index, cure)| !cures[..index].contains(cure));
    Ok(firsts.map(|(_, cure)| cure.clone()).collect())
}

fn for_pair(AliasPair { load, store, .. }: &AliasPair) -> Vec<Cure> {
    let function = load.place.function.clone();
    let mut objects = [load.object.clone(), store.object.clone()];
    objects.sort();
    let on_stack = objects.iter().filter(|object| matches!(object, Object::Stack { .. })).count();
    let takes_pointers = function == store.place.function
        && objects.iter().any(|object| matches!(object, Object::Heap { .. }));
    match on_stack {
        1 => vec![Cure::Registers { function }],
        _ if objects.contains(&Object::Other) => Vec::new(),
        _ if takes_pointers => vec![Cure::Offset { objects }, Cure::Restrict { function }],
        _ => vec![Cure::Offset { objects }],
    }
}

/// Runs `worst` again with large blocks spread over the page.
fn try_allocator(case: &Case, worst: &Trial) -> Result<Option<Cure>, Error> {
    let program = &case.blamer.guest().program;
    let mut variables = Variables::from([("GIMBAL_HEAP".into(), "spread".into())]);
    if program.inventory.is_none() {
        let can_preload =
            program.interpreter.is_some() && !case.command.line.variables.contains_key("LD_PRELOAD");
        let library =
            can_preload.then(|| preload_library(program.target).and_then(|path| loadable_path(&path)));
        // Without a compiler for the target, the other cures still stand.
        let Some(Ok(library)) = library else { return Ok(None) };
        variables.extend([("GIMBAL_RANDOMIZE".into(), "heap".into()), ("LD_PRELOAD".into(), library)]);
    }
    let setting = crate::CommandLine { variables: variables.clone(), ..Default::default() }
        .assignments()
        .trim_end()
        .to_owned();
    let mut changed = worst.setting.clone();
    changed.variables.extend(variables);
    let run = case.engine.simulate(&case.command.request(&changed), false, &Stop::default())?;
    let counted = run.counted.filter(|_| run.observation.answer.exit.success());
    let ratio = counted.map(|counted| run.machine.costs.cycles(&counted.program) as f64 / worst.cycles);
    Ok(ratio.filter(|&ratio| ratio < 1.0 - WORTH_CURING).map(|ratio| Cure::Allocator { setting, ratio }))
}
