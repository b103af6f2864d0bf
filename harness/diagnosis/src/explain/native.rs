//! Explains a difference from samples of the real runs.

use std::time::{Duration, Instant};

use gimbal_engine::process::{Footprint, Watch};
use gimbal_engine::sampling::Sampler;
use gimbal_engine::{Answer, Engine, Extent, Native, Progress, Stop};
use gimbal_results::explanation::{Amount, Explanation};
use gimbal_toolchain::Program;

use super::Inquiry;
use super::difference::{self, Run};
use super::layouts::{Command, Setting};
use gimbal_experiment::Error;

/// Unless a number of layouts is asked for, they are run for this long.
const BUDGET: Duration = Duration::from_secs(10);
const FEWEST_LAYOUTS: usize = 6;
const MOST_LAYOUTS: usize = 300;
/// With fewer samples of a command than this, only large changes can be placed.
const FEW_SAMPLES: usize = 300;

pub(super) fn explain(
    inquiry: &Inquiry,
    commands: &[Command],
    progress: &mut dyn Progress,
) -> Result<(Explanation, Vec<String>), Error> {
    let [first, second] = commands else {
        let advice = "give two commands, or use `--engine qemu` to see what layout does to one";
        return Err(Error::Input(format!("`--engine native` explains a difference; {advice}")));
    };
    let (commands, stop) = ([first, second], Stop::default());
    let (old, new) = (watch(first, &stop)?, watch(second, &stop)?);
    let can_alternate =
        old.disturbs(&new).or(new.disturbs(&old)).is_none() && old.reach().or(new.reach()).is_none();
    let on_one_core = !(old.uses_cores || new.uses_cores);

    let (mut sampler, mut runs, start) = (Sampler::default(), [Vec::new(), Vec::new()], Instant::now());
    let settings = Setting::random(inquiry.seed, inquiry.layouts.unwrap_or(MOST_LAYOUTS), true);
    progress.begin(
        "Sampling",
        inquiry.layouts.map_or(Extent::AtMost(BUDGET), |count| Extent::Steps(count as u64)),
    );
    for (round, setting) in settings.iter().enumerate() {
        // The number of layouts depends only on the time that they take, so the intervals stay valid.
        let affordable = (BUDGET.as_secs_f64() / start.elapsed().as_secs_f64() * round as f64) as usize;
        let planned = inquiry.layouts.unwrap_or(affordable.clamp(FEWEST_LAYOUTS, MOST_LAYOUTS));
        if round >= planned {
            break;
        }
        for sides in [round % 2, 1 - round % 2].chunks(if can_alternate { 2 } else { 1 }) {
            let requests: Vec<_> = sides.iter().map(|&side| commands[side].request(setting)).collect();
            for (&side, (answer, attribution)) in
                sides.iter().zip(sampler.run(&requests, on_one_core, &stop)?)
            {
                check(&answer, commands[side], setting)?;
                runs[side].push(attribution);
            }
        }
        progress.advance("");
    }

    let mut warnings = Vec::new();
    for (command, runs) in commands.iter().zip(&runs) {
        let (text, samples) =
            (&command.text, runs.iter().map(|run| run.charges.len().saturating_sub(1)).sum::<usize>());
        if samples < FEW_SAMPLES {
            warnings.push(format!(
                "`{text}` gave only about {samples} samples; give it more work, or raise `--layouts`"
            ));
        }
        if Program::open(&command.program).is_ok_and(|program| program.inventory.is_none()) {
            warnings.push(format!(
                "`{text}` is not stabilized, so a change may be the luck of its one layout; build it with `gimbal cc`"
            ));
        }
    }
    let [old, new] =
        runs.each_ref().map(|runs| runs.iter().map(|attribution| Run { attribution, causes: None }));
    let difference =
        difference::between([&old.collect::<Vec<_>>(), &new.collect::<Vec<_>>()], Amount::Seconds);
    let native_commands = Some(commands.map(|command| command.text.clone()));
    Ok((
        Explanation {
            seed: inquiry.seed,
            native_commands,
            commands: Vec::new(),
            difference: Some(difference),
        },
        warnings,
    ))
}

/// Makes a first run, which warms the caches and shows whether the command can take turns with another.
fn watch(command: &Command, stop: &Stop) -> Result<Footprint, Error> {
    Native.examine(&command.program)?;
    let mut request = command.request(&Setting::default());
    request.job.watch = Watch::Files;
    let answer = Native.run(&request, stop)?;
    check(&answer, command, &Setting::default())?;
    Ok(answer.footprint.unwrap_or_else(Footprint::unseen))
}

fn check(answer: &Answer, command: &Command, setting: &Setting) -> Result<(), Error> {
    if answer.exit.success() { Ok(()) } else { Err(command.failure(setting, answer)) }
}
