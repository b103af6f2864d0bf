//! From the command line to a list of named commands.

use std::collections::HashSet;

use gimbal_experiment::{Candidate, Conditions, OutputCheck};

use super::Args;
use crate::failure::Failure;

const MOST_CANDIDATES: usize = 10_000;

/// A value for each `{VAR}`.
type Binding<'a> = Vec<(&'a str, String)>;

/// Each command once for each combination of parameters.
pub fn candidates(args: &Args) -> Result<Vec<Candidate>, Failure> {
    let bindings = bindings(args)?;
    let commands: Vec<_> = bindings
        .iter()
        .flat_map(|binding| {
            args.commands.iter().zip(0..).map(move |(command, index)| (command, index, binding))
        })
        .collect();
    let (written, expanded) = (args.commands.len(), commands.len());
    for (flag, given) in [("--prepare", args.prepare.len()), ("--conclude", args.conclude.len())] {
        if ![0, 1, written, expanded].contains(&given) {
            return Err(Failure::input(format!(
                "{flag} is given {given} times; give it once, or {written} times"
            )));
        }
    }
    if args.command_name.len() > expanded {
        return Err(Failure::input(format!(
            "there are {} names for {expanded} commands",
            args.command_name.len()
        )));
    }
    let (mut candidates, mut names) = (Vec::new(), HashSet::new());
    for (position, (command, index, binding)) in commands.into_iter().enumerate() {
        let own = |texts: &[String]| {
            texts.get(if texts.len() > written { position } else { index }).map(|text| fill(text, binding))
        };
        let own_or_shared =
            |texts: &[String]| own(texts).or_else(|| texts.first().map(|text| fill(text, binding)));
        let command = fill(command, binding);
        let name =
            own(&args.command_name).filter(|name| !name.trim().is_empty()).unwrap_or_else(|| command.clone());
        let conditions = Conditions {
            prepare: own_or_shared(&args.prepare),
            conclude: own_or_shared(&args.conclude),
            ..conditions(args)
        };
        candidates.push(Candidate { name: distinct(name, &mut names), command, conditions });
    }
    Ok(candidates)
}

fn conditions(args: &Args) -> Conditions {
    Conditions {
        input: args.input.clone().filter(|path| path.as_os_str() != "null" || path.exists()),
        output: match (args.show_output, args.discard_output) {
            (true, _) => OutputCheck::Show,
            (_, true) => OutputCheck::Discard,
            _ => OutputCheck::Compare,
        },
        preload: args.preload,
        shares_layout: args.share_layout,
        timeout: args.timeout,
        ignore_status: args.ignore_failure,
        ..Conditions::default()
    }
}

/// Each parameter with its values.
fn parameters(args: &Args) -> Result<Vec<(&str, Vec<String>)>, Failure> {
    let mut parameters = Vec::new();
    for [name, values] in args.parameter_list.as_chunks().0 {
        parameters.push((name.as_str(), values.split(',').map(str::to_owned).collect()));
    }
    for [name, least, most] in args.parameter_scan.as_chunks().0 {
        let range = least.parse::<i64>().ok().zip(most.parse().ok()).map(|(least, most)| least..=most);
        let range = range.filter(|range| !range.is_empty()).ok_or_else(|| {
            Failure::input(format!("--parameter-scan: give two rising whole numbers, not {least} and {most}"))
        })?;
        parameters
            .push((name.as_str(), range.take(MOST_CANDIDATES + 1).map(|value| value.to_string()).collect()));
    }
    Ok(parameters)
}

fn bindings(args: &Args) -> Result<Vec<Binding<'_>>, Failure> {
    let mut bindings = vec![Binding::new()];
    for (name, values) in parameters(args)? {
        let mut texts = args.commands.iter().chain(&args.prepare).chain(&args.conclude);
        if !texts.any(|text| text.contains(&format!("{{{name}}}"))) {
            return Err(Failure::input(format!(
                "there is a parameter `{name}`, but no command has {{{name}}} in it"
            )));
        }
        if bindings.len() * values.len() * args.commands.len() > MOST_CANDIDATES {
            return Err(Failure::input(format!("the parameters give more than {MOST_CANDIDATES} commands")));
        }
        let with = |value: String| {
            bindings.iter().map(move |binding| [binding.clone(), vec![(name, value.clone())]].concat())
        };
        bindings = values.into_iter().flat_map(with).collect();
    }
    Ok(bindings)
}

fn fill(text: &str, binding: &Binding) -> String {
    binding.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
}

/// Comparing a command with itself is a good test of a machine, so a repeated name gets a number.
fn distinct(name: String, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name} #{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or(name)
}
