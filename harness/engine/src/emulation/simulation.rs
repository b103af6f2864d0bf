//! Runs on the modelled machine.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use gimbal_machine::{Counter, Counts};
use gimbal_results::{EngineKind, Metric, Modelled};

use super::journal::{Gap, Journal, damaged};
use super::{Emulation, Guest, Observation, Observer};
use crate::model::{Cpu, Folding, Machine, Profile, ProfileBuilder, Source};
use crate::{Answer, Engine, Error, Exit, Request, Stop};

/// About as many instructions as a processor runs between two ticks of the native timer.
pub const DEFAULT_EPOCH_INSTRUCTIONS: u64 = 10_000_000;

/// The first epochs are this short. With one layout of its code, zlib's modelled cycles vary from seed to
/// seed by more than the changes that users look for.
const FIRST_EPOCH_INSTRUCTIONS: u64 = 250_000;

/// The metrics that are plain counters. Cycles are the other one.
const COUNTERS: [(Modelled, Counter); 9] = [
    (Modelled::Instructions, Counter::Instructions),
    (Modelled::L1iMisses, Counter::L1iMisses),
    (Modelled::L1dMisses, Counter::L1dMisses),
    (Modelled::L2Misses, Counter::L2Misses),
    (Modelled::LlMisses, Counter::LlMisses),
    (Modelled::ItlbMisses, Counter::ItlbMisses),
    (Modelled::DtlbMisses, Counter::DtlbMisses),
    (Modelled::BranchMisses, Counter::BranchMisses),
    (Modelled::AliasEvents, Counter::AliasEvents),
];

/// The engine that runs programs under an emulator and counts on a modelled machine.
#[derive(Debug)]
pub struct Simulator {
    emulation: Emulation,
    /// The most instructions of a thread between two changes of code layout; 0 keeps the first layout.
    pub epoch_instructions: u64,
    cpu: Cpu,
    /// Programs are read once, not once a run.
    prepared: Mutex<HashMap<PathBuf, Arc<(Guest, Machine)>>>,
}

/// One run on the modelled machine.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// The program and its emulator.
    pub guest: Guest,
    /// The machine.
    pub machine: Machine,
    /// How the program ended, what its runtime said, and what escaped the plugin.
    pub observation: Observation,
    /// The counts, unless the first process was killed or could not report.
    pub counted: Option<Counted>,
}

/// What the machine counted, in all processes and threads.
#[derive(Clone, Debug, Default)]
pub struct Counted {
    /// Everything but `runtime`.
    pub program: Counts,
    /// The start-up of Gimbal's runtime, and its changes of layout.
    pub runtime: Counts,
    /// Where `program`'s events happened, if that was asked for.
    pub profile: Option<Profile>,
}

impl Counted {
    /// The whole process.
    pub fn total(&self) -> Counts {
        let mut total = self.program;
        total += self.runtime;
        total
    }
}

impl Simulator {
    /// An engine that models `cpu`.
    pub fn new(emulation: Emulation, cpu: Cpu) -> Self {
        Self { emulation, epoch_instructions: DEFAULT_EPOCH_INSTRUCTIONS, cpu, prepared: Mutex::default() }
    }

    /// The processor that it models.
    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// Makes one run. `with_profile` changes no count, but takes time to name functions and lines.
    pub fn simulate(&self, request: &Request, with_profile: bool, stop: &Stop) -> Result<Simulation, Error> {
        let prepared = self.prepare(&request.program)?;
        let (guest, machine) = &*prepared;
        let (observation, counted) = self.count(guest, machine, request, with_profile, stop)?;
        Ok(Simulation { guest: guest.clone(), machine: machine.clone(), observation, counted })
    }

    fn prepare(&self, program: &Path) -> Result<Arc<(Guest, Machine)>, Error> {
        let mut prepared = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if !prepared.contains_key(program) {
            let guest = Guest::open_on(program, self.emulation)?;
            let machine = self.cpu.machine(guest.program.target)?;
            prepared.insert(program.to_owned(), Arc::new((guest, machine)));
        }
        Ok(Arc::clone(&prepared[program]))
    }

    /// What the plugin needs to model `machine`.
    pub(super) fn observer(&self, machine: &Machine, with_profile: bool) -> Observer {
        let words: Vec<_> = machine.spec.to_words().iter().map(u64::to_string).collect();
        Observer {
            mode: "model",
            arguments: vec![
                ("machine", words.join(":")),
                ("first-interval", FIRST_EPOCH_INSTRUCTIONS.to_string()),
                ("profile", u8::from(with_profile).to_string()),
            ],
            epoch_instructions: self.epoch_instructions,
            origins: with_profile,
            // Writing the log costs the guest instructions, and a seed must give the same counts either way.
            layout_log: true,
        }
    }

    fn count(
        &self,
        guest: &Guest,
        machine: &Machine,
        request: &Request,
        with_profile: bool,
        stop: &Stop,
    ) -> Result<(Observation, Option<Counted>), Error> {
        let observation = guest.observe(request, &self.observer(machine, with_profile), stop)?;
        // Newer versions of QEMU let the plugin report after a crash; that is still not a whole run.
        if !matches!(observation.answer.exit, Exit::Code(_)) || observation.gaps.contains(&Gap::Silent) {
            return Ok((observation, None));
        }
        let mut builder = with_profile.then(|| profile_builder(guest, &observation)).transpose()?;
        let mut counted = Counted::default();
        for journal in &observation.journals {
            add(journal, &mut counted, builder.as_mut())?;
        }
        counted.profile = builder.map(ProfileBuilder::finish);
        Ok((observation, Some(counted)))
    }
}

pub(super) fn profile_builder<'a>(
    guest: &'a Guest,
    observation: &Observation,
) -> Result<ProfileBuilder<'a>, Error> {
    let folding = Folding::parse(&observation.layout_log)
        .map_err(|problem| Error::Refused(format!("{}: {problem}", guest.path.display())))?;
    let code_start = observation.journals.first().map_or(0, |first| first.code_start);
    Ok(ProfileBuilder::new(&guest.path, guest.program.inventory.as_ref(), folding, code_start))
}

/// Adds up the lines that the plugin's `model` consumer wrote.
pub(super) fn add(
    journal: &Journal,
    counted: &mut Counted,
    mut profile: Option<&mut ProfileBuilder>,
) -> Result<(), Error> {
    let mut sources = HashMap::new();
    for record in journal.records() {
        let record = record?;
        let all = || {
            record.numbers[..].try_into().map(|values| Counts { values }).map_err(|_| damaged(record.keyword))
        };
        match (record.keyword, &record.numbers[..], profile.as_deref_mut()) {
            ("program", ..) => counted.program += all()?,
            ("runtime", ..) => counted.runtime += all()?,
            ("origin", &[origin, base, ..], _) => {
                drop(sources.insert(origin, Source { path: record.path(2), base }))
            }
            ("block", [origin, address, executions, sizes @ ..], Some(profile)) => {
                profile.add_block(sources.get(origin), *address, *executions, sizes);
            }
            ("events", [origin, address, pairs @ ..], Some(profile)) => {
                let mut counts = Counts::default();
                for &[counter, count] in pairs.as_chunks().0 {
                    *counts.values.get_mut(counter as usize).ok_or_else(|| damaged("events"))? = count;
                }
                profile.add_events(sources.get(origin), *address, counts);
            }
            _ => {}
        }
    }
    Ok(())
}

impl Engine for Simulator {
    fn kind(&self) -> EngineKind {
        self.emulation.kind()
    }

    fn runs_in_parallel(&self) -> bool {
        true
    }

    fn metrics(&self) -> Vec<Metric> {
        [Modelled::Cycles]
            .into_iter()
            .chain(COUNTERS.map(|(metric, _)| metric))
            .map(Metric::Modelled)
            .collect()
    }

    fn examine(&self, program: &Path) -> Result<BTreeMap<String, String>, Error> {
        let prepared = self.prepare(program)?;
        let (guest, machine) = &*prepared;
        self.emulation.check(guest.program.target)?;
        let parameters = serde_json::to_string(machine).map_err(|error| Error::Tool(error.to_string()))?;
        Ok(BTreeMap::from([
            ("emulator".into(), self.emulation.describe(guest.program.target)?),
            ("modelled_cpu".into(), machine.name.clone()),
            ("modelled_parameters".into(), parameters),
            ("epoch_instructions".into(), self.epoch_instructions.to_string()),
        ]))
    }

    /// The metrics leave out the runtime's start-up and changes of layout, which are not what is compared.
    /// A verdict on a part of a run could be any verdict, so a run with a gap is an error.
    fn run(&self, request: &Request, stop: &Stop) -> Result<Answer, Error> {
        let prepared = self.prepare(&request.program)?;
        let (guest, machine) = &*prepared;
        let (Observation { mut answer, gaps, journals, .. }, counted) =
            self.count(guest, machine, request, false, stop)?;
        if let Some(gap) = gaps.first().filter(|_| answer.exit.success()) {
            let advice = "compare the program that does the work directly, or use `--engine native`";
            return Err(Error::Refused(format!("{} {gap}; {advice}", request.program.display())));
        }
        if let Some(Counted { program, .. }) = counted {
            let counters = COUNTERS.map(|(metric, counter)| (metric, program[counter]));
            let all = [(Modelled::Cycles, machine.costs.cycles(&program))].into_iter().chain(counters);
            answer.metrics = all.map(|(metric, count)| (Metric::Modelled(metric), count as f64)).collect();
        }
        if journals.iter().any(|journal| journal.threads > 1) {
            answer
                .warnings
                .push("it has threads, whose modelled counts are summed and vary with scheduling".into());
        }
        Ok(answer)
    }
}
