//! `gimbal sweep`.

mod args;
mod text;

use std::path::Path;

use gimbal_diagnosis::sweep::{Findings, Sweep, Variable};
use gimbal_engine::{Request, Stop};
use gimbal_experiment::{ChosenEngine, Model, all_cores};
use gimbal_files::Kind;
use gimbal_report::SweepChart;
use gimbal_results::{EngineKind, Hardware, Metric};
use gimbal_toolchain::{Program, Target};
use serde::Serialize;

pub use self::args::Args;
use crate::destination::Destination;
use crate::failure::{Failure, Outcome, Status};
use crate::measuring::Display;

const NATIVE_ROUNDS: u32 = 5;

#[derive(Serialize)]
struct Document<'a> {
    command: Vec<String>,
    #[serde(flatten)]
    findings: &'a Findings,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let values = args.variable.values(args.from, args.to, args.step).map_err(Failure::input)?;
    let request = request(&args)?;
    let engine = choose_engine(&args, &request.job.program)?;
    let sweep = Sweep {
        variable: args.variable,
        values,
        engine: &engine,
        request,
        is_clean: args.guest.clean_env,
        preload: args.preload,
        ignore_status: args.ignore_failure,
        metric: metric(&args, &engine)?,
        threshold_percent: args.threshold,
        rounds: args.runs.unwrap_or(if engine.kind().is_simulated() { 1 } else { NATIVE_ROUNDS }),
        jobs: args.jobs.unwrap_or_else(all_cores).min(all_cores().saturating_add(all_cores().get())),
    };

    Stop::on_signals();
    let findings = sweep.run(&mut Display::new(false))?;

    let command = args.guest.words();
    let chart = text::chart(&findings, &command.join(" "));
    let document = Document { command, findings: &findings };
    args.json.emit(&text::render(&findings, &chart), &document, &findings.warnings)?;
    args.plot.iter().try_for_each(|path| plot(&chart, path))?;
    Ok(Status::Success)
}

fn request(args: &Args) -> Result<Request, Failure> {
    if args.variable == Variable::Seed && args.seed.is_some() {
        return Err(Failure::input("a sweep of seeds takes them from --from and --to, not from --seed"));
    }
    args.guest.repeatable_request(args.seed.unwrap_or_default(), args.input.as_deref(), args.timeout)
}

fn choose_engine(args: &Args, program: &Path) -> Result<ChosenEngine, Failure> {
    let model = args.machine.model();
    let is_foreign = || Program::open(program).is_ok_and(|program| Some(program.target) != Target::host());
    let usual =
        || if model != Model::default() || is_foreign() { EngineKind::Qemu } else { EngineKind::Native };
    args.machine.choose(args.engine.unwrap_or_else(usual), &[program.to_owned()])
}

fn metric(args: &Args, engine: &ChosenEngine) -> Result<Metric, Failure> {
    let Some(name) = &args.metric else {
        let cycles = Metric::Hardware(Hardware::Cycles);
        return Ok(engine.check_metric(&cycles).map_or(Metric::default_for(engine.kind()), |()| cycles));
    };
    let metric = Metric::parse(name, engine.kind()).map_err(Failure::input)?;
    engine.check_metric(&metric)?;
    Ok(metric)
}

fn plot(chart: &SweepChart, file: &Destination) -> Result<(), Failure> {
    let drawing = chart.drawing();
    file.write(
        if file.kind == Kind::Png { drawing.png() } else { drawing.svg().map(String::into_bytes) }
            .map_err(Failure::tool)?,
    )
}
