//! `gimbal compare`.

mod args;
mod candidates;
mod summary;

use std::time::Duration;

use gimbal_engine::Stop;
use gimbal_experiment::{ChosenEngine, Comparison, MOST_ROUNDS, Rounds};
use gimbal_results::{Design, Metric, Run, Stopping};
use gimbal_stats::FIRST_LOOK;
use serde_json::json;

pub use self::args::Args;
use super::sim::programs_of;
use crate::failure::{Failure, Outcome};
use crate::measuring::Display;

const DEFAULT_BUDGET: Duration = Duration::from_secs(60);

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let chosen = choose_engine(&args)?;
    let metric = metric(&args, &chosen)?;
    let comparison = comparison(&args, &chosen, &metric)?;
    args.measuring.check_outputs(args.input.as_deref(), args.out.as_deref())?;

    Stop::on_signals();
    let is_decided =
        |runs: &[Run]| gimbal_report::is_decided(runs, &comparison.design, args.measuring.fail_if_slower);
    let outcome = comparison.run(&is_decided, &mut Display::new(args.show_output))?;

    let medians = summary::medians(&outcome.data);
    let footer = summary::other_metrics(&medians, &metric)
        + &summary::closing(&outcome, comparison.rounds, args.out.as_deref());
    args.measuring.finish(&outcome, &footer, json!({ "medians": medians }))
}

fn choose_engine(args: &Args) -> Result<ChosenEngine, Failure> {
    let candidates = candidates::candidates(args)?;
    args.machine.choose(args.engine, &programs_of(candidates.iter().map(|candidate| &candidate.command)))
}

fn metric(args: &Args, engine: &ChosenEngine) -> Result<Metric, Failure> {
    let metric = args
        .metric
        .as_ref()
        .map(|name| Metric::parse(name, args.engine))
        .transpose()
        .map_err(Failure::input)?;
    let metric = metric.unwrap_or_else(|| Metric::default_for(args.engine));
    engine.check_metric(&metric)?;
    Ok(metric)
}

fn comparison<'a>(args: &Args, engine: &'a ChosenEngine, metric: &Metric) -> Result<Comparison<'a>, Failure> {
    let candidates = candidates::candidates(args)?;
    if candidates.len() < 2 {
        return Err(Failure::input(
            "give at least two commands, each as one string; to see how noisy this machine is, give the same one twice",
        ));
    }
    let design = Design {
        stopping: if args.runs.is_some() { Stopping::Fixed } else { Stopping::Sequential },
        treatments: candidates.iter().map(|candidate| candidate.name.clone()).collect(),
        metrics: vec![metric.name().to_owned()],
        margin_percent: args.margin,
        ..Design::default()
    };
    Ok(Comparison {
        candidates,
        engine,
        shell: args
            .shell
            .clone()
            .filter(|shell| shell != "none")
            .map(|shell| if shell == "default" { "sh".into() } else { shell }),
        variables: args.env.clone(),
        inherit_environment: args.inherit_env,
        setup: args.setup.clone(),
        cleanup: args.cleanup.clone(),
        warmup: args.warmup.unwrap_or(if args.engine.is_simulated() { 0 } else { 1 }),
        rounds: rounds(args)?,
        jobs: args.measuring.jobs(),
        seed: args.seed,
        design,
        out: args.out.clone(),
    })
}

fn rounds(args: &Args) -> Result<Rounds, Failure> {
    if let Some(runs) = args.runs {
        return Ok(Rounds::Exactly(runs));
    }
    let most = args.max_runs.unwrap_or(MOST_ROUNDS);
    // The default budget gives way to the rounds that a verdict needs; the user's own does not.
    let least = args.min_runs.unwrap_or(if args.budget.is_some() { 1 } else { most.min(FIRST_LOOK as u32) });
    if least > most {
        return Err(Failure::input(format!("--min-runs {least} is more than --max-runs {most}")));
    }
    Ok(Rounds::UntilDecided { least, most, budget: args.budget.unwrap_or(DEFAULT_BUDGET) })
}
