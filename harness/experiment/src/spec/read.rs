//! The keys of each table of the experiment file, their defaults, and the checks between them.

use std::path::{Path, PathBuf};

use gimbal_results::{EngineKind, Metric, Schedule};
use gimbal_toolchain::Target;

use super::document::{Fields, Mistake, Node, Parsed, choose};
use super::{Benchmark, BuildSettings, EngineSettings, Origin, OwnBenchmark, Specification, Treatment};
use crate::guests::SIZES;
use crate::{CommandLine, Harness, MOST_ROUNDS, Selection, Variables, environment, parse_duration};

const TOP_KEYS: &[&str] = &[
    "schema",
    "benchmarks",
    "treatments",
    "defaults",
    "baseline",
    "engines",
    "targets",
    "runs",
    "warmup",
    "size",
    "metric",
    "margin",
    "timeout",
    "seed",
    "schedule",
];
const BENCHMARK_KEYS: &[&str] =
    &["guest", "size", "source", "build", "run", "input", "check_output", "harness", "filter", "keep"];
const TREATMENT_KEYS: &[&str] = &[
    "compiler",
    "cxx",
    "flags",
    "link_flags",
    "build_env",
    "revision",
    "stabilize",
    "preload",
    "randomize",
    "heap",
    "interval_ms",
    "env",
    "args",
    "pad_environment",
    "share_layout",
];
const ENGINE_KEYS: &[&str] =
    &["runs", "warmup", "size", "targets", "metric", "timeout", "cpu", "epoch_instructions", "schedule"];

/// Where each key belongs, for one that is found somewhere else.
const HOMES: &[(&[&str], &str)] = &[
    (TOP_KEYS, "at the top of the file, above the first [table]"),
    (TREATMENT_KEYS, "in [treatments.NAME] or [defaults]"),
    (BENCHMARK_KEYS, "in [benchmarks.NAME]"),
    (ENGINE_KEYS, "in [engines.qemu]"),
];

const ENGINES: [EngineKind; 3] = EngineKind::ALL;
const REGIONS: [&str; 4] = ["code", "stack", "heap", "globals"];
const DEFAULT_RUNS: u32 = 30;
/// Far more than any machine could build and run.
const MOST_CELLS: usize = 100_000;

pub(super) fn specification(root: Node, file: PathBuf, guests: &[&str]) -> Parsed<Specification> {
    let top = root.fields(TOP_KEYS, HOMES)?;
    top.read("schema", |node| node.whole(1..=1).map_err(|_| node.expected("1, for this version of gimbal")))?;
    let required = |key: &str, example: &str| {
        top.get(key)
            .ok_or_else(|| Mistake { offset: None, message: format!("there are no {key}; add {example}") })
    };
    let folder = file.parent().unwrap_or(&file);
    let benchmarks =
        benchmarks(required("benchmarks", "a line such as benchmarks = [\"lua\"]")?, folder, guests)?;
    let defaults = top.read("defaults", |node| node.fields(TREATMENT_KEYS, HOMES))?.unwrap_or_default();
    let tables = named_tables(required("treatments", "a table such as [treatments.O2]")?)?;
    if benchmarks.len() * tables.len() > MOST_CELLS {
        let message = format!(
            "{} benchmarks under {} treatments are over the limit of {MOST_CELLS} cells",
            benchmarks.len(),
            tables.len()
        );
        return Err(Mistake { offset: None, message });
    }
    let treatments = tables.into_iter().map(|node| treatment(node, &defaults, &benchmarks));
    let treatments = treatments.collect::<Parsed<Vec<_>>>()?;
    let names: Vec<_> = treatments.iter().map(|treatment| treatment.name.as_str()).collect();
    Ok(Specification {
        baseline: top.read("baseline", |node| node.choice("treatment", &names))?.map(str::to_owned),
        engines: engines(&top)?,
        margin_percent: top.read("margin", margin)?,
        seed: top.read("seed", |node| node.scalar()?.trim().parse().map_err(|why| node.mistake(why)))?,
        benchmarks,
        treatments,
        file,
        text: String::new(),
        kept: None,
    })
}

fn margin(node: Node) -> Parsed<f64> {
    let percent = node.scalar()?.trim().trim_end_matches(['%', ' ']).parse().ok();
    percent
        .filter(|percent| (0.0..100.0).contains(percent))
        .ok_or_else(|| node.expected("a percentage from 0 to below 100"))
}

/// The tables `[KEY.NAME]`, of which there must be one at least.
fn named_tables(parent: Node<'_>) -> Parsed<Vec<Node<'_>>> {
    let expected = format!("one table for each, written [{}.NAME]", parent.key);
    let tables = parent
        .entries()
        .ok()
        .filter(|tables| !tables.is_empty())
        .ok_or_else(|| parent.expected(&expected))?;
    for node in &tables {
        if !node.is_table() {
            return Err(node.mistake(format_args!("`{}` must be {expected}", parent.key)));
        }
        if node.key.trim().is_empty() || node.key.contains(char::is_control) {
            return Err(node.mistake("a name cannot be blank or hold control characters"));
        }
    }
    Ok(tables)
}

fn benchmarks(node: Node, folder: &Path, guests: &[&str]) -> Parsed<Vec<Benchmark>> {
    if node.items().into_iter().any(Node::is_table) {
        return named_tables(node)?.into_iter().map(|node| benchmark(node, folder, guests)).collect();
    }
    let chosen = if node.is("all") { (0..guests.len()).collect() } else { node.choices("guest", guests)? };
    let guest = |name: &str| Benchmark {
        name: name.into(),
        origin: Origin::Guest { guest: name.into(), size: None },
    };
    Ok(chosen.into_iter().map(|index| guest(guests[index])).collect())
}

fn benchmark(node: Node, folder: &Path, guests: &[&str]) -> Parsed<Benchmark> {
    let fields = node.fields(BENCHMARK_KEYS, HOMES)?;
    let origin = if let Some(run) = fields.get("run") {
        fields
            .forbid(&["guest", "size"], "it is for bundled guests, and this benchmark has its own `run`")?;
        Origin::Own(own_benchmark(&fields, run, folder)?)
    } else {
        fields.forbid(&BENCHMARK_KEYS[2..], "the benchmark has no `run` command")?;
        let guest = match fields.get("guest") {
            Some(guest) => guest.choice("guest", guests)?,
            None => choose("guest", node.key, guests).map(|index| guests[index]).map_err(|unknown| {
                node.mistake(format_args!("a benchmark without `run` must be a bundled guest: {unknown}"))
            })?,
        };
        let size = fields.read("size", |size| size.choice("size", &SIZES))?;
        Origin::Guest { guest: guest.to_owned(), size: size.map(str::to_owned) }
    };
    Ok(Benchmark { name: node.key.to_owned(), origin })
}

fn own_benchmark(fields: &Fields, run: Node, folder: &Path) -> Parsed<OwnBenchmark> {
    let existing = |node: Node, what: &str, exists: fn(&Path) -> bool| {
        let path = PathBuf::from(node.text()?);
        let full = folder.join(&path);
        if exists(&full) || folder.join(crate::inputs::INDEX).is_file() {
            Ok(path)
        } else {
            Err(node.mistake(format_args!("there is no {what} {}", full.display())))
        }
    };
    let command = CommandLine::parse(&shell_words(run)?, "use `input`, or `sh -c '…'`");
    let harness =
        fields.read("harness", |node| node.choice("harness", <Harness as strum::VariantNames>::VARIANTS))?;
    Ok(OwnBenchmark {
        source: fields
            .read("source", |node| existing(node, "folder", Path::is_dir))?
            .unwrap_or_else(|| ".".into()),
        build: fields.read("build", Node::texts)?.unwrap_or_default(),
        run: command.map_err(|why| run.mistake(why))?,
        input: fields.read("input", |node| existing(node, "file", Path::is_file))?,
        check_output: fields.read("check_output", Node::truth)?.unwrap_or(true),
        selection: Selection {
            harness: harness.and_then(|name| name.parse().ok()).unwrap_or_default(),
            filter: fields.read("filter", Node::text)?,
            is_optional: false,
        },
        keep: fields.read("keep", Node::texts)?.into_iter().flatten().map(Into::into).collect(),
    })
}

/// Text as it is, or a list of words quoted and joined.
fn shell_words(node: Node) -> Parsed<String> {
    if node.is_list() { Ok(crate::command_line::join(&words(node)?)) } else { node.text() }
}

/// A list of words, or text that a shell would split into them.
fn words(node: Node) -> Parsed<Vec<String>> {
    if node.is_list() {
        return node.items().into_iter().map(Node::scalar).collect();
    }
    shlex::split(&node.scalar()?).ok_or_else(|| node.mistake("a quote is never closed"))
}

/// The variables of the table `key` in `defaults`, and then those in `own`.
fn variables(key: &str, own: &Fields, defaults: &Fields) -> Parsed<Variables> {
    let mut variables = Variables::new();
    for table in [defaults, own].iter().filter_map(|fields| fields.get(key)) {
        for node in table.entries().map_err(|_| table.expected("a table, such as { NAME = \"value\" }"))? {
            environment::check_name(node.key).map_err(|why| node.mistake(why))?;
            variables.insert(node.key.to_owned(), node.scalar()?);
        }
    }
    Ok(variables)
}

fn treatment(node: Node, defaults: &Fields, benchmarks: &[Benchmark]) -> Parsed<Treatment> {
    let own = node.fields(TREATMENT_KEYS, HOMES)?;
    let fields = own.or(defaults);
    check_build_keys_apply(&fields, benchmarks)?;
    let command = |node: Node| match words(node)? {
        words if words.is_empty() => Err(node.expected("a command")),
        words => Ok(crate::command_line::join(&words)),
    };
    let preload = fields.read("preload", Node::truth)?.unwrap_or(false);
    let build = BuildSettings {
        compiler: fields.read("compiler", command)?.unwrap_or_else(|| "gcc".into()),
        cxx: fields.read("cxx", command)?,
        flags: fields.read("flags", words)?.unwrap_or_else(|| vec!["-O2".into()]),
        link_flags: fields.read("link_flags", words)?.unwrap_or_default(),
        build_env: variables("build_env", &own, defaults)?,
        revision: fields.read("revision", Node::text)?,
        stabilize: fields.read("stabilize", Node::truth)?.unwrap_or(!preload),
    };
    let mut env = variables("env", &own, defaults)?;
    if build.stabilize {
        if preload {
            own.forbid(&["preload"], "the treatment has `stabilize = true`")?;
        }
        env.extend(runtime_settings(&fields)?);
    } else if preload {
        own.forbid(&["interval_ms"], "preloading does not move code")?;
        env.extend(runtime_settings(&fields)?);
    } else {
        own.forbid(&["randomize", "heap", "interval_ms"], "the treatment has `stabilize = false`")?;
    }
    Ok(Treatment {
        name: node.key.to_owned(),
        build,
        env,
        args: fields.read("args", words)?.unwrap_or_default(),
        preload,
        share_layout: fields.read("share_layout", Node::truth)?.unwrap_or(false),
        pad_environment: fields.read("pad_environment", Node::truth)?.unwrap_or(true),
    })
}

/// A setting that no build would see would compare a program with itself.
fn check_build_keys_apply(fields: &Fields, benchmarks: &[Benchmark]) -> Parsed<()> {
    let is_prebuilt =
        |benchmark: &Benchmark| matches!(&benchmark.origin, Origin::Own(own) if own.build.is_empty());
    if benchmarks.iter().all(is_prebuilt) {
        fields.forbid(
            &["compiler", "cxx", "flags", "link_flags", "build_env"],
            "no benchmark has a `build` command",
        )?;
    }
    match benchmarks.iter().find(|each| is_prebuilt(each) || matches!(each.origin, Origin::Guest { .. })) {
        Some(other) => {
            fields.forbid(&["revision"], &format!("`{}` is not built from your source", other.name))
        }
        None => Ok(()),
    }
}

fn runtime_settings(fields: &Fields) -> Parsed<Variables> {
    let randomize = fields.read("randomize", |node| match node.items().as_slice() {
        [only] if only.is("all") => Ok("all".to_owned()),
        [only] if only.is("none") => Ok("none".to_owned()),
        [] => Ok("none".to_owned()),
        _ => Ok(node
            .choices("region", &REGIONS)?
            .into_iter()
            .map(|index| REGIONS[index])
            .collect::<Vec<_>>()
            .join(",")),
    })?;
    let heap = fields
        .read("heap", |node| node.choice("heap", &["shift", "shuffle", "diehard", "spread"]))?
        .map(str::to_owned);
    let interval = fields.read("interval_ms", |node| node.whole(0..=3_600_000))?.map(|ms| ms.to_string());
    let settings = [("GIMBAL_RANDOMIZE", randomize), ("GIMBAL_HEAP", heap), ("GIMBAL_INTERVAL_MS", interval)];
    Ok(settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}

fn engines(top: &Fields) -> Parsed<Vec<EngineSettings>> {
    let names = ENGINES.map(EngineKind::name);
    let mut chosen = Vec::new();
    match top.get("engines") {
        None => chosen.push((EngineKind::Native, Fields::default())),
        Some(node) if node.is_table() => {
            for node in named_tables(node)? {
                let kind =
                    ENGINES[choose("engine", node.key, &names).map_err(|unknown| node.mistake(unknown))?];
                if chosen.iter().any(|(known, _)| *known == kind) {
                    return Err(node.mistake(format_args!("`{kind}` is given twice")));
                }
                chosen.push((kind, node.fields(ENGINE_KEYS, HOMES)?));
            }
        }
        Some(node) => {
            chosen.extend(
                node.choices("engine", &names)?.into_iter().map(|index| (ENGINES[index], Fields::default())),
            );
        }
    }
    let simulates = chosen.iter().any(|(kind, _)| kind.is_simulated());
    chosen.iter().map(|(kind, own)| engine(*kind, own, top, simulates)).collect()
}

fn engine(kind: EngineKind, own: &Fields, top: &Fields, any_simulates: bool) -> Parsed<EngineSettings> {
    let fields = own.or(top);
    if kind.is_simulated() {
        own.forbid(&["warmup"], "every simulated run starts cold")?;
        own.forbid(&["schedule"], "simulated runs cannot disturb each other's counts")?;
    } else {
        own.forbid(&["cpu", "epoch_instructions"], "the native engine models nothing")?;
    }
    let metric = |node: Node| {
        let way_out =
            if own.get("metric").is_none() { "; each [engines.NAME] may have its own `metric`" } else { "" };
        Metric::parse(&node.text()?, kind).map_err(|why| node.mistake(why + way_out))
    };
    let warmup = fields.read("warmup", |node| node.whole(0..=MOST_ROUNDS))?.unwrap_or(1);
    let default_size = if kind.is_simulated() { "tiny" } else { "short" };
    Ok(EngineSettings {
        kind,
        targets: targets(kind, fields.get("targets"), any_simulates && own.get("targets").is_none())?,
        size: fields.read("size", |node| node.choice("size", &SIZES))?.unwrap_or(default_size).to_owned(),
        schedule: match fields
            .read("schedule", |node| node.choice("schedule", &["auto", "turns", "whole"]))?
        {
            Some("turns") => Some(Schedule::Turns),
            Some("whole") => Some(Schedule::Whole),
            _ => None,
        },
        cpu: fields.read("cpu", Node::text)?,
        epoch_instructions: fields
            .read("epoch_instructions", |node| node.whole(0..=u32::MAX))?
            .map(u64::from),
        runs: fields.read("runs", |node| node.whole(1..=MOST_ROUNDS))?.unwrap_or(DEFAULT_RUNS),
        warmup: if kind.is_simulated() { 0 } else { warmup },
        metric: fields.read("metric", metric)?.unwrap_or_else(|| Metric::default_for(kind)),
        timeout: fields
            .read("timeout", |node| parse_duration(&node.scalar()?).map_err(|why| node.mistake(why)))?,
    })
}

/// An engine's targets. The native one may leave foreign targets to a simulator, but to nobody else.
fn targets(kind: EngineKind, node: Option<Node>, may_skip: bool) -> Parsed<Vec<Target>> {
    let Some(node) = node else {
        let message =
            "Gimbal does not build for this machine's processor; set `targets`, with the qemu engine".into();
        return Target::host().map(|host| vec![host]).ok_or(Mistake { offset: None, message });
    };
    let chosen = if node.is("all") {
        (0..Target::ALL.len()).collect()
    } else {
        node.choices("target", &Target::ALL.map(Target::name))?
    };
    let (runnable, foreign): (Vec<_>, Vec<_>) = chosen
        .into_iter()
        .map(|index| Target::ALL[index])
        .partition(|&target| kind.is_simulated() || Some(target) == Target::host());
    match foreign.first() {
        Some(target) if !may_skip || runnable.is_empty() => {
            Err(node
                .mistake(format_args!("this machine cannot run {target} natively; use engines = [\"qemu\"]")))
        }
        _ => Ok(runnable),
    }
}
