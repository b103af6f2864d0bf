//! Explains a spread or a difference on the modelled machine.
//!
//! A run that finds the pairs of objects which alias or evict each other is several times slower than one that only
//! counts. One command makes such a run in each random layout. One more run surveys which stack positions would alias,
//! and the worst of those are then run too. Two commands only count, and each looks for pairs in its worst layout.

use std::slice;

use gimbal_engine::emulation::blame::{Blamer, Depth};
use gimbal_engine::emulation::{Emulation, Observation, Simulator};
use gimbal_engine::model::Counter;
use gimbal_engine::process::{Footprint, Watch};
use gimbal_engine::{Executor, Extent, Progress, Stop};
use gimbal_results::explanation::{Amount, Explanation, Findings, Layout};

use super::difference::{self, Run};
use super::harms::{self, Trial, median};
use super::layouts::{self, Command, Setting};
use super::{Inquiry, NOTABLE, cures};
use gimbal_experiment::Error;

/// The default number of layouts for one command, and for two, whose runs share their layouts.
const LAYOUTS: [usize; 2] = [12, 6];

pub(super) fn explain(
    inquiry: &Inquiry,
    emulation: Emulation,
    commands: &[Command],
    progress: &mut dyn Progress,
) -> Result<(Explanation, Vec<String>), Error> {
    let engine = inquiry.model.simulator(emulation)?;
    let layouts = inquiry.layouts.unwrap_or(LAYOUTS[usize::from(commands.len() > 1)]);
    let executor = Executor::new(inquiry.jobs, commands.len());
    progress.begin("Simulating", Extent::Steps((commands.len() * (layouts + 2)) as u64));
    let mut runner = Runner { executor, progress };
    let cases =
        runner.collect(commands.iter(), |command, watch, stop| Case::open(&engine, command, watch, stop))?;
    let is_seeded = cases.iter().any(|case| case.is_stabilized() || case.has_stabilized_libraries());
    let settings = Setting::random(inquiry.seed, layouts, is_seeded);
    let investigations = match &cases[..] {
        [case] => vec![investigate(case, settings, &mut runner)?],
        cases => contrast(cases, &settings, &mut runner)?,
    };

    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    for (case, found) in cases.iter().zip(&investigations) {
        findings.push(case.findings(found, layouts)?);
        warnings.extend(case.warnings(&found.trials));
    }
    warnings.sort();
    warnings.dedup();
    let difference = <&[_; 2]>::try_from(&investigations[..]).ok().map(|sides| {
        let [old, new] = sides.each_ref().map(|side| side.trials.iter().map(as_run).collect::<Vec<_>>());
        difference::between([&old, &new], Amount::Cycles)
    });
    Ok((Explanation { seed: inquiry.seed, native_commands: None, commands: findings, difference }, warnings))
}

fn as_run(trial: &Trial) -> Run<'_> {
    Run { attribution: &trial.diagnosis.attribution, causes: Some(&trial.diagnosis.functions) }
}

/// Makes runs, and tells of its progress.
struct Runner<'a> {
    executor: Executor,
    progress: &'a mut dyn Progress,
}

impl Runner<'_> {
    fn collect<T: Send, R: Send>(
        &mut self,
        tasks: impl Iterator<Item = T> + Send,
        work: impl Fn(T, Watch, &Stop) -> Result<(R, Option<Footprint>), Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        self.executor.collect(tasks, work, || self.progress.advance(""))
    }

    fn trials<'a>(&mut self, tasks: Vec<(&'a Case<'a>, Setting, Depth)>) -> Result<Vec<Trial>, Error> {
        self.collect(tasks.into_iter(), |(case, setting, depth), _, stop| {
            Ok((case.run(setting, depth, stop)?, None))
        })
    }
}

/// The runs of one command.
struct Investigation {
    /// The random layouts, and then those that were aimed at a spike.
    trials: Vec<Trial>,
    survey: Option<Trial>,
    /// The one trial that looked for pairs, unless all did.
    closest: Option<usize>,
}

fn investigate(case: &Case, settings: Vec<Setting>, runner: &mut Runner) -> Result<Investigation, Error> {
    let with_pairs =
        |settings: Vec<Setting>| settings.into_iter().map(|setting| (case, setting, Depth::Pairs));
    let (random, survey) = (settings.len(), case.command.survey_setting(&settings[0], case.is_stabilized()));
    let survey = case.models_aliasing().then_some((case, survey, Depth::Survey));
    let mut trials = runner.trials(with_pairs(settings).chain(survey).collect())?;
    let survey = trials.split_off(random).pop();
    if let Some(survey) = &survey {
        let least = NOTABLE * median(trials.iter().map(|trial| trial.cycles));
        trials.extend(runner.trials(
            with_pairs(layouts::spike_settings(&survey.setting, &survey.diagnosis, least)).collect(),
        )?);
    }
    Ok(Investigation { trials, survey, closest: None })
}

fn contrast(cases: &[Case], settings: &[Setting], runner: &mut Runner) -> Result<Vec<Investigation>, Error> {
    let counts = cases
        .iter()
        .flat_map(|case| settings.iter().map(move |setting| (case, setting.clone(), Depth::Counts)));
    let mut all = runner.trials(counts.collect())?.into_iter();
    let sides: Vec<Vec<_>> = cases.iter().map(|_| all.by_ref().take(settings.len()).collect()).collect();
    let worst = |trials: &[Trial]| {
        (0..trials.len())
            .max_by(|&left, &right| trials[left].cycles.total_cmp(&trials[right].cycles))
            .unwrap_or(0)
    };
    let closer =
        cases.iter().zip(&sides).map(|(case, trials)| (case, settings[worst(trials)].clone(), Depth::Pairs));
    let closer = runner.trials(closer.collect())?;
    let investigation = |(mut trials, closer): (Vec<Trial>, Trial)| {
        let closest = worst(&trials);
        trials.iter_mut().for_each(|trial| trial.diagnosis.assume_conflicts_of(&closer.diagnosis));
        trials[closest] = closer;
        Investigation { trials, survey: None, closest: Some(closest) }
    };
    Ok(sides.into_iter().zip(closer).map(investigation).collect())
}

/// One command under investigation.
struct Case<'a> {
    engine: &'a Simulator,
    command: &'a Command,
    blamer: Blamer<'a>,
}

impl<'a> Case<'a> {
    /// Makes a first run, which shows where the program and its libraries load.
    fn open(
        engine: &'a Simulator,
        command: &'a Command,
        watch: Watch,
        stop: &Stop,
    ) -> Result<(Self, Option<Footprint>), Error> {
        let mut request = command.request(&Setting::default());
        request.job.watch = watch;
        let (blamer, pilot) = Blamer::new(engine, &request, stop)?;
        check(&pilot, command, &Setting::default())?;
        Ok((Self { engine, command, blamer }, pilot.answer.footprint))
    }

    fn has_stabilized_libraries(&self) -> bool {
        let guest = self.blamer.guest();
        let variable = |name: &str| self.command.line.variables.get(name).map(Into::into);
        !guest.program.stabilized_libraries(&guest.path, variable, None).is_empty()
    }

    fn is_stabilized(&self) -> bool {
        self.blamer.guest().program.inventory.is_some()
    }

    fn models_aliasing(&self) -> bool {
        self.blamer.machine().spec.aliasing.window > 0
    }

    fn run(&self, setting: Setting, depth: Depth, stop: &Stop) -> Result<Trial, Error> {
        let observation = self.blamer.observe(&self.command.request(&setting), depth, stop)?;
        check(&observation, self.command, &setting)?;
        let diagnosis = self.blamer.diagnose(&observation, depth)?;
        Ok(Trial { setting, cycles: self.blamer.machine().costs.cycles(&diagnosis.counts) as f64, diagnosis })
    }

    /// What the runs show, of which the first `random` had random layouts.
    fn findings(
        &self,
        Investigation { trials, survey, closest }: &Investigation,
        random: usize,
    ) -> Result<Findings, Error> {
        let median_cycles = median(trials[..random].iter().map(|trial| trial.cycles));
        let (least, machine) = (NOTABLE * median_cycles, self.blamer.machine());
        let (with_pairs, random_with_pairs) =
            closest.map_or((&trials[..], random), |at| (slice::from_ref(&trials[at]), 1));
        let mut alias_pairs = harms::alias_pairs(with_pairs, random_with_pairs, least);
        let mut evictions = harms::evictions(machine, with_pairs, random_with_pairs, least);
        let found = alias_pairs
            .iter_mut()
            .map(|pair| &mut pair.harm)
            .chain(evictions.iter_mut().map(|group| &mut group.harm));
        found.for_each(|harm| harm.layout = closest.or(harm.layout));
        let risks = survey
            .as_ref()
            .map(|survey| harms::alias_risks(survey, &alias_pairs, self.is_stabilized(), least));
        let layout = |trial: &Trial| Layout {
            cycles: trial.cycles,
            alias_events: trial.diagnosis.counts[Counter::AliasEvents],
            spike_positions: trial.setting.spike_positions,
            replay: self.command.replay(&trial.setting),
        };
        let mut findings = Findings {
            command: self.command.text.clone(),
            machine: machine.name.clone(),
            models_aliasing: self.models_aliasing(),
            stabilized: self.is_stabilized(),
            median_cycles,
            layouts: trials.iter().map(layout).collect(),
            functions: harms::variations(trials, random, least),
            alias_pairs,
            alias_risks: risks.unwrap_or_default(),
            evictions,
            cures: Vec::new(),
        };
        let patient = cures::Patient {
            engine: self.engine,
            command: self.command,
            program: &self.blamer.guest().program,
        };
        findings.cures = cures::suggest(patient, &findings, trials)?;
        Ok(findings)
    }

    fn warnings(&self, trials: &[Trial]) -> Vec<String> {
        let text = &self.command.text;
        let doubts = trials
            .iter()
            .flat_map(|trial| &trial.diagnosis.warnings)
            .map(|doubt| format!("`{text}` {doubt}"));
        let plain = (!self.is_stabilized()).then(|| {
            format!(
                "`{text}` is not stabilized, so only its stack{} moved from layout to layout; build it with `gimbal cc` to cover code, globals and heap",
                if self.has_stabilized_libraries() { " and its stabilized libraries' code" } else { "" }
            )
        });
        doubts.chain(plain).collect()
    }
}

/// A failed run, or a part of one, would blame the wrong code.
fn check(observation: &Observation, command: &Command, setting: &Setting) -> Result<(), Error> {
    if !observation.answer.exit.success() {
        return Err(command.failure(setting, &observation.answer));
    }
    let text = &command.text;
    let refuse =
        |gap| Err(Error::Input(format!("`{text}` {gap}; name the program that does the work directly")));
    observation.gaps.first().map_or(Ok(()), refuse)
}
