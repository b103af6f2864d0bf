//! `gimbal calibrate`.

use std::env;

use gimbal_engine::Stop;
use gimbal_engine::calibration::{Agreement, Calibration, calibrate};
use gimbal_files::Kind;
use gimbal_report::format::{percent, plain};

use super::sim::{Choice, EngineFlag};
use crate::destination::Destination;
use crate::failure::{Failure, Outcome, Status};
use crate::measuring::Display;
use crate::output::JsonFlag;

/// A fitted kernel that is further from its measurement than this gets a warning.
const POOR_FIT: f64 = 0.15;

/// Fit a modelled machine to this processor, for `--cpu FILE`
///
/// Times about 40 small kernels and simulates them, which takes about a minute and needs a C compiler. Run it on a
/// quiet machine.
#[derive(clap::Args)]
pub struct Args {
    /// The machine file to write
    #[arg(long, value_name = "FILE", value_parser = Destination::parser(Kind::Machine))]
    out: Destination,
    /// How often each kernel is timed
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..=1000))]
    rounds: u16,
    #[command(flatten)]
    engine: EngineFlag,
    #[command(flatten)]
    json: JsonFlag,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let Choice { engine, warning } = args.engine.choose(&Vec::from_iter(env::current_exe().ok()));
    let calibration = calibrate(engine, args.rounds.into(), &mut Display::new(false), &Stop::on_signals())?;
    let summary = summary(&calibration);
    let comments: String = summary.lines().map(|line| format!("# {line}\n")).collect();
    let values = calibration.machine.to_toml().map_err(Failure::tool)?;
    args.out.write(format!("# Written by gimbal calibrate.\n{comments}{values}"))?;
    let text = if args.out.is_stdout() {
        String::new()
    } else {
        format!("{}\n{summary}\nUse it with `--cpu {}`.\n", table(&calibration), args.out.path.display())
    };
    args.json.emit(
        &text,
        &calibration,
        &warning.into_iter().chain(warnings(&calibration)).collect::<Vec<_>>(),
    )?;
    Ok(Status::Success)
}

fn table(calibration: &Calibration) -> String {
    let row = |kernel: &Agreement| {
        let fitted = kernel
            .fitted
            .as_ref()
            .map_or("(only a check)".into(), |(name, value)| format!("{name} = {value}"));
        let Agreement { name, measured_cycles, modelled_cycles, .. } = kernel;
        format!(
            "  {name:<20}  {measured_cycles:>9.0}  {modelled_cycles:>9.0}  {:>+5.0}%  {fitted}\n",
            100.0 * kernel.error()
        )
    };
    let heading = format!(
        "  {:<20}  {:>9}  {:>9}  {:>6}  fitted\n",
        "cycles of a pass", "measured", "modelled", "error"
    );
    heading + &calibration.kernels.iter().map(row).collect::<String>()
}

fn summary(calibration: &Calibration) -> String {
    let agreement = |is_fitted: bool, what: &str| {
        let kernels = calibration.kernels.iter().filter(|kernel| kernel.fitted.is_some() == is_fitted);
        let errors: Vec<_> = kernels.map(|kernel| 100.0 * kernel.error().abs()).collect();
        let (median, worst) = (gimbal_stats::median(&errors), errors.iter().copied().fold(0.0, f64::max));
        format!(
            "On the {} kernels {what}, the median error is {} and the worst {}.",
            errors.len(),
            percent(median),
            percent(worst)
        )
    };
    format!(
        "Fitted to {}. The predictor, the TLBs, the window and aliasing are those of {}.\n{}\n{}",
        plain(&calibration.processor),
        calibration.base,
        agreement(true, "that it was fitted to"),
        agreement(false, "that it was not fitted to"),
    )
}

fn warnings(calibration: &Calibration) -> Vec<String> {
    let poor = calibration.kernels.iter().filter(|kernel| kernel.error().abs() > POOR_FIT);
    let poor = poor.filter_map(|kernel| {
        let (name, _) = kernel.fitted.as_ref()?;
        Some(format!(
            "no value of `{name}` fits the kernel `{}`; if the machine was busy, run this again",
            kernel.name
        ))
    });
    let caches = format!(
        "this machine does not list caches that can be modelled, so they are those of {}",
        calibration.base
    );
    poor.chain((!calibration.has_own_caches).then_some(caches)).collect()
}
